"""Delimited text as people save it: any separator, a title above the header, empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from roadsentry.reading.sources import Block, Source

SEPARATORS = ",;\t|"


def plain_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation: ` Flow Bytes/s` is flow_bytes_s."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


@dataclass(frozen=True)
class Layout:
    """Where a table starts. `cells` is its first row: the header, if it has one."""

    separator: str
    title_lines: int
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [plain_name(cell) for cell in self.cells]


def find_layout(source: Source) -> Layout | None:
    lines = source.head_lines[:50]
    if b"\0" in source.head:
        return None
    separator = max(SEPARATORS, key=lambda s: sum(min(line.count(s), 3) for line in lines))
    rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widths = Counter(count for count in filled if count > 1)
    if not widths:
        return None
    # A title fills a cell or two, even where a spreadsheet pads it with separators.
    usual = max(widths, key=lambda width: (widths[width], width))
    start = next(i for i, count in enumerate(filled) if count > max(usual / 2, 1))
    return Layout(separator, start, [cell.strip() for cell in rows[start]])


def read_rows(
    source: Source, layout: Layout, schema: Mapping[str, type[pl.DataType]], header: bool = True
) -> Iterator[pl.DataFrame]:
    """Chunks with `schema`'s columns, by position, and `line` and `fields` (how many a row has).

    Empty rows are left out. A cell that is absent or not of its type is null.
    """
    for block in source.blocks(layout.title_lines + header):
        yield parse_rows(block, layout.separator, schema)


def parse_rows(
    block: Block, separator: str, schema: Mapping[str, type[pl.DataType]]
) -> pl.DataFrame:
    text = np.frombuffer(block.text, np.uint8)
    starts = np.append(0, np.flatnonzero(text[:-1] == ord("\n")) + 1)
    fields = np.add.reduceat(text == ord(separator), starts, dtype=np.int32) + 1
    rows = pl.read_csv(
        separator.join(schema).encode() + b"\n" + block.text,
        separator=separator,
        schema=schema,
        encoding="utf8-lossy",
        ignore_errors=True,
        truncate_ragged_lines=True,
    )
    empty = rows.select(pl.all_horizontal(pl.all().is_null())).to_series()
    lines = np.arange(block.first_line, block.first_line + len(rows))
    return rows.with_columns(line=lines, fields=fields).filter(~empty)
