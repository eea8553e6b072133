"""A message in several frames, as ISO-TP and J1939's transport protocols all send them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.protocols.observation_log import (
    Frame,
    ObservationLog,
    remember,
)


@dataclass
class Transfer:
    """`left` frames are to come, and the last one, at `time`, had the number `sequence`."""

    left: int
    time: float
    sequence: int = 0
    is_announced: bool = True

    def advance(self, sequence: int, numbers: int) -> str | None:
        """Take the next frame, and say what is wrong with it. A logger may have lost some."""
        step = (sequence - self.sequence) % numbers
        if not step:
            return f"the sequence number stays at {sequence}"
        if step > numbers // 2 and self.left:
            return f"the sequence number goes from {self.sequence} to {sequence}"
        if step > self.left:
            return "more frames come than were announced"
        self.sequence, self.left = sequence, self.left - step
        return None


@dataclass
class Transfers:
    """The open transfers of one protocol.

    Its sequence numbers wrap round at `numbers`, and a transfer has at most `longest` frames.
    """

    log: ObservationLog
    tolerances: Mapping[str, float]
    numbers: int
    longest: int
    _open: dict[Hashable, Transfer] = field(default_factory=dict)

    def announce(self, connection: Hashable, frames: int, time: float, first: int = 1) -> None:
        remember(self._open, connection, Transfer(frames, time, first - 1))

    def expects(self, connection: Hashable, time: float) -> bool:
        transfer = self._open.get(connection)
        return bool(transfer and transfer.left and self._goes_on(transfer, time))

    def take(self, connection: Hashable, frame: Frame, sequence: int) -> bool:
        """Observe a frame of data, and return whether it completes an announced transfer."""
        transfer = self._open.get(connection)
        if transfer and self._goes_on(transfer, frame.time):
            fault = transfer.advance(sequence, self.numbers)
        else:
            # The announcement may be lost, or have come before the recording began.
            transfer = Transfer(self.longest, frame.time, sequence, is_announced=False)
            remember(self._open, connection, transfer)
            fault = "frames come that were not announced"
        transfer.time = frame.time
        if fault:
            self.log.add(frame, Observed.TRANSPORT_FAULT, detail=fault)
        is_due = transfer.is_announced and not fault
        weight = self.tolerances["announced_weight"] if is_due else 1.0
        self.log.add(frame, Observed.PROTOCOL_FRAME, weight)
        return is_due and not transfer.left

    def _goes_on(self, transfer: Transfer, time: float) -> bool:
        patience = self.tolerances["answer" if transfer.left else "latency"]
        return abs(time - transfer.time) <= patience
