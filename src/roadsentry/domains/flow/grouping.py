"""The flagged flows of one class and source are one attack, and an alert names the source."""

from typing import Any

import polars as pl

from roadsentry.domains.contracts.grouping import Grouping, IncidentRule
from roadsentry.domains.flow.columns import ASIDE
from roadsentry.domains.flow.endpoints import endpoint_columns, eve_fields


class FlowGrouping(Grouping):
    # One flow can be a whole attack, and a slow one sends a flow every few minutes.
    rule = IncidentRule(
        quiet_seconds=600,
        quiet_records=20_000,
        least_records=1,
        burst_seconds=2,
    )

    def subjects(self, records: pl.DataFrame) -> pl.Series:
        if (sources := records.get_column(f"{ASIDE}src_ip", default=None)) is not None:
            return sources.cast(pl.String)
        return pl.Series(dtype=pl.String).clear(len(records))

    def group_keys(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        labels, sources = labels.cast(pl.String), self.subjects(records)
        return labels + " " + sources.fill_null("") if sources.count() else labels

    def targets(self, records: pl.DataFrame, subjects: pl.Series) -> pl.Series | None:
        return endpoint_columns(records).get("dest_ip")

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        return {} if records is None else eve_fields(records)
