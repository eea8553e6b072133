"""Frames of ids that training did not show, and which of them are harmless."""

from typing import Any

from roadsentry.domains.can.context.compiling import compiled
from roadsentry.domains.can.traffic import EXTENDED

USUAL_GAP = 0.1  # seconds: an id sent more often than this would have been heard in training
PACE = 0.3

# A tester and the units that answer it start some 400 messages a second at the most.
DIAGNOSTIC_PACE = 0.002
DIAGNOSTIC_BURST = 20

# Waking and falling asleep bring a few ids of their own, such as network management.
MOST_EXCUSED = 24
EXCUSED_GAP = 0.008


@compiled
def has_diagnostic_id(key: int) -> bool:
    """0x700 to 0x7FF, where makers put UDS, or the 29-bit addresses of ISO 15765-4."""
    return 0x700 <= key <= 0x7FF or (key ^ EXTENDED) >> 17 == 0x18DA >> 1


@compiled
def is_diagnostic(bus: Any, data: int, length: int, time: float) -> bool:
    """Whether a frame is well-formed ISO-TP (ISO 15765-2), at a tester's pace, on a calm bus."""
    kind, low = data >> 60 & 0xF, data >> 56 & 0xF
    if kind == 2 and bus.transfer > 0:
        bus.transfer -= 1
        return True
    single = kind == 0 and (0 < low < length or (low == 0 and length > 8))
    first = kind == 1 and length >= 8
    if not (single or first or kind == 2 or (kind == 3 and low <= 2)) or bus.alarm > 2:
        return False
    # The time by which the messages so far would have been sent at a tester's pace.
    backlog = min(max(bus.diagnostic_load - time, 0.0), DIAGNOSTIC_PACE * (DIAGNOSTIC_BURST + 5))
    bus.diagnostic_load = time + backlog + DIAGNOSTIC_PACE
    if backlog > DIAGNOSTIC_PACE * DIAGNOSTIC_BURST:
        return False
    if first:
        bus.transfer = (data >> 48 & 0xFFF) // 7 + 1
    return True


@compiled
def is_excused(bus: Any, novel: bool, gap: float, data: int) -> bool:
    if bus.last_time >= bus.unsettled_until or gap < EXCUSED_GAP or bus.alarm > 2:
        return False
    # Real messages nearly always have blank bytes, and random ones seldom do.
    blank = 0
    for place in range(8):
        blank += data >> 8 * place & 0xFF in (0, 0xFF)
    if blank < 2:
        return False
    bus.excused += novel
    return bus.excused <= MOST_EXCUSED
