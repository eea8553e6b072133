"""The sequence paper's inputs: windows of a vehicle's raw claims."""

import polars as pl

from roadsentry.domains.contracts.papers import Papers
from roadsentry.domains.v2x.beacons import CLAIMS
from roadsentry.domains.v2x.profiles.windows import WINDOW


def windows(records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool) -> pl.DataFrame:
    """Every tenth beacon of a vehicle ends a window. A receiver can only follow its pseudonym."""
    track = ("recording", "sender" if true_senders else "pseudonym")
    changes = {
        "gap": pl.col("time").diff().over(track),
        "changed": (pl.col("pseudonym") != pl.col("pseudonym").shift()).over(track),
    }
    fields = {name: pl.col(name) for name in CLAIMS} | changes | extra
    steps = records.select(*track, **{f"_{name}": field for name, field in fields.items()})
    # Columns are read in the order of their names, which is therefore step by step.
    table = steps.select(
        pl.col(f"_{name}")
        .cast(pl.Float32)
        .shift(WINDOW - 1 - step)
        .over(track)
        .fill_null(0)
        .alias(f"{step} {name}")
        for step in range(WINDOW)
        for name in fields
    )
    ends_window = pl.int_range(1, pl.len() + 1).over("recording", "sender") % WINDOW == 0
    return table.hstack(records.select(pl.when(ends_window).then("label")))


class V2xPapers(Papers):
    leaked_identifiers = ("pseudonym",)

    def public_dataset(self, format_name: str, columns: list[str]) -> tuple[str, bool]:
        return "veremi", True

    def paper_inputs(
        self, records: pl.DataFrame, extra: dict[str, pl.Expr], true_senders: bool
    ) -> pl.DataFrame:
        return windows(records, extra, true_senders)
