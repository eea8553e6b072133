"""A frame's counters and checksums, and bytes with values that training never held."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing import payloads
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.observing.observations import BLANK, PARKED, Observed
from roadsentry.domains.can.profiles.observing.state import Record, Tables, observe


@inlined
def observe_integrity(
    tables: Tables, number: int, gap: float, conditions: int, features: np.ndarray
) -> None:
    """Observe broken counters and checksums. `gap` is the time since the id's last frame."""
    message, sender = tables.messages[number], tables.senders[number]
    for place in range(message.words):
        word = tables.words[message.first_word + place]
        before, data = sender.payload[place], tables.payload[place]
        fails_checksum = word.sum_kind > 0 and payloads.checksum_is_broken(tables, message, place)
        breaks_counter = False
        if word.counter_mask and sender.heard > 1 and not (before ^ data) & word.counter_guard:
            slots = int(min(gap / tables.timings[number].period + 0.5, 1e6))
            breaks_counter = not payloads.counts_on(word, before, data, max(slots, 1))
        is_blanked = not data and _is_never_blank(tables, message, word)
        if not (fails_checksum or breaks_counter or is_blanked):
            continue
        # A unit that has nothing to say fills its frame, or parks its counter.
        seconds = min(gap, tables.timings[number].interval)
        idle = 0
        if payloads.is_filled(word, data):
            observe(tables, Observed.BLANK_FRAME, number, seconds).word = place
            idle = BLANK
        elif breaks_counter and payloads.counter_is_parked(word, before, data):
            observe(tables, Observed.PARKED_COUNTER, number, seconds).word = place
            idle = PARKED
        if fails_checksum:
            features[F.CHECKSUM] = 1.0
            observe(tables, Observed.BROKEN_CHECKSUM, number, 1.0, conditions | idle).word = place
        # After an injected frame, the genuine one counts on from the trusted frame before that.
        if breaks_counter and (idle or place > 0 or features[F.COUNTER]):
            observation = observe(tables, Observed.BROKEN_COUNTER, number, 1.0, conditions | idle)
            observation.word, observation.before = place, before


@compiled
def _is_never_blank(tables: Tables, message: Record, word: Record) -> bool:
    """Any signal may come to zero, but not many bits that stayed set while its signals moved."""
    if payloads.count_bits(word.usual & word.still_bits) < tables.bus[0].blank_bits:
        return False
    for row in range(message.first_signal, message.first_signal + message.signals):
        if tables.signals[row].far_step:
            return True
    return False


@inlined
def follow_new_values(tables: Tables, number: int) -> None:
    """Keep track of bytes that made a surprising step to an unseen value, while they keep it."""
    bus, message, sender = tables.bus[0], tables.messages[number], tables.senders[number]
    if sender.new_bits:
        changed = sender.payload[sender.new_word] ^ tables.payload[sender.new_word]
        sender.new_bits &= ~_whole_bytes(changed)
        if not 0 <= bus.time - sender.new_since < bus.memory:
            sender.new_bits = 0
    sender.flipped_constant_bits = 0
    is_fresh = False
    for place in range(message.words):
        word = tables.words[message.first_word + place]
        before, data = sender.payload[place], tables.payload[place]
        if not (before ^ data) & word.content:
            continue
        sender.flipped_constant_bits += payloads.count_bits((before ^ data) & word.still_bits)
        bits = _unseen_bytes(word, data)
        if bits and not sender.new_bits:
            bits &= payloads.surprising_bytes(bus, word, before, data) & word.content
            sender.new_word = place
            sender.new_bits = bits
            sender.new_since = bus.time
            is_fresh = True
    if is_fresh:
        sender.new_constant_bits = sender.flipped_constant_bits


@compiled
def _unseen_bytes(word: Record, data: int) -> int:
    bits = 0
    for byte in range(8):
        if not word.seen[byte, data >> 56 - 8 * byte & 0xFF]:
            bits |= 0xFF << 56 - 8 * byte
    return bits


@compiled
def _whole_bytes(bits: int) -> int:
    """Return a mask of the bytes that hold any of these bits."""
    whole = 0
    for shift in range(0, 64, 8):
        whole |= 0xFF << shift if bits >> shift & 0xFF else 0
    return whole
