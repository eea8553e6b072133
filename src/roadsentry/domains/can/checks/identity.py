"""Frames of ids that training did not hold."""

from typing import Any

import numpy as np

from roadsentry.domains.can.checks.state import (
    ALLOWED,
    DECLARED,
    EXCUSED,
    FAILED,
    faded,
    passes,
    report,
)
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.compiling import compiled
from roadsentry.domains.can.tables import UNKNOWN_IDS


@compiled
def slot_of(key: int) -> int:
    """A hash under which no two 11-bit ids meet."""
    return key + (key >> 11) * 0x9E3779B1 + (key >> 22) * 0x85EBCA6B & UNKNOWN_IDS - 1


@compiled
def check_unknown(bus: Any, findings: np.ndarray, entry: Any, key: int, kind: int) -> int:
    now, is_new = bus.clock, not entry.heard or entry.key != key
    waking = now < bus.unsettled_until
    weight, gap = bus.waking_weight if waking else 1.0, np.inf if is_new else now - entry.clock
    entry.key, entry.clock, entry.heard = key, now, 1 if is_new else entry.heard + 1
    bus.unknown_frames += kind != ALLOWED

    entry.quick -= weight * gap / (bus.allowed_gap if kind == ALLOWED else bus.unknown_gap)
    if entry.quick <= 0:
        entry.quick, entry.quick_since, entry.run = 0.0, now, 0
    entry.quick, entry.run = entry.quick + weight, entry.run + 1
    if passes(bus, bus.limits, C.UNKNOWN_ID, entry.quick):
        finding = report(bus, findings, entry, C.UNKNOWN_ID, key, -1, entry.quick_since)
        finding.observed = (now - entry.quick_since) / max(entry.run - 1, 1)
        entry.slow = 0.0
        if not bus.calibrating:
            entry.quick = min(entry.quick, 2 * bus.limits[C.UNKNOWN_ID] + 1)
        return FAILED
    if kind == ALLOWED:
        return EXCUSED

    if _is_fuzzing(bus, weight * (gap > bus.sustained)):
        finding = report(bus, findings, bus, C.MANY_IDS, key, -1, bus.new_ids_since)
        finding.observed = bus.new_ids
        return FAILED

    entry.slow -= gap / bus.recurring_gap
    if entry.slow <= 0:
        entry.slow, entry.slow_since = 0.0, now
    entry.slow += weight
    lasts = now - entry.slow_since > bus.sustained
    if lasts and passes(bus, bus.limits, C.RECURRING_ID, entry.slow):
        finding = report(bus, findings, entry, C.RECURRING_ID, key, -1, entry.slow_since)
        finding.hold, finding.observed = bus.sustained, entry.heard
        return FAILED
    if waking or kind == DECLARED:
        return EXCUSED
    # A recording often begins with the frame that woke the bus, and a fuzzer's ids are no news.
    is_news = now > bus.settle and now > bus.fuzzed_until
    if is_news and passes(bus, bus.limits, C.RARE_ID, entry.heard):
        report(bus, findings, entry, C.RARE_ID, key, -1, now).observed = entry.heard
    return 0


@compiled
def _is_fuzzing(bus: Any, weight: float) -> bool:
    """Once it is, any unknown id keeps it so: a fuzzer soon runs out of new ones."""
    if bus.new_ids < 1:
        bus.new_ids_since = bus.clock
    if bus.new_ids > bus.limits[C.MANY_IDS] / 2 and bus.clock < bus.fuzzed_until:
        weight = 1.0
    bus.new_ids += weight
    if not passes(bus, bus.limits, C.MANY_IDS, bus.new_ids):
        return False
    if not bus.calibrating:
        bus.new_ids = min(bus.new_ids, 2 * bus.limits[C.MANY_IDS] + 1)
        bus.fuzzed_until = bus.clock + bus.memory
    return True


@compiled
def forget_ids(bus: Any, seconds: float) -> None:
    bus.new_ids = faded(bus.new_ids, seconds, bus.key_off)
