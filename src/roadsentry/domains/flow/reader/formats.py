"""The files that hold flows. The last format takes any table."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import polars as pl

from roadsentry.domains.contracts.profile import CHUNK_RECORDS
from roadsentry.domains.flow.columns import ASIDE
from roadsentry.domains.flow.editions import EDITIONS, TABLE, ZEEK, Edition
from roadsentry.domains.flow.reader import monitors
from roadsentry.domains.flow.reader.captures import CAPTURE
from roadsentry.domains.flow.reader.labels import label_columns
from roadsentry.domains.flow.reader.records import (
    REPEAT,
    Header,
    Table,
    header_of,
    plain_rows,
    read_header,
    read_records,
)
from roadsentry.errors import DataError
from roadsentry.reading.delimited import Layout, find_layout, head_rows, read_rows
from roadsentry.reading.numbers import PLAIN, read_numbers
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

# A few words among numbers are bad cells, and do not make a column of text.
NUMBER_SHARE = 0.8
NUMBER = r"(?i)[-+]?(\d[\d.,\s]*(e[-+]?\d+)?|[.,]\d+|inf|infinity)$"
# JSON or XML. A column's name may start with a bracket too, but the row below it does not.
MARKUP = r"""\s*([{\[]\s*["{\[]|[{\[<].*(\n\s*[{\[<]|\s*\Z))"""
# IoT-23 parts its last three columns by spaces, whatever parts the others.
SPACED = "   "


@lru_cache(maxsize=16)
def _find_layout(source: Source) -> Layout | None:
    """A text table's layout, with its columns' names as cells."""
    if layout := monitors.zeek_layout(source.head_lines) or _find_arff(source):
        return layout
    layout = find_layout(source)
    if not layout or re.match(MARKUP, "\n".join(source.head_lines[layout.title_lines :][:2])):
        return None
    cells = layout.cells[: layout.width]
    numbers = _shape(cells).count("n") / len(cells)
    most = 0.9 if label_columns(read_header(tuple(cells)).names) else 1 / 3
    if numbers <= 1 / 3 or cells[:3] == ["0", "1", "2"]:  # as pandas names columns
        return replace(layout, cells=cells)
    # The first row may have a bad cell.
    lines = source.head_lines[layout.title_lines :][:5]
    rows = [cells, *(line.split(layout.separator) for line in lines)]
    for edition in EDITIONS:
        for names in edition.headers:
            if any(len(row) == len(names) and re.match(edition.shape, _shape(row)) for row in rows):
                return replace(layout, cells=list(names), has_header=False)
    if numbers <= most:
        return replace(layout, cells=cells)
    return replace(layout, cells=[f"column {n + 1}" for n in range(len(cells))], has_header=False)


def _shape(cells: list[str]) -> str:
    return "".join("n" if re.match(NUMBER, cell) else "w" for cell in cells)


def _fixed_layout(source: Source, edition: Edition) -> Layout | None:
    """From the header alone, or else from the format."""
    if edition is ZEEK and (layout := monitors.zeek_layout(source.head_lines)):
        return layout
    if re.match(rb"(?i)(\s*%.*\n)*\s*@relation", source.head):
        return (layout := _find_arff(source)) and replace(layout, quoted_lines=0)
    layout = find_layout(source, fixed=True)
    if edition.headers and not (layout and read_header(tuple(layout.cells)).edition is edition):
        return Layout(",", 0, list(edition.headers[0]), quoted_lines=0, has_header=False)
    return layout and replace(layout, cells=layout.cells[: layout.width])


def _find_arff(source: Source) -> Layout | None:
    """`@attribute 'duration' real`, then `@data` and the rows."""
    start = re.search(rb"(?i)[\r\n]@data(?=\s)", source.head)
    lines = source.head[: start.end()].decode(errors="replace").splitlines() if start else []
    declared = (re.match(r"""(?i)@attribute\s+('[^']*'|"[^"]*"|\S+)""", line) for line in lines)
    names = [found[1].strip("'\"") for found in declared if found]
    return Layout(",", len(lines), names, comment="%", has_header=False) if names else None


def _is_edition(edition: Edition, source: Source) -> bool:
    layout = _find_layout(source)
    return layout is not None and read_header(tuple(layout.cells)).edition is edition


def _is_table(source: Source) -> bool:
    """Prose has commas too, but not as many on each line, and no column of numbers or labels."""
    layout = _find_layout(source)
    if not layout or (not layout.has_header and layout.cells[0] == "column 1"):
        return False
    names = header_of(layout.cells, source.name).names
    sample = head_rows(source, layout, dict.fromkeys(names, pl.String))
    whole = len(sample) - sample["problem"].str.contains("of its").sum()
    typed = label_columns(names) or any(_holds_numbers(sample[name], layout) for name in names)
    regular = len(names) > 2 and whole == len(sample) > 10
    return regular or (whole >= len(sample) / 2 and bool(typed))


def _holds_numbers(cells: pl.Series, layout: Layout) -> bool:
    numbers, words = read_numbers(cells, marks=layout.marks._replace(decimal=".,"))
    return numbers.count() > NUMBER_SHARE * (numbers.count() + words.count())


def _text(recording: Recording) -> Table:
    source, options = recording.source, recording.options
    edition = next((e for e in EDITIONS if e.name == recording.format.name), TABLE)
    layout = _fixed_layout(source, edition) if options.fixed else _find_layout(source)
    if not layout:
        raise DataError(f"{source.name} is not a table. Give CSV with two columns or more.")
    last = layout.cells[-1].split(SPACED) if f"{SPACED}label" in layout.cells[-1] else []
    header = header_of([*layout.cells[: -1 if last else None], *last], source.name, options)
    if edition not in (TABLE, header.edition):
        raise DataError(f"{source.name} lacks the columns of {edition.name}. Give --format table.")
    if layout.guess:
        recording.warn(layout.guess)
    if not layout.has_header and layout.comment == "# " and edition.name != "nsl-kdd":
        recording.warn(
            f"There is no header, so the columns are taken to be {', '.join(layout.cells[:3])} "
            "and so on. If they are not, add a header."
        )
    names = header.names[: len(layout.cells)]
    schema, numbers = _column_types(recording, layout, header)

    def chunks() -> Iterator[pl.DataFrame]:
        joined = layout.comment == "#" and not options.fixed
        read = partial(monitors.zeek_rows, recording) if joined else partial(read_rows, source)
        for rows in read(layout, schema):
            parts = pl.col(names[-1]).cast(pl.String).str.splitn(SPACED, len(last) or 1)
            parts = parts.struct.rename_fields(header.names[len(names) - 1 :]).struct.unnest()
            yield (
                rows.with_columns(parts).select(*header.names, "line", "problem") if last else rows
            )

    return Table(header, chunks, numbers, layout.marks)


def _column_types(
    recording: Recording, layout: Layout, header: Header
) -> tuple[dict[str, type[pl.DataType]], list[str]]:
    """The types to read, and the columns that the first rows show to hold numbers."""
    names, edition = header.names[: len(layout.cells)], header.edition
    schema: dict[str, type[pl.DataType]] = dict.fromkeys(names, pl.String)
    free = [n for n in names if n != header.label and n not in edition.texts and n[0] != ASIDE]
    floats, numbers = [name for name in free if name in edition.numbers], []
    if len(floats) < len(free) and not recording.options.fixed:
        sample = head_rows(recording.source, layout, schema)
        numbers = [n for n in free if n not in floats and _holds_numbers(sample[n], layout)]
    # Only the reader knows this file's marks, so it must see any number that comes later.
    floats += numbers if layout.marks == PLAIN else free
    repeats = [name for name in names if name.startswith(REPEAT)]
    return schema | dict.fromkeys([*floats, *repeats], pl.Float32), numbers


def _parquet(recording: Recording) -> Table:
    with recording.source.open() as stream:
        header = header_of(list(pl.read_parquet_schema(stream)), recording.name, recording.options)
    aside = pl.selectors.starts_with(ASIDE)

    def chunks() -> Iterator[pl.DataFrame]:
        with recording.source.open() as stream:
            table = pl.scan_parquet(stream)
            for start in range(0, table.select(pl.len()).collect().item(), CHUNK_RECORDS):
                rows = plain_rows(table.slice(start, CHUNK_RECORDS).collect(), header, start + 1)
                numbers = pl.selectors.numeric() - pl.selectors.by_name("line")
                yield rows.cast({aside: pl.String}).cast({numbers: pl.Float32})

    return Table(header, chunks)


def open_table(recording: Recording) -> Table:
    openers = {"parquet": _parquet, "zeek-json": monitors.zeek_json, "suricata": monitors.suricata}
    return openers.get(recording.format.name, _text)(recording)


def _read(recording: Recording) -> Iterator[pl.DataFrame]:
    return read_records(open_table(recording), recording)


def _read_parquet(recording: Recording) -> Iterator[pl.DataFrame]:
    try:
        yield from _read(recording)
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{recording.name} is a damaged Parquet file ({error}). Copy or write it again."
        ) from error


_format = partial(Format, read=_read, takes=("label", "columns", "time_unit"))
_json = partial(_format, takes=("label",))
FORMATS = [
    CAPTURE,
    _format("parquet", lambda source: source.head.startswith(b"PAR1"), read=_read_parquet),
    _json("zeek-json", lambda source: monitors.has_keys(source, "conn_state")),
    _json("suricata", lambda source: monitors.has_keys(source, "event_type", "flow_id|stats")),
    *(_format(e.name, partial(_is_edition, e)) for e in EDITIONS if e.name != "suricata"),
    _format(TABLE.name, _is_table),
]
