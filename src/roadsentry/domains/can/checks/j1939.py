"""SAE J1939: address claims (J1939-81), and requests and transport (J1939-21)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from roadsentry.domains.can.checks.findings import Findings, remember
from roadsentry.domains.can.checks.state import EXCUSED, FAILED
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.checks.transport import FAULT_GAP, Transfer
from roadsentry.domains.can.traffic import EXTENDED, REMOTE

ACKNOWLEDGEMENT, REQUEST, DATA, CONNECTION, CLAIM = 0xE8, 0xEA, 0xEB, 0xEC, 0xEE
# J1939-73's DM14 and DM13, which do what UDS's intrusive services do.
INTRUSIVE = {0xD9: "access to memory (DM14)", 0xDF: "broadcasts to stop (DM13)"}
FORMATS = np.isin(np.arange(256), [ACKNOWLEDGEMENT, REQUEST, DATA, CONNECTION, CLAIM, *INTRUSIVE])
READY_TO_SEND, CLEAR_TO_SEND, BROADCAST = 16, 17, 32
COMMANDED_ADDRESS = 65240
NO_ADDRESS = 0xFE  # the source of "cannot claim"
IDENTITY = (1 << 21) - 1  # the serial number in a NAME, which differs through a fleet
CONTENTION_SECONDS = 1.25  # the longest that a unit may take to answer a claim
MOST_PACKETS = 255
# For reasons without a DBC file: the groups that command or report how a truck moves (J1939-71),
# and the preferred addresses of the units that send them.
GROUPS = {
    0: "torque or speed command TSC1",
    256: "transmission command TC1",
    1024: "external brake request XBR",
    61441: "brake controller EBC1",
    61443: "accelerator pedal EEC2",
    61444: "engine speed and torque EEC1",
    65265: "cruise control and speed CCVS1",
}
SOURCES = {0x00: "the engine", 0x03: "the transmission", 0x0B: "the brakes", 0xF9: "a service tool"}


def group_of(key: int) -> int:
    """The PGN. Below PDU format 240, the low byte is a destination and no part of it."""
    number = key >> 8 & 0x3FFFF
    return number if number >> 8 & 0xFF >= 0xF0 else number & 0x3FF00


def is_j1939(keys: np.ndarray) -> bool:
    """Most frames of such a bus are broadcasts, from PGN 61440 on."""
    return bool(np.mean((keys & EXTENDED > 0) & (keys >> 20 & 0x2F == 0xF)) > 0.5)


def has_service_id(keys: np.ndarray) -> np.ndarray:
    return (keys & EXTENDED + REMOTE + (3 << 24) == EXTENDED) & FORMATS[keys >> 16 & 0xFF]


@dataclass
class J1939:
    """`units` are the addresses that send throughout training, and `names` what claimed them."""

    findings: Findings
    tolerances: Mapping[str, float]
    units: Collection[int]
    names: dict[int, int]
    usual: Collection[tuple[int, int]]
    asked: dict[tuple[int, int], None] = field(default_factory=dict)
    _transfers: dict[tuple[int, int], Transfer] = field(default_factory=dict)
    _packets: dict[tuple[int, int], int] = field(default_factory=dict)
    _claim: tuple[int, float] = (-1, -np.inf)

    def judge(self, row: int, key: int, time: float, data: bytes) -> int:
        """FAILED or EXCUSED; 0 for a frame that is judged as any other."""
        form, target, source = key >> 16 & 0xFF, key >> 8 & 0xFF, key & 0xFF
        if len(data) < (3 if form == REQUEST else 8):
            return 0
        findings, fault = self.findings, None
        if form == DATA:
            # The announcement may be lost, or have come before the recording began.
            transfer = self._transfers.get((source, target))
            if not transfer or (data[0] == 1 and transfer.sequence > 1):
                transfer = Transfer(256, MOST_PACKETS, data[0] - 1)
                remember(self._transfers, (source, target), transfer)
            fault = transfer.advance(data[0])
        elif form == CONNECTION:
            fault = self._connect(source, target, data)
        if fault:
            return FAILED * findings.count(row, C.TRANSPORT, key, time, FAULT_GAP, fault)
        if form == CLAIM and self._is_takeover(row, key, time, int.from_bytes(data[:8], "little")):
            return FAILED
        commands = form == CONNECTION and int.from_bytes(data[5:8], "little") == COMMANDED_ADDRESS
        if form in INTRUSIVE or commands:
            remember(self.asked, (key, form), None)
            if (key, form) not in self.usual:
                what = INTRUSIVE.get(form, "a unit to change its address")
                return FAILED * findings.report(row, C.SERVICE, key, time, what)
        gap = self.tolerances["request_gap"]
        counts = form != DATA and not (form == CONNECTION and data[0] == CLEAR_TO_SEND)
        floods = counts and findings.count(row, C.REQUEST_FLOOD, key, time, gap, of=form)
        return FAILED if floods else EXCUSED

    def _connect(self, source: int, target: int, data: bytes) -> str | None:
        if data[0] in (READY_TO_SEND, BROADCAST):
            size, packets = int.from_bytes(data[1:3], "little"), data[3]
            if size <= 8 or packets != (size + 6) // 7:
                return f"{size} bytes are announced in {packets} packets"
            remember(self._transfers, (source, target), Transfer(256, packets))
            remember(self._packets, (source, target), packets)
        elif data[0] == CLEAR_TO_SEND and data[1]:
            wanted, first = data[1], data[2]
            packets = self._packets.get((target, source), MOST_PACKETS)
            if not 0 < first <= packets or wanted > packets:
                return f"{wanted} packets from number {first} are asked for, of {packets}"
            remember(
                self._transfers, (target, source), Transfer(256, packets - first + 1, first - 1)
            )
        return None

    def _is_takeover(self, row: int, key: int, time: float, name: int) -> bool:
        """A unit claims its own address whenever it is asked to. Only a rival makes it give up."""
        source = key & 0xFF
        if source == NO_ADDRESS:
            claim, then = self._claim
            gave_up = f"the unit named 0x{name:016X} gave it up"
            is_answer = 0 <= time - then < CONTENTION_SECONDS
            return is_answer and self.findings.report(
                row, C.ADDRESS_CLAIM, claim, time, gave_up, then
            )
        if source not in self.units:
            return False
        self._claim = key, time
        if name and self.names.setdefault(source, name) & ~IDENTITY == name & ~IDENTITY:
            return False
        detail = f"0x{source:02X}, under the NAME 0x{name:016X}"
        return self.findings.report(row, C.ADDRESS_CLAIM, key, time, detail)
