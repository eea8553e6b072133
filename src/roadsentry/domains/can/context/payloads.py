"""A payload against the last one that is believed genuine, and what it leaves in the belief.

Payloads are signed 64-bit integers here, as Numba turns mixed arithmetic into floats.
"""

from typing import Any

import numpy as np

from roadsentry.domains.can.context.habits import COST_UNIT
from roadsentry.domains.can.context.learning import LAG_SECONDS
from roadsentry.domains.can.context.timing import compiled
from roadsentry.domains.can.layout import residue

SURPRISING = 10.0  # bits, for one byte's step or for a payload beyond its usual
JUMP = 2.5  # times the largest step in training
GRACE_SECONDS = 1.5  # after which a signal that jumped and then behaves is believed again
LONGEST_SECONDS = 120.0  # after which anything is the new normal


@compiled
def surprise(message: Any, before: int, data: int, slots: int) -> float:
    """Bits of surprise in the bytes' steps, beyond the message's usual."""
    costs = message.step_costs
    table = int(slots > 1)
    total = 0
    for place in range(8):
        shift = 56 - 8 * place
        total += costs[table, place, (data >> shift) - (before >> shift) & 0xFF]
    return (total / COST_UNIT - message.usual_cost) / (1 if slots <= 4 else slots / 4)


@compiled
def surprising_bytes(message: Any, before: int, data: int) -> int:
    bits = 0
    for place in range(8):
        shift = 56 - 8 * place
        step = (data >> shift) - (before >> shift) & 0xFF
        if step and message.step_costs[1, place, step] >= SURPRISING * COST_UNIT:
            bits |= 0xFF << shift
    return bits


@compiled
def counter_is_broken(message: Any, before: int, data: int, slots: int) -> bool:
    step = (data >> message.counter_shift) - (before >> message.counter_shift)
    by_one = step - message.counter_step & message.counter_mask
    by_slots = step - message.counter_step * slots & message.counter_mask
    return by_one != 0 and by_slots != 0


@compiled
def checksum_is_broken(message: Any, data: int) -> bool:
    kind = message.sum_kind
    return kind > 0 and (
        residue(kind, message.sum_place, message.length, data) != message.sum_residue
    )


@compiled
def count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@compiled
def read(signal: Any, data: int) -> int:
    if signal.swapped:
        data = (data & 0x00FF00FF00FF00FF) << 8 | data >> 8 & 0x00FF00FF00FF00FF
        data = (data & 0x0000FFFF0000FFFF) << 16 | data >> 16 & 0x0000FFFF0000FFFF
        data = data << 32 | data >> 32 & 0xFFFFFFFF
    return data >> signal.shift & (1 << signal.width) - 1


@compiled
def distance(signal: Any, start: int, end: int) -> int:
    """From one value to another, the short way round."""
    half = 1 << signal.width >> 1
    return (end - start + half & 2 * half - 1) - half


@compiled
def forget(belief: Any) -> None:
    belief.hold_bits = 0
    belief.jump = belief.unrest = belief.shock = belief.hold = 0.0
    for place in range(len(belief.still)):
        belief.still[place] = belief.drift[place] = 0.0
        belief.partner_value[place] = -1


@compiled
def follow_hold(message: Any, old: Any, new: Any, period: float) -> None:
    """Keep track of bytes that took a surprising value, for as long as they keep it."""
    bits, new.shock, new.hold, new.hold_limit = (
        old.hold_bits,
        old.shock,
        old.hold + 1,
        old.hold_limit,
    )
    changed = old.data ^ new.data
    if new.hold * period > LONGEST_SECONDS:
        bits = 0
    if bits & changed or new.surprise > SURPRISING / 2:
        # A held byte that moves again is let go, and is not blamed for the step that frees it.
        fresh = surprising_bytes(message, old.data, new.data) & ~bits
        if fresh and (not bits or new.surprise > old.shock / 2):
            bits, new.shock, new.hold = fresh, new.surprise, 0.0
        new.hold_limit = np.inf
        for place in range(8):
            byte = 0xFF << 56 - 8 * place
            resting = new.data >> 56 - 8 * place & 0xFF == message.rest[place]
            if resting or changed & byte & old.hold_bits:
                bits &= ~byte
            elif bits & byte:
                new.hold_limit = min(new.hold_limit, message.longest_hold[place])
    new.hold_bits = bits


@compiled
def follow_partner(signal: Any, partner: Any, data: int, place: int, old: Any, new: Any) -> float:
    """How far `signal` should have moved, given its partner's payload now."""
    value, before = read(partner, data), old.partner_value[place]
    new.partner_value[place] = value
    step = distance(partner, before, value)
    # A partner that jumps is the one to blame.
    if before < 0 or abs(step) > 4 * JUMP * partner.largest_step:
        return np.nan
    return signal.slope * step


@compiled
def follow_signal(
    signal: Any, place: int, old: Any, new: Any, slots: int, expected: float, time: float
) -> tuple[float, float, float]:
    """Return the signal's jump, how frozen it is, and how far it is from its partner."""
    before, value = read(signal, old.data), read(signal, new.data)
    step = distance(signal, before, value)
    jump = abs(step) / (signal.largest_step * slots)
    outside = abs(distance(signal, signal.middle, value)) - signal.reach
    # At rest or at the end of its range, a signal may stand for ever.
    resting = value == signal.rest or outside > -1
    new.still[place] = 0.0 if step or resting else old.still[place] + 1
    apart = new.drift[place] = 0.0
    if not np.isnan(expected):
        kept = max(1 - (new.slot_time - old.slot_time) / LAG_SECONDS, 0.0)
        new.drift[place] = old.drift[place] * min(kept, 1.0) + step - expected
        apart = abs(new.drift[place]) / signal.slack

    if old.jump and old.jump_place == place:
        away = abs(distance(signal, old.jump_from, value))
        came_back = away < abs(distance(signal, old.jump_from, before)) / 2
        if came_back or (jump > JUMP and outside <= 0 and _was_odd(old, signal)):
            new.jump, new.drift[place], apart = -1.0, 0.0, 0.0
        elif time - old.jump_time > GRACE_SECONDS:
            behaves = outside <= 0 and not old.hold_bits & signal.bits
            if behaves or time - old.jump_time > LONGEST_SECONDS:
                new.jump = 0.0
    elif jump > JUMP and new.jump >= 0 and jump > 2 * new.jump:
        rejoins = abs(new.drift[place]) < abs(old.drift[place])
        if not rejoins:
            new.jump, new.jump_place, new.jump_from, new.jump_time = jump, place, before, time
    return jump, new.still[place] / signal.longest_hold, apart


@compiled
def _was_odd(old: Any, signal: Any) -> bool:
    outside = abs(distance(signal, signal.middle, read(signal, old.data))) > signal.reach
    return outside or (old.hold_bits & signal.bits != 0 and old.hold > 2)


@compiled
def excursion(signal: Any, data: int) -> float:
    """How far a signal is outside its range, as a share of that range."""
    outside = abs(distance(signal, signal.middle, read(signal, data))) - signal.reach
    return max(outside, 0.0) / (2 * signal.reach + 1)
