"""When a known id's frames come: too many, between its sender's, or off its sender's clock."""

from typing import Any

import numpy as np

from roadsentry.domains.can import payloads
from roadsentry.domains.can.checks.state import faded, passes, report
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.compiling import compiled, inlined

JITTERS = 4  # within which a frame is on time
REPEATED = 1.5  # conflicts of one id, which chance does not bring in a row
CROWDED_SHARE = 0.005  # of frames that jitter puts three to a period, at which a conflict halves


@inlined
def check_rate(
    bus: Any, findings: np.ndarray, number: int, message: Any, timing: Any, sender: Any, gap: float
) -> None:
    """A leaky bucket, as in traffic policing. It counts frames, so no jitter fills it.

    A frame can be held up but not sent early, so a long gap is credit for the rush that follows.
    """
    usual = timing.sustained * (1 - bus.drift)
    announces = bus.clock - sender.changed_at < max(timing.period, bus.confirm)
    if announces and sender.conflicts < REPEATED:
        usual = min(usual, max(gap, bus.event_gap))
    if sender.excess < 0:
        sender.excess = faded(sender.excess, gap, bus.memory)
    sender.excess = max(sender.excess + 1 - gap / usual, -bus.memory / usual)
    # A logger that starts writes out at once what its adapter had buffered.
    if bus.clock < 2 * bus.latency:
        sender.excess = 0.0
    sender.run += 1
    if sender.excess <= 0 or gap > bus.memory:
        sender.excess_since, sender.run = bus.clock, 0
    level = sender.excess - bus.latency / timing.sustained
    if level > 1:
        sender.disputed_until = bus.clock + bus.confirm
    if passes(sender, message.limits, C.EXTRA_FRAMES, level) and not bus.calibrating:
        took = bus.clock - sender.excess_since
        finding = report(
            bus, findings, sender, C.EXTRA_FRAMES, message.key, number, sender.excess_since
        )
        finding.observed, finding.hold = took / max(sender.run, 1), 2 * took
        sender.excess, sender.excess_since, sender.run = 0.0, bus.clock, 0
        sender.disputed_until = bus.clock + bus.memory


@inlined
def check_conflict(
    bus: Any,
    findings: np.ndarray,
    number: int,
    message: Any,
    timing: Any,
    words: np.ndarray,
    sender: Any,
    payload: np.ndarray,
) -> None:
    """Two senders contradict each other: a payload breaks off, and resumes one period later.

    A sender that announces a change never does that, nor does a logger that holds frames up.
    """
    sender.inserted += 1
    step, flipped = 0.0, 0
    for place in range(message.words):
        word, before = words[message.first_word + place], sender.payload[place]
        changed = (before ^ payload[place]) & word.content
        if changed:
            step += payloads.surprise(word, before, payload[place], 1)
            flipped += payloads.count_bits(changed) if message.on_change else 0
    if flipped:
        sender.changed_at = bus.clock if flipped <= bus.event_bits else -np.inf
    if step < bus.surprise and not flipped:
        is_crowded = bus.time - sender.earlier_time < 1.5 * timing.period
        sender.crowded += (is_crowded - sender.crowded) * CROWDED_SHARE
        return

    sender.conflicts *= 0.75
    error = abs(bus.time - sender.anchor_time - timing.period)
    if timing.jitter and error < min(JITTERS * timing.jitter, timing.period / 3, bus.latency / 2):
        resumed, differing, where = 0.0, 0, 0
        for place in range(message.words):
            word = words[message.first_word + place]
            resumed += payloads.surprise(word, sender.anchor[place], payload[place], 1)
            differing |= (sender.anchor[place] ^ payload[place]) & word.content
            where = place if sender.payload[place] != payload[place] else where
        if resumed < min(step - bus.surprise, bus.surprise) or (flipped and not differing):
            bits = payloads.surprising_bytes(
                words[message.first_word + where], sender.payload[where], payload[where]
            )
            sender.conflicts += 1
            sender.disputed_until = bus.clock + bus.confirm
            if sender.conflicts >= REPEATED or not message.on_change or flipped > bus.event_bits:
                weight = min(sender.inserted, 3) / (
                    1 + max(timing.crowded, sender.crowded) / CROWDED_SHARE
                )
                _add_up(bus, findings, number, message, sender, weight, where, bits)
    sender.anchor_time, sender.inserted = sender.time, 0
    for place in range(message.words):
        sender.anchor[place] = sender.payload[place]


@compiled
def _add_up(
    bus: Any,
    findings: np.ndarray,
    number: int,
    message: Any,
    sender: Any,
    weight: float,
    word: int,
    bits: int,
) -> None:
    """Conflicts add up over the bus, since a replay spreads them over many ids.

    Each weighs by its id's own limit, so an id that has some in training adds little.
    """
    now, limit = bus.clock, max(message.limits[C.CONFLICT], 1.0)
    sender.own_conflicts = faded(sender.own_conflicts, now - sender.conflict_at, bus.long_memory)
    sender.own_conflicts, sender.conflict_at = sender.own_conflicts + weight, now
    passes(sender, message.limits, C.CONFLICT, sender.own_conflicts)
    waited = now - bus.conflicts_at
    bus.conflicts = faded(bus.conflicts, waited, bus.long_memory)
    if not bus.conflicts or waited > bus.long_memory / 4:
        bus.conflicts, bus.conflicts_since = min(bus.conflicts, 0.5), now
    bus.conflicts, bus.conflicts_at = bus.conflicts + weight / limit, now
    if bus.conflicts > 1:
        finding = report(
            bus, findings, sender, C.CONFLICT, message.key, number, bus.conflicts_since
        )
        finding.word, finding.bits, finding.hold = word, bits, 3 * waited
        finding.before = sender.payload[word]
        bus.conflicts, bus.conflicts_since = 1.0, now


@inlined
def follow_clock(bus: Any, timing: Any, sender: Any, gap: float, lead: float) -> None:
    """Count late frames. Announced changes only shorten gaps, and a stall shows in `lead`."""
    lateness = gap - timing.period
    is_late = max(2 * JITTERS * timing.jitter, 2 * lead) < lateness < timing.period / 2
    sender.irregular = 0.9 * sender.irregular + (is_late and timing.jitter > 0 and bus.timed)
