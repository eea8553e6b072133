"""Attacks on a recorded bus. They exist in files, and nothing is ever transmitted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from roadsentry.domains.can.injector import augmentation, injection
from roadsentry.domains.can.injector.attacks import ATTACKS
from roadsentry.domains.can.injector.scenarios import Aim, BusScenario
from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.vehicle import VehicleProfile
from roadsentry.domains.can.reader import writing
from roadsentry.domains.contracts.injector import Injector, Scenario
from roadsentry.domains.contracts.profile import Profile


class CanInjector(Injector):
    kinds = tuple(ATTACKS)
    piece_records = 250_000

    def inject(
        self,
        records: pl.DataFrame,
        kinds: Sequence[str],
        rng: np.random.Generator,
        profile: Profile | None = None,
    ) -> pl.DataFrame:
        return injection.inject(records, kinds, rng, _learned_buses(profile))

    def augment(
        self, records: pl.DataFrame, rng: np.random.Generator, options: CanOptions
    ) -> tuple[pl.DataFrame, list[str]]:
        return augmentation.augment(records, rng)

    def write(self, records: pl.DataFrame | pl.LazyFrame, path: Path, note: str = "") -> None:
        writing.write(records, path, note)

    def scenario(
        self, attacks: list[Any], dbc: Path | None, profile: Profile | None = None
    ) -> Scenario:
        aims = TypeAdapter(list[Aim]).validate_python(attacks)
        database = profile.database if isinstance(profile, VehicleProfile) else Database()
        return BusScenario(aims, Database.load(dbc) if dbc else database, _learned_buses(profile))


def _learned_buses(profile: Profile | None) -> list[BusProfile]:
    return profile.buses if isinstance(profile, VehicleProfile) else []
