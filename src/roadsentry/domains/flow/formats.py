"""The files that hold flows. The last format takes any table with a header."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import polars as pl

from roadsentry.domains.contract import CHUNK_RECORDS
from roadsentry.domains.flow import editions, zeek
from roadsentry.domains.flow.columns import ASIDE, listed
from roadsentry.domains.flow.editions import NSL_KDD_HEADER, Edition
from roadsentry.domains.flow.records import (
    NUMBER_SHARE,
    REPEAT,
    Header,
    check_width,
    find_label,
    from_typed,
    name_columns,
    read_header,
    to_records,
)
from roadsentry.errors import DataError
from roadsentry.reading.delimited import Layout, find_layout, head_rows, read_rows
from roadsentry.reading.numerals import ABSENT
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

NUMBER = r"(?i)^[-+]?(\d[\d.,\s]*(e[-+]?\d+)?|[.,]\d+|inf|infinity)$"
# JSON or XML. A column's name may start with a bracket too, but the row below it does not.
MARKUP = r"""\s*([{\[]\s*["{\[]|[{\[<].*(\n\s*[{\[<]|\s*\Z))"""
# The attack's name and the difficulty may each be absent.
NSL_KDD_WIDTHS = (41, 42, 43)


@lru_cache(maxsize=16)
def _find_table(source: Source) -> tuple[Layout, bool] | None:
    """A text table's layout, with its columns' names as cells, and whether it has a header row."""
    if layout := zeek.find_layout(source) or _find_arff(source):
        return layout, False
    if not (layout := find_layout(source)):
        return None
    cells = list(layout.cells)
    while not cells[-1]:
        cells.pop()
    words = [place for place, cell in enumerate(cells) if not re.match(NUMBER, cell)]
    if len(cells) in NSL_KDD_WIDTHS and words[:2] == [1, 2] and len(words) < 8:
        return replace(layout, cells=NSL_KDD_HEADER.split(",")[: len(cells)]), False
    numbers = sum(bool(re.match(NUMBER, cell)) for cell in cells)
    if numbers > 0.9 * len(cells) or re.match(
        MARKUP, "\n".join(source.head_lines[layout.title_lines :][:2])
    ):
        return None
    return replace(layout, cells=cells), True


def _find_arff(source: Source) -> Layout | None:
    """`@attribute 'duration' real`, then `@data` and the rows."""
    start = re.search(rb"(?i)[\r\n]@data(?=\s)", source.head)
    lines = source.head[: start.end()].decode(errors="replace").splitlines() if start else []
    declared = (re.match(r"""(?i)@attribute\s+('[^']*'|"[^"]*"|\S+)""", line) for line in lines)
    names = [found[1].strip("'\"") for found in declared if found]
    return Layout(",", len(lines), names, comment="%") if names else None


def _is_edition(edition: Edition, source: Source) -> bool:
    table = _find_table(source)
    return table is not None and read_header(tuple(table[0].cells)).edition is edition


def _is_table(source: Source) -> bool:
    """Prose has commas too, but not as many on each line, and no column of numbers or labels."""
    if not (table := _find_table(source)):
        return False
    layout, has_header = table
    header = read_header(tuple(layout.cells))
    check_width(header, source.name)
    if has_header and sum(bool(re.match(NUMBER, c)) for c in layout.cells) > len(layout.cells) / 3:
        return bool(header.label_columns)
    sample = _sample(source, layout, header, has_header)
    whole = (sample["fields"] >= len(header.names)).sum()
    typed = header.label_columns or any(_holds_numbers(sample[name]) for name in header.names)
    regular = len(header.names) > 2 and whole == len(sample) > 10
    return regular or (whole >= len(sample) / 2 and bool(typed))


def _sample(source: Source, layout: Layout, header: Header, has_header: bool) -> pl.DataFrame:
    return head_rows(source, layout, dict.fromkeys(header.names, pl.String), has_header)


def _holds_numbers(cells: pl.Series) -> bool:
    present = cells.filter(~cells.str.to_lowercase().is_in(ABSENT))
    return present.str.contains(NUMBER).sum() > NUMBER_SHARE * len(present) and not (
        present.str.contains(r"^\d+(\.\d+){3}$").any()
    )


def _column_type(name: str, edition: Edition, sample: pl.DataFrame) -> type[pl.DataType]:
    if name in edition.numbers or name.startswith(REPEAT):
        return pl.Float32
    if name in edition.texts or name.startswith(ASIDE):
        return pl.String
    return pl.Float32 if _holds_numbers(sample[name]) else pl.String


def _read_text(recording: Recording) -> Iterator[pl.DataFrame]:
    source = recording.source
    table = _find_table(source)
    assert table, "recognised before it is read"
    layout, has_header = table
    header = read_header(tuple(layout.cells))
    check_width(header, source.name)
    sample = _sample(source, layout, header, has_header)
    label = find_label(header, sample, recording)
    schema = {
        name: pl.String if name == label else _column_type(name, header.edition, sample)
        for name in header.names
    }
    numbers = [name for name, dtype in schema.items() if dtype == pl.Float32]
    for rows in read_rows(source, layout, schema, has_header):
        problems = _problems(rows, len(schema), numbers)
        records = to_records(rows[:, : len(schema)], header, label, rows["line"], problems)
        if header.clock and rows[header.clock].count() and not records["time"].count():
            recording.warn(
                f"The column {listed([header.clock])} holds neither Unix times nor dates such as "
                "2017-07-03 08:55:58, so incidents are placed by row."
            )
        yield records


def _problems(rows: pl.DataFrame, width: int, numbers: list[str]) -> pl.Series:
    torn = pl.format(f"the row has {{}} of its {width} cells", "fields")
    problems = [pl.when(pl.col("fields") < width).then(torn), pl.col("flaw")]
    if rows.to_series().dtype == pl.String:
        total = pl.first().str.contains(r"(?i)^(grand )?(total|sum)s?:?$")
        problems.append(pl.when(total).then(pl.lit("a row of totals is not a flow")))
    if len(numbers) > 1 and all(rows[name].has_nulls() for name in numbers):
        blank = pl.all_horizontal(pl.col(numbers).is_null())
        problems.append(pl.when(blank).then(pl.lit("the row has none of its numbers")))
    return rows.select(pl.coalesce(problems)).to_series()


def _read_parquet(recording: Recording) -> Iterator[pl.DataFrame]:
    try:
        with recording.source.open() as stream:
            table = pl.scan_parquet(stream)
            sample, header = name_columns(table.head(1000).collect(), recording.name)
            label = find_label(header, sample, recording)
            for start in range(0, table.select(pl.len()).collect().item(), CHUNK_RECORDS):
                chunk, _ = name_columns(table.slice(start, CHUNK_RECORDS).collect(), recording.name)
                records = from_typed(chunk, header, label, start + 1)
                own = ~pl.selectors.by_name("line", "time")
                aside = pl.selectors.starts_with(ASIDE)
                yield records.cast({aside: pl.String}).cast(
                    {own & pl.selectors.numeric(): pl.Float32}
                )
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{recording.name} is a damaged Parquet file ({error}). Copy or write it again."
        ) from error


FORMATS = [
    Format("parquet", lambda source: source.head.startswith(b"PAR1"), _read_parquet),
    Format("zeek-json", zeek.is_json, zeek.read_json),
    *(
        Format(edition.name, partial(_is_edition, edition), _read_text)
        for edition in (editions.CICIDS, editions.NSL_KDD, editions.TON_IOT, editions.ZEEK)
    ),
    Format(editions.TABLE.name, _is_table, _read_text),
]
