"""Frames of ids that training did not hold, and lengths that an id never had."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing import phase, spread
from roadsentry.domains.can.profiles.observing.features import F, squash
from roadsentry.domains.can.profiles.observing.observations import (
    ALLOWED,
    ALLOWED_ID,
    DECLARED,
    DECLARED_ID,
    POWER_CHANGE,
    SCATTERED,
    WAKING,
    Observed,
)
from roadsentry.domains.can.profiles.observing.state import UNKNOWN_SPREAD, Record, Tables, observe
from roadsentry.domains.can.profiles.tables import UNKNOWN_IDS

UNKNOWN_GAP = 0.1  # seconds: an id sent more often than this would have been heard in training


@compiled
def unknown_id_place(key: int) -> int:
    """Return an unknown id's place in a table, by a hash under which no two 11-bit ids meet."""
    return key + (key >> 11) * 0x9E3779B1 + (key >> 22) * 0x85EBCA6B & UNKNOWN_IDS - 1


@inlined
def describe_unknown(tables: Tables, key: int, features: np.ndarray) -> Record:
    """Write the features of a frame that nothing is known of. Return what is kept of its id."""
    time, entry = tables.bus[0].time, tables.unknown[unknown_id_place(key)]
    if not entry.heard or entry.key != key:
        entry.key = key
        entry.heard = entry.hits = 0
        entry.time = entry.hit_at = -np.inf
    gap = np.inf if time < entry.time - 1 else max(time - entry.time, 0.0)
    entry.surplus = max(phase.surplus(entry.surplus, gap, 3 * UNKNOWN_GAP), 0.0)
    entry.time = time
    entry.heard += 1
    features[F.ANOMALY_SCORE] = features[F.UNKNOWN_ID] = 1.0
    if gap < UNKNOWN_GAP:
        features[F.INTER_ARRIVAL] = (UNKNOWN_GAP - gap) / (UNKNOWN_GAP + gap)
    features[F.EXCESS_RATE] = squash(entry.surplus, 1)
    return entry


@inlined
def observe_unknown(tables: Tables, key: int, kind: int, features: np.ndarray) -> None:
    bus, unknown = tables.bus[0], tables.spreads[UNKNOWN_SPREAD]
    entry = describe_unknown(tables, key, features)
    conditions = POWER_CHANGE if bus.clock < bus.power_change_until else 0
    if bus.clock < bus.settle:  # a recording often begins with the frame that woke the bus
        conditions |= WAKING
    if kind == DECLARED_ID:
        conditions |= DECLARED
    if kind == ALLOWED_ID:
        conditions |= ALLOWED
    else:
        bus.unknown_frames += 1
        spread.note_hit(bus, unknown, entry, 1.0)
        if spread.is_one_of_many(tables, entry.hits, is_known=False):
            conditions |= SCATTERED
            features[F.SCATTERED] = 1.0
        if unknown.ids > bus.together and (conditions & SCATTERED or entry.hits < bus.standing_out):
            many = observe(tables, Observed.UNKNOWN_IDS, -1, unknown.ids, conditions | SCATTERED)
            many.key, many.since = key, unknown.since
    observation = observe(tables, Observed.UNKNOWN_FRAME, -1, 1.0, conditions)
    observation.key, observation.frame = key, entry.heard
    if conditions & (ALLOWED | DECLARED | POWER_CHANGE):
        features[F.FAILED_CHECK] = -1.0


@inlined
def observe_length(tables: Tables, number: int, length: int, conditions: int) -> bool:
    """Observe a length that the id never had in training, and return whether this is one."""
    message, sender = tables.messages[number], tables.senders[number]
    if message.lengths >> min(length, 62) & 1:
        sender.odd_lengths = 0
        return False
    if not sender.odd_lengths:
        sender.odd_since = tables.bus[0].time
    sender.odd_lengths += 1
    observation = observe(tables, Observed.ODD_LENGTH, number, sender.odd_lengths, conditions)
    observation.since = sender.odd_since
    observation.observed = length
    observation.expected = message.length
    return True
