"""Misbehaviours, laid into honest traffic."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.contracts.injector import Injector
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.v2x.classes import MISBEHAVIOURS
from roadsentry.domains.v2x.injector import injection
from roadsentry.domains.v2x.reader import flat


class V2xInjector(Injector):
    kinds = MISBEHAVIOURS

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
