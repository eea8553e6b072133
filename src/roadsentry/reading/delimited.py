"""Delimited text as people save it: any separator, a title above the header, empty rows."""

import csv
import re
import unicodedata
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from roadsentry.reading import cells
from roadsentry.reading.numerals import Syntax
from roadsentry.reading.sources import HEAD_BYTES, Block, Source

SEPARATORS = ",;\t|"
LAYOUT_LINES = 50
# Parsed at a time. Only empty or torn lines, which take a whole row each, bring a block to it.
MAX_CELLS = 1 << 23
Schema = Mapping[str, type[pl.DataType]]
_KINDS: dict[type[pl.DataType], int] = {
    pl.Null: cells.SKIPPED,
    pl.Float32: cells.FLOAT32,
    pl.Float64: cells.FLOAT64,
}


def fold(text: str) -> str:
    """One form for texts that differ only in case, or in how Unicode composes them."""
    return unicodedata.normalize("NFKC", text).casefold()


def plain_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation: ` Flow Bytes/s` is flow_bytes_s."""
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_")


@dataclass(frozen=True)
class Layout:
    """Where a table starts. `cells` is its first row: the header, if it has one."""

    separator: str
    title_lines: int
    cells: list[str]
    marks: tuple[str, str] = (".", "\0")  # before decimals, and between thousands if certain
    comment: str = "# "  # starts a line that is not a row

    @property
    def names(self) -> list[str]:
        return [plain_name(cell) for cell in self.cells]


@lru_cache(maxsize=16)
def find_layout(source: Source) -> Layout | None:
    if b"\0" in source.head:
        return None
    lines = source.head_lines[:LAYOUT_LINES]
    declared = re.match(r'(?i)"?sep=(.)', lines[0]) if lines else None
    tables = {s: _split(lines, s) for s in (declared[1] if declared else SEPARATORS)}
    separator = max(tables, key=lambda s: _regularity(list(tables[s].values())))
    rows = {line: row for line, row in tables[separator].items() if line or not declared}
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    widths = Counter(count for count in filled.values() if count > 1)
    if not widths:
        return None
    # A title fills a cell or two, even where a spreadsheet pads it with separators.
    usual = max(widths, key=lambda width: (widths[width], width))
    start = next(line for line, count in filled.items() if count > max(usual / 2, 1))
    marks = _number_marks([cell for row in rows.values() for cell in row], separator)
    return Layout(separator, start, rows[start], marks)


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows' cells, by the index of the line that each starts on."""
    rows, line = {}, 0
    while line < len(lines):
        ahead = [f"{text}\n" for text in lines[line : line + cells.QUOTED_LINES + 1]]
        reader = csv.reader(ahead, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            row, length = next(reader), reader.line_num
        except csv.Error:
            row, length = [cell.strip('" ') for cell in lines[line].split(separator)], 1
        rows[line] = [cell.strip(" \t\xa0") for cell in row]
        line += length
    return rows


def _regularity(rows: list[list[str]]) -> tuple[bool, int, int]:
    """Decimal commas cut rows too, but not the header, and they leave separators in the cells."""
    cut = [row for row in rows if len(row) > 1]
    uncut = sum(any(s in cell for s in ";\t|" for cell in row) for row in cut)
    return len(cut) > len(list(filter(any, rows))) / 2, len(cut) - uncut // 2, sum(map(len, cut))


def _number_marks(texts: list[str], separator: str) -> tuple[str, str]:
    """Told by the numbers that can be read in one way only, which 1,234 cannot."""
    numbers = [text for text in texts if re.fullmatch(r"[-+]?\d+[.,]\d+([eE][-+]?\d+)?", text)]
    plain = [text for text in numbers if not re.fullmatch(r"[-+]?[1-9]\d{0,2}.\d{3}", text)]
    if not plain and separator == ";":
        points = any("." in text for text in numbers)
        return "." if points and not any("," in text for text in numbers) else ",", "\0"
    commas = sum("," in text for text in plain)
    decimal, other = ",." if commas > len(plain) / 2 else ".,"
    return decimal, other if plain and commas in (0, len(plain)) else "\0"


def read_rows(
    source: Source, layout: Layout, schema: Schema, header: bool = True
) -> Iterator[pl.DataFrame]:
    """Chunks with `schema`'s columns, by position, and then `line`, `fields` and `flaw`.

    `fields` is how many cells a row has. `flaw` tells of the first float that is not a number, or
    of a filled cell past the schema's last. A cell that is absent or not of its type is null.
    Empty rows, comments and repeats of the header are left out. A Null column is not read.
    """
    syntax = _syntax(source, layout, header)
    held = Block(0, b"")
    for block in source.blocks(_lines_above(layout, header), MAX_CELLS // len(schema)):
        if block.text.isspace() and not held.text:
            continue
        block = Block(held.first_line, held.text + block.text) if held.text else block
        rows, held = _parse(block, syntax, schema, last=False)
        yield rows
    if held.text:
        yield _parse(held, syntax, schema)[0]


def head_rows(source: Source, layout: Layout, schema: Schema, header: bool = True) -> pl.DataFrame:
    """The first rows of `read_rows`, without using up a live source."""
    lines = source.head.splitlines()
    whole = lines[:-1] if len(source.head) >= HEAD_BYTES - len(BOM_UTF8) else lines
    above = _lines_above(layout, header)
    block = Block(above + 1, b"\n".join(whole[above:][: MAX_CELLS // len(schema)]))
    return _parse(block, _syntax(source, layout, header), schema)[0]


def _lines_above(layout: Layout, header: bool) -> int:
    return layout.title_lines + header * (1 + sum(cell.count("\n") for cell in layout.cells))


def _syntax(source: Source, layout: Layout, header: bool) -> Syntax:
    repeated = source.head.splitlines()[layout.title_lines].rstrip() if header else b""
    comment = _bytes(layout.comment.encode())
    decimal, thousands = map(ord, layout.marks)
    return Syntax(ord(layout.separator), decimal, thousands, comment, _bytes(repeated))


def _bytes(text: bytes) -> np.ndarray:
    return np.frombuffer(text, np.uint8)


def _parse(
    block: Block, syntax: Syntax, schema: Schema, last: bool = True
) -> tuple[pl.DataFrame, Block]:
    """A block's rows, and what is left of it if it ends within quotes."""
    text = block.text if block.text.endswith(b"\n") else block.text + b"\n"
    kinds = np.array([_KINDS.get(dtype, cells.TEXT) for dtype in schema.values()], np.uint8)
    singles = [name for name, dtype in schema.items() if dtype is pl.Float32]
    others = {name: dtype for name, dtype in schema.items() if dtype not in (pl.Float32, pl.Null)}
    most = np.count_nonzero(_bytes(text) == cells.NEWLINE)
    floats = np.empty((most, len(singles)), np.float32)
    rest = np.empty(len(text) + most * len(others), np.uint8)
    facts = np.empty((most, 5), np.int64)
    count, written, used, lines = cells.cut(_bytes(text), syntax, kinds, last, floats, rest, facts)

    columns = _float_columns(floats[:count], singles)
    columns |= _other_columns(rest[:written], others)
    nulls = pl.Series(dtype=pl.Null).clear(count)
    rows = pl.DataFrame(
        [
            *(columns[name] if name in columns else nulls.alias(name) for name in schema),
            pl.Series("line", facts[:count, 0] + block.first_line),
            pl.Series("fields", facts[:count, 1].astype(np.int32)),
            _flaws(text, facts[:count], list(schema)),
        ]
    )
    return rows, Block(block.first_line + lines, text[used:])


def _float_columns(floats: np.ndarray, names: list[str]) -> dict[str, pl.Series]:
    by_column = cells.transposed(floats)
    gaps = np.isnan(by_column).any(axis=1).tolist()
    return {
        name: pl.Series(name, values, nan_to_null=has_gaps)
        for name, values, has_gaps in zip(names, by_column, gaps, strict=True)
    }


def _other_columns(text: np.ndarray, schema: Schema) -> dict[str, pl.Series]:
    if not schema or not len(text):
        return pl.DataFrame(schema=schema).to_dict()
    # Polars passes over empty lines at the start, so a header goes first.
    places = [str(place) for place in range(len(schema))]
    table = pl.read_csv(
        chr(cells.CELL_END).join(places).encode() + b"\n" + text.data,
        separator=chr(cells.CELL_END),
        schema=dict(zip(places, schema.values(), strict=True)),
        quote_char=None,
        encoding="utf8-lossy",
        ignore_errors=True,
    )
    table.columns = list(schema)
    return table.to_dict()


def _flaws(text: bytes, facts: np.ndarray, names: list[str]) -> pl.Series:
    flaws = pl.Series("flaw", dtype=pl.String).clear(len(facts))
    flawed = np.flatnonzero(facts[:, 2] >= 0)
    messages = [
        f"{names[column]} is not a number: {text[start:end][:40].decode(errors='replace')}"
        if column < len(names)
        else f"the row has {fields} cells in place of {len(names)}"
        for _, fields, column, start, end in facts[flawed].tolist()
    ]
    return flaws.scatter(flawed, messages) if messages else flaws
