"""Which of an id's frames are its sender's.

When two frames claim one slot, the one that fits better in time and payload is trusted. The next is
measured against that, so the genuine frame after an injected one looks as normal as it is.
"""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing import losers, payloads, phase
from roadsentry.domains.can.profiles.observing.features import F, squash
from roadsentry.domains.can.profiles.observing.signals import largest_step
from roadsentry.domains.can.profiles.observing.state import SCRATCH, Record, Tables
from roadsentry.domains.can.profiles.observing.timing import observe_contradiction

LOSER_COST = 16.0  # bits, in the anomaly score
LOST = 1.0  # the suspicion of a frame that has lost its slot


@inlined
def trust_first(on: Tables, number: int) -> None:
    """With nothing to compare it to, a frame is trusted."""
    sender, trusted = on.senders[number], on.trusted[number, 0]
    sender.latest = sender.forged_bits = sender.votes = on.trusted[number, 1].epoch = 0
    sender.surplus = sender.contested = trusted.surprise = trusted.cost = trusted.unrest = 0.0
    _keep(on, number, trusted)
    phase.start(on.bus[0], on.timings[number], trusted, on.bus[0].time)


@inlined
def judge_next(on: Tables, number: int, gap: float, disorder: float, features: np.ndarray) -> float:
    """Write the features of a frame of an id that has been heard, and return how suspect it is."""
    bus, sender, timing = on.bus[0], on.senders[number], on.timings[number]
    word, trusted = on.words[on.messages[number].first_word], on.trusted[number]
    holder, older = trusted[sender.latest], trusted[1 - sender.latest]
    if not bus.coarse:
        _describe_rate(sender, timing, gap, features)
    features[F.RECENT_CONFLICTS] = squash(sender.contested, 1)

    # The frame follows the holder of the last slot, or else the frame before that.
    has_slots = timing.jitter > 0 and not bus.coarse
    conflicting = has_slots and bus.time - holder.slot_time < timing.period / 2
    has_older = older.epoch == bus.epoch
    base = 1 - sender.latest if conflicting and has_older else sender.latest
    slots, lateness, early, surprise = _fit(on, word, timing, trusted[base])
    if has_older and not conflicting and min(holder.surprise, surprise) > bus.surprising:
        other = _fit(on, word, timing, older)
        if other[3] < surprise - bus.surprising:
            base, (slots, lateness, early, surprise) = 1 - sender.latest, other
    old = trusted[base]
    if sender.contested and losers.is_forged(sender, old.payload[0]):
        surprise = 0.0
    cost = phase.timing_cost(bus, early) + disorder / 2 + min(surprise, bus.most_payload_cost)
    cost += _likeness_to_losers(on, number, holder, surprise, features)
    lost = conflicting and (cost >= holder.cost or not has_older)
    if conflicting:
        features[F.SLOT_CONFLICT] = squash(cost - holder.cost + (1 if lost else -1), 8)
        data, held = on.payload[0], holder.payload[0]
        losers.note_loser(bus, word, sender, data if lost else held, held if lost else data)
    else:
        losers.calm_down(bus, sender)
    if old.frame + 1 < sender.heard and timing.jitter and not lost:
        observe_contradiction(on, number, old)

    new = trusted[SCRATCH if lost else 1 - base]
    _keep(on, number, new)
    new.surprise, new.cost = surprise, cost
    phase.keep_time(bus, timing, old, new, bus.time, lateness)
    if not lost:
        sender.latest = 1 - base
    # A message that is livelier than in training stays so for a while.
    unrest = max(old.unrest, 0.0)
    new.unrest = old.unrest + 0.2 * (surprise - old.unrest)
    unexplained = max(cost - unrest - 4, 0.0)
    suspicion = LOST if lost else squash(unexplained, 12)
    anomaly = unexplained + LOSER_COST * lost + disorder * bus.suspicion
    features[F.ANOMALY_SCORE] = squash(anomaly, 12)
    features[F.PHASE_ERROR] = squash(early, 4)
    features[F.SURPRISE] = squash(max(surprise - unrest, 0.0), 12)
    features[F.COUNTER] = payloads.counter_is_broken(word, old.payload[0], on.payload[0], slots)
    if surprise > 0:
        features[F.STEP_SIZE] = squash(largest_step(on, number, old.payload[0]) / slots, 3)
    stirred = (old.payload[0] ^ on.payload[0]) & word.still_bits & ~sender.moved_bits
    if stirred:
        features[F.STILL_BITS] = squash(payloads.count_bits(stirred), 4)
        if suspicion < 0.5:
            sender.moved_bits |= stirred
    return suspicion


@inlined
def _keep(on: Tables, number: int, trusted: Record) -> None:
    bus = on.bus[0]
    trusted.epoch, trusted.time, trusted.frame = bus.epoch, bus.time, on.senders[number].heard
    trusted.payload[0] = on.payload[0]
    for place in range(1, on.messages[number].words):
        trusted.payload[place] = on.payload[place]


@compiled
def _describe_rate(sender: Record, timing: Record, gap: float, features: np.ndarray) -> None:
    ratio = (timing.period - gap) / (timing.period + gap)
    sender.surplus = phase.surplus(sender.surplus, gap, timing.pace)
    if timing.jitter == 0:
        ratio, sender.surplus = max(ratio, 0.0), max(sender.surplus, 0.0)
    features[F.INTER_ARRIVAL], features[F.EXCESS_RATE] = ratio, squash(sender.surplus, 1)


@inlined
def _fit(on: Tables, word: Record, timing: Record, trusted: Record) -> tuple:
    """Slots, lateness, phase error and surprise of the frame as the next after `trusted`."""
    bus = on.bus[0]
    slots, lateness = phase.place(bus, timing, trusted, bus.time)
    early = 0.0 if bus.coarse else phase.phase_error(bus, timing, trusted, lateness)
    return slots, lateness, early, payloads.surprise(word, trusted.payload[0], on.payload[0], slots)


@inlined
def _likeness_to_losers(
    on: Tables, number: int, holder: Record, surprise: float, features: np.ndarray
) -> float:
    """What it costs the frame to be like those that lost a slot."""
    bus, sender, data = on.bus[0], on.senders[number], on.payload[0]
    if sender.contested:
        word = on.words[on.messages[number].first_word]
        features[F.INJECTED_SIMILARITY], cost = losers.similarity(bus, word, sender, data, surprise)
        return cost
    if data == sender.loser != holder.payload[0] and surprise > bus.surprising / 2:
        # A replay sends the same recorded frame again and again, however long it pauses.
        features[F.INJECTED_SIMILARITY] = 1.0
        return bus.similar_cost
    return 0.0
