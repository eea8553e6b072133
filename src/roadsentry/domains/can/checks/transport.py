"""A message in several frames, as ISO-TP and J1939's transport protocol both send them."""

from dataclasses import dataclass

FAULT_GAP = 1.0  # seconds: faults that come further apart are the logger's


@dataclass
class Transfer:
    """`left` frames are to come, and the last one had the number `sequence`, of `numbers`."""

    numbers: int
    left: int
    sequence: int = 0

    def advance(self, sequence: int) -> str | None:
        """Take the next frame, and say what is wrong with it. A logger may have lost some."""
        step = (sequence - self.sequence) % self.numbers
        if not step:
            return f"the sequence number stays at {sequence}"
        if step > self.numbers // 2 and self.left:
            return f"the sequence number goes from {self.sequence} to {sequence}"
        if step > self.left:
            return "more frames come than were announced"
        self.sequence, self.left = sequence, self.left - step
        return None
