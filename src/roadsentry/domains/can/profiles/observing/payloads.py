"""A word of a payload against the one before, as the compiled pass observes it.

Words are signed 64-bit integers here, as Numba turns mixed arithmetic into floats.
"""

from roadsentry.domains.can.checksums import UNSEEN, residue
from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.state import Record, Tables
from roadsentry.domains.can.profiles.tables import COST_UNIT


@compiled
def surprise(word: Record, before: int, data: int, slots: int) -> float:
    """Return the bits of surprise in the bytes' steps, beyond what is usual for the word."""
    costs = word.step_costs
    table = int(slots > 1)
    total = 0
    for place in range(8):
        shift = 56 - 8 * place
        total += costs[table, place, (data >> shift) - (before >> shift) & 0xFF]
    return (total / COST_UNIT - word.usual_cost) / (1 if slots <= 4 else slots / 4)


@compiled
def surprising_bytes(bus: Record, word: Record, before: int, data: int) -> int:
    """Return a mask of the bytes whose step training seldom or never showed."""
    bits = 0
    for place in range(8):
        shift = 56 - 8 * place
        step = (data >> shift) - (before >> shift) & 0xFF
        if step and word.step_costs[1, place, step] >= bus.surprising * COST_UNIT:
            bits |= 0xFF << shift
    return bits


@compiled
def counts_on(word: Record, before: int, data: int, slots: int) -> bool:
    """Whether the counter has advanced by one frame, or by as many as the time allows.

    Jitter may put the count of a longer gap off by one.
    """
    previous = before >> word.counter_shift & word.counter_mask
    value = data >> word.counter_shift & word.counter_mask
    if value == previous + word.counter_step:
        return True
    steps = (value - previous) * word.counter_step % word.counter_values
    return steps == 1 or (slots > 1 and (steps - slots + 1) % word.counter_values <= 2)


@compiled
def counter_is_parked(word: Record, before: int, data: int) -> bool:
    """Whether the counter rests at an end, where senders leave it with nothing to say."""
    value = data >> word.counter_shift & word.counter_mask
    if value != before >> word.counter_shift & word.counter_mask:
        return False
    return not value or (value == word.counter_mask and data == before)


@compiled
def counter_is_broken(word: Record, before: int, data: int, slots: int) -> bool:
    if not word.counter_mask or counts_on(word, before, data, slots):
        return False
    return not counter_is_parked(word, before, data)


@compiled
def is_filled(word: Record, data: int) -> bool:
    """Whether a word is all zeros or all ones."""
    return data == 0 or data == -1 << 64 - 8 * word.length


@inlined
def checksum_is_broken(tables: Tables, message: Record, place: int) -> bool:
    word, data = tables.words[message.first_word + place], tables.payload[place]
    wanted = word.sum_residues[data >> word.counter_shift & word.sum_period - 1]
    actual = residue(word.sum_kind, word.sum_place, word.sum_covered, tables.payload)
    if actual == wanted or wanted == UNSEEN:
        return False
    return not (word.sum_doubtful and _holds_over_fewer_bytes(tables, message, word, wanted))


@compiled
def _holds_over_fewer_bytes(tables: Tables, message: Record, word: Record, wanted: int) -> bool:
    """Whether the checksum holds with the doubtful bytes at either end as they were in training."""
    for backwards in (False, True):
        for place in range(message.words):
            tables.trial[place] = tables.payload[place]
        for step in range(message.length):
            index = message.length - 1 - step if backwards else step
            if not word.sum_covered >> index & 1:
                continue
            if not word.sum_doubtful >> index & 1:
                break
            usual = tables.words[message.first_word + (index >> 3)].usual
            changed = (tables.trial[index >> 3] ^ usual) & 0xFF << 56 - 8 * (index & 7)
            tables.trial[index >> 3] ^= changed
            if not changed:
                continue
            if residue(word.sum_kind, word.sum_place, word.sum_covered, tables.trial) == wanted:
                return True
    return False


@compiled
def count_bits(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
