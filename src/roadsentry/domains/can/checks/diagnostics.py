"""Diagnostics: ISO-TP (ISO 15765-2), and the UDS requests (ISO 14229-1) that it carries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from roadsentry.domains.can.checks.findings import Findings, remember
from roadsentry.domains.can.checks.state import EXCUSED, FAILED
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.checks.transport import FAULT_GAP, Transfer
from roadsentry.domains.can.tables import PRIORITY
from roadsentry.domains.can.traffic import EXTENDED

SINGLE, FIRST, CONSECUTIVE, FLOW_CONTROL = range(4)
LONGEST_CLASSIC_TRANSFER = 4095 // 7
LOWEST_ID = 0x700
RESPONSE = 0x40  # this bit of a service id is set in every answer
SESSION, READ_DATA, SECURITY_ACCESS = 0x10, 0x22, 0x27
PROGRAMMING_SESSIONS = (0x02, 0x05)  # in UDS, and in KWP2000 less its top bit
# A tester reads a few dozen identifiers in a row, such as those from 0xF180; a scan reads on.
IDENTIFIERS_FOR_ONE = 4
SCAN_GAP = 2.0  # seconds between two tries, at which a person could be making them

# The services that reset, reprogram, silence or actuate a unit. Reading is not among them.
INTRUSIVE = {
    0x08: "control of an on-board system",
    SESSION: "a programming session",
    0x11: "a reset",
    0x28: "a unit's communication to stop",
    0x2E: "data to be written",
    0x2F: "control of an input or output",
    0x30: "control of an input or output",
    0x31: "a routine to run",
    0x34: "a download",
    0x38: "a file transfer",
    0x3B: "data to be written",
    0x3D: "memory to be written",
    0x85: "fault codes to be switched off",
    0x87: "another bit rate",
}


def has_diagnostic_id(keys: np.ndarray) -> np.ndarray:
    """0x700 to 0x7FF, where makers put UDS, or the 29-bit addresses of ISO 15765-4."""
    return (keys >> 8 == LOWEST_ID >> 8) | (
        (keys & ~np.uint32(PRIORITY)) >> 17 == (EXTENDED | 0xDA0000) >> 17
    )


def has_obd_id(keys: np.ndarray) -> np.ndarray:
    """Those that the law reserves for diagnostics, however regularly they are sent."""
    return has_diagnostic_id(keys) & ((keys > 0x7FF) | ((keys >= 0x7DF) & (keys <= 0x7EF)))


@dataclass
class Diagnostics:
    """`usual` has each id and service that training held. `asked` collects those of this input."""

    findings: Findings
    tolerances: Mapping[str, float]
    usual: Collection[tuple[int, int]]
    allowed: Collection[int]
    forbidden: Collection[int]
    asked: dict[tuple[int, int], None] = field(default_factory=dict)
    _transfers: dict[int, Transfer] = field(default_factory=dict)
    _tried: dict[tuple[str, int], float] = field(default_factory=dict)
    _identifier: int = -2

    def judge(self, row: int, key: int, time: float, data: bytes) -> int:
        """FAILED or EXCUSED; 0 for a frame that is no ISO-TP, which is judged as any other."""
        kind, low = (data[0] >> 4, data[0] & 0xF) if len(data) > 1 else (-1, 0)
        if kind == CONSECUTIVE:
            # The first frame may be lost, or have come before the recording began.
            transfer = self._transfers.get(key) or Transfer(16, LONGEST_CLASSIC_TRANSFER, low - 1)
            remember(self._transfers, key, transfer)
            if fault := transfer.advance(low):
                return FAILED * self.findings.count(row, C.TRANSPORT, key, time, FAULT_GAP, fault)
            return EXCUSED
        if kind == FLOW_CONTROL and low <= 2 and len(data) >= 3:
            message = b""
        elif kind == SINGLE and 0 < (low or data[1]) < len(data) and (low or len(data) > 8):
            message = data[1 : 1 + low] if low else data[2 : 2 + data[1]]
            self._transfers.pop(key, None)
        elif kind == FIRST and len(data) >= 8:
            size = int.from_bytes(data[:2]) & 0xFFF
            size, message = (size, data[2:]) if size else (int.from_bytes(data[2:6]), data[6:])
            if size <= len(message):
                return 0
            remember(
                self._transfers, key, Transfer(16, -((len(message) - size) // (len(data) - 1)))
            )
        else:
            return 0
        gap = self.tolerances["diagnostic_gap"]
        if self.findings.count(row, C.REQUEST_FLOOD, key, time, gap, of="diagnostics"):
            return FAILED
        is_request = message and not message[0] & RESPONSE
        return FAILED if is_request and self._is_attack(row, key, time, message) else EXCUSED

    def _is_attack(self, row: int, key: int, time: float, request: bytes) -> bool:
        service, option = request[0], request[1] & 0x7F if len(request) > 1 else 0
        if service in self.allowed:
            return False
        intrusive = service in INTRUSIVE and (service != SESSION or option in PROGRAMMING_SESSIONS)
        if intrusive:
            remember(self.asked, (key, service), None)
        if service in self.forbidden or (intrusive and (key, service) not in self.usual):
            what = f"{INTRUSIVE.get(service, 'what a rule forbids')} (service 0x{service:02X})"
            return self.findings.report(row, C.SERVICE, key, time, what)
        if service == SECURITY_ACCESS:
            # Even levels send a key. Collecting seeds takes many more requests.
            is_key = option % 2 == 0
            gap = self.tolerances["long_memory"] if is_key else SCAN_GAP
            if self.findings.count(row, C.KEY_GUESSING, key, time, gap, of=(key, is_key)):
                return True
        return self._is_scan(row, key, time, request)

    def _is_scan(self, row: int, key: int, time: float, request: bytes) -> bool:
        """Each address, service or identifier counts when it has not been tried of late."""
        tries = [("addresses", key), ("services", request[0])]
        if request[0] == SESSION and len(request) > 1:
            tries.append(("sessions", request[1]))
        if request[0] == READ_DATA and len(request) >= 3:
            before, self._identifier = self._identifier, int.from_bytes(request[1:3])
            if self._identifier == before + 1 and self._identifier % IDENTIFIERS_FOR_ONE == 0:
                tries.append(("data identifiers", self._identifier))
        is_scan = False
        for what, value in tries:
            since = abs(time - self._tried.get((what, value), np.inf))
            remember(self._tried, (what, value), time)
            if since > self.tolerances["long_memory"]:
                is_scan |= self.findings.count(row, C.SCAN, key, time, SCAN_GAP, what, of=what)
        return is_scan
