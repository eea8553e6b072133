"""A signal's raw values: reading them, how far apart two are, and how usual one is."""

from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.state import Record
from roadsentry.domains.can.profiles.tables import FLOAT_STEP


class Step(NamedTuple):
    """A signal's move to its `value` in the present frame.

    `change` is in raw units, and `size` in multiples of the largest step that is usual. The step
    `is_far` if clean time never had one like it.
    """

    value: int
    change: int
    size: float
    is_far: bool


@inlined
def is_jump(bus: Record, step: Step) -> bool:
    return step.is_far or step.size > bus.jump


@inlined
def read(signal: Record, payload: np.ndarray) -> int:
    window = _window(payload, signal.offset)
    if signal.float_bits:
        return _read_float(signal, window)
    return extract(window, signal.shift, signal.width, signal.swapped)


@compiled
def _read_float(signal: Record, window: int) -> int:
    """Read a float as a whole number of steps. One that is too large, or NaN, is the largest."""
    bits = extract(window, signal.shift, signal.float_bits, signal.swapped)
    if signal.float_bits == 32:
        steps = np.float64(np.uint32(bits).view(np.float32)) / FLOAT_STEP
    else:
        steps = np.int64(bits).view(np.float64) / FLOAT_STEP
    top = 2.0 ** (signal.width - 2)
    return int(np.rint(steps if abs(steps) < top else top)) & (1 << signal.width) - 1


@inlined
def is_sent(signal: Record, payload: np.ndarray) -> bool:
    if not signal.mux_mask:
        return True
    return _window(payload, signal.mux_offset) & signal.mux_mask == signal.mux_bits


@inlined
def extract(data: int, shift: int, width: int, swapped: int) -> int:
    if swapped:
        data = (data & 0x00FF00FF00FF00FF) << 8 | data >> 8 & 0x00FF00FF00FF00FF
        data = (data & 0x0000FFFF0000FFFF) << 16 | data >> 16 & 0x0000FFFF0000FFFF
        data = data << 32 | data >> 32 & 0xFFFFFFFF
    return data >> shift & (2 << width - 1) - 1


@inlined
def _window(payload: np.ndarray, offset: int) -> int:
    """Return the eight bytes from `offset` on."""
    data, into = payload[offset >> 3], 8 * (offset & 7)
    if into:
        data = data << into | payload[(offset >> 3) + 1] >> 64 - into & (1 << into) - 1
    return data


@compiled
def is_in_declared_range(signal: Record, value: int) -> bool:
    return signal.low <= (distance(signal, 0, value) if signal.signed else value) <= signal.high


@compiled
def is_unavailable(signal: Record, value: int) -> bool:
    """J1939-71 and most makers send the highest value, or the one below, for "not available"."""
    return value >= (1 << signal.width) - 2


@compiled
def distance_from_middle(signal: Record, value: int) -> int:
    """Return how far a value is from the middle of the range that training showed."""
    return abs(signed_step(signal, signal.middle, value))


@compiled
def distance(signal: Record, start: int, end: int) -> int:
    """Return the step from one value to another, the short way round the signal's width."""
    half = 1 << signal.width >> 1
    return (end - start + half & 2 * half - 1) - half


@compiled
def signed_step(signal: Record, start: int, end: int) -> int:
    """Return the step between two values, which wraps round only where that is plausible.

    A signal that never was negative may creep past zero, but a jump to its top is no small step
    back.
    """
    short = distance(signal, start, end)
    return short if signal.wraps or abs(short) <= 3 * signal.largest_step else end - start


@compiled
def is_stuck(signal: Record, trace: Record) -> bool:
    """Whether a signal has stood still for longer than in training, at a value that is no rest.

    Any signal may rest at zero, at its usual value, or where its sensor saturates.
    """
    value = trace.value
    saturates = distance_from_middle(signal, value) > signal.reach - 1 and not trace.jump
    may_rest = value == 0 or value == signal.rest or is_unavailable(signal, value)
    return trace.unchanged_frames > signal.longest_hold and not (may_rest or saturates)


@compiled
def is_far_out_of_range(bus: Record, signal: Record, value: int) -> bool:
    return distance_from_middle(signal, value) > bus.far_out * signal.reach + signal.largest_step
