"""The papers' inputs: the columns of the public tables."""

import polars as pl

from roadsentry.domains.contracts.papers import Papers
from roadsentry.domains.flow.columns import ASIDE, feature_columns
from roadsentry.domains.flow.editions import find_edition


class FlowPapers(Papers):
    # Among the FSCB paper's fifteen features of ToN-IoT.
    leaked_identifiers = tuple(ASIDE + name for name in ("src_ip", "src_port", "dst_ip"))

    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        return find_edition(columns).name, True

    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        return records.select("label", *feature_columns(records), **extra)
