"""ISO-TP (ISO 15765-2), which carries diagnostic messages."""

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.frame_arrays import EXTENDED
from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.protocols.observation_log import Frame, ObservationLog
from roadsentry.domains.can.profiles.protocols.transport import Transfers
from roadsentry.domains.can.profiles.tables import PRIORITY

SINGLE, FIRST, CONSECUTIVE, FLOW_CONTROL = range(4)
LONGEST_CLASSIC_TRANSFER = 4095 // 7
LOWEST_ID = 0x700


def has_diagnostic_id(keys: np.ndarray) -> np.ndarray:
    """Which ids are 0x700 to 0x7FF, where makers put UDS, or ISO 15765-4's 29-bit addresses."""
    return (keys >> 8 == LOWEST_ID >> 8) | (
        (keys & ~np.uint32(PRIORITY)) >> 17 == (EXTENDED | 0xDA0000) >> 17
    )


def has_obd_id(keys: np.ndarray) -> np.ndarray:
    """Which ids the law reserves for diagnostics, however regularly they are sent."""
    return has_diagnostic_id(keys) & ((keys > 0x7FF) | ((keys >= 0x7DF) & (keys <= 0x7EF)))


def may_be_segment(data: np.ndarray) -> np.ndarray:
    """Which payloads name a kind of segment in byte 0 or 1. Most of a fuzzer's do not."""
    return np.minimum(data >> 60 & 0xF, data >> 52 & 0xF) <= FLOW_CONTROL


class Segment(NamedTuple):
    """One frame's piece of a message. With extended addressing, the first byte is an `address`.

    `number` is a consecutive frame's sequence number, or how many of those a first frame announces.
    """

    kind: int
    address: int | None
    content: bytes = b""
    number: int = 0
    padding: bytes = b""

    @property
    def is_deliberate(self) -> bool:
        """A tester pads with one value, or sends a short frame. Random bytes seldom look so."""
        if self.kind != SINGLE:
            return False
        if not self.padding:
            return self.address is None and len(self.content) < 7
        return len(self.padding) > 1 and len(set(self.padding)) == 1


def read_segment(data: bytes, address: int | None = None) -> Segment | None:
    """Read a payload as a segment, if it is one. `data` starts after any address."""
    if len(data) < 2:
        return None
    kind, low = data[0] >> 4, data[0] & 0xF
    shortest = 8 if address is None else 7
    if kind == CONSECUTIVE:
        return Segment(kind, address, number=low)
    if kind == FLOW_CONTROL and low <= 2 and len(data) >= 3:
        return Segment(kind, address)
    if kind == SINGLE:
        start, size = (2, data[1]) if not low and len(data) > shortest else (1, low)
        if 0 < size <= len(data) - start:
            return Segment(kind, address, data[start : start + size], padding=data[start + size :])
    if kind == FIRST and len(data) >= shortest:
        size = int.from_bytes(data[:2]) & 0xFFF
        content = data[2:]
        if not size:  # a message of over 4,095 bytes has its size in the next four
            size, content = int.from_bytes(data[2:6]), data[6:]
        if size > len(content):
            frames_to_come = ceil((size - len(content)) / (len(data) - 1))
            return Segment(kind, address, content, frames_to_come)
    return None


class IsoTp:
    def __init__(self, log: ObservationLog, tolerances: Mapping[str, float]) -> None:
        self.log = log
        self._transfers = Transfers(log, tolerances, numbers=16, longest=LONGEST_CLASSIC_TRANSFER)
        self._addresses: dict[int, int | None] = {}

    def read(self, frame: Frame, is_obd: bool) -> list[Segment]:
        """Return each way in which the frame begins a message, or the one in which it goes on.

        Nothing in a frame says whether its first byte is an address, which only OBD's ids rule out.
        A unit reads it its own way, so a whole request counts in either.
        """
        key, data = frame.key, frame.data
        extended = read_segment(data[1:], data[0]) if data and not is_obd else None
        readings = [segment for segment in (read_segment(data), extended) if segment]
        if not readings:
            return []
        chosen = max(readings, key=lambda segment: self._likelihood(frame, segment))
        if chosen.kind == CONSECUTIVE:
            self._transfers.take((key, chosen.address), frame, chosen.number)
        else:
            self.log.add(frame, Observed.PROTOCOL_FRAME)
        if chosen.kind == FIRST:
            self._transfers.announce((key, chosen.address), chosen.number, frame.time)
        if chosen.kind in (SINGLE, FIRST):
            self._addresses[key] = chosen.address
        return [
            segment for segment in readings if segment is chosen or _may_be_meant(segment, chosen)
        ]

    def _likelihood(self, frame: Frame, segment: Segment) -> tuple[bool, ...]:
        goes_on = segment.kind == CONSECUTIVE
        is_due = goes_on and self._transfers.expects((frame.key, segment.address), frame.time)
        is_usual = self._addresses.get(frame.key, -1) == segment.address
        return is_due, is_usual, not goes_on, segment.address is None


def _may_be_meant(other: Segment, likeliest: Segment) -> bool:
    """Whether a less likely reading is a request all the same. A transfer's data is not."""
    if other.address is None:
        return other.kind == SINGLE or (other.kind == FIRST and likeliest.kind != CONSECUTIVE)
    return other.kind == SINGLE and len(other.content) > 1 and likeliest.kind != CONSECUTIVE
