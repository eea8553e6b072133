"""A payload against the last one that is believed genuine, and what it leaves in the belief.

Payloads are signed 64-bit integers here, as Numba turns mixed arithmetic into floats.
"""

from typing import Any

import numpy as np

from roadsentry.domains.can.context.compiling import compiled
from roadsentry.domains.can.context.habits import COST_UNIT
from roadsentry.domains.can.layout import residue

SURPRISING = 10.0  # bits, for one byte's step or for a payload beyond its usual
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
    """One that stays at zero is not: senders park it there while they have nothing to say."""
    if (data | before) >> message.counter_shift & message.counter_mask == 0:
        return False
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
            resting = new.data >> 56 - 8 * place & 0xFF in (0, message.rest[place])
            if resting or changed & byte & old.hold_bits:
                bits &= ~byte
            elif bits & byte:
                new.hold_limit = min(new.hold_limit, message.longest_hold[place])
    new.hold_bits = bits
