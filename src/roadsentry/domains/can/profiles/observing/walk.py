"""The pass itself: each frame of one bus, in turn."""

from collections.abc import Callable

import numpy as np

from roadsentry.domains.can.compiling import cached, compiled, digest, inlined
from roadsentry.domains.can.profiles.observing import (
    clock,
    identity,
    integrity,
    presence,
    signals,
    slots,
    spread,
    timing,
)
from roadsentry.domains.can.profiles.observing.features import FLOORS, F, squash
from roadsentry.domains.can.profiles.observing.observations import (
    ANSWER,
    LIKE_PROTOCOL,
    MOVED,
    PROTOCOL,
    Observed,
)
from roadsentry.domains.can.profiles.observing.state import (
    MOST_OBSERVATIONS,
    Tables,
    faded,
    observe,
)
from roadsentry.domains.can.profiles.tables import COST_UNIT
from roadsentry.domains.can.traffic import Frames

SUSPECT_SECONDS = 0.1  # for which suspect frames are remembered


@compiled
def _walk(
    frames: Frames, numbers: np.ndarray, kinds: np.ndarray, start: int, on: Tables, out: np.ndarray
) -> int:
    """Fill `out`, which starts as zeros, with features. Return where it stopped for lack of room.

    `numbers` are the ids' rows in the profile, and `kinds` are what the protocols made of them.
    """
    bus = on.bus[0]
    for row in range(start, len(numbers)):
        if bus.observed > MOST_OBSERVATIONS // 2:
            return row
        bus.row, number, kind, features = row, np.int64(numbers[row]), kinds[row], out[row]
        lead = clock.advance(on, frames.times[row])
        if bus.suspects:
            bus.suspects = faded(bus.suspects, lead, SUSPECT_SECONDS) * (bus.suspects > 1e-3)
        if bus.clock >= bus.next_sweep:
            presence.sweep(on)
        if _is_the_protocols(on, number, kind):
            features[F.FAILED_CHECK] = -1.0
            features[F.SCATTERED] = kind == LIKE_PROTOCOL and spread.is_fuzzed(on)
            if number >= 0:
                _hear_in_protocol(on, number, kind)
            continue
        if number < 0:
            identity.observe_unknown(on, np.int64(frames.keys[row]), kind, features)
            if features[F.FAILED_CHECK] < 0:
                continue
            suspicion = 1.0
        else:
            on.payload[0] = frames.data[row]
            for place in range(1, on.messages[number].words):
                on.payload[place] = frames.tails[row, place - 1] if len(frames.tails) else 0
            length = np.int64(frames.lengths[row])
            suspicion = _observe_known(on, number, length, kind == ANSWER, lead, features)
        features[F.AFTER_SUSPECT] = bus.suspicion
        features[F.RECENT_SUSPECTS] = squash(bus.suspects, 4)
        for column in range(len(FLOORS)):
            features[column] = features[column] if abs(features[column]) >= FLOORS[column] else 0
        bus.suspicion = suspicion
        bus.suspects += suspicion == 1
    return len(numbers)


@inlined
def _is_the_protocols(on: Tables, number: int, kind: int) -> bool:
    if kind == LIKE_PROTOCOL:
        return number >= 0 or not spread.is_fuzzed(on)
    return number < 0 if kind == ANSWER else kind in (PROTOCOL, MOVED)


@compiled
def _hear_in_protocol(on: Tables, number: int, kind: int) -> None:
    unseen = on.bus[0].time - on.senders[number].time
    if kind == MOVED and unseen > 2 * on.timings[number].interval:
        observe(on, Observed.MOVED_MESSAGE, number)
    presence.hear(on, number)


@inlined
def _observe_known(
    on: Tables, number: int, length: int, is_answer: bool, lead: float, features: np.ndarray
) -> float:
    """Return how suspect the frame is."""
    bus, message, sender = on.bus[0], on.messages[number], on.senders[number]
    usual = on.timings[number]
    presence.hear(on, number)
    conditions = presence.power_conditions(bus, sender)
    bus.unsettled_frames += conditions > 0
    gap = max(bus.time - sender.time, 0.0)
    is_odd = identity.observe_length(on, number, length, conditions)
    if sender.epoch:
        if not is_answer:
            timing.observe_rate(on, number, gap)
        timing.observe_lateness(on, number, gap, lead if sender.epoch == bus.epoch else gap)
        spacing = gap + bus.resolution
        sender.fitting += not is_odd and usual.sustained / 3 < spacing and gap < 3 * usual.interval

    suspicion = _judge(on, number, gap, lead, features)
    features[F.ODD_LENGTH] = is_odd
    integrity.observe_integrity(on, number, gap, conditions, features)
    if sender.epoch and message.frames >= bus.rare_frames:
        integrity.follow_new_values(on, number)
    if message.signals or sender.new_bits or sender.stirred:
        is_fuzzers = suspicion > bus.fuzzed_suspicion and spread.is_fuzzed(on)
        signals.observe_signals(on, number, conditions, suspicion < slots.LOST and not is_fuzzers)

    sender.epoch = bus.epoch
    sender.earlier_time, sender.time = sender.time, bus.time
    sender.payload[0] = on.payload[0]
    for place in range(1, message.words):
        sender.payload[place] = on.payload[place]
    return suspicion


@inlined
def _judge(on: Tables, number: int, gap: float, lead: float, features: np.ndarray) -> float:
    """Write the features of how the frame fits in, and return how suspect it is."""
    bus, usual = on.bus[0], on.timings[number]
    is_first = on.senders[number].epoch != bus.epoch
    if is_first:
        slots.trust_first(on, number)
    if _is_unlike_its_few(on, number):
        identity.describe_unknown(on, on.messages[number].key, features)
        features[F.SCATTERED] = spread.is_fuzzed(on)
        return 1.0
    disorder = on.order[number, bus.previous] / COST_UNIT if bus.previous >= 0 else 0.0
    suspicion = 0.0 if is_first else slots.judge_next(on, number, gap, disorder, features)
    if bus.previous >= 0:
        features[F.ORDER] = squash(disorder, 4)
        if not bus.coarse:
            features[F.BUS_GAP] = (usual.lead - lead) / (usual.lead + lead)
    if suspicion < 1:
        bus.previous = number
    return suspicion


@inlined
def _is_unlike_its_few(on: Tables, number: int) -> bool:
    message = on.messages[number]
    if message.frames >= on.bus[0].rare_frames:
        return False
    seen, unseen = on.words[message.first_word].seen, 0
    for place in range(8):
        unseen += not seen[place, on.payload[0] >> 56 - 8 * place & 0xFF]
    return unseen > 3


def _compile(sources: int) -> Callable[..., int]:
    @cached
    def walk(
        frames: Frames,
        numbers: np.ndarray,
        kinds: np.ndarray,
        start: int,
        on: Tables,
        out: np.ndarray,
    ) -> int:
        return _walk(frames, numbers, kinds, start, on, out) if sources else 0

    return walk


walk = _compile(digest())
