"""The profile of a vehicle: the habits of each of its buses."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from roadsentry.domains.can.context.features import NAMES
from roadsentry.domains.can.context.habits import Habits
from roadsentry.domains.can.context.learning import learn_habits
from roadsentry.domains.can.context.tracker import ContextTracker
from roadsentry.domains.can.frames import TABLE_COLUMNS
from roadsentry.domains.can.traffic import groups, has_times, traffic_of
from roadsentry.domains.contract import Profile, recordings_of
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL

FOLDS = 4
MOST_FRAMES = 3_000_000  # learned from; half an hour of a busy bus
BETWEEN_RECORDINGS = 100.0  # seconds, so that no gap from one to the next looks like a period


@dataclass
class ContextProfile(Profile, kind="can-context"):
    buses: list[Habits]

    def __post_init__(self) -> None:
        if not self.buses:
            raise ValueError("a CAN profile has no bus")

    @classmethod
    def learn(cls, records: pl.DataFrame, options: Any) -> Self:
        return cls._of(_genuine(records))

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: Any
    ) -> tuple[Self, np.ndarray]:
        """Each quarter of the data gets its features from a profile of the other three.

        Against a profile of themselves, frames never show a new step or a bit that moves for the
        first time. A model would learn that only attacks do, and be wrong on the next drive.
        """
        genuine = _genuine(records.filter(learn))
        profile = cls._of(genuine)
        units = records["unit"].unique(maintain_order=True)
        quarters = np.arange(len(units)) * FOLDS // len(units)
        folds = records["unit"].replace_strict(units, quarters).to_numpy()
        features = np.empty((keep.sum(), len(NAMES)), np.float32)
        for fold in np.unique(folds[keep]):
            others = genuine.filter(pl.col("unit").is_in(units.filter(quarters != fold).implode()))
            # A fold that holds most of a bus leaves too little of it to stand for the whole.
            enough = len(others) * 3 > len(genuine) and _buses(others) == _buses(genuine)
            stand_in = cls._of(others) if enough else profile
            features[folds[keep] == fold] = stand_in.extract(records, keep & (folds == fold))
        return profile, features

    @classmethod
    def _of(cls, genuine: pl.DataFrame) -> Self:
        recordings = [recording for _, recording in recordings_of(genuine)]
        timed = [recording for recording in recordings if has_times(recording)]
        # Timing is learned on one clock, so recordings without times count only if most lack them.
        is_timed = sum(map(len, timed)) * 2 >= len(genuine)
        recordings = timed if is_timed else recordings
        traffic, counted = _joined(recordings, is_timed), _joined(recordings, False)["time"]
        names = pl.concat(recording["bus"] for recording in recordings)
        buses = [
            learn_habits(names[int(rows[0])], traffic[rows], counted[rows], is_timed)
            for _, rows in groups(names.to_physical().to_numpy())
        ]
        return cls(sorted(buses, key=lambda bus: bus.name))

    @property
    def names(self) -> list[str]:
        return NAMES

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        return dict(TABLE_COLUMNS)

    def tracker(self) -> ContextTracker:
        return ContextTracker(self.buses)


def _genuine(records: pl.DataFrame) -> pl.DataFrame:
    """The normal frames of each unit, once: from the recording that holds most of them."""
    normal = records.filter(~pl.col("injected"), pl.col("label").eq(NORMAL).fill_null(True))
    if normal.is_empty():
        raise DataError(
            "The training data holds no normal frame, so there is no vehicle to learn. "
            "Add a recording of ordinary driving."
        )
    copies = normal.group_by("unit", "recording", maintain_order=True).agg(
        pl.len(), used=1 - pl.col("spare").mean()
    )
    # A unit that is spare in every recording repeats a stretch that is on another side.
    own = copies.filter(pl.col("used").max().over("unit") >= min(0.5, max(copies["used"])))
    fullest = own.sort("len", descending=True, maintain_order=True).unique("unit", keep="first")
    chosen = fullest.sort("unit").filter(pl.col("len").cum_sum() - pl.col("len") < MOST_FRAMES)
    return normal.join(chosen, on=["unit", "recording"], how="semi", maintain_order="left")


def _buses(records: pl.DataFrame) -> set[str]:
    return set(records["bus"].unique())


def _joined(recordings: list[pl.DataFrame], timed: bool) -> np.ndarray:
    pieces, start = [], 0.0
    for recording in recordings:
        pieces.append(traffic_of(recording, timed))
        pieces[-1]["time"] += start
        start = pieces[-1]["time"][-1] + BETWEEN_RECORDINGS
    return np.concatenate(pieces)
