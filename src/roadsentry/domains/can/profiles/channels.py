"""A channel is one bus name of the input. Loggers swap names, so its ids say which bus it is."""

import numpy as np

from roadsentry.domains.can.frame_arrays import Frames, groups
from roadsentry.domains.can.profiles.checks.checker import Checker, Context
from roadsentry.domains.can.profiles.observing.features import NAMES
from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.protocols.observation_log import frames_at
from roadsentry.domains.can.profiles.protocols.routing import Protocols
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.watch import BusWatch
from roadsentry.domains.contracts.findings import Finding

HEARD = 3  # frames of an id that a fuzzer does not hit by chance
TRIAL_FRAMES = 1000  # after which a name is believed, if the ids have said nothing


class Channel:
    """The frames under one name, which go to the `watch` of the learned bus that they belong to.

    A channel is `matched` to a bus once half of that bus's steady ids are heard on it. Ids count,
    not frames, so a flood changes nothing.
    """

    def __init__(self, context: Context, buses: list[BusProfile]) -> None:
        self.name = context.bus
        self.buses = buses
        self.context = context
        self._protocols = Protocols(profile=None, policy=context.policy)
        self._checker = Checker(context)
        self.matched: BusProfile | None = None
        self.watch: BusWatch | None = None
        self.frames = self.unwatched = self.known_frames = 0
        self.heard_at = 0  # the frames of the whole input, up to this channel's latest
        self.time = np.nan
        # For each learned bus, the frames that each of its ids has had here.
        self.counts = [np.zeros(len(bus.messages), int) for bus in buses]

    @property
    def namesake(self) -> BusProfile | None:
        return next((bus for bus in self.buses if bus.name == self.name), None)

    def shares(self) -> list[float]:
        """For each learned bus, the share of its steady ids that are heard here."""
        return [
            float(np.mean(counts[_identifying_ids(bus)] >= HEARD))
            for bus, counts in zip(self.buses, self.counts, strict=True)
        ]

    def next_change(self, keys: np.ndarray) -> int:
        """Return how many of these frames can pass before the channel's bus may have to change."""
        if self.matched:
            return len(keys)
        change = TRIAL_FRAMES - self.frames if self.frames < TRIAL_FRAMES else len(keys)
        for bus, counts in zip(self.buses, self.counts, strict=True):
            numbers = bus.numbers(keys)
            # The last entry is for the number -1, of an id that this bus lacks.
            is_wanted = np.append(_identifying_ids(bus) & (counts < HEARD), False)
            wanted = np.flatnonzero(is_wanted[numbers])
            for number, rows in groups(numbers[wanted]):
                lacking = HEARD - counts[number]
                if len(rows) >= lacking:
                    change = min(change, wanted[rows[lacking - 1]] + 1)
        return int(min(change, len(keys)))

    def update(self, frames: Frames, taken: list[BusProfile]) -> tuple[np.ndarray, list[Finding]]:
        """Return features and findings. `taken` are the buses that any channel is matched to."""
        result = self.watch.update(frames) if self.watch else self._without_profile(frames, taken)
        self.frames += len(frames.keys)
        self.time = float(frames.times[-1])
        if not self.matched:
            for bus, counts in zip(self.buses, self.counts, strict=True):
                counts += np.bincount(bus.numbers(frames.keys) + 1, minlength=len(counts) + 1)[1:]
            shares = zip(self.shares(), self.buses, strict=True)
            share, best = max(shares, key=lambda pair: (pair[0], pair[1].name == self.name))
            self.matched = best if share >= 0.5 else None
        return result

    def _without_profile(
        self, frames: Frames, taken: list[BusProfile]
    ) -> tuple[np.ndarray, list[Finding]]:
        """Check for diagnostics, and for known ids that have strayed from their own bus.

        Known ids are not out of place on a bus where most frames have other ids.
        """
        count = len(frames.keys)
        self._protocols.observe(frames, np.full(count, -1))
        known, stray = np.zeros((2, count), bool)
        for bus, share in zip(self.buses, self.shares(), strict=True):
            is_of_bus = bus.numbers(frames.keys) >= 0
            known |= is_of_bus
            # With a larger share, it is a second adapter on that bus and is about to be matched.
            if share < 0.25 and any(bus is other for other in taken):
                stray |= is_of_bus
        known_so_far = self.known_frames + known.cumsum()
        stray &= known_so_far * 2 > self.frames + np.arange(1, count + 1)
        where = self.name or "a bus without a name"
        for frame in frames_at(frames, np.flatnonzero(stray)):
            self._protocols.log.add(frame, Observed.STRAY_FRAME, detail=where)
        self.known_frames = int(known_so_far[-1])
        self.unwatched += count
        features = np.zeros((count, len(NAMES)), np.float32)
        observations, details = self._protocols.log.take()
        return features, self._checker.check(observations, frames, features, details)


def _identifying_ids(bus: BusProfile) -> np.ndarray:
    """Which ids a bus is recognised by: its steady ones, or all if it has none."""
    steady = bus.messages["steady"] > 0
    return steady if steady.any() else ~steady
