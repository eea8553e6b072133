"""Honest traffic as arrays, and what one vehicle in it sends and hears."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roadsentry.domains.v2x.beacons import POSITION

STORED_BEACONS = 20  # of each neighbour, as F2MD keeps them


@dataclass(frozen=True)
class Traffic:
    """Beacons in time order. `senders` numbers their vehicles."""

    times: np.ndarray
    senders: np.ndarray
    claims: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Traffic":
        return Traffic(self.times[rows], self.senders[rows], self.claims[rows])

    @property
    def positions(self) -> np.ndarray:
        return self.claims[:, POSITION]

    @cached_property
    def _by_sender(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows sorted by sender and then time, and a key for each that rises in that order."""
        order = np.argsort(self.senders, kind="stable")
        return order, self.senders[order] * len(order) + order

    def stored(self, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each time, the row of a random stored beacon of a random vehicle heard before it."""
        order, keys = self._by_sender
        heard = np.searchsorted(self.times, times)
        arrivals = np.sort(np.unique(self.senders, return_index=True)[1])
        # Vehicles are drawn from those whose first beacon has arrived.
        senders = self.senders[arrivals[rng.integers(np.searchsorted(arrivals, heard))]]
        base = senders * len(order)
        first, end = np.searchsorted(keys, base), np.searchsorted(keys, base + heard)
        return order[rng.integers(np.maximum(first, end - STORED_BEACONS), end)]


@dataclass(frozen=True)
class Vehicle:
    """A vehicle that is about to misbehave. `others` are the honest ones that it may copy."""

    track: Traffic
    others: Traffic
    area: np.ndarray  # the lowest and the highest corner of the map
    interval: float  # seconds between honest beacons
    reach: float  # metres within which it hears others

    @cached_property
    def heard(self) -> Traffic:
        track = self.track
        start, end = np.searchsorted(self.others.times, track.times[[0, -1]])
        others = self.others[start:end]
        its_positions = track.positions[np.searchsorted(track.times, others.times, "right") - 1]
        return others[np.hypot(*(others.positions - its_positions).T) < self.reach]
