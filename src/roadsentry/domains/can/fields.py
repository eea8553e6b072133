"""One field of a text log, for the compiled loop in `scanner`.

Most functions take a place in the text, and return the place after the field with what they read.
Numba does not notice a change here in its cache of that loop: touch scanner.py as well.
"""

from string import ascii_lowercase, ascii_uppercase

import numpy as np
from numba.extending import register_jitable

# Without reference counts, which would cost more than the reading. Nothing here allocates.
inlined = register_jitable(error_model="numpy", forceinline=True, _nrt=False)

_POWERS = 10.0 ** np.arange(64)
NEWLINE, SPACE, QUOTE, _HASH, _PLUS, COMMA, _MINUS, _POINT, _ZERO = b'\n "#+,-.0'
_E, LETTER_R, _X, _UNDERSCORE, _EQUALS = b"erx_="
LOWER = 0x20  # the bit that makes a letter small
_DIGITS = np.full(256, 255, np.uint8)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_SIXTY_FOUR = np.full(256, 255, np.uint8)
_SIXTY_FOUR[list(f"{ascii_uppercase}{ascii_lowercase}0123456789+/".encode())] = range(64)
_PADDING = np.isin(np.arange(256), list(b' \t\r"'))


@inlined
def peek(text: np.ndarray, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return text[np.uint64(at)]


@inlined
def _digit(text: np.ndarray, at: int) -> int:
    return _DIGITS[peek(text, at)]


@inlined
def pass_padding(text: np.ndarray, at: int, end: int) -> int:
    while _PADDING[peek(text, at)] and (peek(text, at) != end or end == SPACE):
        at += 1
    return at


@inlined
def pass_end(text: np.ndarray, at: int, end: int) -> tuple[int, bool]:
    if peek(text, at) == NEWLINE:
        return at, True
    if peek(text, at) == end:
        return at + 1, True
    after = pass_padding(text, at, end)
    if peek(text, after) == NEWLINE:
        return after, True
    return (after + 1, True) if peek(text, after) == end else (after, end == SPACE and after > at)


@inlined
def pass_word(text: np.ndarray, at: int, end: int) -> int:
    quoted = False
    while peek(text, at) != NEWLINE:
        byte = peek(text, at)
        if not quoted and (byte == end or (end == SPACE and _PADDING[byte])):
            break
        at, quoted = at + 1, quoted != (byte == QUOTE)
    return at


@inlined
def is_empty(text: np.ndarray, at: int, separator: int) -> bool:
    while peek(text, at) != NEWLINE and (_PADDING[peek(text, at)] or peek(text, at) == separator):
        at += 1
    return peek(text, at) == NEWLINE


@inlined
def _digits(text: np.ndarray, at: int, base: int) -> tuple[int, int]:
    value = 0
    while _digit(text, at) < base and value < 1 << 40:
        value = value * base + _digit(text, at)
        at += 1
    return at, value


@inlined
def _has_hex_prefix(text: np.ndarray, at: int) -> bool:
    return peek(text, at) == _ZERO and peek(text, at + 1) | LOWER == _X


@inlined
def integer(text: np.ndarray, at: int, base: int) -> tuple[int, int, int]:
    """The place after it, its value and its digits. Tables saved from pandas write 1 as 1.0."""
    if _has_hex_prefix(text, at):
        at, base = at + 2, 16
    after, value = _digits(text, at, base)
    digits = after - at
    if peek(text, after) == _POINT and peek(text, after + 1) == _ZERO:
        after += 2
    return after, value, digits


@inlined
def number(text: np.ndarray, at: int, power: int, comma: bool) -> tuple[int, float]:
    """The number times ten to `power`, or NaN. With `comma`, that may be its decimal mark."""
    sign = -1.0 if peek(text, at) == _MINUS else 1.0
    at += peek(text, at) == _MINUS or peek(text, at) == _PLUS
    start, value = at, 0
    while _digit(text, at) < 10:
        if value < 10**17:
            value = value * 10 + _digit(text, at)
        else:
            power += 1
        at += 1
    if at == start:
        return at, np.nan
    if peek(text, at) == _POINT or (comma and peek(text, at) == COMMA):
        at += 1
        while _digit(text, at) < 10:
            if value < 10**17:
                value, power = value * 10 + _digit(text, at), power - 1
            at += 1
    if peek(text, at) | LOWER == _E:
        negative = peek(text, at + 1) == _MINUS
        at, exponent = _digits(text, at + 1 + (negative or peek(text, at + 1) == _PLUS), 10)
        power += -exponent if negative else exponent
    if abs(power) >= len(_POWERS) or (comma and peek(text, at) == COMMA):
        return at, np.nan
    return at, sign * (value / _POWERS[-power] if power < 0 else value * _POWERS[power])


@inlined
def date(text: np.ndarray, at: int) -> tuple[int, float]:
    """Seconds since 1970, as if the clock showed UTC."""
    fields = 0
    for width in (4, 2, 2, 2, 2):
        after, value = _digits(text, at, 10)
        if after - at != width or peek(text, after) == NEWLINE:
            return after, np.nan
        at, fields = after + 1, fields * 100 + value
    year, month, day = fields // 10**8, fields // 10**6 % 100, fields // 10**4 % 100
    year, month = year - (month < 3), (month + 9) % 12  # from March, so a leap day comes last
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day
    at, seconds = number(text, at, 0, False)
    return at, (((days - 719469) * 24 + fields // 100 % 100) * 60 + fields % 100) * 60 + seconds


@inlined
def _pair(text: np.ndarray, at: int) -> int:
    """The byte that two hex digits spell, or -1."""
    high = _digit(text, at)
    if high > 15:
        return -1
    low = _digit(text, at + 1)
    return -1 if low > 15 else high * 16 + low


@inlined
def packed_bytes(text: np.ndarray, at: int, end: int, payload: np.ndarray) -> tuple[int, int]:
    # candump puts the flags of CAN FD before the bytes as #1, and a DLC above 8 after them as _C.
    if _has_hex_prefix(text, at) or (peek(text, at) == _HASH and _digit(text, at + 1) < 16):
        at += 2
    count = 0
    while count < 64 and _pair(text, at) >= 0:
        payload[count], at, count = _pair(text, at), at + 2, count + 1
        at += end != SPACE and peek(text, at) == SPACE
    if count == 8 and peek(text, at) == _UNDERSCORE and _digit(text, at + 1) < 16:
        at += 2
    return at, count


@inlined
def base64_bytes(text: np.ndarray, at: int, payload: np.ndarray) -> tuple[int, int]:
    """Text that does not come in fours is left unread."""
    start, bits, held, count = at, 0, 0, 0
    while count < 64 and _SIXTY_FOUR[peek(text, at)] < 64:
        bits, held, at = (bits & 0xFF) << 6 | _SIXTY_FOUR[peek(text, at)], held + 6, at + 1
        if held >= 8:
            payload[count], held, count = bits >> held - 8 & 0xFF, held - 8, count + 1
    while peek(text, at) == _EQUALS:
        at += 1
    return start if (at - start) % 4 else at, count


@inlined
def byte_fields(
    text: np.ndarray, at: int, end: int, fewest: int, payload: np.ndarray
) -> tuple[int, int]:
    count = 0
    while count < 64:
        value, after = _pair(text, at), at + 3
        if value < 0 or peek(text, at + 2) != end:
            last, value, digits = integer(text, pass_padding(text, at, end), 16)
            if not fewest <= digits <= 2:
                break
            after, ended = pass_end(text, last, end)
            if not ended and after == last:
                break
        payload[count], at, count = value, after, count + 1
    while peek(text, pass_padding(text, at, end)) == end:
        at = pass_padding(text, at, end) + 1
    return at, count
