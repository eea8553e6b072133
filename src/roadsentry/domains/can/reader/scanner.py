"""One compiled pass over the plain lines of a text log, several times as fast as patterns.

A line is a list of steps. Each reads one field of some kind, then the byte that ends it. Spaces and
quotes round a field are passed over, and fields past the line's end are empty. A line that does
not fit is only noted, and the format's patterns have the last word on it.

The text must end with a newline, which stops every loop here. Most functions take a place in it,
and return the place after the field with what they read. All are in this one file, since Numba's
cache watches no other.
"""

from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import numpy as np
from numba import njit

from roadsentry.domains.can.compiling import inlined

KINDS = (
    # Numbers.
    "time",
    "id",
    "length",
    "asc",  # an id and the words of a data frame, as in 1A0x Rx d
    # Bytes.
    "data",  # all of them in one field, in hex
    "base64",
    "hex",  # one byte, which may be absent
    "decimal",  # likewise
    "bytes",  # as many hex fields as follow
    "pairs",  # likewise, with two digits each
    # Words.
    "remark",  # the rest of the line, if a letter starts it
    "skip",
    "bus",
    "label",
    "extended",
    "remote",
    "error",
)
_TIME, _ID, _LENGTH, _ASC, _DATA, _BASE64, _HEX, _DECIMAL, _BYTES, _PAIRS = range(10)
_REMARK, _SKIP, _BUS, _LABEL, _FIRST_FLAG = range(10, 15)
EXTENDED, REMOTE, _ERROR = 1, 2, 4  # the bits of a frame's flags, in the order of their kinds

STEP = np.dtype(
    [
        ("kind", np.int64),
        ("end", np.int64),  # the byte that ends the field
        ("scale", np.int64),  # a time's power of ten, an id's base, or a length's units in a byte
        ("padded", np.bool_),  # whether an id of eight digits may have 11 bits
        ("required", np.bool_),  # whether a line that ends before the field does not fit
    ],
    align=True,
)
# What has been read of the line at hand.
LINE = np.dtype(
    [
        ("time", np.float64),
        ("id", np.int64),
        ("flags", np.int64),
        ("stated", np.int64),  # the length that the line states, or -1
        ("count", np.int64),  # of the bytes in `payload`
        ("byte_fields", np.int64),  # how many fields of one byte have been passed
        ("bus_start", np.int64),
        ("bus_end", np.int64),
        ("label_start", np.int64),
        ("label_end", np.int64),
        ("may_be_named", np.bool_),  # whether an `asc` id may be the name of a message
        ("payload", np.uint8, 64),
    ],
    align=True,
)

MAX_WORDS = 1024
FD_LENGTHS = np.array([*range(9), 12, 16, 20, 24, 32, 48, 64])  # by DLC, from ISO 11898-1
TRUE = "1tyrxe"  # how a flag that is set starts: 1, true, yes, remote, x, extended, error
_TRUE = np.isin(np.arange(256), list(f"{TRUE}{TRUE.upper()}".encode()))
_NEWLINE, _SPACE, _QUOTE, _APOSTROPHE, _HASH, _COMMA, _MINUS, _POINT, _EQUALS = b"\n \"'#,-.="
_ZERO, _X, _E, _R, _T, _D = b"0xeRTd"
_POWERS = 10.0 ** np.arange(32)
_PADDING = np.isin(np.arange(256), list(b' \t\r"'))
_DIGITS = np.full(256, 255, np.uint8)
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_SEXTETS = np.full(256, 255, np.uint8)
_SEXTETS[list(f"{ascii_uppercase}{ascii_lowercase}0123456789+/".encode())] = range(64)


class Output(NamedTuple):
    """The arrays that `scan` fills. All but the last three have a row for each frame."""

    lines: np.ndarray  # counted from 0
    times: np.ndarray
    ids: np.ndarray
    flags: np.ndarray
    lengths: np.ndarray
    data: np.ndarray
    tails: np.ndarray
    bus_codes: np.ndarray  # rows of `buses`
    label_codes: np.ndarray  # rows of `labels`
    buses: np.ndarray  # each distinct word's first place in the text, and its size; 0 is empty
    labels: np.ndarray
    others: np.ndarray  # the number, start and end of each filled line that does not fit

    @classmethod
    def for_lines(cls, count: int) -> "Output":
        return cls(
            lines=np.empty(count, np.int64),
            times=np.empty(count, np.float64),
            ids=np.empty(count, np.uint32),
            flags=np.empty(count, np.uint8),
            lengths=np.empty(count, np.uint8),
            data=np.empty(count, np.uint64),
            tails=np.empty((count, 56), np.uint8),
            bus_codes=np.empty(count, np.uint32),
            label_codes=np.empty(count, np.uint32),
            buses=np.zeros((MAX_WORDS, 2), np.int64),
            labels=np.zeros((MAX_WORDS, 2), np.int64),
            others=np.empty((count, 3), np.int64),
        )


@njit(cache=True, nogil=True, _nrt=False)  # type: ignore[call-overload]
def scan(
    text: np.ndarray, steps: np.ndarray, scratch: np.ndarray, output: Output
) -> tuple[int, int]:
    """Fill `output`, and count the frames and the other filled lines. `scratch` has one `LINE`."""
    line = scratch[0]
    at = number = frames = others = 0
    while at < len(text):
        start = at
        at, fits = _read_line(text, at, steps, line)
        at = _pass_line(text, at)
        may_be_comment = _peek(text, start) == _HASH
        if fits and not may_be_comment and _store(text, line, output, frames):
            output.lines[frames] = number
            frames += 1
        elif _pass_empty(text, start, steps[0]["end"]) < at:
            output.others[others, 0] = number
            output.others[others, 1] = start
            output.others[others, 2] = at
            others += 1
        at += 1
        number += 1
    return frames, others


@inlined
def _read_line(text: np.ndarray, at: int, steps: np.ndarray, line: np.void) -> tuple[int, bool]:
    """The place at which it stopped, and whether the line is a frame that fits the steps."""
    _clear(line)
    present = True
    for index in range(len(steps)):
        step = steps[index]
        kind, end = step["kind"], step["end"]
        if kind in (_BYTES, _PAIRS):  # these pass the ends of their fields themselves
            at = _byte_fields(text, _pass_padding(text, at, end), step, line)
            continue
        start = at
        if kind < _DATA:
            at, sound = _read_number(text, at, step, line)
        elif kind < _REMARK:
            at, sound = _read_bytes(text, at, step, line)
        else:
            at, sound = _read_word(text, at, step, line)
        at, ended = _pass_end(text, at, end)
        if not (sound and ended and (present or not step["required"])):
            return at, False
        present = (at > start and _peek(text, at - 1) == end) or _peek(text, at) != _NEWLINE
    rest = _peek(text, _pass_empty(text, at, steps[-1]["end"]))
    # `candump -a` repeats the bytes as text, between apostrophes.
    ended = rest == _NEWLINE or (rest == _APOSTROPHE and steps[-1]["kind"] == _PAIRS)
    return at, ended and _is_frame(line)


@inlined
def _clear(line: np.void) -> None:
    line["time"] = np.nan
    line["stated"] = -1
    line["id"] = line["flags"] = line["count"] = line["byte_fields"] = 0
    line["bus_start"] = line["bus_end"] = line["label_start"] = line["label_end"] = 0


@inlined
def _read_number(text: np.ndarray, at: int, step: np.void, line: np.void) -> tuple[int, bool]:
    kind, scale = step["kind"], step["scale"]
    at = _pass_padding(text, at, step["end"])
    if kind == _TIME:
        at, line["time"] = _number(text, at, scale, step["end"] != _COMMA)
        return at, True
    if kind == _ASC:
        return _asc_id(text, at, line)
    if kind == _ID:
        at, id_, digits = _integer(text, at, scale)
        line["id"] = id_
        if id_ > 0x7FF or (digits == 8 and not step["padded"]):
            line["flags"] |= EXTENDED
        return at, digits > 0 and id_ < 1 << 29
    at, units, digits = _integer(text, at, 10)
    if scale == 1:  # a division would cost as much as all the rest
        line["stated"] = units
        return at, digits > 0
    line["stated"] = units // scale
    return at, digits > 0 and units % scale == 0


@inlined
def _read_bytes(text: np.ndarray, at: int, step: np.void, line: np.void) -> tuple[int, bool]:
    kind, end = step["kind"], step["end"]
    if kind != _DATA or end != _SPACE:  # there, a space straight away means no data
        at = _pass_padding(text, at, end)
    if kind == _DATA:
        at, line["count"] = _packed_bytes(text, at, end, line["payload"])
        return at, True
    if kind == _BASE64:
        at, line["count"], sound = _base64(text, at, line["payload"])
        return at, sound
    at, byte, digits = _integer(text, at, 16 if kind == _HEX else 10)
    place = line["byte_fields"]
    line["byte_fields"] = place + 1
    if digits == 0:
        return at, True
    line["payload"][place] = byte
    line["count"] += 1
    return at, byte < 256 and line["count"] == place + 1  # no byte follows an absent one


@inlined
def _read_word(text: np.ndarray, at: int, step: np.void, line: np.void) -> tuple[int, bool]:
    kind, end = step["kind"], step["end"]
    first = _pass_padding(text, at, end)
    if kind == _REMARK:
        # The remark on a named message has its id, which only the patterns read.
        is_remark = _peek(text, first) > _EQUALS and not line["may_be_named"]
        return _pass_line(text, first), is_remark or _peek(text, first) == _NEWLINE
    start = first if end == _SPACE else at
    after = _pass_word(text, start, end)
    if kind == _LABEL:
        line["label_start"], line["label_end"] = at, after
    elif kind == _BUS:
        line["bus_start"], line["bus_end"] = start, after
    elif kind >= _FIRST_FLAG and _TRUE[_peek(text, first)]:
        line["flags"] |= 1 << (kind - _FIRST_FLAG)
    return after, True


@inlined
def _is_frame(line: np.void) -> bool:
    """Whether it is no error frame, and has the bytes that it states."""
    if line["flags"] & (REMOTE | _ERROR):
        return line["flags"] & _ERROR == 0
    stated, count = line["stated"], line["count"]
    # Bytes may be padded to eight, and the stated length may be a DLC.
    is_padded = stated < count == 8
    return stated in (-1, count) or is_padded or (stated <= 15 and FD_LENGTHS[stated] == count)


@inlined
def _store(text: np.ndarray, line: np.void, output: Output, row: int) -> bool:
    """Write the frame into a row, unless there are too many different buses or labels."""
    length = line["stated"] if 0 <= line["stated"] <= 8 else line["count"]
    if line["flags"] & REMOTE:
        length = 0
    payload = line["payload"]
    data = 0
    for place in range(8):
        data = data << 8 | (payload[place] if place < length else 0)
    for place in range(8, length):
        output.tails[row, place - 8] = payload[place]
    output.times[row] = line["time"]
    output.ids[row] = line["id"]
    output.flags[row] = line["flags"]
    output.lengths[row] = length
    output.data[row] = data
    output.bus_codes[row] = _code(text, line["bus_start"], line["bus_end"], output.buses)
    output.label_codes[row] = _code(text, line["label_start"], line["label_end"], output.labels)
    return max(output.bus_codes[row], output.label_codes[row]) < MAX_WORDS


@inlined
def _code(text: np.ndarray, start: int, end: int, known: np.ndarray) -> int:
    """The row of a word among the `known`, to which it is added if it is new."""
    size = end - start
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
def _pass_line(text: np.ndarray, at: int) -> int:
    while _peek(text, at) != _NEWLINE:
        at += 1
    return at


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
    """The start of the next field, and whether this one ends here."""
    after = at if _peek(text, at) == end else _pass_padding(text, at, end)
    if _peek(text, after) == _NEWLINE:
        return after, True
    if _peek(text, after) == end:
        return after + 1, True
    return after, end == _SPACE and after > at


@inlined
def _pass_word(text: np.ndarray, at: int, end: int) -> int:
    quoted = False
    while _peek(text, at) != _NEWLINE:
        byte = _peek(text, at)
        if not quoted and (byte == end or (end == _SPACE and _PADDING[byte])):
            break
        quoted ^= byte == _QUOTE
        at += 1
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
        value = value * base + _digit(text, at)
        digits += 1
        at += 1
    if digits and _peek(text, at) == _POINT and _peek(text, at + 1) == _ZERO:
        at += 2
    return at, value, digits


@inlined
def _number(text: np.ndarray, at: int, power: int, comma: bool) -> tuple[int, float]:
    """The number over ten to `power`, or NaN. With `comma`, that may be its decimal sign."""
    negative = _peek(text, at) == _MINUS
    if _digit(text, at + negative) > 9:
        return at, np.nan
    at += negative
    value = 0
    while _digit(text, at) < 10 and value < 9 * 10**17:
        value = value * 10 + _digit(text, at)
        at += 1
    if _peek(text, at) == _POINT or (comma and _peek(text, at) == _COMMA):
        at += 1
        while _digit(text, at) < 10:
            if value < 10**17 and power < len(_POWERS) - 1:
                value = value * 10 + _digit(text, at)
                power += 1
            at += 1
    if _peek(text, at) == _E and _peek(text, at + 1) == _MINUS:  # as Python writes 0.000009
        after, exponent, digits = _integer(text, at + 2, 10)
        if digits and power + exponent < len(_POWERS):
            at = after
            power += exponent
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
    if flagged or _has_hex_prefix(text, at):
        at += 2
    count = 0
    while count < 64 and _pair(text, at) >= 0:
        payload[count] = _pair(text, at)
        count += 1
        at += 2
        if end != _SPACE and _peek(text, at) == _SPACE:
            at += 1
    return at, count


@inlined
def _asc_id(text: np.ndarray, at: int, line: np.void) -> tuple[int, bool]:
    """It fits if it follows a bus's number, is surely no name, and precedes a length of 0 to 8."""
    line["may_be_named"] = _digit(text, at) >= 10
    after, id_, digits = _integer(text, at, 16)
    is_id = after - at == digits and id_ < 1 << 29 and (digits > 6 or not line["may_be_named"])
    line["id"] = id_
    if _peek(text, after) == _X:
        line["flags"] |= EXTENDED
        after += 1
    elif id_ > 0x7FF:
        line["flags"] |= EXTENDED
    direction = _pass_padding(text, after, _SPACE)
    if not (is_id and direction > after and _digit(text, line["bus_start"]) < 10):
        return direction, False
    if not (_peek(text, direction) in (_R, _T) and _peek(text, direction + 1) == _X):
        return direction, False
    kind = _pass_padding(text, direction + 2, _SPACE)
    if kind == direction + 2 or _peek(text, kind) != _D or _peek(text, kind + 1) != _SPACE:
        return direction, False
    return kind + 1, _digit(text, kind + 2) <= 8 and _peek(text, kind + 3) <= _SPACE


@inlined
def _base64(text: np.ndarray, at: int, payload: np.ndarray) -> tuple[int, int, bool]:
    """The place after it, its bytes, and whether it ends with zero bits and padding (RFC 4648)."""
    start = at
    count = value = bits = 0
    while count < 64 and _SEXTETS[_peek(text, at)] < 64:
        value = value << 6 | _SEXTETS[_peek(text, at)]
        bits += 6
        at += 1
        if bits >= 8:
            bits -= 8
            payload[count] = value >> bits
            value &= (1 << bits) - 1
            count += 1
    while _peek(text, at) == _EQUALS and (at - start) % 4:
        at += 1
    return at, count, value == 0 and bits < 6 and (at - start) % 4 == 0


@inlined
def _byte_fields(text: np.ndarray, at: int, step: np.void, line: np.void) -> int:
    end = step["end"]
    fewest_digits = 2 if step["kind"] == _PAIRS else 1
    count = 0
    while count < 64:
        byte = _pair(text, at)
        after = at + 3
        if byte < 0 or _peek(text, at + 2) != end:
            last, byte, digits = _integer(text, _pass_padding(text, at, end), 16)
            after, ended = _pass_end(text, last, end)
            if not (ended and fewest_digits <= digits <= 2):
                break
        line["payload"][count] = byte
        count += 1
        at = after
    line["count"] = count
    while _peek(text, _pass_padding(text, at, end)) == end:
        at = _pass_padding(text, at, end) + 1
    return at
