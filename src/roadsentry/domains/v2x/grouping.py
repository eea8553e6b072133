"""The flagged beacons of one pseudonym are one attack."""

from typing import Any

import polars as pl

from roadsentry.domains.contracts.grouping import Grouping, IncidentRule
from roadsentry.domains.v2x.classes import SYBILS, family


class V2xGrouping(Grouping):
    rule = IncidentRule(
        quiet_seconds=15.0,
        quiet_records=1000,
        least_records=4,
        # A Sybil may take a new pseudonym for each beacon, and sends one a second or more.
        burst_seconds=1.5,
        burst_after=4,
        burst_keeps=False,
    )

    def subjects(self, records: pl.DataFrame) -> pl.Series:
        return records["pseudonym"]

    def group_keys(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        """A pseudonym is a group. A Sybil has many, so each kind of Sybil is one group."""
        labels = labels.cast(pl.String)
        return labels.zip_with(labels.is_in(SYBILS), records["pseudonym"])

    def newcomers(self, records: pl.DataFrame) -> pl.Series:
        return records["pseudonym"].is_first_distinct()

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        return {"family": family(label)}
