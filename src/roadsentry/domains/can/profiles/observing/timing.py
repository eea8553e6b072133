"""When a known id's frames come: too many, between its sender's, or off its sender's clock."""

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing import payloads, spread
from roadsentry.domains.can.profiles.observing.observations import COARSE, SCATTERED, Observed
from roadsentry.domains.can.profiles.observing.state import (
    KNOWN_SPREAD,
    Record,
    Tables,
    faded,
    observe,
)


@inlined
def observe_rate(on: Tables, number: int, gap: float) -> None:
    """A token bucket, as in traffic policing. It counts frames, so no jitter fills it.

    A frame can be held up but not sent early, so a long gap is credit for the rush that follows.
    """
    bus, sender, timing = on.bus[0], on.senders[number], on.timings[number]
    usual = timing.sustained
    if on.messages[number].on_change and _announces_change(on, number):
        usual = min(usual, max(gap, bus.event_gap))
    excess = sender.excess
    if excess > 0:
        memory = max(bus.memory, bus.drift_frames * usual)
        excess = max(faded(excess, gap, memory) - bus.drift, 0.0)
    else:
        excess = faded(excess, gap, bus.memory)
    sender.excess = max(excess + 1 - gap / usual, -bus.memory / usual)
    # A logger that starts writes out at once what its adapter had buffered.
    if bus.clock < 2 * bus.latency:
        sender.excess = 0.0
    if sender.excess > 1 + (bus.latency + bus.resolution * bus.coarse) / timing.sustained:
        sender.excess -= 1
        observe(on, Observed.EXTRA_FRAME, number, 1.0, _note_hit(on, number, 1.0))


@compiled
def _announces_change(on: Tables, number: int) -> bool:
    """A slow message may send small changes at once, unless its periodic frames contradict them."""
    bus, message, sender = on.bus[0], on.messages[number], on.senders[number]
    flipped = _flipped_bits(on, message, sender.payload)
    if flipped:
        sender.changed_at = bus.clock if flipped <= bus.event_bits else -bus.longest
    recently = max(on.timings[number].period, bus.confirm)
    is_disputed = sender.hits > bus.together and bus.clock - sender.hit_at < 2 * recently
    return bus.clock - sender.changed_at < recently and not is_disputed


@inlined
def observe_lateness(on: Tables, number: int, gap: float, lead: float) -> None:
    """Count late frames. Announced changes only shorten gaps, and a stall shows in `lead`."""
    bus, sender, timing = on.bus[0], on.senders[number], on.timings[number]
    if not timing.jitter:
        return
    is_crowded = bus.time - sender.earlier_time < bus.late * timing.period
    is_crowded = is_crowded and _agrees_with_sender(on, number)
    sender.crowded += (is_crowded - sender.crowded) * bus.crowded_share
    least = 2 * max(bus.jitters * timing.jitter, lead)
    is_late = bus.timed and least < gap - timing.period < timing.period / 2
    if is_late or sender.irregular:
        sender.irregular = bus.irregular_memory * sender.irregular + is_late
        if sender.irregular < 1 - bus.irregular_memory:
            sender.irregular = 0.0
        if sender.irregular > 1 and bus.irregular < bus.together and not bus.coarse:
            observe(on, Observed.LATE_FRAMES, number, sender.irregular).observed = gap


@compiled
def _agrees_with_sender(on: Tables, number: int) -> bool:
    """Whether this frame, and the one before it, follow on from those that were trusted."""
    sender, word = on.senders[number], on.words[on.messages[number].first_word]
    data, before = on.payload[0], sender.payload[0]
    older = on.trusted[number, 1 - sender.latest].payload[0]
    steps = max(payloads.surprise(word, older, before, 1), payloads.surprise(word, before, data, 1))
    return steps < on.bus[0].surprise


@compiled
def observe_contradiction(on: Tables, number: int, earlier: Record) -> None:
    """Two senders are at odds: a payload broke off, and resumes on time after `earlier`.

    A sender that announces a change never does that, nor does a logger that holds frames up. Slots
    in between may be empty, so it does not help an attacker to knock out the sender's next frame.
    """
    bus, message, sender = on.bus[0], on.messages[number], on.senders[number]
    timing = on.timings[number]
    leeway = min(bus.jitters * timing.jitter, timing.period / 3, bus.latency / 2)
    slots = int(min((bus.time - earlier.time) / timing.period + 0.5, bus.missed_frames))
    is_on_time = slots > 0 and abs(bus.time - earlier.time - slots * timing.period) < leeway
    shares_slot = min(sender.time - earlier.time, bus.time - sender.time) < timing.period / 2
    if not (is_on_time and (slots == 1 or shares_slot)):
        return
    broken, resumed, where = 0.0, 0.0, 0
    for place in range(message.words):
        word, data = on.words[message.first_word + place], on.payload[place]
        resumed += payloads.surprise(word, earlier.payload[place], data, slots)
        if (sender.payload[place] ^ data) & word.content:
            broken += payloads.surprise(word, sender.payload[place], data, 1)
            where = place
    flipped = _flipped_bits(on, message, sender.payload) if message.on_change else 0
    is_undone = flipped and not _flipped_bits(on, message, earlier.payload)
    if not (is_undone or max(resumed, 0.0) < min(broken - bus.surprise, bus.surprise)):
        return
    between = sender.heard - earlier.frame - 1
    amount = between / (1 + max(timing.crowded, sender.crowded) / bus.crowded_share)
    if 0 < flipped <= bus.event_bits and sender.hits < bus.together:
        amount *= bus.event_weight
    conditions = _note_hit(on, number, min(amount, 1.0)) | (COARSE if bus.coarse else 0)
    seen = observe(on, Observed.CONTRADICTION, number, amount, conditions)
    seen.since, seen.frames = earlier.time, between + 1
    seen.word, seen.before = where, sender.payload[where]
    word = on.words[message.first_word + where]
    seen.bits = payloads.surprising_bytes(bus, word, seen.before, on.payload[where])
    if not seen.bits:
        seen.bits = (seen.before ^ on.payload[where]) & word.content


@inlined
def _flipped_bits(on: Tables, message: Record, before: Record) -> int:
    """In the present payload, apart from its counters and checksums."""
    flipped = 0
    for place in range(message.words):
        content = on.words[message.first_word + place].content
        flipped += payloads.count_bits((before[place] ^ on.payload[place]) & content)
    return flipped


@compiled
def _note_hit(on: Tables, number: int, weight: float) -> int:
    sender = on.senders[number]
    spread.note_hit(on.bus[0], on.spreads[KNOWN_SPREAD], sender, weight)
    return SCATTERED if spread.is_one_of_many(on, sender.hits, True) else 0
