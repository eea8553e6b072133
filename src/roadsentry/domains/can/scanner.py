"""One pass over the bytes of a text log, shared by every line format.

A format describes its line as steps. Each step reads one field of some kind, then the byte that
ends it. Spaces and quotes round a field are passed over, and fields past the line's end are empty.
The text must end with a newline, which stops every loop here.
"""

import numpy as np
from numba import njit

from roadsentry.domains.can.fields import (
    COMMA,
    LETTER_R,
    LOWER,
    NEWLINE,
    QUOTE,
    SPACE,
    base64_bytes,
    byte_fields,
    date,
    inlined,
    integer,
    is_empty,
    number,
    packed_bytes,
    pass_end,
    pass_padding,
    pass_word,
    peek,
)

# Kinds of field, with the meaning of a step's argument.
SKIP = 0
TIME = 1  # the power of ten that makes it seconds
DATE = 2  # 2024-05-17 09:30:00.25
ID = 3  # its base. Eight hex digits mean a 29-bit id, as in candump
LENGTH = 4  # how many of its units make a byte
DATA = 5  # all bytes in one field: 0 for hex, with R for a remote frame, and 1 for base 64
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
        while peek(text, at) != NEWLINE:
            at += 1
        at, line = at + 1, line + 1
        if problem:
            if is_empty(text, start, steps[0, 1]):
                continue
            id_, flag, length, label = 0, 0, 0, (0, 0)
            if problem != ERROR_FRAME:
                time, bus = np.nan, (0, 0)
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


@inlined
def _frame(
    text: np.ndarray, at: int, steps: np.ndarray, payload: np.ndarray
) -> tuple[int, int, float, int, int, int, tuple[int, int], tuple[int, int]]:
    time, stated = np.nan, -1
    problem = id_ = flags = wide = count = filled = 0
    bus = label = (0, 0)
    present = True
    for step in range(len(steps)):
        kind, end, argument = steps[step, 0], steps[step, 1], steps[step, 2]
        field, at = at, pass_padding(text, at, end)
        if kind == DATA and end == SPACE:  # a space straight away means no data
            at = field
        start, sound, fault = at, True, _DATA
        if kind == TIME:
            comma = end != COMMA or peek(text, field) == QUOTE
            at, time = number(text, at, argument, comma)
            sound, fault = not np.isnan(time), _TIME
        elif kind == DATE:
            at, time = date(text, at)
            sound, fault = not np.isnan(time), _TIME
        elif kind == ID:
            at, id_, digits = integer(text, at, argument)
            sound, fault = digits > 0 and id_ < 2 * _ERROR_BIT, _ID
            wide = EXTENDED if digits == 8 else 0
        elif kind == LENGTH:
            at, stated, digits = integer(text, at, 10)
            sound, fault = digits > 0, _LENGTH
            if argument > 1:
                sound, stated = sound and stated % argument == 0, stated // argument
        elif kind == BYTES:
            at, count = byte_fields(text, at, end, argument, payload)
            continue
        elif kind == DATA and argument:
            at, count = base64_bytes(text, at, payload)
        elif kind == DATA and peek(text, at) | LOWER == LETTER_R:
            at, flags = integer(text, at + 1, 16)[0], flags | REMOTE
        elif kind == DATA:
            at, count = packed_bytes(text, at, end, payload)
        elif kind in (HEX_BYTE, DECIMAL_BYTE):
            at, value, digits = integer(text, at, 16 if kind == HEX_BYTE else 10)
            payload[argument], sound = value, value < 256
            filled |= (digits > 0) << argument
        else:
            at, fault = pass_word(text, at if end == SPACE else field, end), SHAPE
            if kind == LABEL:
                label = (field, at)
            elif kind == BUS:
                bus = (start if end == SPACE else field, at)
            elif kind == FLAG and _TRUE[peek(text, start)]:
                flags |= argument
            elif kind == FLAG and argument == EXTENDED and at > start:
                flags |= _STANDARD
        # A line may end before its last bytes, since `stated` tells, but a torn one lacks more.
        needed = kind in (BUS, LABEL) or (kind == DATA and stated != 0)
        if needed and not present and end != NEWLINE:
            sound, fault = False, SHAPE
        at, ended = pass_end(text, at, end)
        present = (at > field and peek(text, at - 1) == end) or peek(text, at) != NEWLINE
        if not (sound and ended):
            problem = fault
            break
    while count < 64 and filled >> count & 1:
        count += 1
    flags |= EXTENDED if id_ > 0x7FF else 0 if flags & _STANDARD else wide
    length = 0 if flags & REMOTE else stated if 0 <= stated <= 8 else count
    if problem:
        pass
    elif not is_empty(text, at, steps[-1, 1]):
        problem = SHAPE
    elif flags & ERROR or id_ & _ERROR_BIT:
        problem = ERROR_FRAME
    elif not flags & REMOTE and not _fits(stated, count):
        problem = _MISMATCH
    elif stated < 0 and count < 64 and filled >> count:
        problem = _DATA
    return at, problem, time, id_, flags, length, bus, label


@inlined
def _fits(stated: int, count: int) -> bool:
    """Whether a stated length or DLC suits `count` bytes, which may be padded to eight."""
    if stated < 0 or stated == count or stated < count == 8:
        return True
    return stated < 16 and FD_LENGTHS[stated] == count


@inlined
def _code(text: np.ndarray, word: tuple[int, int], known: np.ndarray) -> int:
    start, size = word[0], word[1] - word[0]
    if size == 0:
        return 0
    for code in range(1, MAX_WORDS - 1):
        if known[code, 1] == 0:
            known[code, 0], known[code, 1] = start, size
        same = 0
        while known[code, 1] == size > same and (
            peek(text, start + same) == peek(text, known[code, 0] + same)
        ):
            same += 1
        if same == size:
            return code
    return MAX_WORDS - 1
