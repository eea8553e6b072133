"""The in-vehicle bus. A record is a frame."""

from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from roadsentry.domains.can import (
    augmentation,
    combining,
    formats,
    frames,
    injection,
    migration,  # noqa: F401 - it makes the parts of older bundles known
    simulation,
    splitting,
)
from roadsentry.domains.can.attacks import ATTACKS
from roadsentry.domains.can.dbc import Database
from roadsentry.domains.can.formats.writing import spell_candump, spell_data, spell_id
from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.profile import VehicleProfile
from roadsentry.domains.can.protocols.j1939 import is_j1939
from roadsentry.domains.can.raw import RawProfile
from roadsentry.domains.can.scenarios import Aim, BusScenario
from roadsentry.domains.can.tables import BusProfile
from roadsentry.domains.can.traffic import REMOTE, has_times, keys_of, name_of
from roadsentry.domains.contract import Domain, IncidentRule, Profile, Scenario
from roadsentry.reading.delimited import plain_name
from roadsentry.reading.recordings import Format


class Can(Domain):
    name = "can"
    noun = "frame"
    formats = formats.FORMATS
    own_fields = frozenset({"id", "data", "length", "bus"})
    profiles: ClassVar[dict[str, type[Profile]]] = {"default": VehicleProfile, "raw": RawProfile}
    options = CanOptions
    false_alarm_ceiling = 0.002
    incident_rule = IncidentRule(
        quiet_seconds=2.0,
        quiet_records=4000,
        least_records=8,
        # One fuzzing attack hits any id.
        burst_seconds=2.0,
    )
    injections = tuple(ATTACKS)
    injection_records = 250_000
    silences = ("suspension",)

    @property
    def table_format(self) -> Format:
        return next(format for format in self.formats if format.name == "can-csv")

    def without_attacks(self) -> Domain:
        return CleanCan()

    def preview(self, records: pl.DataFrame) -> pl.DataFrame:
        data = pl.when("remote").then(pl.lit("R")).otherwise(spell_data(" "))
        return records.select("line", "time", "bus", id="0x" + spell_id(), data=data, label="label")

    def tally(self, records: pl.DataFrame) -> dict[str, pl.Series]:
        distinct = records.select("id", "extended").unique()
        ids = distinct.select("0x" + spell_id()).to_series()
        return {"ids": ids, "buses": records["bus"].unique().cast(pl.String)}

    def combine(
        self, recordings: list[pl.DataFrame], options: CanOptions
    ) -> tuple[pl.DataFrame, list[str]]:
        records, notes = combining.combine(recordings)
        if options.dbc:
            notes += combining.disagreements(
                options.database(), records, is_j1939(keys_of(records))
            )
        return records, notes

    def attachments(self, options: CanOptions) -> list[Path]:
        return [options.dbc] if options.dbc else []

    def units(self, records: pl.DataFrame, options: CanOptions) -> np.ndarray:
        return splitting.units(records, options.unit)

    def spare(self, records: pl.DataFrame, options: CanOptions) -> np.ndarray:
        return splitting.spare(records)

    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        return frames.from_table(table)

    def cell_as_text(self, column: str, value: Any) -> str:
        is_id = plain_name(column) == "id" and isinstance(value, Real) and value % 1 == 0
        return f"0x{int(value):X}" if is_id else str(value)

    def subjects(self, records: pl.DataFrame) -> pl.Series:
        distinct = np.unique(keys := keys_of(records) & ~np.uint32(REMOTE))
        names = [name_of(key) for key in distinct.tolist()]
        return pl.Series(names, dtype=pl.Enum(names))[distinct.searchsorted(keys)]

    def victims(self, records: pl.DataFrame) -> np.ndarray:
        return keys_of(records)

    def threads(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        # By bus alone, since the frames of one attack resemble several classes.
        return records["bus"]

    def scopes(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        return self.threads(records, labels)

    def targets(self, records: pl.DataFrame, subjects: pl.Series) -> pl.Series:
        return subjects

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        return {"bus": (scope if records is None else records["bus"][0]) or None}

    def as_clip(self, records: pl.DataFrame) -> tuple[str, bytes, bytes]:
        if not has_times(records):
            return super().as_clip(records)
        lines = records.with_columns(pl.col("time").forward_fill()).select(spell_candump())
        return ".log", b"", lines.write_csv(include_header=False, quote_style="never").encode()

    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        return "car-hacking", format_name == "car-hacking"

    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        profile = RawProfile()
        raw = pl.from_numpy(profile.extract(records, np.ones(len(records), bool)), profile.names)
        return raw.hstack(records.select("label", pl.col("length").cast(pl.Float32), **extra))

    def compile_readers(self) -> None:
        formats.compile_readers()

    def simulate(self, folder: Path, seed: int, scale: float) -> None:
        simulation.simulate(folder, seed, scale)

    def inject(
        self,
        records: pl.DataFrame,
        kinds: Sequence[str],
        rng: np.random.Generator,
        profile: Profile | None = None,
    ) -> pl.DataFrame:
        return injection.inject(records, kinds, rng, _learned_buses(profile))

    def scenario(
        self, attacks: list[Any], dbc: Path | None, profile: Profile | None = None
    ) -> Scenario:
        aims = TypeAdapter(list[Aim]).validate_python(attacks)
        database = profile.database if isinstance(profile, VehicleProfile) else Database()
        return BusScenario(aims, Database.load(dbc) if dbc else database, _learned_buses(profile))

    def write(self, records: pl.DataFrame | pl.LazyFrame, path: Path, note: str = "") -> None:
        formats.write(records, path, note)

    def augment(
        self, records: pl.DataFrame, rng: np.random.Generator, options: CanOptions
    ) -> tuple[pl.DataFrame, list[str]]:
        return augmentation.augment(records, rng)


def _learned_buses(profile: Profile | None) -> list[BusProfile]:
    return profile.buses if isinstance(profile, VehicleProfile) else []


class CleanCan(Can):
    """The checks raise the incidents whatever the recipe, and this one gives the best verdicts."""

    recipes = ("boosted",)
