"""The pass itself: each frame of one bus, in turn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.compiling import cached, compiled, digest, inlined
from roadsentry.domains.can.frame_arrays import Frames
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
    Record,
    Tables,
    faded,
    observe,
)
from roadsentry.domains.can.profiles.tables import COST_UNIT

SUSPECT_SECONDS = 0.1  # for which suspect frames are remembered


class Chunk(NamedTuple):
    """Frames of one bus, with a row for each in the other arrays.

    `numbers` are their ids' rows in the profile, or -1, and `kinds` are what the protocols made of
    them. `features` starts as zeros, and the pass fills it.
    """

    frames: Frames
    numbers: np.ndarray
    kinds: np.ndarray
    features: np.ndarray


@compiled
def _walk(tables: Tables, chunk: Chunk, start: int) -> int:
    """Observe frames from `start` on, while there is room for observations. Return the next row."""
    bus, frames = tables.bus[0], chunk.frames
    for row in range(start, len(chunk.numbers)):
        if bus.observed > MOST_OBSERVATIONS // 2:
            return row
        bus.row = row
        number, kind, features = np.int64(chunk.numbers[row]), chunk.kinds[row], chunk.features[row]
        _pass_time(tables, frames.times[row])
        if _belongs_to_protocol(tables, number, kind):
            _observe_protocol_frame(tables, number, kind, features)
            continue
        if number < 0:
            identity.observe_unknown(tables, np.int64(frames.keys[row]), kind, features)
            if features[F.FAILED_CHECK] < 0:  # the frame is excused
                continue
            suspicion = 1.0
        else:
            tables.payload[0] = frames.data[row]
            for place in range(1, tables.messages[number].words):
                tables.payload[place] = frames.tails[row, place - 1] if len(frames.tails) else 0
            length = np.int64(frames.lengths[row])
            suspicion = _observe_known(tables, number, length, kind == ANSWER, features)
        _finish_features(bus, suspicion, features)
    return len(chunk.numbers)


@inlined
def _pass_time(tables: Tables, time: float) -> None:
    bus = tables.bus[0]
    bus.lead = clock.advance(tables, time)
    if bus.suspects:
        bus.suspects = faded(bus.suspects, bus.lead, SUSPECT_SECONDS) if bus.suspects > 1e-3 else 0
    if bus.clock >= bus.next_sweep:
        presence.sweep(tables)


@inlined
def _belongs_to_protocol(tables: Tables, number: int, kind: int) -> bool:
    if kind == LIKE_PROTOCOL:
        return number >= 0 or not spread.is_fuzzed(tables)
    return number < 0 if kind == ANSWER else kind in (PROTOCOL, MOVED)


@inlined
def _observe_protocol_frame(tables: Tables, number: int, kind: int, features: np.ndarray) -> None:
    """The protocols have observed the frame, so here it is excused and only shows its id alive."""
    features[F.FAILED_CHECK] = -1.0
    features[F.SCATTERED] = kind == LIKE_PROTOCOL and spread.is_fuzzed(tables)
    if number >= 0:
        _hear_in_protocol(tables, number, kind)


@compiled
def _hear_in_protocol(tables: Tables, number: int, kind: int) -> None:
    since_last_frame = tables.bus[0].time - tables.senders[number].time
    if kind == MOVED and since_last_frame > 2 * tables.timings[number].interval:
        observe(tables, Observed.MOVED_MESSAGE, number)
    presence.hear(tables, number)


@inlined
def _observe_known(
    tables: Tables, number: int, length: int, is_answer: bool, features: np.ndarray
) -> float:
    """Observe a frame of an id that training held, and return how suspect it is, from 0 to 1."""
    bus, message, sender = tables.bus[0], tables.messages[number], tables.senders[number]
    usual = tables.timings[number]
    presence.hear(tables, number)
    conditions = presence.power_conditions(bus, sender)
    bus.unsettled_frames += conditions > 0
    gap = max(bus.time - sender.time, 0.0)
    has_odd_length = identity.observe_length(tables, number, length, conditions)
    if sender.epoch:  # which is 0 until the id's first frame
        if not is_answer:
            timing.observe_rate(tables, number, gap)
        timing.observe_lateness(tables, number, gap, bus.lead if sender.epoch == bus.epoch else gap)
        has_usual_gap = usual.sustained / 3 < gap + bus.resolution and gap < 3 * usual.interval
        sender.usual_frames += has_usual_gap and not has_odd_length

    suspicion = _judge(tables, number, gap, features)
    features[F.ODD_LENGTH] = has_odd_length
    integrity.observe_integrity(tables, number, gap, conditions, features)
    if sender.epoch and message.frames >= bus.rare_frames:
        integrity.follow_new_values(tables, number)
    if message.signals or sender.new_bits or sender.flipped_constant_bits:
        is_from_fuzzer = suspicion > bus.fuzzed_suspicion and spread.is_fuzzed(tables)
        is_trusted = suspicion < slots.LOST and not is_from_fuzzer
        signals.observe_signals(tables, number, conditions, is_trusted)

    sender.epoch = bus.epoch
    sender.earlier_time, sender.time = sender.time, bus.time
    sender.payload[0] = tables.payload[0]
    for place in range(1, message.words):
        sender.payload[place] = tables.payload[place]
    return suspicion


@inlined
def _judge(tables: Tables, number: int, gap: float, features: np.ndarray) -> float:
    """Write the features of how the frame fits in, and return how suspect it is."""
    bus, usual = tables.bus[0], tables.timings[number]
    is_first = tables.senders[number].epoch != bus.epoch
    if is_first:
        slots.trust_first(tables, number)
    if _is_rare_id_with_new_payload(tables, number):
        identity.describe_unknown(tables, tables.messages[number].key, features)
        features[F.SCATTERED] = spread.is_fuzzed(tables)
        return 1.0
    order_surprise = tables.order[number, bus.previous] / COST_UNIT if bus.previous >= 0 else 0.0
    suspicion = 0.0 if is_first else slots.judge_next(tables, number, gap, order_surprise, features)
    if bus.previous >= 0:
        features[F.ORDER] = squash(order_surprise, 4)
        if not bus.coarse:
            features[F.BUS_GAP] = (usual.lead - bus.lead) / (usual.lead + bus.lead)
    if suspicion < 1:
        bus.previous = number
    return suspicion


@inlined
def _is_rare_id_with_new_payload(tables: Tables, number: int) -> bool:
    """Of an id with only a few frames in training, nothing is known but their payloads."""
    message = tables.messages[number]
    if message.frames >= tables.bus[0].rare_frames:
        return False
    seen = tables.words[message.first_word].seen
    new_bytes = 0
    for place in range(8):
        new_bytes += not seen[place, tables.payload[0] >> 56 - 8 * place & 0xFF]
    return new_bytes > 3


@inlined
def _finish_features(bus: Record, suspicion: float, features: np.ndarray) -> None:
    """Add how suspect the frames before were, and round what is below its floor to zero."""
    features[F.AFTER_SUSPECT] = bus.suspicion
    features[F.RECENT_SUSPECTS] = squash(bus.suspects, 4)
    for column in range(len(FLOORS)):
        features[column] = features[column] if abs(features[column]) >= FLOORS[column] else 0
    bus.suspicion = suspicion
    bus.suspects += suspicion == 1


def _compile(sources: int) -> Callable[[Tables, Chunk, int], int]:
    """`walk` closes over `sources`, so that Numba's cache notices an edit to any of them."""

    @cached
    def walk(tables: Tables, chunk: Chunk, start: int) -> int:
        return _walk(tables, chunk, start) if sources else 0

    return walk


walk = _compile(digest())
