"""One compiled pass over the frames of one bus, through the checks of ids, timing and payloads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from roadsentry.domains.can.checks import identity, integrity, presence, timing
from roadsentry.domains.can.checks.corroboration import check_signals
from roadsentry.domains.can.checks.state import EXCUSED, MOST_FINDINGS, PROTOCOL, passes
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.compiling import cached, compiled, digest, inlined
from roadsentry.domains.can.traffic import Frames


class Tables(NamedTuple):
    """A bus's profile, and what is remembered while it is watched."""

    messages: np.ndarray
    timings: np.ndarray
    words: np.ndarray
    signals: np.ndarray
    outlived: np.ndarray
    bus: np.ndarray
    senders: np.ndarray
    traces: np.ndarray
    unknown: np.ndarray
    payload: np.ndarray
    findings: np.ndarray


@compiled
def _walk(
    frames: Frames, numbers: np.ndarray, kinds: np.ndarray, start: int, on: Tables, out: np.ndarray
) -> int:
    """Fill `out` with what each frame is evidence of. Return where it stopped for lack of room."""
    bus, findings, payload = on.bus[0], on.findings, on.payload
    for row in range(start, len(numbers)):
        if bus.found > MOST_FINDINGS // 2:
            return row
        bus.row, number, key = row, numbers[row], np.int64(frames.keys[row])
        lead = presence.advance(bus, findings, frames.times[row])
        bus.frames += 1
        if bus.clock >= bus.next_sweep:
            presence.sweep(bus, findings, on.messages, on.timings, on.outlived, on.senders)
        # Some of a fuzzer's frames are well-formed by chance.
        by_chance = number < 0 and out[row] == EXCUSED and bus.clock < bus.fuzzed_until
        if kinds[row] == PROTOCOL and not by_chance:
            if number >= 0:
                on.senders[number].clock = bus.clock
        elif number < 0:
            entry = on.unknown[identity.slot_of(key)]
            out[row] = identity.check_unknown(bus, findings, entry, key, kinds[row])
        else:
            payload[0] = frames.data[row]
            for place in range(1, on.messages[number].words):
                payload[place] = frames.tails[row, place - 1] if len(frames.tails) else 0
            out[row] = _check_known(bus, on, number, np.int64(frames.lengths[row]), lead)
    return len(numbers)


@inlined
def _check_known(bus: Any, on: Tables, number: int, length: int, lead: float) -> int:
    message, clock, sender = on.messages[number], on.timings[number], on.senders[number]
    findings, words, payload = on.findings, on.words, on.payload
    if message.steady and (sender.overdue or presence.is_overdue(clock, bus.clock - sender.clock)):
        presence.resume(bus, findings, number, on.messages, clock, on.senders)
    gap = max(bus.time - sender.time, 0.0)
    follows_on = sender.heard > 0 and sender.epoch == bus.epoch
    usual_length = message.lengths >> min(length, 62) & 1
    if follows_on:
        timing.check_conflict(bus, findings, number, message, clock, words, sender, payload)
        timing.check_rate(bus, findings, number, message, clock, sender, gap)
        timing.follow_clock(bus, clock, sender, gap, lead)
        passes(sender, message.limits, C.IRREGULAR, sender.irregular)
        sender.fitting += usual_length and clock.sustained / 3 < gap < 3 * clock.interval
    else:
        sender.excess = -bus.memory / clock.sustained if sender.heard and gap else 0.0
        sender.excess_since, sender.run = bus.clock, 0

    # While two senders are at odds, no payload follows on from the one before.
    settled = bus.clock >= bus.unsettled_until
    bus.unsettled_frames += not settled or (sender.heard > 0 and not follows_on)
    judged = (settled or bus.clock < sender.failing_until) and bus.clock >= sender.disputed_until
    outcome = sender.stirred = 0
    sender.length, sender.last_length = (
        0 if usual_length or not judged else sender.length + 1,
        length,
    )
    if judged:
        slots = max(int(gap / clock.period + 0.5), 1) * follows_on
        outcome = integrity.check_integrity(
            bus, findings, number, message, words, sender, payload, slots
        )
    compared = judged and follows_on
    if compared:
        integrity.follow_new_values(bus, message, words, sender, payload)
    else:
        sender.new_bits = 0
    if message.signals or sender.new_bits or sender.length or sender.signs or sender.stirred:
        outcome |= check_signals(
            bus, findings, number, message, on.signals, on.senders, on.traces, payload, compared
        )
    sender.heard, sender.epoch = sender.heard + 1, bus.epoch
    sender.earlier_time, sender.time, sender.clock = sender.time, bus.time, bus.clock
    for place in range(message.words):
        sender.payload[place] = payload[place]
    return outcome


def _compile(sources: int) -> Callable[..., int]:
    @cached
    def walk(frames: Frames, numbers: Any, kinds: Any, start: int, on: Tables, out: Any) -> int:
        return _walk(frames, numbers, kinds, start, on, out) if sources else 0

    return walk


walk = _compile(digest())
