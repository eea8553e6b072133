"""The compiled loop that cuts delimited text into cells.

Polars' reader cannot say which cell was bad or how many cells a row had, and one stray quote makes
it lose the rest of a block. This loop can, and it reads 32-bit floats on its way. Every other cell
is copied, unquoted and trimmed, into a regular text that Polars then reads.
"""

import numpy as np
from numba import njit

from roadsentry.reading.numerals import (
    LOOK_AHEAD,
    POINT,
    SPACE,
    Syntax,
    any_number,
    copy_number,
    copy_plain,
    inlined,
    is_hard_space,
    plain_number,
)

# A quote that is not closed within this many lines is taken for a stray one.
QUOTED_LINES = 20

TEXT, SKIPPED, FLOAT32, FLOAT64 = range(4)
NEWLINE, QUOTE, CELL_END = b'\n"\x1f'
STRAY, UNFINISHED = -1, -2
_BOM = np.frombuffer(b"\xef\xbb\xbf", np.uint8)


@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload]
def cut(
    text: np.ndarray,
    syntax: Syntax,
    kinds: np.ndarray,
    last: bool,
    floats: np.ndarray,
    rest: np.ndarray,
    facts: np.ndarray,
) -> tuple[int, int, int, int]:
    """Cut `text`, which ends in a newline, into rows of cells of `kinds`.

    Fills `floats` (a row for each row), `rest` (the other cells as text) and `facts` (each row's
    line from 0, its number of cells, and the column, start and end of its first bad cell).
    Returns how many rows, bytes of `rest`, bytes of `text` and lines that took. Unless the text
    is the `last`, it stops before a row whose quoted cell may go on.
    """
    separator, width = syntax.separator, len(kinds)
    bare_mark = POINT if syntax.decimal_mark == separator else syntax.decimal_mark
    row = written = at = line = 0
    while at < len(text):
        row_at, row_written, row_line = at, written, line
        at += 3 * _starts_with(text, at, _BOM)
        repeat = _starts_with(text, at, syntax.header) and text[at + len(syntax.header)] <= SPACE
        if repeat or _starts_with(text, at, syntax.comment):
            while text[at] != NEWLINE:
                at += 1
            at, line = at + 1, line + 1
            continue
        column = slot = 0
        filled, more = False, True
        facts[row, 2] = -1
        while more:
            kind = kinds[np.uint64(column)] if column < width else TEXT
            if kind == FLOAT32 and at + LOOK_AHEAD < len(text):
                value, stop = plain_number(text, at, bare_mark)
                if stop > at and text[np.uint64(stop)] == separator:
                    floats[np.uint64(row), np.uint64(slot)] = value
                    at, column, slot, filled = stop + 1, column + 1, slot + 1, True
                    continue
            elif kind == FLOAT64:
                stop = copy_plain(text, at, bare_mark, rest, written)
                if stop > at and text[np.uint64(stop)] == separator:
                    written += stop - at + 1
                    rest[np.uint64(written - 1)] = CELL_END
                    at, column, filled = stop + 1, column + 1, True
                    continue
            elif kind == SKIPPED and QUOTE < text[np.uint64(at)] < 0x80:
                stop = _bare_cell_end(text, at, separator)
                if text[np.uint64(stop)] == separator:
                    at, column, filled = stop + 1, column + 1, filled | (stop > at)
                    continue
            start, end, at, newlines = _cell(text, at, separator, last)
            if newlines == UNFINISHED:
                return row, row_written, row_at, row_line
            line += max(newlines, 0)
            filled |= end > start
            sound = column < width or end == start
            if kind >= FLOAT32:
                value, sound = any_number(text, start, end, syntax)
            if not sound and facts[row, 2] < 0:
                facts[row, 2], facts[row, 3], facts[row, 4] = column, start, end
            if kind == FLOAT32:
                floats[row, slot] = value
                slot += 1
            elif column < width and kind != SKIPPED:
                if kind == TEXT:
                    written = _copy_text(text, start, end, newlines >= 0, rest, written)
                elif not np.isnan(value):
                    written = copy_number(text, start, end, syntax, rest, written)
                rest[written] = CELL_END
                written += 1
            more = text[at] != NEWLINE
            at, column = at + 1, column + 1
        line += 1
        if not filled:
            written = row_written
            continue
        for absent in range(column, width):
            if kinds[absent] == FLOAT32:
                floats[row, slot] = np.nan
                slot += 1
            elif kinds[absent] != SKIPPED:
                rest[written] = CELL_END
                written += 1
        if written > row_written:
            rest[written - 1] = NEWLINE
        facts[row, 0], facts[row, 1] = row_line, column
        row += 1
    return row, written, at, line


@inlined
def _starts_with(text: np.ndarray, at: int, start: np.ndarray) -> bool:
    matched = 0
    while matched < len(start) and text[at + matched] == start[matched]:
        matched += 1
    return 0 < matched == len(start)


@inlined
def _cell(text: np.ndarray, at: int, separator: int, last: bool) -> tuple[int, int, int, int]:
    """A cell's trimmed start and end, the place of its separator, and the newlines in its quotes.

    In place of the last stands STRAY for a cell that is not in quotes, or UNFINISHED.
    """
    while _is_blank(text[at], separator):
        at += 1
    start = end = at
    newlines = STRAY
    if text[at] == QUOTE:
        end, lines = at + 1, 0
        while end < len(text) and lines <= QUOTED_LINES:
            if text[end] == QUOTE and text[end + 1] != QUOTE:
                after = end + 1
                while _is_blank(text[after], separator):
                    after += 1
                if text[after] == separator or text[after] == NEWLINE:
                    start, at, newlines = at + 1, after, lines
                break
            lines += text[end] == NEWLINE
            end += 1 + (text[end] == QUOTE)
        if end == len(text) and lines <= QUOTED_LINES and not last:
            return start, end, at, UNFINISHED
    if newlines == STRAY:
        end = at = _bare_cell_end(text, at, separator)
    while end > start and (text[end - 1] <= SPACE or is_hard_space(text, end - 2)):
        end -= 1 if text[end - 1] <= SPACE else 2
    while end > start and (text[start] <= SPACE or is_hard_space(text, start)):
        start += 1 if text[start] <= SPACE else 2
    return start, end, at, newlines


@inlined
def _bare_cell_end(text: np.ndarray, at: int, separator: int) -> int:
    while text[np.uint64(at)] != separator and text[np.uint64(at)] != NEWLINE:
        at += 1
    return at


@inlined
def _is_blank(byte: int, separator: int) -> bool:
    return (byte <= SPACE) & (byte != NEWLINE) & (byte != separator)


@inlined
def _copy_text(
    text: np.ndarray, start: int, end: int, quoted: bool, rest: np.ndarray, written: int
) -> int:
    while start < end:
        rest[written] = max(text[start], SPACE)
        start, written = start + 1 + (quoted and text[start] == QUOTE), written + 1
    return written


@njit(cache=True, nogil=True)
def transposed(matrix: np.ndarray) -> np.ndarray:
    """A C-ordered transpose, in tiles that fit the cache: several times as fast as NumPy's."""
    height, width = matrix.shape
    turned = np.empty((width, height), matrix.dtype)
    for top in range(0, height, 128):
        for column in range(width):
            into, cells = turned[column, top : top + 128], matrix[top : top + 128, column]
            for row in range(len(into)):
                into[row] = cells[row]
    return turned
