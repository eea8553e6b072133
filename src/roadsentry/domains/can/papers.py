"""The papers' inputs: Car-Hacking's ids and bytes."""

import numpy as np
import polars as pl

from roadsentry.domains.can.profiles.raw import RawProfile
from roadsentry.domains.contracts.papers import Papers


class CanPapers(Papers):
    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        return "car-hacking", format_name == "car-hacking"

    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        profile = RawProfile()
        raw = pl.from_numpy(profile.extract(records, np.ones(len(records), bool)), profile.names)
        return raw.hstack(records.select("label", pl.col("length").cast(pl.Float32), **extra))
