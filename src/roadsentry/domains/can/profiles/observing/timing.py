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
def observe_rate(tables: Tables, number: int, gap: float) -> None:
    """Observe frames beyond the id's rate, with a token bucket as in traffic policing.

    It counts frames, so no jitter fills it. A frame can be held up but not sent early, so a long
    gap is credit for the rush that follows.
    """
    bus, sender, timing = tables.bus[0], tables.senders[number], tables.timings[number]
    usual = timing.sustained
    if tables.messages[number].on_change and _announces_change(tables, number):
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
        observe(tables, Observed.EXTRA_FRAME, number, 1.0, _note_hit(tables, number, 1.0))


@compiled
def _announces_change(tables: Tables, number: int) -> bool:
    """A slow message may send small changes at once, unless its periodic frames contradict them."""
    bus, message, sender = tables.bus[0], tables.messages[number], tables.senders[number]
    flipped = _flipped_bits(tables, message, sender.payload)
    if flipped:
        sender.changed_at = bus.clock if flipped <= bus.event_bits else -bus.longest
    recently = max(tables.timings[number].period, bus.confirm)
    is_disputed = sender.hits > bus.together and bus.clock - sender.hit_at < 2 * recently
    return bus.clock - sender.changed_at < recently and not is_disputed


@inlined
def observe_lateness(tables: Tables, number: int, gap: float, lead: float) -> None:
    """Count the id's late frames.

    An announced change only shortens a gap, so it makes no frame late. A stall of the whole bus
    shows in `lead`, the gap on the bus before the frame, and is allowed for.
    """
    bus, sender, timing = tables.bus[0], tables.senders[number], tables.timings[number]
    if not timing.jitter:
        return
    is_crowded = bus.time - sender.earlier_time < bus.late * timing.period
    is_crowded = is_crowded and _agrees_with_sender(tables, number)
    sender.crowded += (is_crowded - sender.crowded) * bus.crowded_share
    least = 2 * max(bus.jitters * timing.jitter, lead)
    is_late = bus.timed and least < gap - timing.period < timing.period / 2
    if is_late or sender.irregular:
        sender.irregular = bus.irregular_memory * sender.irregular + is_late
        if sender.irregular < 1 - bus.irregular_memory:
            sender.irregular = 0.0
        if sender.irregular > 1 and bus.irregular < bus.together and not bus.coarse:
            observe(tables, Observed.LATE_FRAMES, number, sender.irregular).observed = gap


@compiled
def _agrees_with_sender(tables: Tables, number: int) -> bool:
    """Whether this frame, and the one before it, follow on from those that were trusted."""
    sender, word = tables.senders[number], tables.words[tables.messages[number].first_word]
    data, before = tables.payload[0], sender.payload[0]
    older = tables.trusted[number, 1 - sender.latest].payload[0]
    steps = max(payloads.surprise(word, older, before, 1), payloads.surprise(word, before, data, 1))
    return steps < tables.bus[0].surprise


@compiled
def observe_contradiction(tables: Tables, number: int, earlier: Record) -> None:
    """Observe two senders at odds: a payload broke off, and resumes on time after `earlier`.

    A sender that announces a change never does that, nor does a logger that holds frames up. Slots
    in between may be empty, so it does not help an attacker to knock out the sender's next frame.
    """
    bus, message, sender = tables.bus[0], tables.messages[number], tables.senders[number]
    timing = tables.timings[number]
    slots = _slots_on_time(bus, sender, timing, earlier)
    if not slots:
        return
    # The surprise of the present payload after the frame in between, and after `earlier`.
    broken = resumed = 0.0
    broken_place = 0
    for place in range(message.words):
        word, data = tables.words[message.first_word + place], tables.payload[place]
        resumed += payloads.surprise(word, earlier.payload[place], data, slots)
        if (sender.payload[place] ^ data) & word.content:
            broken += payloads.surprise(word, sender.payload[place], data, 1)
            broken_place = place
    flipped = _flipped_bits(tables, message, sender.payload) if message.on_change else 0
    is_undone = flipped and not _flipped_bits(tables, message, earlier.payload)
    if not (is_undone or max(resumed, 0.0) < min(broken - bus.surprise, bus.surprise)):
        return
    between = sender.heard - earlier.frame - 1
    amount = between / (1 + max(timing.crowded, sender.crowded) / bus.crowded_share)
    if 0 < flipped <= bus.event_bits and sender.hits < bus.together:
        amount *= bus.event_weight
    conditions = _note_hit(tables, number, min(amount, 1.0)) | (COARSE if bus.coarse else 0)
    observation = observe(tables, Observed.CONTRADICTION, number, amount, conditions)
    observation.since, observation.frames = earlier.time, between + 1
    observation.word, observation.before = broken_place, sender.payload[broken_place]
    word = tables.words[message.first_word + broken_place]
    observation.bits = _differing_bits(bus, word, observation.before, tables.payload[broken_place])


@inlined
def _slots_on_time(bus: Record, sender: Record, timing: Record, earlier: Record) -> int:
    """Return how many slots after `earlier` the frame comes, or 0 if it is not on time for one.

    Over several slots, it is also 0 unless the frame in between shared a slot with either.
    """
    leeway = min(bus.jitters * timing.jitter, timing.period / 3, bus.latency / 2)
    slots = int(min((bus.time - earlier.time) / timing.period + 0.5, bus.missed_frames))
    is_on_time = slots > 0 and abs(bus.time - earlier.time - slots * timing.period) < leeway
    shares_slot = min(sender.time - earlier.time, bus.time - sender.time) < timing.period / 2
    return slots if is_on_time and (slots == 1 or shares_slot) else 0


@compiled
def _differing_bits(bus: Record, word: Record, before: int, data: int) -> int:
    """Return the bytes whose step is surprising, or if there are none, all bits that differ."""
    surprising = payloads.surprising_bytes(bus, word, before, data)
    return surprising if surprising else (before ^ data) & word.content


@inlined
def _flipped_bits(tables: Tables, message: Record, before: Record) -> int:
    """Count the bits that differ from the payload `before`, outside counters and checksums."""
    flipped = 0
    for place in range(message.words):
        content = tables.words[message.first_word + place].content
        flipped += payloads.count_bits((before[place] ^ tables.payload[place]) & content)
    return flipped


@compiled
def _note_hit(tables: Tables, number: int, weight: float) -> int:
    """Count a suspect frame against its id, and return SCATTERED if many ids are hit alike."""
    sender = tables.senders[number]
    spread.note_hit(tables.bus[0], tables.spreads[KNOWN_SPREAD], sender, weight)
    return SCATTERED if spread.is_one_of_many(tables, sender.hits, is_known=True) else 0
