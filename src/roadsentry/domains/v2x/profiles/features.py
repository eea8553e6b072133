"""Features for beacons: the plausibility checks of one beacon, or windows of the last ten."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl

from roadsentry.domains.changes import differ
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Description
from roadsentry.domains.v2x.beacons import CLAIMS, claims_of, usual_interval
from roadsentry.domains.v2x.options import V2xOptions
from roadsentry.domains.v2x.profiles import checks, evidence
from roadsentry.domains.v2x.profiles.receiver import Receiver, WindowReceiver
from roadsentry.domains.v2x.profiles.roads import RoadMap
from roadsentry.domains.v2x.profiles.windows import WINDOW
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL

MAP_FOLDS = 5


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
        return cls._with_roads(RoadMap.driven_by(claims_of(honest)), honest, options)

    @classmethod
    def _with_roads(cls, roads: RoadMap, honest: pl.DataFrame, options: V2xOptions) -> Self:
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
        normal = records["label"].eq_missing(NORMAL).to_numpy()
        claims = claims_of(records)
        maps = [RoadMap.driven_by(claims[normal & (folds == fold)]) for fold in range(MAP_FOLDS)]
        distances = np.full((len(records), 2), np.inf)
        for fold, roads in enumerate(maps):
            of_other_folds = (folds != fold)[:, None]
            np.minimum(distances, roads.distances(claims), out=distances, where=of_other_folds)
        del claims
        profile = cls._with_roads(RoadMap.joining(maps), honest, options)
        return profile, profile.extract(records.with_columns(road_distances=distances), keep)

    @property
    def names(self) -> list[str]:
        return checks.NAMES

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        ids = ["senderPseudo", "sender"] if self.group_by == "sender" else ["senderPseudo"]
        return {name: "text" if name in ids else "number" for name in ("sendTime", *ids, *CLAIMS)}

    def describe(self) -> Description:
        return evidence.describe(self.roads, self.interval, self.top_speed)

    def changes_since(self, old: Self) -> Iterator[str]:
        if differ(old.interval, self.interval):
            yield (
                f"Beacons come every {self.interval:.3g} s, where it was every {old.interval:.3g} s"
            )
        if differ(old.top_speed, self.top_speed):
            yield f"The top speed is {self.top_speed:.3g} m/s, where it was {old.top_speed:.3g} m/s"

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
