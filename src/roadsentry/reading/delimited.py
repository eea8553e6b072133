"""Delimited text as people save it: any separator, a title above the header, empty rows.

Polars reads the cells. It cannot say on which line a row is, and one bad line makes it give up a
block, so a block that is not regular is first cut into rows by Python's `csv`.
"""

import csv
import math
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice

import numpy as np
import polars as pl

from roadsentry.reading.columns import constant, plain_name
from roadsentry.reading.numbers import AMBIGUOUS, PLAIN, Notation, find_notation, read_numbers
from roadsentry.reading.sources import HEAD_BYTES, SLICE_BYTES, Block, Source, count_sign

SEPARATORS = ",;\t|"
LAYOUT_LINES = 50
# A quote that is not closed within this many lines is taken for a stray one.
QUOTED_LINES = 20
# The most that are parsed at a time. A block has so many only if its lines are empty or torn, since
# each takes a whole row.
MAX_CELLS = 1 << 23
# Each chunk costs some time for each column, so a wide table is read in larger ones. On CICIDS2017,
# detection was quickest with 8 to 16 MB.
WIDE_COLUMNS, JOINED_BLOCKS = 30, 2
Schema = Mapping[str, type[pl.DataType]]
_CUT = "\x1f"  # between the cells of a row that has been cut
_BLANKS = " \t\r\xa0\ufeff"


@dataclass(frozen=True)
class Layout:
    """Where a table starts. `cells` is its first row: the header, if it has one."""

    separator: str
    title_lines: int
    cells: list[str]
    notation: Notation = PLAIN
    comment: str = "# "  # starts a line that is not a row
    quoted_lines: int = QUOTED_LINES
    has_header: bool = True  # if not, `cells` are names from elsewhere
    warning: str | None = None  # tells the user how numbers with two readings are read

    @property
    def names(self) -> list[str]:
        return [plain_name(cell) for cell in self.cells]

    @property
    def width(self) -> int:
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)

    @property
    def lines_above(self) -> int:
        if not self.has_header:
            return self.title_lines
        return self.title_lines + 1 + "".join(self.cells).count("\n")


@lru_cache(maxsize=16)
def find_layout(source: Source) -> Layout | None:
    """The layout that suits a source's first lines best, or None if they are no table."""
    lines = source.head_lines[:LAYOUT_LINES]
    declared, text = _declared_separator(lines), "".join(lines)
    separators = [separator for separator in declared or SEPARATORS if separator in text]
    if not separators or b"\0" in source.head:
        return None
    tables = {separator: _split(lines, separator) for separator in separators}
    separator = max(tables, key=lambda separator: _regularity(list(tables[separator].values())))
    rows = tables[separator]
    if declared:
        del rows[0]
    filled = {line: len(row) - row.count("") for line, row in rows.items()}
    widths = Counter(count for count in filled.values() if count > 1)
    if not widths:
        return None
    # A title fills a cell or two, even where a spreadsheet pads it with separators.
    usual = max(widths, key=lambda width: (widths[width], width))
    start = next(line for line, count in filled.items() if count > max(usual / 2, 1))
    cells = [cell for row in rows.values() for cell in row if "." in cell or "," in cell]
    notation = find_notation(cells, separator)
    return Layout(separator, start, rows[start], notation, warning=_two_readings(cells, notation))


def find_fixed_layout(source: Source) -> Layout | None:
    """The layout by the first line that has two cells, so that no later line can change it."""
    lines = source.head_lines[:LAYOUT_LINES]
    declared = _declared_separator(lines)
    for number in range(1 if declared else 0, len(lines)):
        rows = {sign: split_line(lines[number], sign) for sign in declared or SEPARATORS}
        separator, row = max(rows.items(), key=lambda item: len(item[1]))
        if len(row) - row.count("") > 1:
            return Layout(separator, number, row, find_notation([], separator), quoted_lines=0)
    return None


def _declared_separator(lines: list[str]) -> str | None:
    """Excel takes a first line such as `sep=;` for the separator."""
    declared = re.match(r'(?i)"?sep=([^"\r])', lines[0]) if lines else None
    return declared[1] if declared else None


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells, without their quotes and padding."""
    return [cell.strip(_BLANKS) for cell in _first_row([line], separator)[0]]


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows' cells, by the index of the line that each starts on."""
    rows = {}
    line = 0
    while line < len(lines):
        row, length = _first_row(lines[line : line + QUOTED_LINES + 1], separator)
        rows[line] = [cell.strip(_BLANKS) for cell in row]
        line += max(length, 1)
    return rows


def _first_row(lines: list[str], separator: str) -> tuple[list[str], int]:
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
    """Ranks a separator by how well it has cut these rows.

    Decimal commas cut rows too, but not the header, and they leave separators in the cells.
    """
    cut = [row for row in rows if len(row) > 1]
    with_separators = sum(any(sign in text for sign in ";\t|") for text in map("".join, cut))
    cuts_most = len(cut) > sum(map(any, rows)) / 2
    return cuts_most, len(cut) - with_separators // 2, sum(map(len, cut))


def _two_readings(cells: list[str], notation: Notation) -> str | None:
    """How a number with two readings is read, unless all that the file shows is decimal points."""
    if not any("," in cell and re.fullmatch(r"[-+]?[\d.]+,\d+", cell) for cell in cells):
        return None
    for number in filter(None, map(AMBIGUOUS.fullmatch, cells)):
        value = read_numbers(pl.Series([number[0]]), pl.Float64, notation)[0][0]
        if notation.decimal != number[1] or value is None:
            reading = "not read" if value is None else f"read as {value:g}"
            return (
                f"Numbers such as {number[0]} have two readings, and are {reading}. "
                "To be sure, save the file with decimal points and no thousands marks."
            )
    return None


def read_rows(source: Source, layout: Layout, schema: Schema) -> Iterator[pl.DataFrame]:
    """Chunks with `schema`'s columns, by position, and then `line` and `problem`.

    A row has a problem if it has too few cells or too many. A column of floats comes as text in a
    chunk where it holds a word. A Null column is not read, and an empty cell is null. Empty rows,
    comments and repeats of the header are left out.
    """
    count = 1 if source.live or len(schema) < WIDE_COLUMNS else JOINED_BLOCKS
    blocks = source.blocks(layout.lines_above, MAX_CELLS // len(schema) // count)
    return parse_blocks(_joined(blocks, count), layout, schema)


def _joined(blocks: Iterator[Block], count: int) -> Iterator[Block]:
    while batch := list(islice(blocks, count)):
        yield Block(batch[0].first_line, b"".join(block.text for block in batch))


def head_rows(source: Source, layout: Layout, schema: Schema) -> pl.DataFrame:
    """The first rows of `read_rows`, without using up a live source."""
    lines = source.head.splitlines()
    whole = lines[:-1] if len(source.head) >= HEAD_BYTES - len(BOM_UTF8) else lines
    text = b"\n".join(whole[layout.lines_above :][: MAX_CELLS // len(schema)])
    return _irregular_rows(Block(layout.lines_above + 1, text), layout, schema, is_last=True)[0]


def parse_blocks(blocks: Iterable[Block], layout: Layout, schema: Schema) -> Iterator[pl.DataFrame]:
    """As `read_rows`, for blocks that hold rows alone. A quoted cell may span two blocks."""
    held = Block(0, b"")
    for block in blocks:
        if held.text:
            block = Block(held.first_line, held.text + block.text)
        if block.text and not block.text.isspace():
            rows = None if held.text else _regular_rows(block, layout, schema)
            if rows is None:
                rows, held = _irregular_rows(block, layout, schema, is_last=False)
            yield rows
    if held.text:
        yield _irregular_rows(held, layout, schema, is_last=True)[0]


def _regular_rows(block: Block, layout: Layout, schema: Schema) -> pl.DataFrame | None:
    """The rows of a block in which each line is plainly a whole row, and None for any other."""
    if not _has_plain_lines(block.text, layout):
        return None
    # The ends of a row show whether it is whole, and whether it is a row at all.
    names = list(schema)
    ends = {name: pl.String for name in (names[0], names[-1]) if schema[name] == pl.Null}
    try:
        rows = _read(block.text, layout.separator, {**schema, **ends}, layout.notation)
    except (pl.exceptions.PolarsError, OSError):  # the latter if it starts as packed bytes do
        return None
    if count_sign(block.text, layout.separator) != len(rows) * (len(schema) - 1):
        return None
    # Polars refuses a row that is too long only when it reads every column.
    if pl.Null in schema.values() and rows.to_series(-1).has_nulls():
        return None
    first = rows.to_series()
    if first.has_nulls() and rows.select(pl.all_horizontal(pl.all().is_null()).any()).item():
        return None
    if first.dtype == pl.String and (layout.cells[0].strip(_BLANKS) or None) in first:
        return None  # the header may be repeated
    lines = pl.Series("line", np.arange(len(rows)) + block.first_line)
    return rows.hstack([lines, constant(None, pl.String, len(rows)).alias("problem")])


def _has_plain_lines(text: bytes, layout: Layout) -> bool:
    """Whether no line is a comment, and no quotes hold a separator or the end of a line."""
    if not layout.separator.isascii() or _CUT.encode() in text:
        return False
    separator = re.escape(layout.separator)
    cell = rf'(?:"[^"\r\n{separator}]*"|[^"\r\n{separator}]*)'
    if b'"' in text and not _contains(text, rf"\A(?:{cell}(?:{separator}|\r?\n))*{cell}\z"):
        return False
    comment = rf"(?m)^\x{{feff}}?{layout.comment}"
    return not (layout.comment[0].encode() in text and _contains(text, comment))


def _irregular_rows(
    block: Block, layout: Layout, schema: Schema, *, is_last: bool
) -> tuple[pl.DataFrame, Block]:
    """A block's rows, and what is left of it if it ends within quotes."""
    lines = block.text.decode(errors="replace").replace(_CUT, " ").removesuffix("\n").split("\n")
    width = len(schema)
    header = [cell.strip(_BLANKS) for cell in layout.cells[:width]]
    rows, line_numbers, problems = [], [], []
    at = 0
    while at < len(lines):
        line = lines[at].removeprefix("\ufeff").rstrip("\r")
        row, length = line.replace(layout.separator, _CUT), 1
        if line.startswith(layout.comment):
            row = ""
        elif '"' in line:
            ahead = [line, *lines[at + 1 : at + 1 + layout.quoted_lines]]
            row, length = _quoted_row(ahead, layout.separator, width)
            if not length and not is_last and len(ahead) <= layout.quoted_lines:
                break
        if row.strip(_CUT + _BLANKS) and not _is_header(row, header):
            problem = None
            if row.count(_CUT) + 1 != width:
                row, problem = _fitted_row(row, width)
            rows.append(row)
            line_numbers.append(block.first_line + at)
            problems.append(problem)
        at += max(length, 1)
    # Polars passes over empty lines at the start, and may take the first bytes for packed ones.
    text = "\n".join([_CUT.join("0" * width), *rows, ""]).encode()
    facts = [pl.Series("line", line_numbers, pl.Int64), pl.Series("problem", problems, pl.String)]
    table = _read(text, _CUT, schema, layout.notation)[1:].hstack(facts)
    rest = "".join(f"{line}\n" for line in lines[at:]).encode()
    return table, Block(block.first_line + at, rest)


def _quoted_row(lines: list[str], separator: str, width: int) -> tuple[str, int]:
    """As `_first_row`, with `_CUT` between the cells."""
    cells, length = _first_row(lines, separator)
    # Lines that are whole rows as they stand lie between two stray quotes.
    if length > 1 and all(line.count(separator) >= width - 1 for line in lines[:length]):
        cells, length = _first_row(lines[:1], separator)[0], 1
    return _CUT.join(cells).replace("\n", " "), length


def _is_header(row: str, header: list[str]) -> bool:
    if row.partition(_CUT)[0].strip(_BLANKS) != header[0]:
        return False
    return [cell.strip(_BLANKS) for cell in row.split(_CUT)[: len(header)]] == header


def _fitted_row(row: str, width: int) -> tuple[str, str | None]:
    """A row that is too short or too long, with `width` cells, and its problem."""
    count = row.count(_CUT) + 1
    if count < width:
        return row + _CUT * (width - count), f"the row has {count} of its {width} cells"
    row, *surplus = row.rsplit(_CUT, count - width)
    if "".join(surplus).strip():
        return row, f"the row has {count} cells in place of {width}"
    return row, None


def _read(text: bytes, separator: str, schema: Schema, notation: Notation) -> pl.DataFrame:
    """Polars reads plain numbers as it goes, and gives what `read_numbers` would."""
    wanted = [place for place, dtype in enumerate(schema.values()) if dtype is not pl.Null]
    read_csv = partial(
        pl.read_csv,
        text,
        has_header=False,
        separator=separator,
        columns=wanted if len(wanted) < len(schema) else None,
        # Polars takes a fifth less time where it need not look for quotes and mend characters.
        quote_char='"' if separator != _CUT and b'"' in text else None,
        encoding="utf8" if text.isascii() else "utf8-lossy",
        decimal_comma="," in notation.decimal and separator != ",",
    )
    table = None
    edge = f'[\\s"{re.escape(separator)}]'
    point_for_thousands = rf"(^|{edge})[-+]?\d{{1,3}}\.\d{{3}}($|{edge})"
    if "." in notation.decimal or not _contains(text, point_for_thousands):
        types = {name: dtype if dtype.is_float() else pl.String for name, dtype in schema.items()}
        with suppress(pl.exceptions.ComputeError):
            table = read_csv(schema=types)
    if table is None:
        table = read_csv(schema=dict.fromkeys(schema, pl.String))
    columns = {
        name: _typed(cells, schema[name], notation) for name, cells in table.to_dict().items()
    }
    texts = [name for name, dtype in schema.items() if dtype is pl.String]
    # Stripping a cell takes longer than parsing it, and few files need it.
    # The test pays where there are many texts, and the separator is not itself among the blanks.
    is_worth_testing = len(texts) > len(schema) / 10 and separator > '"'
    if texts and (not is_worth_testing or _may_be_padded(text, separator)):
        stripped = pl.all().str.strip_chars(_BLANKS)
        columns |= table[texts].select(pl.when(stripped != "").then(stripped)).to_dict()
    for name in schema.keys() - columns.keys():
        columns[name] = constant(None, pl.Null, len(table)).alias(name)
    return pl.DataFrame([columns[name] for name in schema])


def _may_be_padded(text: bytes, separator: str) -> bool:
    """Whether a cell may start or end with a blank or a quote."""
    characters = np.frombuffer(text, np.int8)  # in which all that is not ASCII is negative
    starts = range(0, len(text), SLICE_BYTES)
    places = np.concatenate(
        [at + np.flatnonzero(characters[at : at + SLICE_BYTES] <= ord('"')) for at in starts]
    )
    before, at, after = (characters.take(places + step, mode="clip") for step in (-1, 0, 1))
    is_end = (at == ord("\n")) | ((at == ord("\r")) & (after == ord("\n")))
    at_edge = (places == 0) | (places == len(text) - 1)
    for end in f"{separator}\r\n".encode():
        at_edge |= (before == end) | (after == end)
    return bool((at_edge & ~is_end).any())


def _typed(cells: pl.Series, dtype: type[pl.DataType], notation: Notation) -> pl.Series:
    """A column of floats stays text if it holds a word."""
    if dtype is pl.String:
        return cells
    if cells.dtype != pl.String:
        return cells.fill_nan(None) if math.isnan(cells.sum()) else cells
    numbers, words = read_numbers(cells, dtype, notation)
    return numbers.cast(pl.String).fill_null(words) if words.count() else numbers


def _contains(text: bytes, pattern: str) -> bool:
    """Polars searches many times as fast as `re`."""
    return pl.Series([text.decode(errors="replace")]).str.contains(pattern).item()
