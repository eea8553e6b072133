"""Where a text table of flows starts, and what its columns are called if it has no header."""

import re
from dataclasses import replace
from functools import lru_cache

from roadsentry.domains.flow.editions import EDITIONS, ZEEK, Edition
from roadsentry.domains.flow.reader import monitors
from roadsentry.domains.flow.reader.labels import label_columns
from roadsentry.domains.flow.reader.records import read_header
from roadsentry.reading.delimited import Layout, find_fixed_layout, find_layout
from roadsentry.reading.sources import Source

ARFF_COMMENT = "%"
NUMBER = re.compile(r"(?i)[-+]?(\d[\d.,\s]*(e[-+]?\d+)?|[.,]\d+|inf|infinity)$")
# JSON or XML. A column's name may start with a bracket too, but the row below it does not.
MARKUP = r"""\s*([{\[]\s*["{\[]|[{\[<].*(\n\s*[{\[<]|\s*\Z))"""


@lru_cache(maxsize=16)
def table_layout(source: Source) -> Layout | None:
    """A text table's layout, with its columns' names as cells."""
    if layout := monitors.zeek_layout(source.head_lines) or _find_arff(source):
        return layout
    layout = find_layout(source)
    if not layout or re.match(MARKUP, "\n".join(source.head_lines[layout.title_lines :][:2])):
        return None
    cells = layout.cells[: layout.width]
    share_of_numbers = _shape(cells).count("n") / len(cells)
    if share_of_numbers <= 1 / 3 or cells[:3] == ["0", "1", "2"]:  # as pandas names columns
        return replace(layout, cells=cells)
    # The first row may have a bad cell.
    lines = source.head_lines[layout.title_lines :][:5]
    if names := _known_names([cells, *(line.split(layout.separator) for line in lines)]):
        return replace(layout, cells=names, has_header=False)
    if share_of_numbers <= 0.9 and label_columns(read_header(tuple(cells)).names):
        return replace(layout, cells=cells)
    names = [f"column {place + 1}" for place in range(len(cells))]
    return replace(layout, cells=names, has_header=False)


def _known_names(rows: list[list[str]]) -> list[str] | None:
    """The header of the public table whose rows look like one of these."""
    for edition in EDITIONS:
        for names in edition.headers:
            if any(len(row) == len(names) and re.match(edition.shape, _shape(row)) for row in rows):
                return list(names)
    return None


def _shape(cells: list[str]) -> str:
    return "".join("n" if NUMBER.match(cell) else "w" for cell in cells)


def fixed_table_layout(source: Source, edition: Edition) -> Layout | None:
    """The layout by the header alone, or else by the format, so that no row can change it."""
    if edition is ZEEK and (layout := monitors.zeek_layout(source.head_lines)):
        return layout
    if re.match(rb"(?i)(\s*%.*\n)*\s*@relation", source.head):
        layout = _find_arff(source)
        return replace(layout, quoted_lines=0) if layout else None
    layout = find_fixed_layout(source)
    if edition.headers and not (layout and read_header(tuple(layout.cells)).edition is edition):
        return Layout(",", 0, list(edition.headers[0]), quoted_lines=0, has_header=False)
    return replace(layout, cells=layout.cells[: layout.width]) if layout else None


def _find_arff(source: Source) -> Layout | None:
    """`@attribute 'duration' real`, then `@data` and the rows."""
    start = re.search(rb"@(?<=[\r\n]@)(?i:data)(?=\s)", source.head)
    lines = source.head[: start.end()].decode(errors="replace").splitlines() if start else []
    declared = (re.match(r"""(?i)@attribute\s+('[^']*'|"[^"]*"|\S+)""", line) for line in lines)
    names = [attribute[1].strip("'\"") for attribute in declared if attribute]
    if not names:
        return None
    return Layout(",", len(lines), names, comment=ARFF_COMMENT, has_header=False)
