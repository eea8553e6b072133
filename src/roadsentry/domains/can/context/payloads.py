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
JUMP = 6.0  # times the largest step in training
APART = 3.0  # times the widest that two partners parted in training
STUCK = 6.0  # times the longest standstill in training
RETURNED = -1.0  # in place of a jump's size, in the frame in which the signal comes back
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
def resembles(message: Any, data: int) -> bool:
    """Whether at most three bytes differ from the most common ones."""
    differing = 0
    for place in range(8):
        differing += data >> 56 - 8 * place & 0xFF != message.rest[place]
    return differing <= 3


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
        belief.still[place] = belief.drift[place] = belief.stride[place] = 0.0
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
    if before < 0 or abs(step) > 2 * JUMP * partner.largest_step:
        return np.nan
    return signal.slope * step


@compiled
def follow_signal(
    signal: Any, place: int, old: Any, new: Any, slots: int, expected: float, time: float
) -> float:
    """Update what is believed of a signal, and return the size of its jump."""
    before, value = read(signal, old.data), read(signal, new.data)
    step = distance(signal, before, value)
    # A brisker drive than training's builds up to its large steps; a forged value does not.
    stride = max(signal.largest_step, old.stride[place] * 0.995)
    jump = abs(step) / (stride * slots)
    new.stride[place] = 0.0 if jump > JUMP else stride * min(max(jump, 1.0), 1.5)
    new.still[place] = 0.0 if step else old.still[place] + 1
    displaced = old.jump > 0 and old.jump_place == place
    new.drift[place] = 0.0
    if not np.isnan(expected):
        faded = 0.0 if displaced else min(abs(new.slot_time - old.slot_time) / LAG_SECONDS, 1.0)
        new.drift[place] = old.drift[place] * (1 - faded) + step - expected

    if displaced:
        was, now = distance(signal, old.jump_from, before), distance(signal, old.jump_from, value)
        lasted = time - old.jump_time
        if abs(now) < abs(was) / 2 or (jump > JUMP and not excursion(signal, new.data)):
            new.jump = RETURNED
        elif lasted > LONGEST_SECONDS or (step and not is_apart(signal, new.drift[place], lasted)):
            # It moves on from its new value and nothing contradicts it: a real, sudden change.
            new.jump = 0.0
    elif jump > JUMP and new.jump != RETURNED and jump > 2 * new.jump:
        rejoins = abs(new.drift[place]) < abs(old.drift[place])
        if not rejoins:
            new.jump, new.jump_place, new.jump_from, new.jump_time = jump, place, before, time
    return jump


@compiled
def is_apart(signal: Any, drift: float, lasted: float) -> bool:
    """Partners part slowly in any case, so more is asked as time passes."""
    return signal.partner >= 0 and abs(drift) > signal.slack * (APART + lasted / LAG_SECONDS / 2)


@compiled
def may_rest(signal: Any, data: int) -> bool:
    """At its most common value or at the end of its range, a signal may stand for ever."""
    value = read(signal, data)
    return value == signal.rest or abs(distance(signal, signal.middle, value)) > signal.reach - 1


@compiled
def excursion(signal: Any, data: int) -> float:
    """How far a signal is outside its range, as a share of that range."""
    outside = abs(distance(signal, signal.middle, read(signal, data))) - signal.reach
    return max(outside, 0.0) / (2 * signal.reach + 1)
