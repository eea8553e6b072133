"""One pass over the bytes of a text log, shared by every line format.

A format describes its line as steps. Each step reads one field of some kind, then the byte that
ends it. Spaces and quotes round a field are passed over, and fields past the line's end are empty.
The text must end with a newline, which stops every loop here.

All of it is in one file, since Numba does not see that a function from another file has changed.
"""

import numpy as np
from numba import njit
from numba.extending import register_jitable

# Kinds of field, with the meaning of a step's argument.
SKIP = 0
TIME = 1  # the power of ten that makes it seconds
DATE = 2  # 2024-05-17 09:30:00.25
ID = 3  # its base. Eight hex digits mean a 29-bit id, as in candump
LENGTH = 4  # how many of its units make a byte
DATA = 5  # all bytes in one field, in hex; R for a remote frame
BYTES = 6  # as many hex fields as follow; the fewest digits that one may have
HEX_BYTE, DECIMAL_BYTE = 7, 8  # its place in the data
FLAG = 9  # one of the bits below
BUS, LABEL = 10, 11

EXTENDED, REMOTE, ERROR, _STANDARD = 1, 2, 4, 8

PROBLEMS = (
    None,
    "the line is not a frame of this format",
    "the time is not a number",
    "the id is not a CAN id",
    "the length is not a number of bytes",
    "the data is not up to 64 whole bytes",
    "the data does not match its stated length",
    "an error frame",
    "too many different labels or buses",
)
SHAPE, _TIME, _ID, _LENGTH, _DATA, _MISMATCH, ERROR_FRAME, _WORDS = range(1, len(PROBLEMS))

MAX_WORDS = 1024
_ERROR_BIT = 0x20000000  # CAN_ERR_FLAG of SocketCAN, just above the widest id
FD_LENGTHS = np.array([*range(9), 12, 16, 20, 24, 32, 48, 64])  # by DLC, from ISO 11898-1
_TRUE = np.isin(np.arange(256), list(b"1tTyYrR"))
_POWERS = 10.0 ** np.arange(64)
_NEWLINE, _SPACE, _QUOTE, _HASH, _PLUS, _COMMA, _MINUS, _POINT, _ZERO = b'\n "#+,-.0'
_E, _R, _X, _UNDERSCORE = b"erx_"
_LOWER = 0x20  # the bit that makes a letter small
_DIGITS = np.full(256, 255, np.uint8)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_PADDING = np.isin(np.arange(256), list(b' \t\r"'))

# Without reference counts, which would cost more than the reading. Nothing here allocates.
_inlined = register_jitable(error_model="numpy", forceinline=True, _nrt=False)


@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload]
def scan(
    text: np.ndarray,
    steps: np.ndarray,
    lines: np.ndarray,
    problems: np.ndarray,
    times: np.ndarray,
    ids: np.ndarray,
    flags: np.ndarray,
    lengths: np.ndarray,
    data: np.ndarray,
    tails: np.ndarray,
    codes: np.ndarray,
    words: np.ndarray,
    payload: np.ndarray,
) -> int:
    """Fill a row for each line that is not empty, and return how many there are.

    `codes` holds each row's bus and label as an index into `words`, which says where in the text
    each distinct one first stands. Index 0 is the empty word.
    """
    at = row = line = 0
    while at < len(text):
        start = at
        at, problem, time, id_, flag, length, bus, label = _frame(text, at, steps, payload)
        while _peek(text, at) != _NEWLINE:
            at += 1
        at, line = at + 1, line + 1
        if problem:
            if _is_empty(text, start, steps[0, 1]):
                continue
            time, id_, flag, length = np.nan, 0, 0, 0
            bus = label = (0, 0)
        codes[0, row] = bus_code = _code(text, bus, words[0])
        codes[1, row] = label_code = _code(text, label, words[1])
        lines[row], times[row], ids[row], flags[row], lengths[row] = line, time, id_, flag, length
        problems[row] = _WORDS if max(bus_code, label_code) == MAX_WORDS - 1 else problem
        packed = 0
        for place in range(8):
            packed = packed << 8 | (payload[place] if place < length else 0)
        data[row] = packed
        for place in range(8, length):
            tails[row, place - 8] = payload[place]
        row += 1
    return row


@_inlined
def _frame(
    text: np.ndarray, at: int, steps: np.ndarray, payload: np.ndarray
) -> tuple[int, int, float, int, int, int, tuple[int, int], tuple[int, int]]:
    time, stated = np.nan, -1
    problem = id_ = flags = wide = count = filled = 0
    bus = label = (0, 0)
    present = True
    for step in range(len(steps)):
        kind, end, argument = steps[step, 0], steps[step, 1], steps[step, 2]
        field, at = at, _pass_padding(text, at, end)
        if kind == DATA and end == _SPACE:  # a space straight away means no data
            at = field
        start, sound, fault = at, True, _DATA
        if kind == TIME:
            comma = end != _COMMA or _peek(text, field) == _QUOTE
            at, time = _number(text, at, argument, comma)
            sound, fault = not np.isnan(time), _TIME
        elif kind == DATE:
            at, time = _date(text, at)
            sound, fault = not np.isnan(time), _TIME
        elif kind == ID:
            at, id_, digits = _integer(text, at, argument)
            sound, fault = digits > 0 and id_ < 2 * _ERROR_BIT, _ID
            wide = EXTENDED if digits == 8 else 0
        elif kind == LENGTH:
            at, stated, digits = _integer(text, at, 10)
            sound, fault = digits > 0, _LENGTH
            if argument > 1:
                sound, stated = sound and stated % argument == 0, stated // argument
        elif kind == BYTES:
            at, count = _byte_fields(text, at, end, argument, payload)
            continue
        elif kind == DATA and _peek(text, at) | _LOWER == _R:
            at, flags = _integer(text, at + 1, 16)[0], flags | REMOTE
        elif kind == DATA:
            at, count = _packed_bytes(text, at, end, payload)
        elif kind in (HEX_BYTE, DECIMAL_BYTE):
            at, value, digits = _integer(text, at, 16 if kind == HEX_BYTE else 10)
            payload[argument], sound = value, value < 256
            filled |= (digits > 0) << argument
        else:
            at, fault = _pass_word(text, at if end == _SPACE else field, end), SHAPE
            if kind == LABEL:
                label = (field, at)
            elif kind == BUS:
                bus = (start if end == _SPACE else field, at)
            elif kind == FLAG and _TRUE[_peek(text, start)]:
                flags |= argument
            elif kind == FLAG and argument == EXTENDED and at > start:
                flags |= _STANDARD
        # A line may end before its last bytes, since `stated` tells, but a torn one lacks more.
        needed = kind in (BUS, LABEL) or (kind == DATA and stated != 0)
        if needed and not present and end != _NEWLINE:
            sound, fault = False, SHAPE
        at, ended = _pass_end(text, at, end)
        present = (at > field and _peek(text, at - 1) == end) or _peek(text, at) != _NEWLINE
        if not (sound and ended):
            problem = fault
            break
    while count < 64 and filled >> count & 1:
        count += 1
    flags |= EXTENDED if id_ > 0x7FF else 0 if flags & _STANDARD else wide
    length = 0 if flags & REMOTE else stated if 0 <= stated <= 8 else count
    if problem:
        pass
    elif not _is_empty(text, at, steps[-1, 1]):
        problem = SHAPE
    elif flags & ERROR or id_ & _ERROR_BIT:
        problem = ERROR_FRAME
    elif not flags & REMOTE and not _fits(stated, count):
        problem = _MISMATCH
    elif stated < 0 and count < 64 and filled >> count:
        problem = _DATA
    return at, problem, time, id_, flags, length, bus, label


@_inlined
def _fits(stated: int, count: int) -> bool:
    """Whether a stated length or DLC suits `count` bytes, which may be padded to eight."""
    if stated < 0 or stated == count or stated < count == 8:
        return True
    return stated < 16 and FD_LENGTHS[stated] == count


@_inlined
def _code(text: np.ndarray, word: tuple[int, int], known: np.ndarray) -> int:
    start, size = word[0], word[1] - word[0]
    if size == 0:
        return 0
    for code in range(1, MAX_WORDS - 1):
        if known[code, 1] == 0:
            known[code, 0], known[code, 1] = start, size
        same = 0
        while known[code, 1] == size > same and (
            _peek(text, start + same) == _peek(text, known[code, 0] + same)
        ):
            same += 1
        if same == size:
            return code
    return MAX_WORDS - 1


@_inlined
def _peek(text: np.ndarray, at: int) -> int:
    # An unsigned index spares the test for a negative one.
    return text[np.uint64(at)]


@_inlined
def _digit(text: np.ndarray, at: int) -> int:
    return _DIGITS[_peek(text, at)]


@_inlined
def _pass_padding(text: np.ndarray, at: int, end: int) -> int:
    while _PADDING[_peek(text, at)] and (_peek(text, at) != end or end == _SPACE):
        at += 1
    return at


@_inlined
def _pass_end(text: np.ndarray, at: int, end: int) -> tuple[int, bool]:
    if _peek(text, at) == _NEWLINE:
        return at, True
    if _peek(text, at) == end:
        return at + 1, True
    after = _pass_padding(text, at, end)
    if _peek(text, after) == _NEWLINE:
        return after, True
    return (after + 1, True) if _peek(text, after) == end else (after, end == _SPACE and after > at)


@_inlined
def _pass_word(text: np.ndarray, at: int, end: int) -> int:
    quoted = False
    while _peek(text, at) != _NEWLINE:
        byte = _peek(text, at)
        if not quoted and (byte == end or (end == _SPACE and _PADDING[byte])):
            break
        at, quoted = at + 1, quoted != (byte == _QUOTE)
    return at


@_inlined
def _is_empty(text: np.ndarray, at: int, separator: int) -> bool:
    while _peek(text, at) != _NEWLINE and (
        _PADDING[_peek(text, at)] or _peek(text, at) == separator
    ):
        at += 1
    return _peek(text, at) == _NEWLINE


@_inlined
def _digits(text: np.ndarray, at: int, base: int) -> tuple[int, int]:
    value = 0
    while _digit(text, at) < base and value < 1 << 40:
        value = value * base + _digit(text, at)
        at += 1
    return at, value


@_inlined
def _has_hex_prefix(text: np.ndarray, at: int) -> bool:
    return _peek(text, at) == _ZERO and _peek(text, at + 1) | _LOWER == _X


@_inlined
def _integer(text: np.ndarray, at: int, base: int) -> tuple[int, int, int]:
    """The place after it, its value and its digits. Tables saved from pandas write 1 as 1.0."""
    if _has_hex_prefix(text, at):
        at, base = at + 2, 16
    after, value = _digits(text, at, base)
    digits = after - at
    if _peek(text, after) == _POINT and _peek(text, after + 1) == _ZERO:
        after += 2
    return after, value, digits


@_inlined
def _number(text: np.ndarray, at: int, power: int, comma: bool) -> tuple[int, float]:
    """The number times ten to `power`, or NaN. With `comma`, that may be its decimal mark."""
    sign = -1.0 if _peek(text, at) == _MINUS else 1.0
    at += _peek(text, at) == _MINUS or _peek(text, at) == _PLUS
    start, value = at, 0
    while _digit(text, at) < 10:
        if value < 10**17:
            value = value * 10 + _digit(text, at)
        else:
            power += 1
        at += 1
    if at == start:
        return at, np.nan
    if _peek(text, at) == _POINT or (comma and _peek(text, at) == _COMMA):
        at += 1
        while _digit(text, at) < 10:
            if value < 10**17:
                value, power = value * 10 + _digit(text, at), power - 1
            at += 1
    if _peek(text, at) | _LOWER == _E:
        negative = _peek(text, at + 1) == _MINUS
        at, exponent = _digits(text, at + 1 + (negative or _peek(text, at + 1) == _PLUS), 10)
        power += -exponent if negative else exponent
    if abs(power) >= len(_POWERS) or (comma and _peek(text, at) == _COMMA):
        return at, np.nan
    return at, sign * (value / _POWERS[-power] if power < 0 else value * _POWERS[power])


@_inlined
def _date(text: np.ndarray, at: int) -> tuple[int, float]:
    """Seconds since 1970, as if the clock showed UTC."""
    fields = 0
    for width in (4, 2, 2, 2, 2):
        after, value = _digits(text, at, 10)
        if after - at != width or _peek(text, after) == _NEWLINE:
            return after, np.nan
        at, fields = after + 1, fields * 100 + value
    year, month, day = fields // 10**8, fields // 10**6 % 100, fields // 10**4 % 100
    year, month = year - (month < 3), (month + 9) % 12  # from March, so a leap day comes last
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day
    at, seconds = _number(text, at, 0, False)
    return at, (((days - 719469) * 24 + fields // 100 % 100) * 60 + fields % 100) * 60 + seconds


@_inlined
def _pair(text: np.ndarray, at: int) -> int:
    """The byte that two hex digits spell, or -1."""
    high = _digit(text, at)
    if high > 15:
        return -1
    low = _digit(text, at + 1)
    return -1 if low > 15 else high * 16 + low


@_inlined
def _packed_bytes(text: np.ndarray, at: int, end: int, payload: np.ndarray) -> tuple[int, int]:
    # candump puts the flags of CAN FD before the bytes as #1, and a DLC above 8 after them as _C.
    if _has_hex_prefix(text, at) or (_peek(text, at) == _HASH and _digit(text, at + 1) < 16):
        at += 2
    count = 0
    while count < 64 and _pair(text, at) >= 0:
        payload[count], at, count = _pair(text, at), at + 2, count + 1
        at += end != _SPACE and _peek(text, at) == _SPACE
    if count == 8 and _peek(text, at) == _UNDERSCORE and _digit(text, at + 1) < 16:
        at += 2
    return at, count


@_inlined
def _byte_fields(
    text: np.ndarray, at: int, end: int, fewest: int, payload: np.ndarray
) -> tuple[int, int]:
    count = 0
    while count < 64:
        value, after = _pair(text, at), at + 3
        if value < 0 or _peek(text, at + 2) != end:
            last, value, digits = _integer(text, _pass_padding(text, at, end), 16)
            if not fewest <= digits <= 2:
                break
            after, ended = _pass_end(text, last, end)
            if not ended and after == last:
                break
        payload[count], at, count = value, after, count + 1
    while _peek(text, _pass_padding(text, at, end)) == end:
        at = _pass_padding(text, at, end) + 1
    return at, count
