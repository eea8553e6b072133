"""A frame's length, counters and checksums, and bytes with values that training never held."""

from typing import Any

import numpy as np

from roadsentry.domains.can import payloads
from roadsentry.domains.can.checks.state import FAILED, passes, report
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.compiling import compiled, inlined


@inlined
def check_integrity(
    bus: Any,
    findings: np.ndarray,
    number: int,
    message: Any,
    words: np.ndarray,
    sender: Any,
    payload: np.ndarray,
    slots: int,
) -> int:
    """Each level rises by one for a broken frame and falls by one for a sound one.

    So a logger that drops frames never fills it. `slots` is 0 where no frame came before.
    """
    counter = checksum = -1  # the word in which each is broken
    for place in range(message.words):
        word, data = words[message.first_word + place], payload[place]
        # A unit that has nothing to say yet fills its frame with zeros or ones.
        if data != 0 and data != -1:
            checksum = place if payloads.checksum_is_broken(word, data) else checksum
            before = sender.payload[place]
            # What counts down may be a checksum of an unknown kind. Even that never sticks.
            telling = word.counter_step > 0 or not (before ^ data) & ~word.content
            if slots > 0 and telling and payloads.counter_is_broken(word, before, data, slots):
                counter = place
    sender.counter = max(sender.counter + (1 if counter >= 0 else -1), 0.0)
    sender.checksum = max(sender.checksum + (1 if checksum >= 0 else -1), 0.0)
    outcome = 0
    if counter >= 0 and passes(sender, message.limits, C.COUNTER, sender.counter):
        finding = report(bus, findings, sender, C.COUNTER, message.key, number, bus.clock)
        finding.word, finding.before = counter, sender.payload[counter]
        sender.counter -= not bus.calibrating
        outcome = FAILED
    if checksum >= 0 and passes(sender, message.limits, C.CHECKSUM, sender.checksum):
        report(bus, findings, sender, C.CHECKSUM, message.key, number, bus.clock).word = checksum
        sender.checksum -= not bus.calibrating
        outcome = FAILED
    return outcome


@inlined
def follow_new_values(
    bus: Any, message: Any, words: np.ndarray, sender: Any, payload: np.ndarray
) -> None:
    """Keep track of bytes that made a surprising step to an unseen value, while they keep it."""
    if sender.new_bits:
        sender.new_bits &= ~_bytes_of(sender.payload[sender.new_word] ^ payload[sender.new_word])
        lasted = bus.clock - sender.new_at
        if lasted > (bus.longest if bus.clock < sender.failing_until else bus.memory):
            sender.new_bits = 0
    fresh = False
    for place in range(message.words):
        word, before, data = (
            words[message.first_word + place],
            sender.payload[place],
            payload[place],
        )
        if not (before ^ data) & word.content:
            continue
        sender.stirred += payloads.count_bits((before ^ data) & word.still_bits)
        bits = payloads.surprising_bytes(word, before, data) & word.content
        if not bits:
            continue
        for byte in range(8):
            if word.seen[byte, data >> 56 - 8 * byte & 0xFF]:
                bits &= ~(0xFF << 56 - 8 * byte)
        if bits and not sender.new_bits:
            sender.new_word, sender.new_bits, sender.new_at, fresh = place, bits, bus.clock, True
    if fresh:
        sender.new_count = sender.stirred


@compiled
def _bytes_of(bits: int) -> int:
    whole = 0
    for shift in range(0, 64, 8):
        whole |= 0xFF << shift if bits >> shift & 0xFF else 0
    return whole
