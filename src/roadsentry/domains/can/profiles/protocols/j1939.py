"""SAE J1939: address claims (J1939-81), and requests and transport (J1939-21)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from roadsentry.domains.can.frame_arrays import EXTENDED, REMOTE
from roadsentry.domains.can.profiles.observing.observations import (
    ANSWER,
    MOVED,
    ORDINARY,
    PROTOCOL,
    Observed,
)
from roadsentry.domains.can.profiles.protocols.observation_log import (
    Frame,
    ObservationLog,
    remember,
)
from roadsentry.domains.can.profiles.protocols.transport import Transfers
from roadsentry.domains.can.profiles.standard_signals import PARAMETERS

ACKNOWLEDGEMENT, REQUEST, DATA, CONNECTION, CLAIM = 0xE8, 0xEA, 0xEB, 0xEC, 0xEE
EXTENDED_DATA, EXTENDED_CONNECTION = 0xC7, 0xC8  # ISO 11783-3, for messages over 1,785 bytes
SECOND_REQUEST, CLEAR_ONE = 0xC9, 0xC3  # RQST2, and DM22
# J1939-73's messages that do what UDS's intrusive services do.
INTRUSIVE = {
    0xD7: "a unit's memory to be transferred (DM16)",
    0xD9: "access to memory (DM14)",
    0xDF: "broadcasts to stop (DM13)",
    0xE3: "a test to run (DM7)",
}
TRANSPORT = DATA, CONNECTION, EXTENDED_DATA, EXTENDED_CONNECTION
SERVICES = ACKNOWLEDGEMENT, REQUEST, SECOND_REQUEST, CLEAR_ONE, CLAIM, *TRANSPORT
FORMATS = np.isin(np.arange(256), [*SERVICES, *INTRUSIVE])
READY_TO_SEND, CLEAR_TO_SEND, PACKET_OFFSET, BROADCAST = 16, 17, 22, 32
COMMANDS = (0, 256, 1024)  # nobody asks for these, so none is an answer
ADDRESS_CLAIMED, COMMANDED_ADDRESS = CLAIM << 8, 65240
DIAGNOSTICS = (0xDA00, 0xDB00)  # ISO 15765's, which has a transport protocol of its own
ACTIVE_FAULTS, CLEARING = 65226, (65228, 65235)  # DM1; DM3 and DM11
EVERYONE, NO_ADDRESS = 0xFF, 0xFE  # the latter is the source of "cannot claim"
IDENTITY = (1 << 21) - 1  # the serial number in a NAME, which differs through a fleet
MOST_PACKETS = 255
# For reasons without a DBC file: the groups that command or report how a truck moves (J1939-71),
# and the preferred addresses of the units that send them.
GROUPS = {
    0: "torque or speed command TSC1",
    256: "transmission command TC1",
    1024: "external brake request XBR",
    **{group: name for group, (name, _) in PARAMETERS.items()},
}
SOURCES = {0x00: "the engine", 0x03: "the transmission", 0x0B: "the brakes", 0xF9: "a service tool"}


def group_of(key: int) -> int:
    """Return the PGN. Below PDU format 240, the low byte is a destination, and is left out."""
    number = key >> 8 & 0x3FFFF
    return number if number >> 8 & 0xFF >= 0xF0 else number & 0x3FF00


def groups_of(keys: np.ndarray) -> np.ndarray:
    numbers = keys >> 8 & 0x3FFFF
    return np.where(numbers >> 8 & 0xFF >= 0xF0, numbers, numbers & 0x3FF00)


def is_j1939(keys: np.ndarray) -> bool:
    """Most frames of such a bus are broadcasts, from PGN 61440 on."""
    return bool(np.mean((keys & EXTENDED > 0) & (keys >> 20 & 0x2F == 0xF)) > 0.5)


def has_service_id(keys: np.ndarray) -> np.ndarray:
    return (keys & EXTENDED + REMOTE + (3 << 24) == EXTENDED) & FORMATS[keys >> 16 & 0xFF]


@dataclass
class Request:
    """`answered` has the first byte of each source's latest frame in answer to it."""

    target: int
    time: float
    answered: dict[int, int] = field(default_factory=dict)


@dataclass
class J1939:
    """Observes the services of one bus. `usual` has each id and service that training held.

    `units` are the addresses that send throughout training, and `names` the NAMEs that claimed
    them. `controls` are the groups that any of them sends often. `moved` has, by row, the key of
    the message that a transfer has just carried.
    """

    log: ObservationLog
    tolerances: Mapping[str, float]
    usual: Collection[tuple[int, int]]
    units: Collection[int] = ()
    names: dict[int, int] = field(default_factory=dict)
    controls: Collection[int] = ()
    asked: dict[tuple[int, int], None] = field(default_factory=dict)
    requests: dict[int, Request] = field(default_factory=dict)
    moved: dict[int, int] = field(default_factory=dict)
    _announced: dict[tuple[int, int], tuple[int, int]] = field(default_factory=dict)
    _claim: Frame | None = None

    def __post_init__(self) -> None:
        self._transfers = Transfers(self.log, self.tolerances, numbers=256, longest=MOST_PACKETS)

    def observe(self, frame: Frame) -> int:
        """Observe a frame with a service's id, and return what kind of frame it is."""
        pdu_format, target, source = frame.key >> 16 & 0xFF, frame.key >> 8 & 0xFF, frame.key & 0xFF
        if len(frame.data) < (3 if pdu_format == REQUEST else 8):
            return ORDINARY
        if pdu_format in (DATA, EXTENDED_DATA):
            is_whole = self._transfers.take((pdu_format, source, target), frame, frame.data[0])
            return self._complete_transfer(frame) if is_whole and pdu_format == DATA else PROTOCOL
        self.log.add(frame, Observed.PROTOCOL_FRAME)
        if pdu_format in (REQUEST, SECOND_REQUEST):
            self._observe_request(frame, target)
        elif pdu_format == ACKNOWLEDGEMENT:
            self.log.add(frame, Observed.ANSWER)
        elif pdu_format == CLEAR_ONE:
            self.log.add(frame, Observed.CLEARED_CODES)
        elif pdu_format == CLAIM:
            self._observe_claim(frame)
        elif pdu_format == CONNECTION:
            self._observe_connection(frame, source, target)
        elif pdu_format == EXTENDED_CONNECTION and frame.data[0] == PACKET_OFFSET:
            self._transfers.announce((EXTENDED_DATA, source, target), frame.data[1], frame.time)
        elif pdu_format in INTRUSIVE:
            self._observe_intrusive(frame, pdu_format, INTRUSIVE[pdu_format])
        return PROTOCOL

    def observe_answer(self, frame: Frame) -> int:
        """Each source may answer once, in one frame or in NMEA 2000's numbered fast packets."""
        source, request = frame.key & 0xFF, self.requests.get(group_of(frame.key))
        if not (request and frame.data and self._is_in_time(frame, request.time)):
            return ORDINARY
        goes_on = request.answered.get(source, frame.data[0] - 1) == frame.data[0] - 1
        if request.target not in (source, EVERYONE) or not goes_on:
            return ORDINARY
        request.answered[source], request.time = frame.data[0], frame.time
        self.log.add(frame, Observed.ANSWER)
        self.log.add(frame, Observed.PROTOCOL_FRAME)
        return ANSWER

    def _observe_request(self, frame: Frame, target: int) -> None:
        group = int.from_bytes(frame.data[:3], "little")
        self.log.add(frame, Observed.REQUEST)
        if group in CLEARING:
            self.log.add(frame, Observed.CLEARED_CODES)
        if group not in COMMANDS and group not in self.controls:
            remember(self.requests, group, Request(target, frame.time))

    def _observe_connection(self, frame: Frame, source: int, target: int) -> None:
        data = frame.data
        fault = ""
        group = int.from_bytes(data[5:8], "little")
        if data[0] in (READY_TO_SEND, BROADCAST):
            size, packets = int.from_bytes(data[1:3], "little"), data[3]
            self.log.add(frame, Observed.REQUEST)
            if size <= 8 or packets != (size + 6) // 7:
                fault = f"{size} bytes are announced in {packets} packets"
            else:
                self._transfers.announce((DATA, source, target), packets, frame.time)
                remember(self._announced, (source, target), (packets, group))
            self._observe_content(frame, group)
        elif data[0] == CLEAR_TO_SEND and not data[1]:
            self.log.add(frame, Observed.TRANSPORT_FAULT, detail="a transfer is held open")
        elif data[0] == CLEAR_TO_SEND:
            wanted, first = data[1], data[2]
            packets, _ = self._announced.get((target, source), (MOST_PACKETS, group))
            if not 0 < first <= packets or wanted > packets:
                fault = f"{wanted} packets from number {first} are asked for, of {packets}"
            else:
                left = packets - first + 1
                self._transfers.announce((DATA, target, source), left, frame.time, first)
        if fault:
            self.log.add(frame, Observed.TRANSPORT_FAULT, detail=fault)
            self.log.add(frame, Observed.ODD_TRANSFER, detail=fault)

    def _observe_content(self, frame: Frame, group: int) -> None:
        """A transfer that is announced must not hide what would alert in one frame."""
        if group == COMMANDED_ADDRESS:
            self._observe_intrusive(frame, CONNECTION, "a unit to change its address")
        elif group >> 8 in INTRUSIVE:
            self._observe_intrusive(frame, group >> 8, INTRUSIVE[group >> 8])
        elif group in (*COMMANDS, *DIAGNOSTICS, ADDRESS_CLAIMED) or group in self.controls:
            self.log.add(frame, Observed.ODD_TRANSFER, detail=f"PGN {group} fits one frame")

    def _complete_transfer(self, frame: Frame) -> int:
        """A broadcast that outgrows one frame, as DM1 does with a second fault, is still sent."""
        source = frame.key & 0xFF
        announced = self._announced.get((source, EVERYONE))
        if frame.key >> 8 & 0xFF != EVERYONE or not announced or announced[1] in self.controls:
            return PROTOCOL
        self.moved[frame.row] = EXTENDED | (announced[1] & 0x3FFFF) << 8 | source
        return PROTOCOL if announced[1] == ACTIVE_FAULTS else MOVED

    def _observe_intrusive(self, frame: Frame, pdu_format: int, what: str) -> None:
        service = frame.key, pdu_format
        remember(self.asked, service, None)
        if service not in self.usual:
            self.log.add(frame, Observed.INTRUSIVE_REQUEST, detail=what)

    def _observe_claim(self, frame: Frame) -> None:
        """A unit claims its own address whenever it is asked to. Only a rival makes it give up."""
        source, name = frame.key & 0xFF, int.from_bytes(frame.data[:8], "little")
        if source == NO_ADDRESS:
            rival = self._claim
            if rival and self._is_in_time(frame, rival.time):
                gave_up = f"the unit named 0x{name:016X} gave it up"
                self.log.add(frame._replace(key=rival.key), Observed.RIVAL_CLAIM, detail=gave_up)
            return
        detail = f"0x{source:02X}, under the NAME 0x{name:016X}"
        known = self.names.get(source)
        request = self.requests.get(ADDRESS_CLAIMED)
        is_asked = request is not None and self._is_in_time(frame, request.time)
        if source not in self.units:
            if name != known and name in self.names.values():
                self.log.add(frame, Observed.RIVAL_CLAIM, detail=detail)
            elif not is_asked:
                weight = 1 - self.tolerances["accepted_refund"]
                self.log.add(frame, Observed.PROBE, weight, "free addresses")
            return
        if not name or (known is not None and (known ^ name) & ~IDENTITY):
            self.log.add(frame, Observed.RIVAL_CLAIM, detail=detail)
        elif known is None and not is_asked:
            self.log.add(frame, Observed.NEW_CLAIM, detail=detail)
        if name:
            self.names.setdefault(source, name)
        if not is_asked:
            self._claim = frame

    def _is_in_time(self, frame: Frame, asked: float) -> bool:
        return 0 <= frame.time - asked < self.tolerances["answer"]
