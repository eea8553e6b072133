"""Diagnostic requests: UDS (ISO 14229-1), with those of OBD, KWP2000 and GMLAN that matter."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.protocols.observation_log import (
    Frame,
    ObservationLog,
    remember,
)

RESPONSE = 0x40  # this bit of a service id is set in every answer
OBD_CONTROL, SESSION, READ_DATA, READ_MEMORY = 0x08, 0x10, 0x22, 0x23
SECURITY_ACCESS, COMMUNICATION, AUTHENTICATION = 0x27, 0x28, 0x29
IO_CONTROL, ROUTINE, FAULT_SETTING, ON_EVENT = 0x2F, 0x31, 0x85, 0x86
DEFINE_BY_ADDRESS = b"\x2c\x02"  # it makes a data identifier of any piece of memory
CLEARING = (0x04, 0x14)  # in OBD, and in UDS
PROGRAMMING_SESSIONS = (0x02, 0x05)  # in UDS, and in KWP2000 less its top bit
PROOFS = (0x03, 0x06, 0x07)  # the sub-functions of authentication that prove who one is

# The services that reset, reprogram, read out, silence or actuate a unit.
INTRUSIVE = {
    OBD_CONTROL: "control of an on-board system",
    SESSION: "a programming session",
    0x11: "a reset",
    COMMUNICATION: "a unit's communication to stop",
    0x2E: "data to be written",
    IO_CONTROL: "control of an input or output",
    0x30: "control of an input or output",
    ROUTINE: "a routine to run",
    0x34: "a download",
    0x35: "an upload of a unit's memory",
    0x36: "a block of a download or an upload",
    0x38: "a file transfer",
    0x3B: "data to be written",
    0x3D: "memory to be written",
    0x84: "a service whose request is encrypted",
    FAULT_SETTING: "fault codes to be switched off",
    ON_EVENT: "a service to run at an event",
    0x87: "another bit rate",
    0xA5: "a programming mode",
    0xAE: "control of a device",
}


def is_intrusive(request: bytes) -> bool:
    """Whether a request is for an intrusive service, and does more than list, read or restore."""
    service = request[0]
    option = request[1] & 0x7F if len(request) > 1 else None
    if service == SESSION:
        return option in PROGRAMMING_SESSIONS
    if service == OBD_CONTROL:  # every 32nd test id asks which of the next are supported
        return len(request) < 2 or any(test % 32 for test in request[1:])
    if service == IO_CONTROL:  # after the identifier, 0 returns control to the unit
        return request[3:4] != b"\0"
    if service == ON_EVENT:  # these stop, list, start and clear events, and set none up
        return option not in (0x00, 0x04, 0x05, 0x06)
    if service == ROUTINE:  # UDS asks for results with 3 and an id. KWP2000 starts its routine 3
        return option != 0x03 or len(request) < 4
    # Enable receiving and sending; switch fault codes on.
    harmless = {COMMUNICATION: 0x00, FAULT_SETTING: 0x01}
    return service in INTRUSIVE and option != harmless.get(service, -1)


@dataclass
class Diagnostics:
    """`usual` has each id and service that training held. `asked` collects those of this input."""

    log: ObservationLog
    tolerances: Mapping[str, float]
    usual: Collection[tuple[int, int]]
    allowed: Collection[int]
    forbidden: Collection[int]
    asked: dict[tuple[int, int], None] = field(default_factory=dict)
    _tried: dict[tuple[str, int], float] = field(default_factory=dict)
    _identifier: int = -2  # the last that was read; none follows on from -2
    # By the kind of observation, the latest request whose answer would speak for it.
    _unanswered: dict[Observed, tuple[Frame, bytes]] = field(default_factory=dict)

    def observe(self, frame: Frame, message: bytes) -> None:
        """Observe a request or an answer. `message` is as much of it as its first frame holds."""
        service = message[0]
        if service & RESPONSE:
            self._observe_answer(frame, message)
            return
        self.log.add(frame, Observed.REQUEST, self.tolerances["diagnostic_weight"])
        if service in self.allowed:
            return
        intrusive = is_intrusive(message)
        if intrusive:
            remember(self.asked, (frame.key, service), None)
        if service in self.forbidden or (intrusive and (frame.key, service) not in self.usual):
            what = f"{INTRUSIVE.get(service, 'what a rule forbids')} (service 0x{service:02X})"
            self.log.add(frame, Observed.INTRUSIVE_REQUEST, detail=what)
        elif service == READ_MEMORY or message.startswith(DEFINE_BY_ADDRESS):
            self.log.add(frame, Observed.MEMORY_READ)
        elif service in CLEARING:
            self.log.add(frame, Observed.CLEARED_CODES)
        elif service in (SECURITY_ACCESS, AUTHENTICATION) and len(message) > 1:
            self._observe_unlocking(frame, message)
        self._observe_probes(frame, message)

    def _observe_unlocking(self, frame: Frame, request: bytes) -> None:
        """Even levels of security access send a key, and odd ones ask for its seed."""
        option = request[1] & 0x7F
        is_key = option % 2 == 0 if request[0] == SECURITY_ACCESS else option in PROOFS
        weight = 1.0 if is_key else self.tolerances["seed_weight"]
        self.log.add(frame, Observed.UNLOCK_ATTEMPT, weight)
        if is_key:
            acceptance = bytes([request[0] | RESPONSE, option])
            self._unanswered[Observed.UNLOCK_ATTEMPT] = frame, acceptance

    def _observe_answer(self, frame: Frame, answer: bytes) -> None:
        """An attacker can forge an answer too, so it takes back only a part of its request."""
        for kind, (request, start) in list(self._unanswered.items()):
            is_in_time = abs(frame.time - request.time) < self.tolerances["answer"]
            if is_in_time and frame.key != request.key and answer.startswith(start):
                refund = -self.tolerances["accepted_refund"]
                self.log.add(frame._replace(key=request.key), kind, refund)
                del self._unanswered[kind]

    def _observe_probes(self, frame: Frame, request: bytes) -> None:
        """Each address, service or identifier counts when it has not been tried of late."""
        tries = [("addresses", frame.key, 1.0), ("services", request[0], 1.0)]
        if request[0] == SESSION and len(request) > 1:
            tries.append(("sessions", request[1], 1.0))
        if request[0] == READ_DATA and len(request) >= 3:
            before, self._identifier = self._identifier, int.from_bytes(request[1:3])
            if self._identifier == before + 1:
                weight = 1 / self.tolerances["identifiers_for_one"]
                tries.append(("data identifiers", self._identifier, weight))
        for what, value, weight in tries:
            last = self._tried.get((what, value))
            remember(self._tried, (what, value), frame.time)
            if last is None or abs(frame.time - last) > self.tolerances["tried_memory"]:
                self.log.add(frame, Observed.PROBE, weight, what)
                if what == "addresses":
                    self._unanswered[Observed.PROBE] = frame, b""
