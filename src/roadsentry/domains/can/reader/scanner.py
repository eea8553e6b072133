"""One compiled pass over the plain lines of a text log.

A line is a list of steps. Each reads one field of some kind, then the byte that ends it. Spaces and
quotes round a field are passed over, and fields past the line's end are empty. A line that does
not fit is only noted, and `fields` has the last word on it.

The text must end with a newline, which stops every loop here. Most functions take a place in it,
and return the place after the field with what they read. All are in this one file, since Numba's
cache watches no other.
"""

from string import ascii_lowercase, ascii_uppercase

import numpy as np
from numba import njit

from roadsentry.domains.can.compiling import inlined

# `data` is all bytes in one field. `bytes` is as many hex fields as follow, and `pairs` the same
# with two digits each. `hex` and `decimal` are one byte, which may be absent. `asc` is an id
# and the words of a data frame, as in 1A0x Rx d. `remark` is the rest, if a letter starts it.
KINDS = (
    *("skip", "time", "id", "length", "data", "bytes", "pairs", "hex", "decimal"),
    *("base64", "asc", "remark", "bus", "label", "extended", "remote", "error"),
)
_SKIP, _TIME, _ID, _LENGTH, _DATA, _BYTES, _PAIRS, _HEX, _DECIMAL = range(9)
_BASE64, _ASC, _REMARK, _BUS, _LABEL, _FLAG = range(9, 15)
EXTENDED, REMOTE, _ERROR = 1, 2, 4

MAX_WORDS = 1024
FD_LENGTHS = np.array([*range(9), 12, 16, 20, 24, 32, 48, 64])  # by DLC, from ISO 11898-1
TRUE = "1tyrxe"  # how a flag that is set starts: 1, true, yes, remote, x, extended, error
_TRUE = np.isin(np.arange(256), list(f"{TRUE}{TRUE.upper()}".encode()))
_NEWLINE, _SPACE, _QUOTE, _APOSTROPHE, _HASH, _COMMA, _MINUS, _POINT, _ZERO, _X, _E = (
    b"\n \"'#,-.0xe"
)
_R, _T, _D = b"RTd"
_POWERS = 10.0 ** np.arange(32)
_PADDING = np.isin(np.arange(256), list(b' \t\r"'))
_DIGITS = np.full(256, 255, np.uint8)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_SEXTETS, _EQUALS = np.full(256, 255, np.uint8), ord("=")
_SEXTETS[list(f"{ascii_uppercase}{ascii_lowercase}0123456789+/".encode())] = range(64)


@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload]
def scan(
    text: np.ndarray,
    steps: np.ndarray,
    spelling: tuple[int, int, int, int],
    columns: tuple[np.ndarray, ...],
    words: np.ndarray,
    payload: np.ndarray,
) -> tuple[int, int]:
    """Fill a row of `columns` for each frame, and count the frames and the other filled lines.

    `others` gets the number, start and end of those. `codes` holds each row's bus and label as an
    index into `words`, which says where each distinct one first stands. Index 0 is the empty word.
    """
    lines, times, ids, flags, lengths, data, tails, codes, others = columns
    at = row = other = line = 0
    while at < len(text):
        start = at
        at, time, id_, flag, length, bus, label = _frame(text, at, steps, spelling, payload)
        while _peek(text, at) != _NEWLINE:
            at += 1
        length = -1 if _peek(text, start) == _HASH else length  # it may be a comment
        if length >= 0:
            codes[0, row], codes[1, row] = _code(text, bus, words[0]), _code(text, label, words[1])
        if length >= 0 and max(codes[0, row], codes[1, row]) < MAX_WORDS:
            lines[row], times[row], ids[row], flags[row] = line, time, id_, flag
            packed = 0
            for place in range(8):
                packed = packed << 8 | (payload[place] if place < length else 0)
            for place in range(8, length):
                tails[row, place - 8] = payload[place]
            lengths[row], data[row], row = length, packed, row + 1
        elif _pass_empty(text, start, steps[0, 1]) < at:
            others[other, 0], others[other, 1], others[other, 2] = line, start, at
            other += 1
        at, line = at + 1, line + 1
    return row, other


@inlined
def _frame(
    text: np.ndarray, at: int, steps: np.ndarray, spelling: tuple[int, ...], payload: np.ndarray
) -> tuple[int, float, int, int, int, tuple[int, int], tuple[int, int]]:
    """The length is -1 for a line that does not fit."""
    time_power, id_base, wide_digits, length_unit = spelling
    time, stated = np.nan, -1
    id_ = flags = count = place = 0
    bus = label = (0, 0)
    sound = present = is_number = True
    for step in range(len(steps)):
        kind, end = steps[step, 0], steps[step, 1]
        field = at
        if kind != _DATA or end != _SPACE:  # there, a space straight away means no data
            at = _pass_padding(text, at, end)
        if kind == _TIME:
            at, time = _number(text, at, time_power, end != _COMMA)
        elif kind == _ID:
            at, id_, digits = _integer(text, at, id_base)
            sound = digits > 0 and id_ < 1 << 29
            flags |= EXTENDED if id_ > 0x7FF or digits == wide_digits else 0
        elif kind == _ASC:
            is_number = _digit(text, at) < 10  # if not, an ID = in the remark overrules it
            at, id_, is_extended, sound = _asc_id(text, at)
            sound = sound and _digit(text, bus[0]) < 10
            flags |= EXTENDED if is_extended or id_ > 0x7FF else 0
        elif kind == _REMARK:
            sound = (is_number and _peek(text, at) > _EQUALS) or _peek(text, at) == _NEWLINE
            while _peek(text, at) != _NEWLINE:
                at += 1
        elif kind == _LENGTH:
            at, stated, digits = _integer(text, at, 10)
            sound = digits > 0
            if length_unit > 1:
                sound, stated = sound and stated % length_unit == 0, stated // length_unit
        elif kind in (_BYTES, _PAIRS):
            at, count = _byte_fields(text, at, end, 1 + (kind == _PAIRS), payload)
            continue
        elif kind == _DATA:
            at, count = _packed_bytes(text, at, end, payload)
            sound = present
        elif kind == _BASE64:
            at, count, sound = _base64(text, at, payload)
            sound = sound and present
        elif kind in (_HEX, _DECIMAL):
            at, payload[place], digits = found = _integer(text, at, 16 if kind == _HEX else 10)
            sound = found[1] < 256 and (digits == 0 or count == place)
            place, count = place + 1, count + (digits > 0)
        else:
            start, at = at, _pass_word(text, at if end == _SPACE else field, end)
            sound = present or kind == _SKIP or end == _NEWLINE
            if kind == _LABEL:
                label = (field, at)
            elif kind == _BUS:
                bus = (start if end == _SPACE else field, at)
            elif kind >= _FLAG and _TRUE[_peek(text, start)]:
                flags |= 1 << kind - _FLAG
        at, ended = _pass_end(text, at, end)
        present = (at > field and _peek(text, at - 1) == end) or _peek(text, at) != _NEWLINE
        if not (sound and ended):
            return at, time, id_, flags, -1, bus, label
    rest = _peek(text, _pass_empty(text, at, steps[-1, 1]))
    # `candump -a` repeats the bytes as text, between apostrophes.
    ended = rest == _NEWLINE or (rest == _APOSTROPHE and steps[-1, 0] == _PAIRS)
    # Bytes may be padded to eight, and the stated length may be a DLC.
    fits = stated in (-1, count) or stated < count == 8 or FD_LENGTHS[min(stated, 15)] == count
    length = 0 if flags & REMOTE else stated if 0 <= stated <= 8 else count
    sound = ended and (flags & REMOTE > 0 or (fits and stated <= max(count, 15))) and flags < _ERROR
    return at, time, id_, flags, length if sound else -1, bus, label


@inlined
def _code(text: np.ndarray, word: tuple[int, int], known: np.ndarray) -> int:
    start, size = word[0], word[1] - word[0]
    if size == 0:
        return 0
    for code in range(1, MAX_WORDS):
        if known[code, 1] == 0:
            known[code, 0], known[code, 1] = start, size
        same = 0
        while known[code, 1] == size > same and (
            _peek(text, start + same) == _peek(text, known[code, 0] + same)
        ):
            same += 1
        if same == size:
            return code
    return MAX_WORDS


@inlined
def _peek(text: np.ndarray, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return text[np.uint64(at)]


@inlined
def _digit(text: np.ndarray, at: int) -> int:
    return _DIGITS[_peek(text, at)]


@inlined
def _pass_padding(text: np.ndarray, at: int, end: int) -> int:
    while _PADDING[_peek(text, at)] and (_peek(text, at) != end or end == _SPACE):
        at += 1
    return at


@inlined
def _pass_empty(text: np.ndarray, at: int, end: int) -> int:
    while _PADDING[_peek(text, at)] or _peek(text, at) == end != _NEWLINE:
        at += 1
    return at


@inlined
def _pass_end(text: np.ndarray, at: int, end: int) -> tuple[int, bool]:
    after = at if _peek(text, at) == end else _pass_padding(text, at, end)
    if _peek(text, after) == _NEWLINE:
        return after, True
    return (after + 1, True) if _peek(text, after) == end else (after, end == _SPACE and after > at)


@inlined
def _pass_word(text: np.ndarray, at: int, end: int) -> int:
    quoted = False
    while _peek(text, at) != _NEWLINE:
        byte = _peek(text, at)
        if not quoted and (byte == end or (end == _SPACE and _PADDING[byte])):
            break
        at, quoted = at + 1, quoted != (byte == _QUOTE)
    return at


@inlined
def _has_hex_prefix(text: np.ndarray, at: int) -> bool:
    return _peek(text, at) == _ZERO and _peek(text, at + 1) == _X and _digit(text, at + 2) < 16


@inlined
def _integer(text: np.ndarray, at: int, base: int) -> tuple[int, int, int]:
    """The place after it, its value and its digits. Tables saved from pandas write 1 as 1.0."""
    if _has_hex_prefix(text, at):
        at, base = at + 2, 16
    value = digits = 0
    while _digit(text, at) < base and digits < 10:
        at, value, digits = at + 1, value * base + _digit(text, at), digits + 1
    if digits and _peek(text, at) == _POINT and _peek(text, at + 1) == _ZERO:
        at += 2
    return at, value, digits


@inlined
def _number(text: np.ndarray, at: int, power: int, comma: bool) -> tuple[int, float]:
    """The number over ten to `power`, or NaN. With `comma`, that may be its decimal mark."""
    negative = _peek(text, at) == _MINUS
    if _digit(text, at + negative) > 9:
        return at, np.nan
    at, value = at + negative, 0
    while _digit(text, at) < 10 and value < 9 * 10**17:
        at, value = at + 1, value * 10 + _digit(text, at)
    if _peek(text, at) == _POINT or (comma and _peek(text, at) == _COMMA):
        at += 1
        while _digit(text, at) < 10:
            if value < 10**17 and power < len(_POWERS) - 1:
                value, power = value * 10 + _digit(text, at), power + 1
            at += 1
    if _peek(text, at) == _E and _peek(text, at + 1) == _MINUS:  # as Python writes 0.000009
        after, exponent, digits = _integer(text, at + 2, 10)
        if digits and power + exponent < len(_POWERS):
            at, power = after, power + exponent
    return at, (-value if negative else value) / _POWERS[power]


@inlined
def _pair(text: np.ndarray, at: int) -> int:
    """The byte that two hex digits spell, or -1."""
    if _digit(text, at) > 15 or _digit(text, at + 1) > 15:
        return -1
    return _digit(text, at) * 16 + _digit(text, at + 1)


@inlined
def _packed_bytes(text: np.ndarray, at: int, end: int, payload: np.ndarray) -> tuple[int, int]:
    # candump puts the flags of CAN FD before the bytes, as #1.
    flagged = end == _SPACE and _peek(text, at) == _HASH and _digit(text, at + 1) < 16
    at, count = at + 2 * (flagged or _has_hex_prefix(text, at)), 0
    while count < 64 and _pair(text, at) >= 0:
        payload[count], at, count = _pair(text, at), at + 2, count + 1
        at += end != _SPACE and _peek(text, at) == _SPACE
    return at, count


@inlined
def _asc_id(text: np.ndarray, at: int) -> tuple[int, int, bool, bool]:
    """The last is whether it is surely no message's name, and a length of 0 to 8 follows."""
    after, id_, digits = _integer(text, at, 16)
    sound = after - at == digits and id_ < 1 << 29 and (_digit(text, at) < 10 or digits > 6)
    is_extended = _peek(text, after) == _X
    at = _pass_padding(text, after + is_extended, _SPACE)
    sound = sound and at > after + is_extended
    if not (sound and _peek(text, at) in (_R, _T) and _peek(text, at + 1) == _X):
        return at, id_, is_extended, False
    kind = _pass_padding(text, at + 2, _SPACE)
    if kind == at + 2 or _peek(text, kind) != _D or _peek(text, kind + 1) != _SPACE:
        return at, id_, is_extended, False
    is_short = _digit(text, kind + 2) <= 8 and _peek(text, kind + 3) <= _SPACE
    return kind + 1, id_, is_extended, is_short


@inlined
def _base64(text: np.ndarray, at: int, payload: np.ndarray) -> tuple[int, int, bool]:
    """The last is whether it ends as RFC 4648 has it: with zero bits, padded to fours."""
    start, count, value, bits = at, 0, 0, 0
    while count < 64 and _SEXTETS[_peek(text, at)] < 64:
        at, value, bits = at + 1, value << 6 | _SEXTETS[_peek(text, at)], bits + 6
        if bits >= 8:
            bits -= 8
            payload[count], value, count = value >> bits, value & (1 << bits) - 1, count + 1
    while _peek(text, at) == _EQUALS and (at - start) % 4:
        at += 1
    return at, count, value == 0 and bits < 6 and (at - start) % 4 == 0


@inlined
def _byte_fields(
    text: np.ndarray, at: int, end: int, fewest: int, payload: np.ndarray
) -> tuple[int, int]:
    count = 0
    while count < 64:
        value, after = _pair(text, at), at + 3
        if value < 0 or _peek(text, at + 2) != end:
            last, value, digits = _integer(text, _pass_padding(text, at, end), 16)
            after, ended = _pass_end(text, last, end)
            if not (ended and fewest <= digits <= 2):
                break
        payload[count], at, count = value, after, count + 1
    while _peek(text, _pass_padding(text, at, end)) == end:
        at = _pass_padding(text, at, end) + 1
    return at, count
