"""What a check saw when it fired, with what it takes to read that."""

from typing import Any, NamedTuple

import numpy as np

from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.decoding import Decoder, as_words
from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.signals import bits_of, in_frame
from roadsentry.domains.can.profiles.tables import SECONDS, BusProfile, layout_of

# What was measured, the observed and the expected value, and their unit.
Values = tuple[str, Any, Any, str]


class Cause(NamedTuple):
    """The evidence of a finding, which travels with it as its `cause`.

    `seen` is the check's last observation, and `firing` a row of `buckets.FIRING`. A bus that
    training lacked has no `profile`.
    """

    seen: np.void
    firing: np.void
    payload: bytes
    detail: str
    profile: BusProfile | None
    database: Database
    timed: bool

    @property
    def key(self) -> int:
        return int(self.seen["key"])

    @property
    def j1939(self) -> bool:
        return bool(self.profile and self.profile.j1939)

    @property
    def usual_gap(self) -> float | None:
        """The id's period, or if it has none, the gap in its fastest long burst."""
        if not self.profile or self.seen["number"] < 0:
            return None
        timing = self.profile.timing[SECONDS, self.seen["number"]]
        return float(timing["period" if timing["jitter"] else "sustained"])

    @property
    def word(self) -> np.void:
        """What training learned of the eight bytes in which the evidence lies."""
        assert self.profile
        return self.profile.words_of(self.seen["number"])[self.seen["word"]]

    @property
    def words(self) -> np.ndarray:
        """The frame's payload, as one row of eight-byte words."""
        return as_words(self.payload)

    @property
    def signal(self) -> np.void | None:
        row = self.seen["signal"]
        return self.profile.signals[row] if self.profile and row >= 0 else None

    @property
    def partner(self) -> np.void | None:
        """The signal's first partner, or else its second."""
        if not self.profile or (signal := self.signal) is None:
            return None
        row = signal["partner"] if signal["partner"] >= 0 else signal["second"]
        return self.profile.signals[row] if row >= 0 else None

    @property
    def decoder(self) -> Decoder:
        assert self.signal is not None
        return Decoder.of(self.signal, self.key, self.database, self.j1939)

    @property
    def bits(self) -> int:
        """A mask of the suspect bits, over a whole frame."""
        if self.signal is not None:
            return bits_of(self.signal)
        bits = int(self.seen["bits"])
        if self.seen["kind"] == Observed.BROKEN_COUNTER:
            bits = layout_of(self.word).counter.field.mask
        elif self.seen["kind"] == Observed.BROKEN_CHECKSUM:
            bits = layout_of(self.word).checksum_field.mask
        return in_frame(bits, 8 * int(self.seen["word"]))

    def key_of(self, signal: np.void) -> int:
        assert self.profile
        return int(self.profile.messages["key"][signal["message"]])
