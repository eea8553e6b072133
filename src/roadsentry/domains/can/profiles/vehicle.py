"""The profile of a vehicle: each of its buses, its DBC file and its owner's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import spell_id
from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.profiles.changes import vehicle_changes
from roadsentry.domains.can.profiles.checks.policy import Numbers, Policy, default_numbers
from roadsentry.domains.can.profiles.checks.table import BY_NAME
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.description import describe
from roadsentry.domains.can.profiles.learning.vehicle import learn_vehicle
from roadsentry.domains.can.profiles.observing.features import NAMES, F
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.rules import Rules
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.tracker import BusTracker
from roadsentry.domains.can.reader.frames import TABLE_COLUMNS
from roadsentry.domains.contracts.profile import HeldOut, Profile
from roadsentry.domains.evidence import Description
from roadsentry.domains.held_out import extract_held_out


@dataclass
class VehicleProfile(Profile, kind="can.vehicle"):
    """`numbers` are the checks' limits and other settings, as they were when it was learned.

    `model_features` names the features that its model was fitted on, which another version of
    Roadsentry may have computed.
    """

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
            self._policy.limits(bus)  # It raises for a limit of an id that the bus lacks.
        self._held_out: list[tuple[Profile, pl.DataFrame]] = []

    def for_model(self, features: np.ndarray) -> np.ndarray:
        """A feature that this version no longer has is 0."""
        if self.model_features == NAMES:
            return features
        columns = np.zeros((len(features), len(self.model_features)), np.float32)
        for column, name in enumerate(self.model_features):
            if name in NAMES:
                columns[:, column] = features[:, NAMES.index(name)]
        return columns

    @classmethod
    def learn(cls, records: pl.DataFrame, options: CanOptions | None) -> Self:
        every_row = np.ones(len(records), bool)
        records = records.with_columns(part=pl.lit("train"))
        return cls.learn_and_extract(records, learn=every_row, keep=~every_row, options=options)[0]

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: CanOptions | None
    ) -> tuple[Self, np.ndarray]:
        """A frame gets its features from the profile of the fold that held it out."""
        options = options or CanOptions()
        learned = learn_vehicle(records, learn, options.database(), options.rules)
        rules = options.rules.model_dump(mode="json", exclude_defaults=True)
        profile = cls(learned.buses, learned.database, rules, curve=learned.curve)
        for fold in learned.folds:
            fold_profile = cls(fold.buses, learned.database, rules)
            profile._held_out.append((fold_profile, fold.held_out))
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
        for (fold_profile, clean), fold_factor in zip(self._held_out, of_held_out, strict=False):
            moved._held_out.append((fold_profile.with_limit_factor(fold_factor), clean))
        return moved

    def tracker(self) -> BusTracker:
        return BusTracker(self.buses, self._policy, self.database)

    def changes_since(self, old: Self) -> Iterator[str]:
        return vehicle_changes(old.buses, self.buses)

    def describe(self) -> Description:
        return describe(self.buses, self._policy, self.database, self.curve)

    def subject(self, text: str | int) -> str:
        return spell_id(text, {key for bus in self.buses for key in bus.messages["key"].tolist()})
