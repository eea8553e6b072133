"""A word of a payload against the one before, for the features and the checks alike.

Words are signed 64-bit integers here, as Numba turns mixed arithmetic into floats.
"""

from typing import Any

from roadsentry.domains.can.compiling import compiled
from roadsentry.domains.can.layout import residue
from roadsentry.domains.can.tables import COST_UNIT

SURPRISING = 10.0  # bits: a step that a byte makes less than once in a thousand frames


@compiled
def surprise(word: Any, before: int, data: int, slots: int) -> float:
    """Bits of surprise in the bytes' steps, beyond the word's usual."""
    costs = word.step_costs
    table = int(slots > 1)
    total = 0
    for place in range(8):
        shift = 56 - 8 * place
        total += costs[table, place, (data >> shift) - (before >> shift) & 0xFF]
    return (total / COST_UNIT - word.usual_cost) / (1 if slots <= 4 else slots / 4)


@compiled
def surprising_bytes(word: Any, before: int, data: int) -> int:
    bits = 0
    for place in range(8):
        shift = 56 - 8 * place
        step = (data >> shift) - (before >> shift) & 0xFF
        if step and word.step_costs[1, place, step] >= SURPRISING * COST_UNIT:
            bits |= 0xFF << shift
    return bits


@compiled
def counter_is_broken(word: Any, before: int, data: int, slots: int) -> bool:
    """One that stays at either end is not: senders park it there when they have nothing to say."""
    value = data >> word.counter_shift & word.counter_mask
    step = value - (before >> word.counter_shift) & word.counter_mask
    if not step and (not value or (value == word.counter_mask and data == before)):
        return False
    by_one = step - word.counter_step & word.counter_mask
    by_slots = step - word.counter_step * slots & word.counter_mask
    return by_one != 0 and by_slots != 0


@compiled
def checksum_is_broken(word: Any, data: int) -> bool:
    kind = word.sum_kind
    return kind > 0 and residue(kind, word.sum_place, word.length, data) != word.sum_residue


@compiled
def count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
