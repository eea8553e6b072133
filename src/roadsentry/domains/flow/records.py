"""From a table's own columns to flow records.

A record has the common columns, then the table's: numbers as Float32, anything else as text.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from roadsentry.domains.flow.columns import (
    ASIDE,
    RESERVED,
    TIMES,
    column_name,
    is_identifier,
    listed,
)
from roadsentry.domains.flow.editions import CICIDS, ZEEK, Edition, find_edition
from roadsentry.domains.flow.labels import LABEL_COLUMN, MAYBE_LABEL_COLUMN, class_names
from roadsentry.errors import DataError
from roadsentry.reading.delimited import fold
from roadsentry.reading.numerals import ABSENT
from roadsentry.reading.recordings import NORMAL, Recording

# The widest public flow tables have a few hundred columns.
MAX_COLUMNS = 2_000
GUESSED_CLASSES = 25
# A few words among numbers are bad cells, and do not make a column of text.
NUMBER_SHARE = 0.8
REPEAT = f"{ASIDE}repeat"
# From 1973 to 2286, as seconds. Smaller numbers may be in any unit.
EPOCH_SECONDS = (1e8, 1e10)


@dataclass(frozen=True)
class Header:
    """`names` has the record's name for each of the table's columns."""

    names: tuple[str, ...]
    edition: Edition

    @cached_property
    def label_columns(self) -> list[str]:
        return label_columns(self.names)

    @cached_property
    def clock(self) -> str | None:
        return next((ASIDE + name for name in TIMES if ASIDE + name in self.names), None)


def label_columns(names: Collection[str]) -> list[str]:
    return [n for n in names if n.startswith(ASIDE) and LABEL_COLUMN.fullmatch(n[1:])]


@lru_cache(maxsize=64)
def read_header(cells: tuple[str, ...]) -> Header:
    plain = [column_name(cell) for cell in cells]
    edition = find_edition(set(plain))
    aside = {edition.label, *edition.identifiers}
    names, seen = [], Counter[str]()
    for name in plain:
        seen[name] += 1
        if name in aside or is_identifier(name) or LABEL_COLUMN.fullmatch(name):
            kept = ASIDE + name
        else:
            # No column's own name ends in an underscore or has two in a row.
            kept = f"{name}_" if name in RESERVED else name
        if seen[name] > 1:
            repeat = edition is CICIDS and name == "fwd_header_length"
            kept = f"{REPEAT if repeat else kept}__{seen[name]}"
        names.append(kept)
    return Header(tuple(names), edition)


def check_width(header: Header, name: str) -> None:
    if len(header.names) > MAX_COLUMNS:
        raise DataError(
            f"{name} has more columns than the limit of {MAX_COLUMNS:,}. "
            "Save it with one flow in each row, and only the columns that matter."
        )


def find_column(spelling: str, names: Collection[str]) -> str | None:
    name = column_name(spelling)
    return next((n for n in (ASIDE + name, f"{name}_", name) if n in names), None)


def find_label(header: Header, sample: pl.DataFrame, recording: Recording | None) -> str | None:
    """The column that holds the labels. Where two might, neither is used: detection needs none."""
    if recording and recording.options.label:
        if found := find_column(recording.options.label, header.names):
            return found
        raise DataError(
            f"{recording.name} has no column {recording.options.label!r}. "
            f"Give --label one of: {listed(reversed(header.names), 40)}."
        )
    if (own := f"{ASIDE}{header.edition.label}") in header.names:
        return own
    found_by_name = [n for n in header.label_columns if n != f"{ASIDE}attempted_category"]
    candidates = found_by_name or [
        name
        for name in filter(MAYBE_LABEL_COLUMN.fullmatch, header.names)
        if NORMAL in class_names(sample[name]) and sample[name].n_unique() <= GUESSED_CLASSES
    ]
    if len(candidates) > 1 and recording:
        recording.warn(ambiguous_labels(recording.name, candidates))
    return candidates[0] if len(candidates) == 1 else None


def ambiguous_labels(name: str, candidates: list[str]) -> str:
    return (
        f"{name} has several columns that may be the label: {listed(candidates)}. "
        "Choose one with --label."
    )


def to_records(
    table: pl.DataFrame, header: Header, label: str | None, lines: pl.Series, problems: pl.Series
) -> pl.DataFrame:
    """`table` has the header's names, and numbers wherever its edition does."""
    clock = header.clock
    common = pl.DataFrame(
        {
            "line": lines,
            "problem": problems,
            "label": class_names(table[label]) if label else _nulls(len(table), pl.String),
            "time": _seconds(table[clock]) if clock else _nulls(len(table), pl.Float64),
        }
    )
    if header.edition is ZEEK:
        table = _as_ton_iot(table)
    if label and not label.startswith(ASIDE):
        # A model may have learned from a column of this name, beside a label of another.
        table = table.rename({label: ASIDE + label})
    unwanted = {label, *(name for name in header.names if name.startswith(REPEAT))}
    return common.hstack([column for column in table.get_columns() if column.name not in unwanted])


def name_columns(table: pl.DataFrame, name: str) -> tuple[pl.DataFrame, Header]:
    header = read_header(tuple(table.columns))
    check_width(header, name)
    table = table.clone()
    table.columns = list(header.names)
    return table, header


def from_typed(
    table: pl.DataFrame, header: Header, label: str | None, first_line: int = 1
) -> pl.DataFrame:
    """Records from named columns. Numbers keep their type, as casting costs more than scoring."""
    table = table.clone()
    problems = _nulls(len(table), pl.String)
    for index, (name, dtype) in enumerate(zip(header.names, table.dtypes, strict=True)):
        if dtype.is_numeric():
            continue
        column = _plain(table.to_series(index))
        if name in header.edition.numbers:
            column, bad = as_numbers(column)
            if bad.any():
                problem = f"{name} is not a number: " + _plain(table[name]).str.head(40)
                problems = problem.zip_with(bad & problems.is_null(), problems)
        table.replace_column(index, column)
    lines = pl.Series(np.arange(first_line, first_line + len(table)))
    return to_records(table, header, label, lines, problems)


def as_numbers(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A column as Float32, and which of its cells held something other than a number."""
    if column.dtype != pl.String:
        return column.cast(pl.Float32), pl.Series([False]).new_from_index(0, len(column))
    texts = column.str.strip_chars()
    numbers = texts.cast(pl.Float64, strict=False).cast(pl.Float32)
    return numbers, numbers.is_null() & ~texts.str.to_lowercase().is_in(ABSENT).fill_null(True)


@lru_cache(maxsize=4096)
def category(value: str | float | None) -> str:
    """One spelling of a category, whether its column was read as text or as numbers."""
    text = "" if value is None else fold(str(value)).strip()
    if text in ABSENT:
        return "-"
    try:
        return f"{float(text):.7g}"
    except ValueError:
        return text


@lru_cache(maxsize=4)
def _nulls(length: int, dtype: type[pl.DataType]) -> pl.Series:
    return pl.Series(dtype=dtype).clear(length)


def _plain(column: pl.Series) -> pl.Series:
    """Booleans, dates, categories and the like as the text that a CSV file would hold."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        values = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, values, pl.String)
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return column if column.dtype == pl.String else column.cast(pl.String)


def _seconds(column: pl.Series) -> pl.Series:
    """Unix times and dates. 03/07/2017 has two readings, and gives no time."""
    numbers = column.str.replace(",", ".", literal=True) if column.dtype == pl.String else column
    seconds = numbers.cast(pl.Float64, strict=False).to_numpy(writable=True)
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        seconds[seconds >= EPOCH_SECONDS[1]] /= 1000
    seconds[(seconds < EPOCH_SECONDS[0]) | (seconds >= EPOCH_SECONDS[1])] = np.nan
    times = pl.Series(seconds, nan_to_null=True)
    if column.dtype != pl.String or times.null_count() == column.null_count():
        return times
    text = (
        pl.first()
        .str.replace(r"^(\d\d?)\.(\d\d?)\.(\d{4})", "$3-$2-$1")
        .str.replace(r"^(\d{4})[-/](\d\d?)[-/](\d\d?)[ T]", "$1-$2-${3}T")
        .str.replace(r"(T\d\d?:\d\d)$", "$1:00")
        .str.replace("Z$", "+00:00")
    )
    dates = [
        text.str.to_datetime(f"%Y-%m-%dT%H:%M:%S%.f{zone}", time_unit="us", strict=False).dt.epoch()
        for zone in ("", "%#z")
    ]
    return times.fill_null(column.to_frame().select(pl.coalesce(dates) / 1e6).to_series())


def _as_ton_iot(table: pl.DataFrame) -> pl.DataFrame:
    """ToN-IoT has 0 where Zeek leaves a count unset, and joins services with a semicolon."""
    counts = [name for name in ZEEK.numbers if name in table.columns]
    services = pl.selectors.by_name("service", require_all=False)
    return table.with_columns(
        pl.col(counts).fill_null(0), services.cast(pl.String).str.replace_all(",", ";")
    )
