"""The flagged frames of one bus are one attack, and an alert names their ids."""

from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import REMOTE, keys_of, name_of
from roadsentry.domains.contracts.grouping import Grouping, IncidentRule


class CanGrouping(Grouping):
    rule = IncidentRule(
        quiet_seconds=2.0,
        quiet_records=4000,
        least_records=8,
        # One fuzzing attack hits any id.
        burst_seconds=2.0,
    )

    def subjects(self, records: pl.DataFrame) -> pl.Series:
        keys = keys_of(records) & ~np.uint32(REMOTE)
        distinct = np.unique(keys)
        names = [name_of(key) for key in distinct.tolist()]
        return pl.Series(names, dtype=pl.Enum(names))[distinct.searchsorted(keys)]

    def group_keys(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        # Frames are grouped by bus alone, since the frames of one attack resemble several classes.
        return records["bus"]

    def scopes(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        return self.group_keys(records, labels)

    def targets(self, records: pl.DataFrame, subjects: pl.Series) -> pl.Series:
        return subjects

    def victims(self, records: pl.DataFrame) -> np.ndarray:
        return keys_of(records)

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        bus = scope if records is None else records["bus"][0]
        return {"bus": bus or None}
