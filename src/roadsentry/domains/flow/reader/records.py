"""From a table's own columns to flow records.

A record has the common columns, then the table's: numbers as Float32, anything else as text. A
column of no known type is text in a chunk where it holds a word, so that the word is not lost.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from roadsentry.domains.flow.columns import (
    ASIDE,
    RESERVED,
    TIMES,
    column_name,
    find_clock,
    is_identifier,
    listed,
)
from roadsentry.domains.flow.editions import (
    CICIDS,
    CONN_NUMBERS,
    EDITIONS,
    ZEEK,
    Edition,
    find_edition,
)
from roadsentry.domains.flow.reader.labels import LABEL_COLUMN, Labeller
from roadsentry.errors import DataError
from roadsentry.reading import times
from roadsentry.reading.columns import check_fields, constant, find_chosen, fold
from roadsentry.reading.numbers import ABSENT, PLAIN, Notation, read_numbers
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording

# The widest public flow tables have a few hundred columns.
MAX_COLUMNS = 2_000
REPEAT = f"{ASIDE}repeat"
# What --column may name, beside the features of the public tables.
FIELDS = ("time", "label", "src_ip", "src_port", "dst_ip", "dst_port")
_PUBLIC_FEATURES = {name for edition in EDITIONS for name in (*edition.numbers, *edition.texts)}
MONTH_FIRST = "From line {} on, dates are read with the month first, unlike in the data set."
NO_TIME = (
    "Line {}: {} holds {!r}, which is no Unix time and no date with one reading, so such flows are "
    "placed by row. Give --time-unit for numbers, or write dates as 2017-07-03 08:55:58."
)


@dataclass(frozen=True)
class Header:
    """`names` has the record's name for each of the table's columns."""

    names: tuple[str, ...]
    edition: Edition
    label: str | None = None  # the column that the user chose

    @cached_property
    def clock(self) -> str | None:
        return find_clock(self.names)

    @cached_property
    def numbers(self) -> frozenset[str]:
        return frozenset(self.names).intersection(self.edition.numbers) - {self.label}


@dataclass(frozen=True)
class RawTable:
    """A table as its file has it, before its rows become records.

    `chunks` yields the header's columns, `line` and `problem`, from the start at each call.
    """

    header: Header
    chunks: Callable[[], Iterator[pl.DataFrame]]
    numbers: Collection[str] = ()  # columns that hold numbers, beside those of its edition
    notation: Notation = PLAIN


@lru_cache(maxsize=64)
def read_header(cells: tuple[str, ...], chosen: tuple[tuple[int, str], ...] = ()) -> Header:
    """`chosen` gives columns other names, which they have before any other column."""
    plain = dict(chosen)
    plain |= {place: column_name(cell) for place, cell in enumerate(cells) if place not in plain}
    edition = find_edition(set(plain.values()))
    aside = {edition.label, *edition.identifiers}
    names = {}
    seen = Counter[str]()
    for place, name in plain.items():
        seen[name] += 1
        if name in aside or is_identifier(name) or LABEL_COLUMN.fullmatch(name):
            names[place] = ASIDE + name
        else:
            # No column's own name ends in an underscore or has two in a row.
            names[place] = f"{name}_" if name in RESERVED else name
        if seen[name] > 1:
            repeat = edition is CICIDS and name == "fwd_header_length"
            names[place] = f"{REPEAT if repeat else names[place]}__{seen[name]}"
    return Header(tuple(names[place] for place in range(len(cells))), edition)


def header_of(cells: Sequence[str], file: str, options: ReadOptions | None = None) -> Header:
    """The header under the user's options."""
    if len(cells) > MAX_COLUMNS:
        raise DataError(
            f"{file} has more columns than the limit of {MAX_COLUMNS:,}. "
            "Save it with one flow in each row, and only the columns that matter."
        )
    options = options or ReadOptions()
    features = ", or with a feature of a public table, such as src_bytes"
    check_fields(options.chosen_columns.keys() - _PUBLIC_FEATURES, FIELDS, file, features)
    chosen = find_chosen(cells, options.chosen_columns, column_name, file)
    places = {TIMES[0] if field == "time" else field: place for field, place in chosen.items()}
    label = places.pop("label", None)
    header = read_header(tuple(cells), tuple((place, field) for field, place in places.items()))
    if options.time_unit and not header.clock:
        raise DataError(f"{file} has no times for --time-unit. Name them: --column time=COLUMN.")
    return header if label is None else replace(header, label=header.names[label])


def read_records(table: RawTable, recording: Recording) -> Iterator[pl.DataFrame]:
    maker = _RecordMaker(table, recording)
    return map(maker.records, filter(len, table.chunks()))


def from_table(table: pl.DataFrame) -> pl.DataFrame:
    """Numbers keep their type, as casting costs more than scoring."""
    header = header_of(table.columns, "The table")
    rows = plain_rows(table, header, 1)
    return _RecordMaker(RawTable(header, lambda: iter([rows])), None).records(rows)


def plain_rows(table: pl.DataFrame, header: Header, first_line: int) -> pl.DataFrame:
    """A typed table as a chunk of `RawTable`."""
    rows = table.clone()
    rows.columns = list(header.names)
    for place, dtype in enumerate(rows.dtypes):
        if not dtype.is_numeric() and dtype != pl.String:
            rows.replace_column(place, _plain(rows.to_series(place)))
    lines = pl.Series("line", np.arange(first_line, first_line + len(rows)))
    return rows.hstack([lines, constant(None, pl.String, len(rows)).alias("problem")])


class _RecordMaker:
    """Holds what a table's first chunks have settled. A table in memory has no recording."""

    def __init__(self, table: RawTable, recording: Recording | None) -> None:
        self.table = table
        self.header = table.header
        self.recording = recording
        self.options = recording.options if recording else ReadOptions()
        self.numbers = self.header.numbers.union(table.numbers)
        self.labeller: Labeller | None = None
        self.day_first: bool | None = None
        # Whether the rest of the file may yet be searched for a date that has one reading.
        self.may_look_ahead = bool(
            recording and not recording.source.live and not self.header.edition.day_first
        )
        self.warned_of: set[str] = set()

    def warn(self, topic: str, message: str) -> None:
        if self.recording and topic not in self.warned_of:
            self.warned_of.add(topic)
            self.recording.warn(message)

    def records(self, rows: pl.DataFrame) -> pl.DataFrame:
        header = self.header
        if self.labeller is None:
            sample = rows.clear() if self.options.fixed else rows
            self.labeller = Labeller(sample, header.label, header.edition.label, self.warn)
        label, labels = self.labeller.column, self.labeller.labels(rows)
        rows = self._with_numbers(rows, labels)
        common = [rows["line"], rows["problem"], labels, self._times(rows).alias("time")]
        if header.edition is ZEEK:
            rows = _as_ton_iot(rows)
        if label and not label.startswith(ASIDE):
            # A model may have learned from a column of this name, beside a label of another.
            rows = rows.rename({label: ASIDE + label})
        unwanted = [name for name in header.names if name == label or name.startswith(REPEAT)]
        return pl.DataFrame(common).hstack(rows.drop("line", "problem", *unwanted, strict=False))

    def _with_numbers(self, rows: pl.DataFrame, labels: pl.Series) -> pl.DataFrame:
        """A word among numbers costs no row, unless the row is not a flow at all."""
        numbers = {name: cells for name, cells in rows.to_dict().items() if name in self.numbers}
        words = {}
        for name in [name for name, column in numbers.items() if column.dtype == pl.String]:
            numbers[name], words[name] = read_numbers(numbers[name])
        if self.recording and rows.to_series().dtype == pl.String:
            total = rows.to_series().str.contains(r"(?i)^(grand )?(total|sum)s?:?$")
            rows = _with_problem(rows, total, "a row of totals is not a flow")
        if len(numbers) > 1 and all(column.has_nulls() for column in numbers.values()):
            blank = pl.DataFrame(numbers).select(pl.all_horizontal(pl.all().is_null())).to_series()
            # A row of units has no class, and a header in other words has a name in its place.
            classless = labels.str.contains("(?i)label|^class$|type$").fill_null(True)
            rows = _with_problem(rows, blank & classless, "the row has none of its numbers")
        for name, strays in words.items():
            known = name in self.header.numbers or name in CONN_NUMBERS
            places = (strays.is_not_null() & rows["problem"].is_null()).arg_true()
            if len(places):
                fate = "counts as a missing number" if known else "is kept"
                place = f"Line {rows['line'][places[0]]}: {name} holds {strays[places[0]][:40]!r}"
                self.warn(name, f"{place} among numbers. Such a word {fate}.")
            if known or not strays.count():
                # A word becomes NaN and not null, since Zeek's nulls are zeros.
                rows = rows.with_columns(numbers[name].set(strays.is_not_null(), np.nan))
        return rows

    def _times(self, rows: pl.DataFrame) -> pl.Series:
        if not (clock := self.header.clock):
            return constant(None, pl.Float64, len(rows))
        cells = rows[clock]
        if self.day_first is None and not self.options.fixed:
            self.day_first = self._find_date_order(cells)
        if self.day_first is False and self.header.edition.day_first:
            self.warn("order", MONTH_FIRST.format(rows["line"][0]))
        day_first = self.header.edition.day_first if self.day_first is None else self.day_first
        seconds = times.seconds(cells, day_first, self.options.time_unit, self.table.notation)
        if seconds.null_count() > cells.null_count():
            lost = rows.filter(seconds.is_null(), cells.is_not_null(), pl.col("problem").is_null())
            for line, cell in lost.select("line", clock).head(1).rows():
                self.warn(clock, NO_TIME.format(line, listed([clock]), str(cell)[:40]))
        return seconds

    def _find_date_order(self, cells: pl.Series) -> bool | None:
        """Whether the day comes first, by these dates or else by any in the file."""
        day_first = times.is_day_first(cells)
        if day_first is None and self.may_look_ahead and times.has_two_readings(cells):
            self.may_look_ahead = False
            orders = (times.is_day_first(chunk[cells.name]) for chunk in self.table.chunks())
            return next((order for order in orders if order is not None), None)
        return day_first


def _with_problem(rows: pl.DataFrame, where: pl.Series, problem: str) -> pl.DataFrame:
    if not where.any():
        return rows
    return rows.with_columns(pl.col("problem").fill_null(pl.when(where).then(pl.lit(problem))))


@lru_cache(maxsize=4096)
def category(value: str | float | None) -> str:
    """One spelling of a category, whether its column was read as text or as numbers."""
    text = "" if value is None else fold(str(value)).strip()
    if text in ABSENT:
        return "-"
    try:
        return f"{float.fromhex(text) if text.startswith('0x') else float(text):.7g}"
    except (ValueError, OverflowError):
        return text


def _plain(column: pl.Series) -> pl.Series:
    """Booleans, dates, categories and the like as the text that a CSV file would hold."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        values = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, values, pl.String)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return column.cast(pl.String)


def _as_ton_iot(rows: pl.DataFrame) -> pl.DataFrame:
    """ToN-IoT has 0 where Zeek leaves a count unset, and joins services with a semicolon."""
    counts = [name for name in ZEEK.numbers if name in rows.columns]
    services = pl.selectors.by_name("service", require_all=False)
    return rows.with_columns(
        pl.col(counts).fill_null(0), services.cast(pl.String).str.replace_all(",", ";")
    )
