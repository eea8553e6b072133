"""The files that hold flows. The last format takes any table."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from roadsentry.domains.contracts.profile import CHUNK_RECORDS
from roadsentry.domains.flow.columns import ASIDE
from roadsentry.domains.flow.editions import EDITIONS, NSL_KDD, SURICATA, TABLE, Edition
from roadsentry.domains.flow.reader import monitors
from roadsentry.domains.flow.reader.captures import CAPTURE
from roadsentry.domains.flow.reader.labels import label_columns
from roadsentry.domains.flow.reader.layouts import ARFF_COMMENT, fixed_table_layout, table_layout
from roadsentry.domains.flow.reader.records import (
    REPEAT,
    Header,
    RawTable,
    header_of,
    plain_rows,
    read_header,
    read_records,
)
from roadsentry.errors import DataError
from roadsentry.reading.delimited import Layout, head_rows, read_rows
from roadsentry.reading.numbers import PLAIN, read_numbers
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

# A few words among numbers are bad cells, and do not make a column of text.
NUMBER_SHARE = 0.8
# IoT-23 has spaces between its last three columns, whatever separates the others.
SPACED = "   "


def _is_edition(edition: Edition, source: Source) -> bool:
    layout = table_layout(source)
    return layout is not None and read_header(tuple(layout.cells)).edition is edition


def _is_table(source: Source) -> bool:
    """Prose has commas too, but not as many on each line, and no column of numbers or labels."""
    layout = table_layout(source)
    if not layout or (not layout.has_header and layout.cells[0] == "column 1"):
        return False
    names = header_of(layout.cells, source.name).names
    sample = head_rows(source, layout, dict.fromkeys(names, pl.String))
    whole = len(sample) - sample["problem"].str.contains("of its").sum()
    typed = label_columns(names) or any(_holds_numbers(sample[name], layout) for name in names)
    regular = len(names) > 2 and whole == len(sample) > 10
    return regular or (whole >= len(sample) / 2 and bool(typed))


def _holds_numbers(cells: pl.Series, layout: Layout) -> bool:
    numbers, words = read_numbers(cells, notation=layout.notation._replace(decimal=".,"))
    return numbers.count() > NUMBER_SHARE * (numbers.count() + words.count())


def _text_table(recording: Recording) -> RawTable:
    source, options = recording.source, recording.options
    edition = {edition.name: edition for edition in EDITIONS}.get(recording.format.name, TABLE)
    layout = fixed_table_layout(source, edition) if options.fixed else table_layout(source)
    if not layout:
        raise DataError(f"{source.name} is not a table. Give CSV with two columns or more.")
    cells = layout.cells
    is_spaced = f"{SPACED}label" in cells[-1]
    if is_spaced:
        cells = [*cells[:-1], *cells[-1].split(SPACED)]
    header = header_of(cells, source.name, options)
    if edition not in (TABLE, header.edition):
        raise DataError(f"{source.name} lacks the columns of {edition.name}. Give --format table.")
    if layout.warning:
        recording.warn(layout.warning)
    names_are_sure = layout.comment in (monitors.ZEEK_COMMENT, ARFF_COMMENT) or edition is NSL_KDD
    if not layout.has_header and not names_are_sure:
        recording.warn(
            f"There is no header, so the columns are taken to be {', '.join(layout.cells[:3])} "
            "and so on. If they are not, add a header."
        )
    schema, numbers = _column_types(recording, layout, header)

    def chunks() -> Iterator[pl.DataFrame]:
        if layout.comment == monitors.ZEEK_COMMENT and not options.fixed:
            tables = monitors.zeek_rows(recording, layout, schema)
        else:
            tables = read_rows(source, layout, schema)
        for rows in tables:
            yield _split_spaced(rows, header, len(layout.cells)) if is_spaced else rows

    return RawTable(header, chunks, numbers, layout.notation)


def _split_spaced(rows: pl.DataFrame, header: Header, width: int) -> pl.DataFrame:
    """Cuts the last of `width` columns into those that the header has from there on."""
    names = header.names[width - 1 :]
    cells = pl.col(names[0]).cast(pl.String).str.splitn(SPACED, len(names))
    rows = rows.with_columns(cells.struct.rename_fields(names).struct.unnest())
    return rows.select(*header.names, "line", "problem")


def _column_types(
    recording: Recording, layout: Layout, header: Header
) -> tuple[dict[str, type[pl.DataType]], list[str]]:
    """The types to read, and the columns that the first rows show to hold numbers."""
    names, edition = header.names[: len(layout.cells)], header.edition
    schema: dict[str, type[pl.DataType]] = dict.fromkeys(names, pl.String)
    texts = {header.label, *edition.texts}
    features = [name for name in names if name not in texts and not name.startswith(ASIDE)]
    known = [name for name in features if name in header.numbers]
    unknown = [name for name in features if name not in header.numbers]
    numbers = []
    if unknown and not recording.options.fixed:
        sample = head_rows(recording.source, layout, schema)
        numbers = [name for name in unknown if _holds_numbers(sample[name], layout)]
    # Only the reader knows this file's notation, so it must see any number that comes later.
    floats = [*known, *numbers] if layout.notation == PLAIN else features
    repeats = [name for name in names if name.startswith(REPEAT)]
    return schema | dict.fromkeys([*floats, *repeats], pl.Float32), numbers


def _parquet_table(recording: Recording) -> RawTable:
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

    return RawTable(header, chunks)


def open_table(recording: Recording) -> RawTable:
    openers = {
        "parquet": _parquet_table,
        "zeek-json": monitors.zeek_json,
        "suricata": monitors.suricata,
    }
    return openers.get(recording.format.name, _text_table)(recording)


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
    *(
        _format(edition.name, partial(_is_edition, edition))
        for edition in EDITIONS
        if edition is not SURICATA
    ),
    _format(TABLE.name, _is_table),
]
