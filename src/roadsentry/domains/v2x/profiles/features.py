"""Features for beacons: the plausibility checks of one beacon, or windows of the last ten."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
from numba import njit

from roadsentry.domains.changes import differ
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Description, Explanation, Figure, IncidentContext, Series
from roadsentry.domains.options import Options
from roadsentry.domains.v2x.beacons import CLAIMS, MEMORY_SECONDS, claims_of, usual_interval
from roadsentry.domains.v2x.profiles import checks, evidence
from roadsentry.domains.v2x.profiles.memory import Memory, entry_type, recall
from roadsentry.domains.v2x.profiles.neighbours import empty_ring
from roadsentry.domains.v2x.profiles.plausibility import CONTENT, TRACK, score_outcomes
from roadsentry.domains.v2x.profiles.roads import RoadMap
from roadsentry.domains.v2x.profiles.shift import (
    LEAST_STEPS,
    NEARLY_ALL,
    SHARES,
    other_map,
    other_traffic,
)
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL

WINDOW = 10  # beacons, as in the sequence paper
STEP = len(checks.STEP_NAMES)
HISTORY = entry_type(("steps", "f4", (WINDOW * STEP,)))
MAP_FOLDS = 5


class V2xOptions(Options):
    """The settings of a data set of beacons.

    Parameters
    ----------
    group_by
        What a track of beacons follows. A receiver knows only pseudonyms, and most papers follow
        the true sender.
    """

    group_by: Literal["pseudonym", "sender"] = "pseudonym"


@dataclass(frozen=True)
class Plausibility(Profile, kind="v2x-plausibility"):
    roads: RoadMap
    interval: float
    top_speed: float
    group_by: str

    def __post_init__(self) -> None:
        V2xOptions.model_validate({"group_by": self.group_by})
        if not self.interval > 0:
            raise ValueError("the interval between beacons must be positive")

    @classmethod
    def learn(cls, records: pl.DataFrame, options: V2xOptions) -> Self:
        honest = _honest(records)
        return cls._knowing(RoadMap.driven_by(claims_of(honest)), honest, options)

    @classmethod
    def _knowing(cls, roads: RoadMap, honest: pl.DataFrame, options: V2xOptions) -> Self:
        speeds = np.hypot(honest["spdx"].to_numpy(), honest["spdy"].to_numpy())
        top_speed = float(np.quantile(speeds, 0.999))
        return cls(roads, usual_interval(honest), top_speed, options.group_by)

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: V2xOptions
    ) -> tuple[Self, np.ndarray]:
        """A training vehicle is measured against a map that it did not help to draw.

        On its own map every honest vehicle is exactly on the road, which no new one will be.
        """
        folds = np.where(learn, records["unit"].to_numpy() % MAP_FOLDS, MAP_FOLDS)
        honest = _honest(records.select("time", "sender", "label", "spdx", "spdy").filter(learn))
        normal, claims = records["label"].eq_missing(NORMAL).to_numpy(), claims_of(records)
        maps = [RoadMap.driven_by(claims[normal & (folds == k)]) for k in range(MAP_FOLDS)]
        distances = np.full((len(records), 2), np.inf)
        for k, roads in enumerate(maps):
            np.minimum(
                distances, roads.distances(claims), out=distances, where=(folds != k)[:, None]
            )
        del claims
        profile = cls._knowing(RoadMap.joining(maps), honest, options)
        return profile, profile.extract(records.with_columns(road_distances=distances), keep)

    @property
    def names(self) -> list[str]:
        return checks.NAMES

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        ids = ["senderPseudo"] + ["sender"] * (self.group_by == "sender")
        return {name: "text" if name in ids else "number" for name in ("sendTime", *ids, *CLAIMS)}

    def describe(self) -> Description:
        return evidence.describe(self.roads, self.interval, self.top_speed)

    def changes_since(self, old: Self) -> Iterator[str]:
        if differ(was := old.interval, now := self.interval):
            yield f"Beacons come every {now:.3g} s, where it was every {was:.3g} s"
        if differ(was := old.top_speed, now := self.top_speed):
            yield f"The top speed is {now:.3g} m/s, where it was {was:.3g} m/s"

    def tracker(self) -> Tracker:
        return Receiver(self)


@dataclass(frozen=True)
class Sequences(Plausibility, kind="v2x-sequences"):
    """A row is the last `WINDOW` beacons of a track, oldest first, with zeros before its start."""

    @property
    def names(self) -> list[str]:
        return [f"{name}[{step}]" for step in range(1 - WINDOW, 1) for name in checks.STEP_NAMES]

    def tracker(self) -> Tracker:
        return WindowReceiver(self)


def _honest(records: pl.DataFrame) -> pl.DataFrame:
    honest = records.filter(pl.col("label") == NORMAL)
    if honest.is_empty():
        raise DataError(
            "No beacon in the training part is labelled normal, so the roads cannot be learned. "
            "Add honest traffic (class 0), or use --clean if the recording holds nothing else."
        )
    return honest


def _keys(names: pl.Series) -> np.ndarray:
    """Python's hash, since a call to that of Polars costs more than all checks of a few beacons."""
    return np.fromiter(map(hash, names.to_list()), np.int64, len(names))


class Receiver(Tracker):
    """A roadside unit that hears every beacon of a recording."""

    def __init__(self, profile: Plausibility) -> None:
        self.profile = profile
        self.tracks, self.contents = Memory(TRACK), Memory(CONTENT)
        self.ring, self.heads = empty_ring()
        self.shares = np.zeros(1, SHARES)
        self.beacons = self.followed = 0  # all, and those of a pseudonym that was heard before
        reading = np.zeros(1, checks.READING)
        self.scratch = reading, reading.view(float)

    def update(self, records: pl.DataFrame) -> np.ndarray:
        times = records.get_column("time").to_numpy(writable=True)
        if (times[1:] < times[:-1]).any():
            # Files arrive sorted. A caller's table may list one vehicle after another.
            order = np.argsort(times, kind="stable")
            return self.update(records[order])[np.argsort(order)]
        return self._features(records, times, _keys(records.get_column(self.profile.group_by)))

    def _features(self, records: pl.DataFrame, times: np.ndarray, keys: np.ndarray) -> np.ndarray:
        profile, tracks, contents = self.profile, self.tracks, self.contents
        claims = claims_of(records)
        pseudonyms = keys if profile.group_by == "pseudonym" else _keys(records["pseudonym"])
        cross_fitted = records.get_column("road_distances", default=None)
        distances = (
            profile.roads.distances(claims)
            if cross_fitted is None
            else cross_fitted.to_numpy(writable=True)
        )
        features = np.empty((len(records), len(checks.NAMES)), np.float32)
        done = 0
        while done < len(records):
            tracks.make_room(times[done])
            contents.make_room(times[done])
            done = score_outcomes(
                done,
                (times, keys, pseudonyms, claims, distances),
                (tracks.entries, tracks.room, contents.entries, contents.room),
                (self.ring, self.heads, self.shares),
                (float(profile.interval), float(profile.top_speed)),
                self.scratch,
                features,
            )
        self.beacons += len(features)
        self.followed += int(np.count_nonzero(features[:, checks.NAMES.index("history")]))
        return features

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
        features = self._steps(features)
        history, changed = map(checks.STEP_NAMES.index, ("history", "new_pseudonym"))
        return (features[:, history] == 0) | (features[:, changed] > 0)

    def without_context(self) -> str | None:
        if self.followed >= (1 - NEARLY_ALL) * self.beacons or self.mismatch():
            return None
        return (
            "a beacon is judged by the earlier ones of its pseudonym, and nearly none has any. "
            "Give ten seconds of traffic or more, with times in seconds, in one piece or from one "
            "source."
        )

    def mismatch(self) -> str | None:
        shares, profile = self.shares[0], self.profile
        if not self.followed and self.beacons >= LEAST_STEPS:
            return f"No pseudonym is heard twice in {MEMORY_SECONDS:.0f} s. Are times in seconds?"
        return other_traffic(shares, profile.interval, profile.top_speed) or other_map(shares)


class WindowReceiver(Receiver):
    def __init__(self, profile: Plausibility) -> None:
        super().__init__(profile)
        self.histories = Memory(HISTORY)

    def _features(self, records: pl.DataFrame, times: np.ndarray, keys: np.ndarray) -> np.ndarray:
        steps, histories = super()._features(records, times, keys), self.histories
        windows = np.empty((len(records), WINDOW * STEP), np.float32)
        done = 0
        while done < len(records):
            histories.make_room(times[done])
            done = _slide(done, times, keys, steps, histories.entries, histories.room, windows)
        return windows

    def _steps(self, features: np.ndarray) -> np.ndarray:
        return features[:, -STEP:]


@njit(cache=True, nogil=True)
def _slide(
    start: int,
    times: np.ndarray,
    keys: np.ndarray,
    steps: np.ndarray,
    histories: np.ndarray,
    room: np.ndarray,
    windows: np.ndarray,
) -> int:
    kept = (WINDOW - 1) * STEP
    for i in range(start, len(times)):
        if not room[0]:
            return i
        place, known = recall(histories, room, keys[i], times[i])
        history = histories[place]
        for k in range(kept):
            windows[i, k] = history.steps[k + STEP] if known else 0.0
        for k in range(STEP):
            windows[i, kept + k] = steps[i, k]
        for k in range(kept + STEP):
            history.steps[k] = windows[i, k]
        history.time = times[i]
    return len(times)
