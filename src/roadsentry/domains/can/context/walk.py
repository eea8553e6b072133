"""One pass over the frames of one bus.

For each id it keeps a belief about the latest genuine frame. When two frames claim one slot, the
one that fits better in time and payload becomes the belief. Features are measured against that, so
the genuine frame after an injected one looks as normal as it is.
"""

from typing import Any

import numpy as np

from roadsentry.domains.can.context import lasting, payloads, rivals, silence, strangers, timing
from roadsentry.domains.can.context.compiling import compiled, inner
from roadsentry.domains.can.context.features import FLOORS, F, squash
from roadsentry.domains.can.context.habits import COST_UNIT, STRANGERS, find, scatter
from roadsentry.domains.can.context.payloads import SURPRISING

RARE_FRAMES = 5
ALARM_SECONDS = 0.1
MOST_PAYLOAD_COST = 20.0  # bits, so that a frame on time can win back its slot after a real change
LOSER_COST = 16.0
SCRATCH = 2  # the belief that a losing frame would have made


@inner
def walk(
    times: np.ndarray,
    keys: np.ndarray,
    lengths: np.ndarray,
    data: np.ndarray,
    lines: np.ndarray,
    index: np.ndarray,
    messages: np.ndarray,
    rhythms: np.ndarray,
    signals: np.ndarray,
    order: np.ndarray,
    hole: float,
    buses: np.ndarray,
    senders: np.ndarray,
    beliefs: np.ndarray,
    unknown: np.ndarray,
    absences: np.ndarray,
    rows: np.ndarray,
    blame: np.ndarray,
) -> None:
    """Fill `rows`, which start as zeros. `blame` gets each line's suspect bits, round and round."""
    bus = buses[0]
    for i in range(len(times)):
        time, key, length, row = times[i], np.int64(keys[i]), np.int64(lengths[i]), rows[i]
        if not np.isfinite(time):
            time = bus.last_time
        if bus.epoch == 0 or not -silence.REORDERING_SECONDS < time - bus.last_time < hole:
            silence.resume(bus, senders, time)
        lead = max(time - bus.last_time, 0.0)
        bus.last_time = time
        bus.frames += 1
        bus.alarm *= ALARM_SECONDS / (ALARM_SECONDS + lead)
        if time >= bus.next_sweep:
            silence.sweep(bus, rhythms, senders, beliefs, absences)

        number = index[find(index, key), 1]
        blamed = 0
        if (
            strangers.has_diagnostic_id(key)
            and (number < 0 or rhythms[number].patience == np.inf)
            and strangers.is_diagnostic(bus, data[i], length, time)
        ):
            bus.diagnostics += 1
            continue
        if number < 0 or messages[number].frames < RARE_FRAMES:
            familiar = number >= 0 and payloads.resembles(messages[number], data[i])
            stranger = unknown[scatter(key) & STRANGERS - 1]
            suspicion = _stranger(bus, stranger, key, data[i], familiar, row)
            bus.strangers += number < 0
            if not suspicion:
                continue
        else:
            message, rhythm, sender = messages[number], rhythms[number], senders[number]
            if sender.epoch == bus.epoch and time - sender.last_time > rhythm.patience:
                silence.report(bus, sender, number, time, absences)
            row[F.ODD_LENGTH] = not message.lengths >> min(length, 62) & 1
            row[F.CHECKSUM] = payloads.checksum_is_broken(message, data[i])
            disorder = order[number, bus.previous] / COST_UNIT if bus.previous >= 0 else 0.0
            if sender.epoch != bus.epoch:
                _first(bus, rhythm, sender, beliefs[number, 0], beliefs[number, 1], data[i])
                suspicion = 0.0
            else:
                suspicion, blamed = _next(
                    bus, number, data[i], disorder, message, rhythm, signals, senders, beliefs, row
                )
            sender.heard += 1
            sender.fitting += suspicion < 0.5 and row[F.HASTE] > -0.5 and not row[F.ODD_LENGTH]
            sender.last_time, sender.absence, sender.dismissed = time, 0, False
            if bus.previous >= 0:
                row[F.ORDER] = squash(disorder, 4)
                row[F.CLOSENESS] = (rhythm.lead - lead) / (rhythm.lead + lead)
            if suspicion < 1:
                bus.previous = number
        row[F.AFTER_SUSPECT] = bus.suspicion
        row[F.BUS_ALARM] = squash(bus.alarm, 4)
        for column in range(len(FLOORS)):
            row[column] = row[column] if abs(row[column]) >= FLOORS[column] else 0
        bus.suspicion = suspicion
        bus.alarm += suspicion == 1
        blame[lines[i] & len(blame) - 1] = blamed


@inner
def _stranger(
    bus: Any, stranger: Any, key: int, data: int, familiar: bool, row: np.ndarray
) -> float:
    """Judge an id that training lacked, or showed too seldom to learn more than a payload."""
    time = bus.last_time
    novel = not stranger.heard or stranger.key != key
    gap = np.inf if novel or time < stranger.last_time - 1 else max(time - stranger.last_time, 0.0)
    stranger.surplus = max(timing.surplus(stranger.surplus, gap, strangers.PACE), 0.0)
    stranger.key, stranger.last_time, stranger.heard = key, time, 1 if novel else stranger.heard + 1
    if familiar and gap > strangers.EXCUSED_GAP and stranger.surplus < 5:
        return 0.0
    if strangers.is_excused(bus, novel, gap, data):
        return 0.0
    row[F.MISFIT] = row[F.UNFAMILIAR] = 1.0
    if gap < strangers.USUAL_GAP:
        row[F.HASTE] = (strangers.USUAL_GAP - gap) / (strangers.USUAL_GAP + gap)
    row[F.CROWDING] = squash(stranger.surplus, 1)
    return 1.0


@compiled
def _first(bus: Any, rhythm: Any, sender: Any, belief: Any, older: Any, data: int) -> None:
    """With nothing to compare it to, a frame is believed."""
    sender.epoch = belief.epoch = bus.epoch
    sender.latest = sender.frozen = sender.forged_bits = sender.votes = older.epoch = 0
    sender.surplus = sender.contested = belief.surprise = belief.misfit = 0.0
    belief.data = data
    timing.start(rhythm, belief, bus.last_time)
    payloads.forget(belief)


@compiled
def _fit(message: Any, rhythm: Any, belief: Any, data: int, time: float) -> tuple:
    """Slots, lateness, earliness and surprise of a frame as the next after `belief`."""
    slots, lateness = timing.place(rhythm, belief, time)
    early = timing.earliness(rhythm, belief, lateness)
    return slots, lateness, early, payloads.surprise(message, belief.data, data, slots)


@inner
def _next(
    bus: Any,
    number: int,
    data: int,
    disorder: float,
    message: Any,
    rhythm: Any,
    signals: np.ndarray,
    senders: np.ndarray,
    beliefs: np.ndarray,
    row: np.ndarray,
) -> tuple[float, int]:
    """Judge a frame of an id that has been heard. Return its suspicion, and the bits to blame."""
    time, sender = bus.last_time, senders[number]
    latest = sender.latest
    holder, older = beliefs[number, latest], beliefs[number, 1 - latest]
    gap = max(time - sender.last_time, 0.0)
    haste = (rhythm.period - gap) / (rhythm.period + gap)
    sender.surplus = timing.surplus(sender.surplus, gap, rhythm.pace)
    if rhythm.jitter == 0:
        haste, sender.surplus = max(haste, 0.0), max(sender.surplus, 0.0)
    row[F.HASTE], row[F.CROWDING] = haste, squash(sender.surplus, 1)
    row[F.CONTESTED] = squash(sender.contested, 1)

    # The frame follows the holder of the last slot, or else the frame before that.
    rival = rhythm.jitter > 0 and time - holder.slot_time < rhythm.period / 2
    has_older = older.epoch == bus.epoch
    base = 1 - latest if rival and has_older else latest
    slots, lateness, early, surprise = _fit(message, rhythm, beliefs[number, base], data, time)
    if has_older and not rival and min(holder.surprise, surprise) > SURPRISING:
        other = _fit(message, rhythm, older, data, time)
        if other[3] < surprise - SURPRISING:
            base, (slots, lateness, early, surprise) = 1 - latest, other
    misfit = timing.timing_cost(early) + disorder / 2
    if sender.contested:
        if rivals.is_forged(sender, beliefs[number, base].data):
            surprise = 0.0
        row[F.KINSHIP], cost = rivals.kinship(message, sender, data, surprise)
        misfit += cost
    elif data == sender.loser != holder.data and surprise > SURPRISING / 2:
        # A replay sends the same recorded frame again and again, however long it pauses.
        row[F.KINSHIP] = 1.0
        misfit += rivals.KIN_COST
    misfit += min(surprise, MOST_PAYLOAD_COST)
    lost = rival and (misfit >= holder.misfit or not has_older)
    if rival:
        row[F.OUTBID] = squash(misfit - holder.misfit + (1 if lost else -1), 8)
        loser, winner = (data, holder.data) if lost else (holder.data, data)
        rivals.note_loser(message, sender, loser, winner)
    else:
        rivals.calm_down(sender)

    target = SCRATCH if lost else 1 - base
    old, new = beliefs[number, base], beliefs[number, target]
    new.epoch, new.data, new.surprise, new.misfit = bus.epoch, data, surprise, misfit
    timing.keep_time(rhythm, old, new, time, lateness)
    row[F.EARLINESS] = squash(early, 4)
    # A message that is livelier than in training stays so for a while.
    excess = surprise - max(old.unrest, 0.0)
    unexplained = max(misfit - max(old.unrest, 0.0) - 4, 0.0)
    suspicion = 1.0 if lost else squash(unexplained, 12)
    if not lost:
        sender.latest = target
    if time < bus.unsettled_until and not rival and early < timing.TOLERANCE:
        payloads.forget(new)
        row[F.CHECKSUM] = 0
        return 0.0, 0

    row[F.MISFIT] = squash(unexplained + LOSER_COST * lost + disorder * bus.suspicion, 12)
    row[F.SURPRISE] = squash(max(excess, 0.0), 12)
    new.unrest = old.unrest + 0.2 * (surprise - old.unrest)
    row[F.COUNTER] = payloads.counter_is_broken(message, old.data, data, slots)
    stirred = (old.data ^ data) & message.still_bits & ~sender.moved_bits
    if stirred:
        row[F.STILL_BITS] = squash(payloads.count_bits(stirred), 4)
        if suspicion < 0.5:
            sender.moved_bits |= stirred
    blamed = lasting.follow(
        bus, number, message, rhythm, signals, senders, beliefs, old, new, slots, row
    )
    if not blamed and surprise > SURPRISING:
        blamed = payloads.surprising_bytes(message, old.data, data) & (old.data ^ data)
    return suspicion, blamed
