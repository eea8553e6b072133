"""One compiled pass over the frames of one bus, which gives their features.

For each id it keeps the last trusted frame. When two frames claim one slot, the one that fits
better in time and payload is trusted. Features are measured against that, so the genuine frame
after an injected one looks as normal as it is.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from roadsentry.domains.can import payloads
from roadsentry.domains.can.checks.identity import slot_of
from roadsentry.domains.can.checks.presence import REORDERING_SECONDS
from roadsentry.domains.can.checks.signals import extract, leap
from roadsentry.domains.can.checks.state import DOUBTED, EXCUSED, FAILED
from roadsentry.domains.can.compiling import cached, compiled, digest, inlined
from roadsentry.domains.can.features import clock, conflicts
from roadsentry.domains.can.features.names import FLOORS, F, squash
from roadsentry.domains.can.payloads import SURPRISING
from roadsentry.domains.can.tables import COST_UNIT, UNKNOWN_IDS, BusProfile, Role, record
from roadsentry.domains.can.traffic import Frames

RARE_FRAMES = 5
SUSPECT_SECONDS = 0.1  # for which suspect frames are remembered
MOST_PAYLOAD_COST = 20.0  # bits, so that a frame on time can win back its slot after a real change
LOSER_COST = 16.0
UNKNOWN_GAP = 0.1  # seconds: an id sent more often than this would have been heard in training
SCRATCH = 2  # where a losing frame is worked out, beside the last two trusted ones

# Two are kept for each id, in case the later was an impostor.
TRUSTED = record(integers="epoch data", floats="slot_time lateness doubt surprise cost unrest")
SENDER = record(
    integers="epoch latest moved_bits loser forged forged_bits votes",
    floats="last_time surplus contested",
)
UNKNOWN_ID = record(integers="key heard", floats="last_time surplus")
BUS = record(integers="epoch previous", floats="hole last_time suspicion suspects")


class Tables(NamedTuple):
    """A bus's profile, and what is remembered while it is watched."""

    messages: np.ndarray
    timings: np.ndarray
    words: np.ndarray
    signals: np.ndarray
    order: np.ndarray
    bus: np.ndarray
    senders: np.ndarray
    trusted: np.ndarray
    unknown: np.ndarray

    @classmethod
    def of(cls, profile: BusProfile, which_clock: int) -> Self:
        bus, count = np.zeros(1, BUS), len(profile.messages)
        bus["hole"] = profile.hole[which_clock]
        return cls(
            *(profile.messages, profile.timing[which_clock], profile.words, profile.signals),
            profile.order,
            bus,
            np.zeros(count, SENDER),
            np.zeros((count, SCRATCH + 1), TRUSTED),
            np.zeros(UNKNOWN_IDS, UNKNOWN_ID),
        )


@compiled
def _walk(
    frames: Frames, numbers: np.ndarray, evidence: np.ndarray, on: Tables, rows: np.ndarray
) -> None:
    """Fill `rows`, which start as zeros. `evidence` is what the checks made of each frame."""
    bus = on.bus[0]
    for i in range(len(numbers)):
        time, number, data, row = frames.times[i], numbers[i], frames.data[i], rows[i]
        if not np.isfinite(time):
            time = bus.last_time
        if bus.epoch == 0 or not -REORDERING_SECONDS < time - bus.last_time < bus.hole:
            bus.epoch, bus.previous, bus.last_time = bus.epoch + 1, -1, time
            bus.suspicion = bus.suspects = 0.0
        lead = max(time - bus.last_time, 0.0)
        bus.last_time = time
        bus.suspects *= SUSPECT_SECONDS / (SUSPECT_SECONDS + lead)
        if evidence[i] & EXCUSED:
            row[F.FAILED_CHECK] = -1
            continue
        if number < 0 or _is_unlike_its_few(on, number, data):
            key = np.int64(frames.keys[i])
            suspicion = _unknown(time, on.unknown[slot_of(key)], key, row)
        else:
            message, timing, sender = on.messages[number], on.timings[number], on.senders[number]
            word = on.words[message.first_word]
            row[F.ODD_LENGTH] = not message.lengths >> min(np.int64(frames.lengths[i]), 62) & 1
            row[F.CHECKSUM] = payloads.checksum_is_broken(word, data)
            disorder = on.order[number, bus.previous] / COST_UNIT if bus.previous >= 0 else 0.0
            if sender.epoch != bus.epoch:
                _first(bus, timing, sender, on.trusted[number, 0], on.trusted[number, 1], data)
                suspicion = 0.0
            else:
                suspicion = _next(bus, on, number, data, disorder, row)
            sender.last_time = time
            if bus.previous >= 0:
                row[F.ORDER] = squash(disorder, 4)
                row[F.BUS_GAP] = (timing.lead - lead) / (timing.lead + lead)
            if suspicion < 1:
                bus.previous = number
        row[F.AFTER_SUSPECT], row[F.RECENT_SUSPECTS] = bus.suspicion, squash(bus.suspects, 4)
        row[F.WEAK_CHECK], row[F.FAILED_CHECK] = evidence[i] & DOUBTED > 0, evidence[i] & FAILED
        for column in range(len(FLOORS)):
            row[column] = row[column] if abs(row[column]) >= FLOORS[column] else 0
        bus.suspicion = suspicion
        bus.suspects += suspicion == 1


@inlined
def _is_unlike_its_few(on: Tables, number: int, data: int) -> bool:
    """Of an id that training hardly held, all that is known is a payload."""
    message = on.messages[number]
    if message.frames >= RARE_FRAMES:
        return False
    seen, unseen = on.words[message.first_word].seen, 0
    for place in range(8):
        unseen += not seen[place, data >> 56 - 8 * place & 0xFF]
    return unseen > 3


@compiled
def _unknown(time: float, entry: Any, key: int, row: np.ndarray) -> float:
    is_new = not entry.heard or entry.key != key or time < entry.last_time - 1
    gap = np.inf if is_new else max(time - entry.last_time, 0.0)
    entry.surplus = max(clock.surplus(entry.surplus, gap, 3 * UNKNOWN_GAP), 0.0)
    entry.key, entry.last_time, entry.heard = key, time, True
    row[F.ANOMALY_SCORE] = row[F.UNKNOWN_ID] = 1.0
    if gap < UNKNOWN_GAP:
        row[F.INTER_ARRIVAL] = (UNKNOWN_GAP - gap) / (UNKNOWN_GAP + gap)
    row[F.EXCESS_RATE] = squash(entry.surplus, 1)
    return 1.0


@compiled
def _first(bus: Any, timing: Any, sender: Any, trusted: Any, older: Any, data: int) -> None:
    """With nothing to compare it to, a frame is trusted."""
    sender.epoch = trusted.epoch = bus.epoch
    sender.latest = sender.forged_bits = sender.votes = older.epoch = 0
    sender.surplus = sender.contested = trusted.surprise = trusted.cost = trusted.unrest = 0.0
    trusted.data = data
    clock.start(timing, trusted, bus.last_time)


@compiled
def _fit(word: Any, timing: Any, trusted: Any, data: int, time: float) -> tuple:
    """Slots, lateness, phase error and surprise of a frame as the next after `trusted`."""
    slots, lateness = clock.place(timing, trusted, time)
    early = clock.phase_error(timing, trusted, lateness)
    return slots, lateness, early, payloads.surprise(word, trusted.data, data, slots)


@inlined
def _next(bus: Any, on: Tables, number: int, data: int, disorder: float, row: np.ndarray) -> float:
    """Judge a frame of an id that has been heard, and return how suspect it is."""
    message, timing, sender = on.messages[number], on.timings[number], on.senders[number]
    word, trusted = on.words[message.first_word], on.trusted[number]
    time, latest = bus.last_time, sender.latest
    holder, older = trusted[latest], trusted[1 - latest]
    gap = max(time - sender.last_time, 0.0)
    ratio = (timing.period - gap) / (timing.period + gap)
    sender.surplus = clock.surplus(sender.surplus, gap, timing.pace)
    if timing.jitter == 0:
        ratio, sender.surplus = max(ratio, 0.0), max(sender.surplus, 0.0)
    row[F.INTER_ARRIVAL], row[F.EXCESS_RATE] = ratio, squash(sender.surplus, 1)
    row[F.RECENT_CONFLICTS] = squash(sender.contested, 1)

    # The frame follows the holder of the last slot, or else the frame before that.
    conflicting = timing.jitter > 0 and time - holder.slot_time < timing.period / 2
    has_older = older.epoch == bus.epoch
    base = 1 - latest if conflicting and has_older else latest
    slots, lateness, early, surprise = _fit(word, timing, trusted[base], data, time)
    if has_older and not conflicting and min(holder.surprise, surprise) > SURPRISING:
        other = _fit(word, timing, older, data, time)
        if other[3] < surprise - SURPRISING:
            base, (slots, lateness, early, surprise) = 1 - latest, other
    cost = clock.timing_cost(early) + disorder / 2
    if sender.contested:
        if conflicts.is_forged(sender, trusted[base].data):
            surprise = 0.0
        row[F.INJECTED_SIMILARITY], penalty = conflicts.similarity(word, sender, data, surprise)
        cost += penalty
    elif data == sender.loser != holder.data and surprise > SURPRISING / 2:
        # A replay sends the same recorded frame again and again, however long it pauses.
        row[F.INJECTED_SIMILARITY] = 1.0
        cost += conflicts.SIMILAR_COST
    cost += min(surprise, MOST_PAYLOAD_COST)
    lost = conflicting and (cost >= holder.cost or not has_older)
    if conflicting:
        row[F.SLOT_CONFLICT] = squash(cost - holder.cost + (1 if lost else -1), 8)
        loser, winner = (data, holder.data) if lost else (holder.data, data)
        conflicts.note_loser(word, sender, loser, winner)
    else:
        conflicts.calm_down(sender)

    target = SCRATCH if lost else 1 - base
    old, new = trusted[base], trusted[target]
    new.epoch, new.data, new.surprise, new.cost = bus.epoch, data, surprise, cost
    clock.keep_time(timing, old, new, time, lateness)
    # A message that is livelier than in training stays so for a while.
    unrest = max(old.unrest, 0.0)
    unexplained = max(cost - unrest - 4, 0.0)
    suspicion = 1.0 if lost else squash(unexplained, 12)
    if not lost:
        sender.latest = target
    row[F.PHASE_ERROR] = squash(early, 4)
    row[F.ANOMALY_SCORE] = squash(unexplained + LOSER_COST * lost + disorder * bus.suspicion, 12)
    row[F.SURPRISE] = squash(max(surprise - unrest, 0.0), 12)
    new.unrest = old.unrest + 0.2 * (surprise - old.unrest)
    row[F.COUNTER] = payloads.counter_is_broken(word, old.data, data, slots)
    if surprise > 0:
        row[F.STEP_SIZE] = squash(_step_size(on.signals, message, old.data, data) / slots, 3)
    stirred = (old.data ^ data) & word.still_bits & ~sender.moved_bits
    if stirred:
        row[F.STILL_BITS] = squash(payloads.count_bits(stirred), 4)
        if suspicion < 0.5:
            sender.moved_bits |= stirred
    return suspicion


@inlined
def _step_size(signals: np.ndarray, message: Any, before: int, data: int) -> float:
    largest = 0.0
    for place in range(message.first_signal, message.first_signal + message.signals):
        signal = signals[place]
        if signal.role == Role.QUANTITY and not (signal.offset or signal.mux_width):
            start = extract(before, signal.shift, signal.width, signal.swapped)
            end = extract(data, signal.shift, signal.width, signal.swapped)
            largest = max(largest, abs(leap(signal, start, end)) / signal.largest_step)
    return largest


def _compile(sources: int) -> Callable[..., None]:
    @cached
    def walk(frames: Frames, numbers: Any, evidence: Any, on: Tables, rows: Any) -> None:
        if sources:
            _walk(frames, numbers, evidence, on, rows)

    return walk


walk = _compile(digest())
