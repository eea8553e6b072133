"""The compiled loop that cuts delimited text into cells.

Polars' reader cannot say which cell was bad or how many cells a row had, and one stray quote makes
it lose the rest of a block. This loop can, and it reads 32-bit floats on its way. Every other cell
is copied, unquoted and trimmed, into a regular text that Polars then reads.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

# Spellings of "no value", in lower case and at most eight bytes long.
ABSENT = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)")
# A quote that is not closed within this many lines is taken for a stray one.
QUOTED_LINES = 20

TEXT, FLOAT32, FLOAT64 = range(3)
CELL_END = 0x1F
NEWLINE, SPACE, QUOTE, PLUS, COMMA, MINUS, POINT, ZERO = b'\n "+,-.0'
STRAY, UNFINISHED = -1, -2

_WORDS = {**dict.fromkeys(ABSENT, np.nan), "inf": np.inf, "infinity": np.inf, "∞": np.inf}
_WORD_KEYS = np.array([int.from_bytes(word.encode()) for word in _WORDS], np.uint64)
_WORD_VALUES = np.array(list(_WORDS.values()))
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])
_BOM = np.frombuffer(b"\xef\xbb\xbf", np.uint8)


class Syntax(NamedTuple):
    separator: int
    decimal_mark: int
    comment: np.ndarray  # the first bytes of a line to pass over
    header: np.ndarray  # the header's bytes, to pass over its repeats


@njit(cache=True, nogil=True)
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
            kind = kinds[column] if column < width else TEXT
            if kind == FLOAT32:
                value, stop = _plain_number(text, at, syntax.decimal_mark)
                if stop > at and text[stop] == separator:
                    floats[row, slot] = value
                    at, column, slot, filled = stop + 1, column + 1, slot + 1, True
                    continue
            start, end, at, newlines = _cell(text, at, separator, last)
            if newlines == UNFINISHED:
                return row, row_written, row_at, row_line
            line += max(newlines, 0)
            filled |= end > start
            sound = column < width or end == start
            if kind != TEXT:
                value, sound = _number(text, start, end, syntax.decimal_mark)
            if not sound and facts[row, 2] < 0:
                facts[row, 2], facts[row, 3], facts[row, 4] = column, start, end
            if kind == FLOAT32:
                floats[row, slot] = value
                slot += 1
            elif column < width:
                if kind == TEXT or np.isfinite(value):
                    written = _copy(text, start, end, kind, newlines >= 0, rest, written)
                elif np.isinf(value):
                    for byte in b"-inf" if value < 0 else b"+inf":
                        rest[written] = byte
                        written += 1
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
            else:
                rest[written] = CELL_END
                written += 1
        if written > row_written:
            rest[written - 1] = NEWLINE
        facts[row, 0], facts[row, 1] = row_line, column
        row += 1
    return row, written, at, line


@njit(inline="always")
def _starts_with(text: np.ndarray, at: int, start: np.ndarray) -> bool:
    matched = 0
    while matched < len(start) and text[at + matched] == start[matched]:
        matched += 1
    return 0 < matched == len(start)


@njit(inline="always")
def _plain_number(text: np.ndarray, at: int, mark: int) -> tuple[float, int]:
    """Read digits with at most one decimal mark, as most cells are, and find their end."""
    # Unsigned indexes spare Numba's check for negative ones.
    one, first = np.uint64(1), np.uint64(at)
    stop, digits = first, 0
    while np.uint8(text[stop] - ZERO) < 10:
        digits, stop = digits * 10 + (text[stop] - ZERO), stop + one
    value = float(digits)
    if text[stop] == mark and stop > first:
        stop += one
        point = stop
        while np.uint8(text[stop] - ZERO) < 10 and stop - first < 20:
            digits, stop = digits * 10 + (text[stop] - ZERO), stop + one
        value = digits / _POWERS[stop - point]
    return value, np.int64(stop) if stop - first < 19 else at


@njit(nogil=True, _nrt=False)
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
        while text[at] != separator and text[at] != NEWLINE:
            at += 1
        end = at
    while end > start and (text[end - 1] <= SPACE or _is_hard_space(text, end - 2)):
        end -= 1 if text[end - 1] <= SPACE else 2
    while end > start and (text[start] <= SPACE or _is_hard_space(text, start)):
        start += 1 if text[start] <= SPACE else 2
    return start, end, at, newlines


@njit(inline="always")
def _is_blank(byte: int, separator: int) -> bool:
    return (byte <= SPACE) & (byte != NEWLINE) & (byte != separator)


@njit(inline="always")
def _is_hard_space(text: np.ndarray, at: int) -> bool:
    return (text[at] == 0xC2) & (text[at + 1] == 0xA0)


@njit(nogil=True, _nrt=False)
def _number(text: np.ndarray, start: int, end: int, mark: int) -> tuple[float, bool]:
    """A cell's value, NaN if it has none, and whether it is a number or a word for one."""
    sign = -1.0 if text[start] == MINUS else 1.0
    start += end > start and (text[start] == MINUS or text[start] == PLUS)
    at, point, digits, count, exponent = start, -1, 0, 0, 0
    while at < end:
        if np.uint8(text[at] - ZERO) < 10:
            fits = digits < 10**17
            digits = digits * 10 + (text[at] - ZERO) if fits else digits
            count, exponent = count + 1, exponent + (not fits) - (point >= 0)
        elif point < 0 and (text[at] == POINT or text[at] == COMMA):
            point = at
        else:
            break
        at += 1
    if count == 0:
        key = np.uint64(0)
        for at in range(start, min(end, start + 8)):
            key = key << np.uint64(8) | np.uint64(text[at] + 32 * (65 <= text[at] <= 90))
        for word in range(len(_WORD_KEYS)):
            if key == _WORD_KEYS[word] and end - start <= 8:
                return sign * _WORD_VALUES[word], True
        return np.nan, False
    # With the mark that the file does not use for decimals, 1,234 may be a thousand or more.
    grouped = start < point <= start + 3 and end == at == point + 4 and text[start] != ZERO
    if grouped and text[point] != mark:
        return np.nan, False
    if at + 1 < end and text[at] | 32 == ord("e"):
        negative, power = text[at + 1] == MINUS, 0
        at += 1 + (at + 2 < end and (negative or text[at + 1] == PLUS))
        while at < end and np.uint8(text[at] - ZERO) < 10:
            power, at = min(power * 10 + (text[at] - ZERO), 9999), at + 1
        exponent += -power if negative else power
    if at < end:
        return np.nan, False
    scale = _POWERS[min(abs(exponent), len(_POWERS) - 1)]
    return sign * (digits / scale if exponent < 0 else digits * scale), True


@njit(nogil=True, _nrt=False)
def _copy(
    text: np.ndarray, start: int, end: int, kind: int, quoted: bool, rest: np.ndarray, written: int
) -> int:
    while start < end:
        byte = text[start]
        rest[written] = SPACE if byte < SPACE else POINT if byte == COMMA and kind != TEXT else byte
        start, written = start + 1 + (quoted and byte == QUOTE), written + 1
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
