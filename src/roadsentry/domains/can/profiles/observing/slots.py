"""Which of an id's frames are its sender's.

When two frames claim one slot, the one that fits better in time and payload is trusted. The next is
measured against that, so the genuine frame after an injected one looks as normal as it is.
"""

from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.compiling import inlined
from roadsentry.domains.can.profiles.observing import payloads, phase, slot_conflicts
from roadsentry.domains.can.profiles.observing.features import F, squash
from roadsentry.domains.can.profiles.observing.signals import largest_step
from roadsentry.domains.can.profiles.observing.state import SCRATCH, Record, Tables
from roadsentry.domains.can.profiles.observing.timing import observe_contradiction

LOSER_COST = 16.0  # bits, in the anomaly score
LOST = 1.0  # the suspicion of a frame that has lost its slot


class Fit(NamedTuple):
    """How the present frame follows on from a trusted one, which came `slots` periods before."""

    slots: int
    lateness: float
    phase_error: float
    surprise: float


@inlined
def trust_first(tables: Tables, number: int) -> None:
    """With nothing to compare it to, a frame is trusted."""
    sender, trusted = tables.senders[number], tables.trusted[number, 0]
    sender.latest = sender.forged_bits = sender.votes = tables.trusted[number, 1].epoch = 0
    sender.surplus = sender.contested = 0.0
    trusted.surprise = trusted.cost = trusted.recent_surprise = 0.0
    _keep(tables, number, trusted)
    phase.start(tables.bus[0], tables.timings[number], trusted)


@inlined
def judge_next(
    tables: Tables, number: int, gap: float, order_surprise: float, features: np.ndarray
) -> float:
    """Write the features of a frame of an id that has been heard, and return how suspect it is."""
    bus, sender, timing = tables.bus[0], tables.senders[number], tables.timings[number]
    trusted = tables.trusted[number]
    holder, older = trusted[sender.latest], trusted[1 - sender.latest]
    _describe_rate(bus, sender, timing, gap, features)
    features[F.RECENT_CONFLICTS] = squash(sender.contested, 1)
    has_slots = timing.jitter > 0 and not bus.coarse
    is_conflict = has_slots and bus.time - holder.slot_time < timing.period / 2
    base, fit = _find_predecessor(tables, number, is_conflict)
    old = trusted[base]
    cost = phase.timing_cost(bus, fit.phase_error) + order_surprise / 2
    cost += min(fit.surprise, bus.most_payload_cost)
    cost += _likeness_to_losers(tables, number, holder, fit.surprise, features)
    has_lost = is_conflict and (cost >= holder.cost or older.epoch != bus.epoch)
    if is_conflict:
        features[F.SLOT_CONFLICT] = squash(cost - holder.cost + (1 if has_lost else -1), 8)
        _note_conflict(tables, number, holder, has_lost)
    else:
        slot_conflicts.fade(bus, sender)
    if old.frame + 1 < sender.heard and timing.jitter and not has_lost:
        observe_contradiction(tables, number, old)

    new = trusted[SCRATCH if has_lost else 1 - base]
    _keep(tables, number, new)
    new.surprise, new.cost = fit.surprise, cost
    # A message that is livelier than in training stays so for a while.
    new.recent_surprise = old.recent_surprise + 0.2 * (fit.surprise - old.recent_surprise)
    phase.advance_clock(bus, timing, old, new, fit.lateness)
    if not has_lost:
        sender.latest = 1 - base
    unexplained = max(cost - max(old.recent_surprise, 0.0) - 4, 0.0)
    suspicion = LOST if has_lost else squash(unexplained, 12)
    anomaly = unexplained + LOSER_COST * has_lost + order_surprise * bus.suspicion
    features[F.ANOMALY_SCORE] = squash(anomaly, 12)
    _describe_fit(tables, number, old, fit, features)
    _describe_constant_bits(tables, number, old, suspicion, features)
    return suspicion


@inlined
def _find_predecessor(tables: Tables, number: int, is_conflict: bool) -> tuple[int, Fit]:
    """Return which of the id's two trusted frames this one follows, and how well.

    That is the holder of the last slot, unless this frame claims the same slot, or the holder was
    surprising and this frame follows on far better from the one before it.
    """
    bus, sender, timing = tables.bus[0], tables.senders[number], tables.timings[number]
    word, trusted = tables.words[tables.messages[number].first_word], tables.trusted[number]
    holder, older = trusted[sender.latest], trusted[1 - sender.latest]
    has_older = older.epoch == bus.epoch
    base = 1 - sender.latest if is_conflict and has_older else sender.latest
    fit = _fit(tables, word, timing, trusted[base])
    if has_older and not is_conflict and min(holder.surprise, fit.surprise) > bus.surprising:
        older_fit = _fit(tables, word, timing, older)
        if older_fit.surprise < fit.surprise - bus.surprising:
            base, fit = 1 - sender.latest, older_fit
    # It does not speak against a frame that it differs from a forgery.
    if sender.contested and slot_conflicts.is_forged(sender, trusted[base].payload[0]):
        fit = Fit(fit.slots, fit.lateness, fit.phase_error, 0.0)
    return base, fit


@inlined
def _note_conflict(tables: Tables, number: int, holder: Record, has_lost: bool) -> None:
    word = tables.words[tables.messages[number].first_word]
    data, held = tables.payload[0], holder.payload[0]
    loser, winner = (data, held) if has_lost else (held, data)
    slot_conflicts.note_loser(tables.bus[0], word, tables.senders[number], loser, winner)


@inlined
def _describe_fit(tables: Tables, number: int, old: Record, fit: Fit, features: np.ndarray) -> None:
    word, before = tables.words[tables.messages[number].first_word], old.payload[0]
    features[F.PHASE_ERROR] = squash(fit.phase_error, 4)
    features[F.SURPRISE] = squash(max(fit.surprise - max(old.recent_surprise, 0.0), 0.0), 12)
    features[F.COUNTER] = payloads.counter_is_broken(word, before, tables.payload[0], fit.slots)
    if fit.surprise > 0:
        features[F.STEP_SIZE] = squash(largest_step(tables, number, before) / fit.slots, 3)


@inlined
def _describe_constant_bits(
    tables: Tables, number: int, old: Record, suspicion: float, features: np.ndarray
) -> None:
    """A bit that never changed in training counts until a frame that is not suspect flips it."""
    sender, word = tables.senders[number], tables.words[tables.messages[number].first_word]
    flipped = (old.payload[0] ^ tables.payload[0]) & word.still_bits & ~sender.moved_bits
    if flipped:
        features[F.STILL_BITS] = squash(payloads.count_bits(flipped), 4)
        if suspicion < 0.5:
            sender.moved_bits |= flipped


@inlined
def _keep(tables: Tables, number: int, trusted: Record) -> None:
    bus = tables.bus[0]
    trusted.epoch = bus.epoch
    trusted.time = bus.time
    trusted.frame = tables.senders[number].heard
    trusted.payload[0] = tables.payload[0]
    for place in range(1, tables.messages[number].words):
        trusted.payload[place] = tables.payload[place]


@inlined
def _describe_rate(
    bus: Record, sender: Record, timing: Record, gap: float, features: np.ndarray
) -> None:
    if bus.coarse:
        return
    ratio = (timing.period - gap) / (timing.period + gap)
    sender.surplus = phase.surplus(sender.surplus, gap, timing.pace)
    if timing.jitter == 0:  # an id without a period cannot be late
        ratio, sender.surplus = max(ratio, 0.0), max(sender.surplus, 0.0)
    features[F.INTER_ARRIVAL] = ratio
    features[F.EXCESS_RATE] = squash(sender.surplus, 1)


@inlined
def _fit(tables: Tables, word: Record, timing: Record, trusted: Record) -> Fit:
    bus = tables.bus[0]
    slots, lateness = phase.find_slot(bus, timing, trusted)
    error = 0.0 if bus.coarse else phase.phase_error(bus, timing, trusted, lateness)
    surprise = payloads.surprise(word, trusted.payload[0], tables.payload[0], slots)
    return Fit(slots, lateness, error, surprise)


@inlined
def _likeness_to_losers(
    tables: Tables, number: int, holder: Record, surprise: float, features: np.ndarray
) -> float:
    """Return what it costs the frame to be like those that lost a slot, and write that feature."""
    bus, sender, data = tables.bus[0], tables.senders[number], tables.payload[0]
    if sender.contested:
        word = tables.words[tables.messages[number].first_word]
        similarity, cost = slot_conflicts.similarity(bus, word, sender, data, surprise)
        features[F.INJECTED_SIMILARITY] = similarity
        return cost
    if data == sender.loser != holder.payload[0] and surprise > bus.surprising / 2:
        # A replay sends the same recorded frame again and again, however long it pauses.
        features[F.INJECTED_SIMILARITY] = 1.0
        return bus.similar_cost
    return 0.0
