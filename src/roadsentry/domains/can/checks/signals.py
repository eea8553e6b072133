"""One signal from frame to frame: jumps, standstills, partners and ranges.

Each function returns the checks that hold, as bits.
"""

from typing import Any

import numpy as np

from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.payloads import count_bits

JUMP, ERRATIC, FROZEN = 1 << C.JUMP, 1 << C.ERRATIC, 1 << C.FROZEN
DISAGREEMENT, FLAG = 1 << C.DISAGREEMENT, 1 << C.FLAG


@inlined
def read(payload: np.ndarray, offset: int, shift: int, width: int, swapped: int) -> int:
    data, into = payload[offset >> 3], 8 * (offset & 7)
    if into:
        data = data << into | payload[(offset >> 3) + 1] >> 64 - into & (1 << into) - 1
    return extract(data, shift, width, swapped)


@inlined
def extract(data: int, shift: int, width: int, swapped: int) -> int:
    if swapped:
        data = (data & 0x00FF00FF00FF00FF) << 8 | data >> 8 & 0x00FF00FF00FF00FF
        data = (data & 0x0000FFFF0000FFFF) << 16 | data >> 16 & 0x0000FFFF0000FFFF
        data = data << 32 | data >> 32 & 0xFFFFFFFF
    return data >> shift & (1 << width) - 1


@inlined
def is_sent(signal: Any, payload: np.ndarray) -> bool:
    return not signal.mux_width or signal.mux_value == read(
        payload, signal.mux_offset, signal.mux_shift, signal.mux_width, signal.mux_swapped
    )


@compiled
def is_inside(signal: Any, value: int) -> bool:
    return signal.low <= (distance(signal, 0, value) if signal.signed else value) <= signal.high


@compiled
def is_unavailable(signal: Any, value: int) -> bool:
    """J1939-71 and most makers send the highest value, or the one below, for "not available"."""
    return value >= (1 << signal.width) - 2


@compiled
def restart(trace: Any) -> None:
    trace.jump = trace.still = trace.implied = trace.travel = trace.stride = 0.0
    trace.partner_value, trace.apart_since = -1, np.inf


@inlined
def follow_quantity(
    bus: Any, limits: Any, signal: Any, trace: Any, value: int, expected: float, failing: bool
) -> int:
    """`expected` is the step that its partner's implies; NaN if there is none to go by."""
    now, before = bus.clock, trace.value
    # A brisker drive than training's builds up to its large steps; a forged value does not.
    stride = max(signal.largest_step, trace.stride * 0.995)
    slots = max((bus.time - trace.time) / signal.interval, 1.0)
    stirred = (before ^ value) & signal.still_bits
    # Still bits that were taken for the top of the signal may be a flag of their own.
    is_flag = stirred and count_bits(stirred) <= 2
    if is_flag and abs(distance(signal, before ^ stirred, value)) <= 2 * stride * slots:
        before ^= stirred
    step = distance(signal, before, value)
    size = abs(leap(signal, before, value)) / (stride * slots) if step else 0.0
    jumps = size > limits[C.JUMP]
    trace.stride = 0.0 if jumps else stride * min(max(size, 1.0), 1.5)
    trace.still = 0.0 if step else trace.still + 1

    parted = parting(trace)
    beyond = abs(leap(signal, signal.middle, value)) > signal.reach - 1
    # Beyond the learned range a sensor may saturate, and partners may go their own ways.
    extrapolates = beyond and not (jumps or trace.jump or failing)
    if np.isnan(expected) or extrapolates:
        trace.implied = trace.travel = 0.0
    else:
        kept = 1.0 if failing else max(1 - abs(bus.time - trace.time) / bus.memory, 0.0)
        trace.implied = trace.implied * kept + expected
        trace.travel = trace.travel * kept + step
    apart = signal.partner >= 0 and parting(trace) > limits[C.DISAGREEMENT] * signal.slack
    trace.apart_since = min(trace.apart_since, now) if apart else np.inf

    if trace.jump:
        was, now_off = (
            abs(leap(signal, trace.origin, before)),
            abs(leap(signal, trace.origin, value)),
        )
        returned = now_off < was / 2 or (jumps and not is_outside(signal, value))
        moves_on = step and not apart and not failing and now - trace.jumped_at > bus.memory
        if returned or moves_on or now - trace.jumped_at > bus.longest:
            restart(trace)
            return ERRATIC * jumps
    elif jumps and parting(trace) >= parted and not _becomes_valid(signal, before, value):
        trace.jump, trace.jumped_at, trace.origin = size, now, before

    signs = ERRATIC * jumps | JUMP * (trace.jump > 0)
    may_rest = value == 0 or value == signal.rest or is_unavailable(signal, value) or extrapolates
    patience = 1.0 if apart or trace.jump else limits[C.FROZEN]
    if trace.still > patience * signal.longest_hold and not may_rest:
        signs |= FROZEN
    # Of two partners that part, the one to blame has jumped, has stopped or has moved the more.
    if apart and (signs or abs(trace.travel) > abs(trace.implied)):
        signs |= DISAGREEMENT
    return signs


@compiled
def parting(trace: Any) -> float:
    """How much further one of two partners has moved, beyond twice the other's way.

    A gear may change the ratio of their moves, and a sign bit the direction. Only a forgery, or a
    fault, lets one move alone.
    """
    own, implied = abs(trace.travel), abs(trace.implied)
    return max(own - 2 * implied, implied - 2 * own, 0.0)


@compiled
def _becomes_valid(signal: Any, before: int, value: int) -> bool:
    was, now = abs(leap(signal, signal.middle, before)), abs(leap(signal, signal.middle, value))
    return was > signal.reach + signal.largest_step and now < was


@inlined
def expected_step(signal: Any, trace: Any, partner: Any, other: Any) -> float:
    before, trace.partner_value = trace.partner_value, other.value
    if before < 0 or other.jump:
        return np.nan
    return signal.slope * distance(partner, before, other.value)


@compiled
def follow_flag(bus: Any, trace: Any, value: int, alone: bool) -> int:
    """It holds from when the flag switches without its partner, until they agree."""
    if not alone:
        trace.apart_since = np.inf
    elif value != trace.value:
        trace.apart_since = bus.clock
    return FLAG * (0 <= bus.clock - trace.apart_since < bus.longest)


@compiled
def is_outside(signal: Any, value: int) -> bool:
    """By as much again as the range that training showed."""
    return abs(leap(signal, signal.middle, value)) > 3 * signal.reach + signal.largest_step


@compiled
def distance(signal: Any, start: int, end: int) -> int:
    """From one value to another, the short way round."""
    half = 1 << signal.width >> 1
    return (end - start + half & 2 * half - 1) - half


@compiled
def leap(signal: Any, start: int, end: int) -> int:
    """A signal that never was negative may creep past zero, but its top is no step back from it."""
    short = distance(signal, start, end)
    return short if signal.wraps or abs(short) <= 3 * signal.largest_step else end - start
