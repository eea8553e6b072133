"""A learning curve: how much of the vehicle each further tenth of the driving still showed."""

from typing import Any

import polars as pl

from roadsentry.domains.datasets import IS_MARKED

STEPS = 10
LONGEST_GAP = 1.0  # seconds; a longer one lies between two stretches of training


def learning_curve(genuine: pl.DataFrame, timed: bool) -> list[dict[str, Any]]:
    """After each step: the `recordings`, `frames`, `seconds`, `ids` and changing `bits` so far."""
    gap = pl.col("time").diff().over("recording", "bus")
    frames = genuine.filter(~IS_MARKED).select(
        "recording",
        "bus",
        "id",
        "extended",
        "data",
        step=pl.int_range(pl.len()) * STEPS // pl.len(),
        seconds=pl.when(gap.is_between(0, LONGEST_GAP)).then(gap),
    )
    steps = frames.group_by("step", "bus", "id", "extended").agg(
        pl.len(),
        pl.sum("seconds"),
        ever_set=pl.col("data").bitwise_or(),
        always_set=pl.col("data").bitwise_and(),
        files=pl.col("recording").unique(),
    )
    curve = []
    for step in sorted(steps["step"].unique()):
        so_far = steps.filter(pl.col("step") <= step)
        changing = pl.col("ever_set").bitwise_or() ^ pl.col("always_set").bitwise_and()
        ids = so_far.group_by("bus", "id", "extended").agg(bits=changing.bitwise_count_ones())
        seconds = so_far.group_by("bus").agg(pl.sum("seconds")).select(pl.max("seconds")).item()
        curve.append(
            {
                "recordings": so_far["files"].explode().n_unique(),
                "frames": int(so_far["len"].sum()),
                "seconds": round(seconds, 1) if timed else None,
                "ids": len(ids),
                "bits": int(ids["bits"].sum()),
            }
        )
    return curve
