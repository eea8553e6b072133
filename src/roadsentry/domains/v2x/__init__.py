"""V2X: the beacons that a roadside unit hears, and the misbehaviours of VeReMi Extension."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from roadsentry.domains.contract import Domain, IncidentRule, Profile
from roadsentry.domains.hashing import digest
from roadsentry.domains.v2x import flat, injection, sample
from roadsentry.domains.v2x.beacons import CLAIMS, SPEED, usual_interval
from roadsentry.domains.v2x.classes import FAULTS, MISBEHAVIOURS, SYBILS
from roadsentry.domains.v2x.logs import LOGS
from roadsentry.domains.v2x.profiles import Plausibility, Sequences, V2xOptions
from roadsentry.domains.v2x.sumo import SUMO
from roadsentry.domains.v2x.windows import windows
from roadsentry.reading.recordings import NORMAL, UNKNOWN, Recording


class V2x(Domain):
    name = "v2x"
    noun = "beacon"
    formats = (LOGS, SUMO, flat.FLAT)
    own_fields = frozenset({"sender", "pseudonym", *CLAIMS})
    profiles: ClassVar[dict[str, type[Profile]]] = {"default": Plausibility, "sequence": Sequences}
    options = V2xOptions
    recipes = ("boosted", "cascade", "dfsenet", "forest", "fscb", "cnn", "lstm", "cnn-lstm")
    # One honest vehicle on an unknown street can be half a percent of a validation part.
    false_alarm_ceiling = 0.01
    incident_rule = IncidentRule(
        quiet_seconds=15.0,
        quiet_records=1000,
        least_records=4,
        # A Sybil may take a new pseudonym for each beacon, and sends one a second or more.
        burst_seconds=1.5,
        burst_after=4,
        burst_keeps=False,
    )
    injections = MISBEHAVIOURS
    leaked_identifiers = ("pseudonym",)

    def family(self, label: str) -> str:
        if label in (NORMAL, UNKNOWN, "fault"):
            return label
        return "fault" if label in FAULTS else "attack"

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        return {"family": self.family(label)}

    def units(self, records: pl.DataFrame, options: Any) -> np.ndarray:
        """Vehicles, whatever their file: VeReMi's scenarios replay the same traffic."""
        units = {sender: digest(sender) % 2**64 for sender in records["sender"].unique()}
        return records["sender"].replace_strict(units, return_dtype=pl.UInt64).to_numpy()

    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        return flat.from_table(table)

    def describe(self, records: pl.DataFrame, recording: Recording) -> dict[str, Any]:
        """What shows a wrong unit or column, by a recording's first sound records."""
        return {
            "senders": records["sender"].n_unique(),
            "pseudonyms": records["pseudonym"].n_unique(),
            "median_interval_seconds": usual_interval(records),
            "median_speed": records.select(SPEED.median()).item(),
        }

    def subjects(self, records: pl.DataFrame) -> pl.Series:
        return records["pseudonym"]

    def threads(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        """A pseudonym is a thread. A Sybil has many, so each kind of Sybil is one thread."""
        labels = labels.cast(pl.String)
        return labels.zip_with(labels.is_in(SYBILS), records["pseudonym"])

    def newcomers(self, records: pl.DataFrame) -> pl.Series:
        return records["pseudonym"].is_first_distinct()

    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        return "veremi", True

    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        return windows(records, extra, true_senders)

    def simulate(self, folder: Path, seed: int, scale: float) -> None:
        sample.simulate(folder, seed, scale)

    def inject(
        self,
        records: pl.DataFrame,
        kinds: Sequence[str],
        rng: np.random.Generator,
        profile: Profile | None = None,
    ) -> pl.DataFrame:
        return injection.inject(records, kinds, rng)

    def augment(
        self, records: pl.DataFrame, rng: np.random.Generator, options: Any
    ) -> tuple[pl.DataFrame, list[str]]:
        return injection.augment(records, rng)

    def write(self, records: pl.DataFrame | pl.LazyFrame, path: Path, note: str = "") -> None:
        flat.write(records.lazy().collect(), path, note)
