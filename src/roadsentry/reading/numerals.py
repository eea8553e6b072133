"""Numbers as files spell them, for the compiled loop in `cells`.

Numba does not notice a change here in its cache of that loop: touch cells.py as well.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

# Spellings of "no value", in lower case and at most eight bytes long.
ABSENT = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)")
# `plain_number` reads ahead by up to this many bytes.
LOOK_AHEAD = 40
SPACE, PLUS, COMMA, MINUS, POINT, ZERO = b" +,-.0"

_WORDS = {**dict.fromkeys(ABSENT, np.nan), "inf": np.inf, "infinity": np.inf}
_WORD_KEYS = np.array([int.from_bytes(word.encode()) for word in _WORDS], np.uint64)
_WORD_VALUES = np.array(list(_WORDS.values()))
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])

# Without reference counts, which would cost more than the reading. Nothing here allocates.
inlined = register_jitable(error_model="numpy", forceinline=True, _nrt=False)


class Syntax(NamedTuple):
    separator: int
    decimal_mark: int
    thousands_mark: int  # 0 where it is not certain
    comment: np.ndarray  # the first bytes of a line to pass over
    header: np.ndarray  # the header's bytes, to pass over its repeats


@inlined
def plain_number(text: np.ndarray, at: int, mark: int) -> tuple[float, int]:
    """Read a short number without an exponent, as most cells are, and find where it stops."""
    negative = text[np.uint64(at)] == MINUS
    digits, count = _digits(text, at + negative)
    if count == 0:
        return 0.0, at
    value, stop = float(digits), at + negative + count
    if text[np.uint64(stop)] == mark:
        fraction, count = _digits(text, stop + 1)
        value, stop = (digits * _POWERS[count] + fraction) / _POWERS[count], stop + 1 + count
    return -value if negative else value, stop


@inlined
def _digits(text: np.ndarray, at: int) -> tuple[int, int]:
    """The value and the count of the digits at `at`, up to sixteen."""
    value, count = _eight_digits(text, at)
    if count == 8:
        more, extra = _eight_digits(text, at + 8)
        return value * int(_POWERS[extra]) + more, 8 + extra
    return value, count


@inlined
def _eight_digits(text: np.ndarray, at: int) -> tuple[int, int]:
    """Eight bytes at once, without a branch to mispredict.

    Unsigned indexes spare Numba's check for negative ones.
    """
    word: Any = 0
    for place in range(8):
        word |= np.int64(text[np.uint64(at + place)]) << 8 * place
    word ^= 0x3030303030303030
    others = (word | word + 0x0606060606060606) & ~0x0F0F0F0F0F0F0F0F
    count = trailing_zeros(others) >> 3  # type: ignore[call-arg]
    word = word << 32 - 4 * count << 32 - 4 * count
    word = word * 10 + (word >> 8) & 0x00FF00FF00FF00FF
    word = word * 100 + (word >> 16) & 0x0000FFFF0000FFFF
    return word * 10_000 + (word >> 32) & 0xFFFFFFFF, count


@inlined
def any_number(text: np.ndarray, start: int, end: int, syntax: Syntax) -> tuple[float, bool]:
    """A cell's value, NaN if it has none, and whether it is a number or a word for one."""
    sign = -1.0 if text[start] == MINUS else 1.0
    start += end > start and (text[start] == MINUS or text[start] == PLUS)
    at, point, digits, count, exponent = start, -1, 0, 0, 0
    while at < end:
        if np.uint8(text[at] - ZERO) < 10:
            fits = digits < 10**17
            digits = digits * 10 + (text[at] - ZERO) if fits else digits
            count, exponent = count + 1, exponent + (not fits) - (point >= 0)
        elif point >= 0:
            break
        elif count and _parts_thousands(text, start, at, end, syntax):
            if text[at] in (POINT, COMMA) and text[at] != syntax.thousands_mark:
                return np.nan, False
            at += text[at] == 0xC2
        elif text[at] in (POINT, COMMA):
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


@inlined
def _parts_thousands(text: np.ndarray, start: int, at: int, end: int, syntax: Syntax) -> bool:
    """Whether a mark, not the decimal one, stands before three digits and after at most three."""
    hard_space = is_hard_space(text, at)
    if text[at] == syntax.decimal_mark or not (hard_space or text[at] in (POINT, COMMA, SPACE)):
        return False
    before, first = at, at + 1 + hard_space
    after = first
    while before > start and np.uint8(text[before - 1] - ZERO) < 10:
        before -= 1
    while after < end and np.uint8(text[after] - ZERO) < 10:
        after += 1
    return after - first == 3 and at - before <= 3 and text[start] != ZERO


@inlined
def copy_plain(text: np.ndarray, at: int, mark: int, rest: np.ndarray, written: int) -> int:
    """Copy what `plain_number` would read, however long, and find where it stops."""
    stop = at + (text[np.uint64(at)] == MINUS)
    first, point = stop, -1
    rest[np.uint64(written)] = MINUS
    while True:
        byte = text[np.uint64(stop)]
        if np.uint8(byte - ZERO) >= 10:
            if byte != mark or point >= 0 or stop == first:
                return stop if stop > max(first, point + 1) else at
            byte, point = POINT, stop
        rest[np.uint64(written + stop - at)] = byte
        stop += 1


@inlined
def copy_number(
    text: np.ndarray, start: int, end: int, syntax: Syntax, rest: np.ndarray, written: int
) -> int:
    """Polars rounds a long number exactly, given a point for its decimals and no other marks."""
    for at in range(start, end):
        byte = text[at]
        if byte in (POINT, COMMA):
            rest[written] = POINT
            written += not _parts_thousands(text, start + (text[start] == MINUS), at, end, syntax)
        elif SPACE < byte < 0x80:
            rest[written] = byte
            written += 1
    return written


@inlined
def is_hard_space(text: np.ndarray, at: int) -> bool:
    return (text[at] == 0xC2) & (text[at + 1] == 0xA0)
