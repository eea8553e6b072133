"""Delimited text as people save it: any separator, a title above the header, empty rows.

Polars reads the cells. It cannot say on which line a row is, and one bad line makes it give up a
block, so a block that is not regular is first cut into rows by Python's `csv`.
"""

import csv
import math
import re
import unicodedata
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np
import polars as pl

from roadsentry.reading.numbers import AMBIGUOUS, PLAIN, Marks, find_marks, read_numbers
from roadsentry.reading.sources import HEAD_BYTES, Block, Source

SEPARATORS = ",;\t|"
LAYOUT_LINES = 50
# A quote that is not closed within this many lines is taken for a stray one.
QUOTED_LINES = 20
# Parsed at a time. Only empty or torn lines, which take a whole row each, bring a block to it.
MAX_CELLS = 1 << 23
# Each chunk costs some time for each column, so a wide table is read in larger ones. On CICIDS2017,
# detection was quickest with 8 to 16 MB.
WIDE_COLUMNS, JOINED_BLOCKS = 30, 2
Schema = Mapping[str, type[pl.DataType]]
_CUT = "\x1f"  # between the cells of a row that has been cut
_BLANKS = " \t\r\xa0\ufeff"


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
    marks: Marks = PLAIN
    comment: str = "# "  # starts a line that is not a row
    quoted_lines: int = QUOTED_LINES
    has_header: bool = True  # if not, `cells` are names from elsewhere
    guess: str | None = None  # to tell the user

    @property
    def names(self) -> list[str]:
        return [plain_name(cell) for cell in self.cells]

    @property
    def width(self) -> int:
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)

    @property
    def lines_above(self) -> int:
        return self.title_lines + self.has_header * (1 + "".join(self.cells).count("\n"))


@lru_cache(maxsize=16)
def find_layout(source: Source, fixed: bool = False) -> Layout | None:
    """With `fixed`, it is told from the first line that has two cells, and from no later one."""
    lines = source.head_lines[:LAYOUT_LINES]
    declared = re.match(r'(?i)"?sep=([^"\r])', lines[0]) if lines else None
    separators = declared[1] if declared else SEPARATORS
    if fixed:
        for line, text in enumerate(lines[bool(declared) :], bool(declared)):
            separator = max(separators, key=lambda s: len(_row([text], s)[0]))
            if sum(map(bool, row := _split([text], separator)[0])) > 1:
                return Layout(separator, line, row, find_marks([], separator), quoted_lines=0)
    if fixed or b"\0" in source.head:
        return None
    tables = {s: _split(lines, s) for s in separators}
    separator = max(tables, key=lambda s: _regularity(list(tables[s].values())))
    rows = {line: row for line, row in tables[separator].items() if line or not declared}
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    widths = Counter(count for count in filled.values() if count > 1)
    if not widths:
        return None
    # A title fills a cell or two, even where a spreadsheet pads it with separators.
    usual = max(widths, key=lambda width: (widths[width], width))
    start = next(line for line, count in filled.items() if count > max(usual / 2, 1))
    cells = [cell for row in rows.values() for cell in row]
    marks = find_marks(cells, separator)
    return Layout(separator, start, rows[start], marks, guess=_guess(cells, marks))


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows' cells, by the index of the line that each starts on."""
    rows, line = {}, 0
    while line < len(lines):
        row, length = _row(lines[line : line + QUOTED_LINES + 1], separator)
        rows[line] = [cell.strip(_BLANKS) for cell in row]
        line += length or 1
    return rows


def _row(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The first row's cells, and the lines that it takes: 0 if its quote is still open."""
    if '"' not in lines[0]:
        return lines[0].split(separator), 1
    padded = f'" +(?={re.escape(separator)}|$)'
    ahead = (re.sub(padded, '"', text.replace("\r", " ")) + "\n" for text in lines)
    reader = csv.reader(ahead, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error as error:
        cells = [re.sub(r'^\s*"(.*)"\s*$', r"\1", cell) for cell in lines[0].split(separator)]
        return cells, 0 if "end of data" in str(error) else 1


def _regularity(rows: list[list[str]]) -> tuple[bool, int, int]:
    """Decimal commas cut rows too, but not the header, and they leave separators in the cells."""
    cut = [row for row in rows if len(row) > 1]
    uncut = sum(any(s in cell for s in ";\t|" for cell in row) for row in cut)
    return len(cut) > len(list(filter(any, rows))) / 2, len(cut) - uncut // 2, sum(map(len, cut))


def _guess(cells: list[str], marks: Marks) -> str | None:
    """How a number with two readings is read, unless all that the file shows is decimal points."""
    commas = any("," in cell and re.fullmatch(r"[-+]?[\d.]+,\d+", cell) for cell in cells)
    for cell in cells if commas else []:
        if found := re.fullmatch(AMBIGUOUS, cell):
            value = read_numbers(pl.Series([cell]), pl.Float64, marks)[0][0]
            if marks.decimal != found[1] or value is None:
                return (
                    f"Numbers such as {cell} have two readings, and are "
                    + ("not read" if value is None else f"read as {value:g}")
                    + ". To be sure, save the file with decimal points and no thousands marks."
                )
    return None


def find_place(cells: Sequence[str], column: str, key: Callable[[str], str]) -> int | None:
    """The index of the column that a user gives by its name, or else by its number from 1."""
    if key(column) in (names := [key(cell) for cell in cells]):
        return names.index(key(column))
    return int(column) - 1 if column.isdecimal() and 0 < int(column) <= len(cells) else None


def read_rows(source: Source, layout: Layout, schema: Schema) -> Iterator[pl.DataFrame]:
    """Chunks with `schema`'s columns, by position, and then `line` and `problem`.

    A row has a problem if it has too few cells or too many. A column of floats comes as text in a
    chunk where it holds a word. A Null column is not read, and an empty cell is null. Empty rows,
    comments and repeats of the header are left out.
    """
    count = 1 if source.live or len(schema) < WIDE_COLUMNS else JOINED_BLOCKS
    blocks = source.blocks(layout.lines_above, MAX_CELLS // len(schema) // count)
    batches = iter(lambda: list(islice(blocks, count)), [])
    joined = (Block(batch[0].first_line, b"".join(b.text for b in batch)) for batch in batches)
    return parse_blocks(joined, layout, schema)


def head_rows(source: Source, layout: Layout, schema: Schema) -> pl.DataFrame:
    """The first rows of `read_rows`, without using up a live source."""
    lines = source.head.splitlines()
    whole = lines[:-1] if len(source.head) >= HEAD_BYTES - len(BOM_UTF8) else lines
    text = b"\n".join(whole[layout.lines_above :][: MAX_CELLS // len(schema)])
    return _careful(Block(layout.lines_above + 1, text), layout, schema, last=True)[0]


def parse_blocks(blocks: Iterable[Block], layout: Layout, schema: Schema) -> Iterator[pl.DataFrame]:
    held = Block(0, b"")
    for block in blocks:
        if held.text:
            block = Block(held.first_line, held.text + block.text)
        if block.text and not block.text.isspace():
            rows = None if held.text else _regular(block, layout, schema)
            if rows is None:
                rows, held = _careful(block, layout, schema, last=False)
            yield rows
    if held.text:
        yield _careful(held, layout, schema, last=True)[0]


def _regular(block: Block, layout: Layout, schema: Schema) -> pl.DataFrame | None:
    """The rows of a block in which each line is plainly a whole row."""
    text, separator, first = block.text, re.escape(layout.separator), next(iter(schema))
    if not layout.separator.isascii() or _CUT.encode() in text:
        return None
    cell = rf'(?:"[^"\r\n{separator}]*"|[^"\r\n{separator}]*)'
    if b'"' in text and not _contains(text, rf"\A(?:{cell}(?:{separator}|\r?\n))*{cell}\z"):
        return None
    if layout.comment[0].encode() in text and _contains(text, rf"(?m)^\x{{feff}}?{layout.comment}"):
        return None
    # The ends of a row show whether it is whole, and whether it is a row at all.
    ends = {name: pl.String for name in (first, [*schema][-1]) if schema[name] == pl.Null}
    try:
        rows = _read(text, layout.separator, {**schema, **ends}, layout.marks)
    except (pl.exceptions.PolarsError, OSError):  # the latter if it starts as packed bytes do
        return None
    separators = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(layout.separator))
    if separators != len(rows) * (len(schema) - 1):
        return None
    # Polars refuses a row that is too long only when it reads every column.
    if pl.Null in schema.values() and rows.to_series(-1).has_nulls():
        return None
    if rows[first].has_nulls() and rows.select(pl.all_horizontal(pl.all().is_null()).any()).item():
        return None
    if rows[first].dtype == pl.String and (layout.cells[0].strip(_BLANKS) or None) in rows[first]:
        return None
    lines = pl.Series("line", np.arange(len(rows)) + block.first_line)
    return rows.hstack([lines, pl.Series("problem", dtype=pl.String).clear(len(rows))])


def _careful(
    block: Block, layout: Layout, schema: Schema, last: bool
) -> tuple[pl.DataFrame, Block]:
    """A block's rows, and what is left of it if it ends within quotes."""
    lines = block.text.decode(errors="replace").replace(_CUT, " ").removesuffix("\n").split("\n")
    separator, width = layout.separator, len(schema)
    header = [cell.strip(_BLANKS) for cell in layout.cells[:width]]
    rows, places, problems, at = [], [], [], 0
    while at < len(lines):
        line, length = lines[at].removeprefix("\ufeff").rstrip("\r"), 1
        row = line.replace(separator, _CUT)
        if line.startswith(layout.comment):
            row = ""
        elif '"' in line:
            ahead = [line, *lines[at + 1 : at + 1 + layout.quoted_lines]]
            cells, length = _row(ahead, separator)
            if not length and not last and len(ahead) <= layout.quoted_lines:
                break
            # Lines that are whole rows as they stand lie between two stray quotes.
            if length > 1 and all(text.count(separator) >= width - 1 for text in ahead[:length]):
                cells, length = _row([line], separator)
            row = _CUT.join(cells).replace("\n", " ")
        count, repeat = row.count(_CUT) + 1, row.partition(_CUT)[0].strip(_BLANKS) == header[0]
        repeat = repeat and [cell.strip(_BLANKS) for cell in row.split(_CUT)[:width]] == header
        if not repeat and row.strip(_CUT + _BLANKS):
            problem = f"the row has {count} of its {width} cells" if count < width else None
            if count > width:
                row, *more = row.rsplit(_CUT, count - width)
                if "".join(more).strip():
                    problem = f"the row has {count} cells in place of {width}"
            rows.append(row + _CUT * (width - count))
            places.append(block.first_line + at)
            problems.append(problem)
        at += length or 1
    # Polars passes over empty lines at the start, and may take the first bytes for packed ones.
    text = "\n".join([_CUT.join("0" * width), *rows, ""]).encode()
    facts = [pl.Series("line", places, pl.Int64), pl.Series("problem", problems, pl.String)]
    rest = "".join(f"{line}\n" for line in lines[at:]).encode()
    table = _read(text, _CUT, schema, layout.marks)[1:].hstack(facts)
    return table, Block(block.first_line + at, rest)


def _read(text: bytes, separator: str, schema: Schema, marks: Marks) -> pl.DataFrame:
    """Polars reads plain numbers as it goes, and gives what `read_numbers` would."""
    wanted = [place for place, dtype in enumerate(schema.values()) if dtype != pl.Null]

    def read(floats: bool) -> pl.DataFrame:
        return pl.read_csv(
            text,
            has_header=False,
            separator=separator,
            schema={n: t if floats and t.is_float() else pl.String for n, t in schema.items()},
            columns=wanted if len(wanted) < len(schema) else None,
            quote_char=None if separator == _CUT else '"',
            decimal_comma="," in marks.decimal and separator != ",",
            encoding="utf8-lossy",
        )

    table, edge = None, f'[\\s"{re.escape(separator)}]'
    if "." in marks.decimal or not _contains(text, rf"(^|{edge})[-+]?\d{{1,3}}\.\d{{3}}($|{edge})"):
        with suppress(pl.exceptions.ComputeError):
            table = read(floats=True)
    table = read(floats=False) if table is None else table
    columns = {c.name: _numbers(c, schema[c.name], marks) for c in table.get_columns()}
    if names := [name for name, dtype in schema.items() if dtype is pl.String]:
        texts = pl.all().str.strip_chars(_BLANKS)
        columns |= table[names].select(pl.when(texts != "").then(texts)).to_dict()
    nulls = pl.Series(dtype=pl.Null).clear(len(table))
    return pl.DataFrame([columns[n] if n in columns else nulls.alias(n) for n in schema])


def _numbers(column: pl.Series, dtype: type[pl.DataType], marks: Marks) -> pl.Series:
    if dtype is pl.String:
        return column
    if column.dtype != pl.String:
        return column.fill_nan(None) if math.isnan(column.sum()) else column
    numbers, words = read_numbers(column, dtype, marks)
    return numbers.cast(pl.String).fill_null(words) if words.count() else numbers


def _contains(text: bytes, pattern: str) -> bool:
    """Polars searches many times as fast as `re`."""
    return pl.Series([text.decode(errors="replace")]).str.contains(pattern).item()
