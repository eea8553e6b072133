"""A frame's counters and checksums, and bytes with values that training never held."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing import payloads
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.observing.observations import BLANK, PARKED, Observed
from roadsentry.domains.can.profiles.observing.state import Record, Tables, observe


@inlined
def observe_integrity(
    on: Tables, number: int, gap: float, conditions: int, features: np.ndarray
) -> None:
    """`gap` is since the id's frame before, which the counter is compared with."""
    message, sender = on.messages[number], on.senders[number]
    for place in range(message.words):
        word = on.words[message.first_word + place]
        before, data = sender.payload[place], on.payload[place]
        fails = word.sum_kind > 0 and payloads.checksum_is_broken(on, message, place)
        skips = False
        if word.counter_mask and sender.heard > 1 and not (before ^ data) & word.counter_guard:
            slots = int(min(gap / on.timings[number].period + 0.5, 1e6))
            skips = not payloads.counts_on(word, before, data, max(slots, 1))
        if not (fails or skips or (not data and _is_never_blank(on, message, word))):
            continue
        # A unit that has nothing to say fills its frame, or parks its counter.
        seconds, idle = min(gap, on.timings[number].interval), 0
        if payloads.is_filled(word, data):
            observe(on, Observed.BLANK_FRAME, number, seconds).word = place
            idle = BLANK
        elif skips and payloads.counter_is_parked(word, before, data):
            observe(on, Observed.PARKED_COUNTER, number, seconds).word = place
            idle = PARKED
        if fails:
            features[F.CHECKSUM] = 1.0
            observe(on, Observed.BROKEN_CHECKSUM, number, 1.0, conditions | idle).word = place
        # After an injected frame, the genuine one counts on from the trusted frame before that.
        if skips and (idle or place > 0 or features[F.COUNTER]):
            seen = observe(on, Observed.BROKEN_COUNTER, number, 1.0, conditions | idle)
            seen.word, seen.before = place, before


@compiled
def _is_never_blank(on: Tables, message: Record, word: Record) -> bool:
    """Any signal may come to zero, but not many bits that stayed set while its signals moved."""
    if payloads.count_bits(word.usual & word.still_bits) < on.bus[0].blank_bits:
        return False
    for row in range(message.first_signal, message.first_signal + message.signals):
        if on.signals[row].far_step:
            return True
    return False


@inlined
def follow_new_values(on: Tables, number: int) -> None:
    """Keep track of bytes that made a surprising step to an unseen value, while they keep it."""
    bus, message, sender = on.bus[0], on.messages[number], on.senders[number]
    if sender.new_bits:
        sender.new_bits &= ~_bytes_of(sender.payload[sender.new_word] ^ on.payload[sender.new_word])
        if not 0 <= bus.time - sender.new_since < bus.memory:
            sender.new_bits = 0
    sender.stirred, is_fresh = 0, False
    for place in range(message.words):
        word = on.words[message.first_word + place]
        before, data = sender.payload[place], on.payload[place]
        if not (before ^ data) & word.content:
            continue
        sender.stirred += payloads.count_bits((before ^ data) & word.still_bits)
        bits = _unseen_bytes(word, data)
        if bits and not sender.new_bits:
            bits &= payloads.surprising_bytes(bus, word, before, data) & word.content
            sender.new_word, sender.new_bits, sender.new_since = place, bits, bus.time
            is_fresh = True
    if is_fresh:
        sender.new_count = sender.stirred


@compiled
def _unseen_bytes(word: Record, data: int) -> int:
    bits = 0
    for byte in range(8):
        if not word.seen[byte, data >> 56 - 8 * byte & 0xFF]:
            bits |= 0xFF << 56 - 8 * byte
    return bits


@compiled
def _bytes_of(bits: int) -> int:
    whole = 0
    for shift in range(0, 64, 8):
        whole |= 0xFF << shift if bits >> shift & 0xFF else 0
    return whole
