"""The trackers of beacons, which play a roadside unit that hears all of a recording."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Explanation, Figure, IncidentContext, Series
from roadsentry.domains.v2x.beacons import MEMORY_SECONDS, claims_of
from roadsentry.domains.v2x.profiles import checks, evidence
from roadsentry.domains.v2x.profiles.memory import Memory
from roadsentry.domains.v2x.profiles.neighbours import empty_ring
from roadsentry.domains.v2x.profiles.plausibility import (
    CONTENT,
    TRACK,
    Beacons,
    HonestTraffic,
    ReceiverState,
    compute_features,
)
from roadsentry.domains.v2x.profiles.shift import (
    LEAST_STEPS,
    NEARLY_ALL,
    SHARES,
    other_map,
    other_traffic,
)
from roadsentry.domains.v2x.profiles.windows import HISTORY, STEP, WINDOW, slide_windows

if TYPE_CHECKING:
    from roadsentry.domains.v2x.profiles.features import Plausibility

_HISTORY_COLUMN = checks.STEP_NAMES.index("history")
_NEW_PSEUDONYM_COLUMN = checks.STEP_NAMES.index("new_pseudonym")


def _keys(names: pl.Series) -> np.ndarray:
    """Python's hash, since a call to that of Polars costs more than all checks of a few beacons."""
    return np.fromiter(map(hash, names.to_list()), np.int64, len(names))


class Receiver(Tracker):
    def __init__(self, profile: "Plausibility") -> None:
        self.profile = profile
        self.honest = HonestTraffic(float(profile.interval), float(profile.top_speed))
        self.tracks = Memory(TRACK)
        self.contents = Memory(CONTENT)
        self.ring, self.heads = empty_ring()
        self.shares = np.zeros(1, SHARES)
        self.readings = np.zeros(1, checks.READING)
        self.values = self.readings.view(float)
        self.beacons = 0
        self.followed = 0  # the beacons of a pseudonym that was heard before

    def update(self, records: pl.DataFrame) -> np.ndarray:
        times = records.get_column("time").to_numpy(writable=True)
        if (times[1:] < times[:-1]).any():
            # Files arrive sorted. A caller's table may list one vehicle after another.
            order = np.argsort(times, kind="stable")
            return self.update(records[order])[np.argsort(order)]
        return self._features(records, times, _keys(records.get_column(self.profile.group_by)))

    def _features(self, records: pl.DataFrame, times: np.ndarray, keys: np.ndarray) -> np.ndarray:
        profile = self.profile
        claims = claims_of(records)
        pseudonyms = keys if profile.group_by == "pseudonym" else _keys(records["pseudonym"])
        # In training, the profile has measured these against maps that other vehicles drew.
        cross_fitted = records.get_column("road_distances", default=None)
        if cross_fitted is None:
            distances = profile.roads.distances(claims)
        else:
            distances = cross_fitted.to_numpy(writable=True)
        beacons = Beacons(times, keys, pseudonyms, claims, distances)
        features = np.empty((len(records), len(checks.NAMES)), np.float32)
        done = 0
        while done < len(records):
            state = self._state_with_room(times[done])
            done = compute_features(done, beacons, state, self.honest, features)
        self.beacons += len(features)
        self.followed += int(np.count_nonzero(features[:, _HISTORY_COLUMN]))
        return features

    def _state_with_room(self, now: float) -> ReceiverState:
        self.tracks.make_room(now)
        self.contents.make_room(now)
        return ReceiverState(
            self.tracks.table,
            self.contents.table,
            self.ring,
            self.heads,
            self.shares,
            self.readings,
            self.values,
        )

    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        steps = self._steps(features)
        failures = checks.find_failures(steps)[: checks.FAILURES_NAMED]
        pseudonym = records.get_column("pseudonym").item(0)
        measured = [evidence.measure(failure, pseudonym) for failure in failures]
        return Explanation(checks.explain(steps, failures), measured)

    def show(self, case: IncidentContext) -> list[Figure]:
        return list(evidence.show(case, self._steps(case.features), self._map))

    @cached_property
    def _map(self) -> Series:
        return evidence.draw_map(self.profile.roads)

    def _steps(self, features: np.ndarray) -> np.ndarray:
        """Rows that start with the checks of the beacon itself."""
        return features

    def newcomers(self, features: np.ndarray) -> np.ndarray:
        steps = self._steps(features)
        return (steps[:, _HISTORY_COLUMN] == 0) | (steps[:, _NEW_PSEUDONYM_COLUMN] > 0)

    def without_context(self) -> str | None:
        if self.followed >= (1 - NEARLY_ALL) * self.beacons or self.mismatch():
            return None
        return (
            "a beacon is judged by the earlier ones of its pseudonym, and nearly none has any. "
            "Give ten seconds of traffic or more, with times in seconds, in one piece or from one "
            "source."
        )

    def mismatch(self) -> str | None:
        if not self.followed and self.beacons >= LEAST_STEPS:
            return f"No pseudonym is heard twice in {MEMORY_SECONDS:.0f} s. Are times in seconds?"
        shares = self.shares[0]
        return other_traffic(shares, self.honest.interval, self.honest.top_speed) or other_map(
            shares
        )


class WindowReceiver(Receiver):
    def __init__(self, profile: "Plausibility") -> None:
        super().__init__(profile)
        self.histories = Memory(HISTORY)

    def _features(self, records: pl.DataFrame, times: np.ndarray, keys: np.ndarray) -> np.ndarray:
        steps = super()._features(records, times, keys)
        windows = np.empty((len(records), WINDOW * STEP), np.float32)
        done = 0
        while done < len(records):
            self.histories.make_room(times[done])
            done += slide_windows(
                times[done:], keys[done:], steps[done:], self.histories.table, windows[done:]
            )
        return windows

    def _steps(self, features: np.ndarray) -> np.ndarray:
        return features[:, -STEP:]
