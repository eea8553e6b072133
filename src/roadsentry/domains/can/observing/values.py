"""A signal's raw values: reading them from a payload, and how far apart two are."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.observing.state import Record


@inlined
def read(signal: Record, payload: np.ndarray) -> int:
    return extract(_window(payload, signal.offset), signal.shift, signal.width, signal.swapped)


@inlined
def is_sent(signal: Record, payload: np.ndarray) -> bool:
    if not signal.mux_width:
        return True
    window = _window(payload, signal.mux_offset)
    page = extract(window, signal.mux_shift, signal.mux_width, signal.mux_swapped)
    return page == signal.mux_value


@inlined
def extract(data: int, shift: int, width: int, swapped: int) -> int:
    if swapped:
        data = (data & 0x00FF00FF00FF00FF) << 8 | data >> 8 & 0x00FF00FF00FF00FF
        data = (data & 0x0000FFFF0000FFFF) << 16 | data >> 16 & 0x0000FFFF0000FFFF
        data = data << 32 | data >> 32 & 0xFFFFFFFF
    return data >> shift & (1 << width) - 1


@inlined
def _window(payload: np.ndarray, offset: int) -> int:
    """The eight bytes from `offset`."""
    data, into = payload[offset >> 3], 8 * (offset & 7)
    if into:
        data = data << into | payload[(offset >> 3) + 1] >> 64 - into & (1 << into) - 1
    return data


@compiled
def is_inside(signal: Record, value: int) -> bool:
    """Its declared range."""
    return signal.low <= (distance(signal, 0, value) if signal.signed else value) <= signal.high


@compiled
def is_unavailable(signal: Record, value: int) -> bool:
    """J1939-71 and most makers send the highest value, or the one below, for "not available"."""
    return value >= (1 << signal.width) - 2


@compiled
def off_middle(signal: Record, value: int) -> int:
    """How far a value is from the middle of the range that training showed."""
    return abs(signed_step(signal, signal.middle, value))


@compiled
def distance(signal: Record, start: int, end: int) -> int:
    """From one value to another, the short way round."""
    half = 1 << signal.width >> 1
    return (end - start + half & 2 * half - 1) - half


@compiled
def signed_step(signal: Record, start: int, end: int) -> int:
    """A signal that never was negative may creep past zero, but its top is no step back from it."""
    short = distance(signal, start, end)
    return short if signal.wraps or abs(short) <= 3 * signal.largest_step else end - start
