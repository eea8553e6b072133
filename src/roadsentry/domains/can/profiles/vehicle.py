"""The profile of a vehicle: each of its buses, its DBC file and its owner's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.profiles.changes import vehicle_changes
from roadsentry.domains.can.profiles.checks.policy import Numbers, Policy, default_numbers
from roadsentry.domains.can.profiles.checks.table import BY_NAME
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.description import describe
from roadsentry.domains.can.profiles.learning.bus import Normal, learn_bus
from roadsentry.domains.can.profiles.learning.calibration import Trial, calibrated, try_on
from roadsentry.domains.can.profiles.learning.curve import learning_curve
from roadsentry.domains.can.profiles.learning.signal_limits import with_signal_limits
from roadsentry.domains.can.profiles.learning.timing import BETWEEN_RECORDINGS
from roadsentry.domains.can.profiles.observing.features import NAMES, F
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.protocols.j1939 import is_j1939
from roadsentry.domains.can.profiles.rules import Rules, apply_rules, check_rules
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.tracker import BusTracker
from roadsentry.domains.can.reader.frames import TABLE_COLUMNS
from roadsentry.domains.can.traffic import (
    Frames,
    has_times,
    keys_of,
    spell_id,
    tails_of,
    traffic_of,
)
from roadsentry.domains.contracts.profile import HeldOut, Profile
from roadsentry.domains.datasets import IS_MARKED, recordings_of
from roadsentry.domains.evidence import Description
from roadsentry.domains.held_out import FOLDS, extract_held_out
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL

MOST_FRAMES = 3_000_000  # learned from; half an hour of a busy bus


@dataclass
class VehicleProfile(Profile, kind="can.vehicle"):
    """`numbers` are the checks' own. `model_features` are those that its model was fitted on."""

    failed_check: ClassVar[int | None] = F.FAILED_CHECK
    learns_from_stretches: ClassVar[bool] = True
    checks: ClassVar[tuple[str, ...]] = tuple(BY_NAME)

    buses: list[BusProfile]
    database: Database = field(default_factory=Database)
    rules: dict[str, Any] = field(default_factory=dict)
    numbers: Numbers = field(default_factory=default_numbers)
    tolerances: dict[str, float] = field(default_factory=TOLERANCES.copy)
    model_features: list[str] = field(default_factory=NAMES.copy)
    curve: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.buses:
            raise ValueError("a CAN profile lacks its buses")
        self._policy = Policy(self.numbers, self.tolerances, Rules(**self.rules))
        for bus in self.buses:
            self._policy.limits(bus)  # which must name its own ids
        self._held_out: list[tuple[Profile, pl.DataFrame]] = []

    def for_model(self, features: np.ndarray) -> np.ndarray:
        """A feature that this version no longer has is 0."""
        if self.model_features == NAMES:
            return features
        own = np.zeros((len(features), len(self.model_features)), np.float32)
        for column, name in enumerate(self.model_features):
            if name in NAMES:
                own[:, column] = features[:, NAMES.index(name)]
        return own

    @classmethod
    def learn(cls, records: pl.DataFrame, options: CanOptions | None) -> Self:
        every = np.ones(len(records), bool)
        records = records.with_columns(part=pl.lit("train"))
        return cls.learn_and_extract(records, every, ~every, options)[0]

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: CanOptions | None
    ) -> tuple[Self, np.ndarray]:
        """Each quarter of the data is watched with a profile of the other three.

        Against a profile of themselves, frames never show a new step or a bit that moves for the
        first time. Limits set that way would be wrong on the next drive, and so would a model.
        """
        options = options or CanOptions()
        database, rules = options.database(), options.rules
        genuine = _genuine(records.filter(learn))
        clean = _genuine(records.filter(pl.Series(learn) | (records["part"] == "validation")))
        for _, frames in genuine.group_by("bus", maintain_order=True):
            if is_j1939(keys := keys_of(frames)):
                database = database.with_standard_signals(np.unique(keys).tolist())
        buses = _learn_buses(genuine, database)
        folds = {}
        for quarter, held_out in enumerate(_quarters(clean)):
            is_inside = pl.col("unit").is_in(held_out["unit"].unique().implode()) & ~IS_MARKED
            others = genuine.filter(~is_inside)
            # A fold that holds most of a bus leaves too little of it to stand for the whole.
            if len(others) * 3 > len(genuine) and others["bus"].n_unique() >= len(buses):
                own = _learn_buses(others, database)
                folds[quarter] = _Fold.of(own, held_out, options, database, True)
        whole = _Fold.of(buses, clean, options, database, is_held_out=False)
        stated = rules.model_dump(mode="json", exclude_defaults=True)
        every = [whole, *folds.values()]
        check_rules(buses, rules, database)
        ruled = apply_rules(whole.calibrated_by(every), rules, database)
        profile = cls(ruled, database, stated, curve=learning_curve(genuine, buses[0].timed))
        for fold in folds.values():
            own = fold.calibrated_by([other for other in folds.values() if other is not fold])
            stand_in = cls(apply_rules(own, rules, database), database, stated)
            profile._held_out.append((stand_in, fold.records))
        return profile, extract_held_out(profile, profile._held_out, records, keep)

    @property
    def names(self) -> list[str]:
        return NAMES

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        return dict(TABLE_COLUMNS)

    @property
    def least_records(self) -> int | None:
        return self._policy.rules.incident_frames

    def held_out(self) -> HeldOut:
        return self._held_out

    def with_limit_factor(self, factor: float, of_held_out: Sequence[float] = ()) -> Self:
        moved = replace(self, tolerances=self.tolerances | {"limit_factor": factor})
        for (profile, clean), own in zip(self._held_out, of_held_out, strict=False):
            moved._held_out.append((profile.with_limit_factor(own), clean))
        return moved

    def tracker(self) -> BusTracker:
        return BusTracker(self.buses, self._policy, self.database)

    def changes_since(self, old: Self) -> Iterator[str]:
        return vehicle_changes(old.buses, self.buses)

    def describe(self) -> Description:
        return describe(self.buses, self._policy, self.database, self.curve)

    def subject(self, text: str | int) -> str:
        return spell_id(text, {key for bus in self.buses for key in bus.messages["key"].tolist()})


@dataclass
class _Fold:
    """Profiles of a vehicle's buses, clean `records`, and by bus, what those showed under them."""

    buses: list[BusProfile]
    records: pl.DataFrame
    trials: dict[str, list[Trial]]

    @classmethod
    def of(
        cls,
        buses: list[BusProfile],
        records: pl.DataFrame,
        options: CanOptions,
        database: Database,
        is_held_out: bool,
    ) -> Self:
        policy = Policy({}, {}, options.rules)
        trials = {
            bus.name: [
                try_on(bus, frames, policy, database, is_held_out)
                for frames in _frames(records, bus)
            ]
            for bus in buses
        }
        return cls(buses, records, trials)

    def calibrated_by(self, folds: list[Self]) -> list[BusProfile]:
        return [
            calibrated(bus, [trial for fold in folds for trial in fold.trials.get(bus.name, ())])
            for bus in self.buses
        ]


def _quarters(clean: pl.DataFrame) -> list[pl.DataFrame]:
    """Unbroken stretches, cut between blocks, or between drives where those are the units.

    What is marked false is no news to any profile, or every limit would rise for it.
    """
    frames = clean.filter(~IS_MARKED)
    block = pl.struct("recording", "unit").rle_id()
    places = frames.select(block=block, row=pl.int_range(pl.len())).select(
        quarter=pl.col("row").mean().over("block") * FOLDS // len(frames)
    )
    return frames.with_columns(places).partition_by("quarter", include_key=False)


def _learn_buses(genuine: pl.DataFrame, database: Database) -> list[BusProfile]:
    recordings = [recording for _, recording in recordings_of(genuine)]
    timed = [recording for recording in recordings if has_times(recording)]
    # Timing is learned on one clock, so recordings without times count only if most lack them.
    is_timed = sum(map(len, timed)) * 2 >= len(genuine)
    recordings = timed if is_timed else recordings
    names = sorted({name for recording in recordings for name in recording["bus"].unique()})
    buses = [
        learn_bus(name, _joined(recordings, name, is_timed), is_timed, database) for name in names
    ]
    return [with_signal_limits(bus, _frames(genuine, bus)) for bus in buses]


def _joined(recordings: list[pl.DataFrame], bus: str, timed: bool) -> Normal:
    """One bus's frames on its own clock, one recording after another."""
    pieces, counted, frames = [], [], []
    for recording in recordings:
        if (own := (recording["bus"] == bus).to_numpy()).any():
            frames.append(recording.filter(own))
            ticks = traffic_of(recording, timed=False)[own]
            pieces.append(traffic_of(frames[-1]) if timed else ticks.copy())
            counted.append(ticks["time"].copy())
            if len(pieces) > 1:
                pieces[-1]["time"] += pieces[-2]["time"][-1] + BETWEEN_RECORDINGS
                counted[-1] += counted[-2][-1] + BETWEEN_RECORDINGS
    whole = pl.concat(frames)
    marked = whole.select(IS_MARKED).to_series().to_numpy()
    return Normal(np.concatenate(pieces), tails_of(whole), np.concatenate(counted), marked)


def _frames(records: pl.DataFrame, bus: BusProfile) -> Iterator[Frames]:
    for _, recording in recordings_of(records):
        own = (recording["bus"] == bus.name).to_numpy()
        if own.any() and (has_times(recording) or not bus.timed):
            times = (
                recording["time"].to_numpy() if bus.timed else traffic_of(recording, False)["time"]
            )
            yield Frames.of(recording, times).take(own)


def _genuine(records: pl.DataFrame) -> pl.DataFrame:
    """The normal frames, with a stretch that files share once: from the one that holds most of it.

    Drives that are only alike here and there, as idle ones are, share units and are kept whole.
    """
    normal = records.filter(~pl.col("injected"), pl.col("label").eq(NORMAL).fill_null(True))
    if normal.is_empty():
        raise DataError(
            "The training data holds no normal frame, so there is no vehicle to learn. "
            "Add a recording of ordinary driving."
        )
    copies = normal.group_by("unit", "recording", maintain_order=True).agg(
        pl.len(), used=1 - pl.col("context_only").mean()
    )
    # A unit that only gives context in every recording repeats a stretch that is on another side.
    own = copies.filter(pl.col("used").max().over("unit") >= min(0.5, max(copies["used"])))
    attacked = records.filter(pl.col("label") != NORMAL)["recording"].unique().implode()
    used = pl.max_horizontal("used", pl.col("used").mean().over("recording"))
    is_own = (used >= 0.5) & ~pl.col("recording").is_in(attacked)
    fullest = own.sort("len", descending=True, maintain_order=True)
    kept = fullest.filter(pl.col("unit").is_first_distinct() | is_own)
    chosen = kept.sort(~IS_MARKED, "unit", maintain_order=True).filter(
        pl.col("len").cum_sum() - pl.col("len") < MOST_FRAMES
    )
    return normal.join(chosen, on=["unit", "recording"], how="semi", maintain_order="left")
