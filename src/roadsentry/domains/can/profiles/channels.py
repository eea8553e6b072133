"""Which learned bus each bus name of the input is. Loggers rename and swap them, so ids decide."""

from collections import Counter
from dataclasses import replace

import numpy as np

from roadsentry.domains.can.profiles.checks.checker import Checker, Context
from roadsentry.domains.can.profiles.observing.features import NAMES
from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.protocols.routing import Protocols
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.watch import BusWatch
from roadsentry.domains.can.traffic import Frames, groups
from roadsentry.domains.contracts.findings import Finding

HEARD = 3  # frames of an id that a fuzzer does not hit by chance
TRIAL_FRAMES = 1000  # after which a name is believed, if the ids have said nothing


class Channel:
    """The frames under one name. It is `matched` once half of a bus's steady ids are heard on it.

    Ids count, not frames, so a flood changes nothing.
    """

    def __init__(self, context: Context, buses: list[BusProfile]) -> None:
        self.name, self.buses, self.context = context.bus, buses, context
        self._protocols, self._checker = Protocols(None, context.policy), Checker(context)
        self.matched: BusProfile | None = None
        self.watch: BusWatch | None = None
        self.frames = self.unwatched = self.known_frames = self.heard_at = 0
        self.time = np.nan
        self.counts = [np.zeros(len(bus.messages), int) for bus in buses]

    @property
    def namesake(self) -> BusProfile | None:
        return next((bus for bus in self.buses if bus.name == self.name), None)

    def shares(self) -> list[float]:
        """For each learned bus, the share of its steady ids that are heard here."""
        return [
            float(np.mean(counts[_telling(bus)] >= HEARD))
            for bus, counts in zip(self.buses, self.counts, strict=True)
        ]

    def next_change(self, keys: np.ndarray) -> int:
        """How many of these frames can pass before its bus may have to change."""
        if self.matched:
            return len(keys)
        change = TRIAL_FRAMES - self.frames if self.frames < TRIAL_FRAMES else len(keys)
        for bus, counts in zip(self.buses, self.counts, strict=True):
            numbers = bus.numbers(keys)
            wanted = np.flatnonzero(np.append(_telling(bus) & (counts < HEARD), False)[numbers])
            for number, rows in groups(numbers[wanted]):
                if len(rows) >= (lacking := HEARD - counts[number]):
                    change = min(change, wanted[rows[lacking - 1]] + 1)
        return int(min(change, len(keys)))

    def update(self, frames: Frames, taken: list[BusProfile]) -> tuple[np.ndarray, list[Finding]]:
        """`taken` are the buses that are matched under any name."""
        result = self.watch.update(frames) if self.watch else self._without_profile(frames, taken)
        self.frames, self.time = self.frames + len(frames.keys), float(frames.times[-1])
        if not self.matched:
            for bus, counts in zip(self.buses, self.counts, strict=True):
                counts += np.bincount(bus.numbers(frames.keys) + 1, minlength=len(counts) + 1)[1:]
            shares = zip(self.shares(), self.buses, strict=True)
            share, best = max(shares, key=lambda own: (own[0], own[1].name == self.name))
            self.matched = best if share >= 0.5 else None
        return result

    def _without_profile(
        self, frames: Frames, taken: list[BusProfile]
    ) -> tuple[np.ndarray, list[Finding]]:
        """Known ids are out of place here, unless this bus has traffic of its own."""
        count = len(frames.keys)
        self._protocols.observe(frames, np.full(count, -1))
        known, stray = np.zeros((2, count), bool)
        for bus, share in zip(self.buses, self.shares(), strict=True):
            known |= (own := bus.numbers(frames.keys) >= 0)
            # With more of them, it is a second adapter on that bus and is about to be matched.
            stray |= own & (share < 0.25 and any(bus is other for other in taken))
        so_far = self.known_frames + known.cumsum()
        stray &= so_far * 2 > self.frames + np.arange(1, count + 1)
        where = self.name or "a bus without a name"
        for frame in Protocols.each(frames, np.flatnonzero(stray)):
            self._protocols.notes.add(frame, Observed.STRAY_FRAME, detail=where)
        self.known_frames, self.unwatched = int(so_far[-1]), self.unwatched + count
        features = np.zeros((count, len(NAMES)), np.float32)
        observed, details = self._protocols.notes.take()
        return features, self._checker.check(observed, frames, features, details)


def assign(channels: list[Channel]) -> None:
    """Give each channel a watch of the bus that it is, or most likely is; or none."""
    taken = Counter(id(channel.matched) for channel in channels)
    for channel in channels:
        buses, bus = channel.buses, channel.matched
        if not bus and (len(buses) == 1 or channel.frames >= TRIAL_FRAMES):
            likeliest = buses[int(np.argmax(channel.shares()))] if len(channels) == 1 else None
            bus = channel.namesake or likeliest
            bus = None if taken[id(bus)] else bus
        if not (channel.watch and channel.watch.profile is bus):
            channel.watch = BusWatch(replace(channel.context, profile=bus)) if bus else None


def _telling(bus: BusProfile) -> np.ndarray:
    steady = bus.messages["steady"] > 0
    return steady if steady.any() else ~steady
