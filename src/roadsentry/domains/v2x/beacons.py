"""The record of the V2X domain, and the checks that every reader applies to it."""

from collections.abc import Collection
from typing import cast

import numpy as np
import polars as pl

from roadsentry.reading.recordings import COMMON

# What a beacon claims, under VeReMi's names: metres, m/s, m/s² and a unit vector.
CLAIMS = ("posx", "posy", "spdx", "spdy", "aclx", "acly", "hedx", "hedy")
POSITION, VELOCITY, ACCELERATION, HEADING = (slice(i, i + 2) for i in range(0, 8, 2))
SPEED = (pl.col("spdx") ** 2 + pl.col("spdy") ** 2).sqrt()

BEACON = pl.Schema(
    {
        **COMMON,
        "sender": pl.String(),  # the vehicle, which only a simulator knows; else the pseudonym
        "pseudonym": pl.String(),
        **dict.fromkeys(CLAIMS, pl.Float64()),
    }
)

# Beyond any coordinate or clock on Earth, and small enough that no square overflows.
LARGEST = 1e12
# How long a receiver remembers a silent pseudonym, or the content of a beacon. A replay can be as
# old as the attacker's trip is long, and VeReMi's trips last up to about four minutes.
MEMORY_SECONDS = 300.0


def claims_of(beacons: pl.DataFrame) -> np.ndarray:
    """One row for each beacon, with the columns of `CLAIMS`."""
    return np.column_stack([beacons.get_column(name).to_numpy() for name in CLAIMS])


def usual_interval(beacons: pl.DataFrame) -> float:
    """The median seconds between a vehicle's beacons; VeReMi's one second if none sends two."""
    gaps = beacons.select(pl.col("time").diff().over("sender")).to_series()
    median = gaps.filter(gaps > 0).median()
    return 1.0 if median is None else cast(float, median)


def stand_ins(absent: Collection[str]) -> dict[str, pl.Expr]:
    """What is taken for an acceleration or a heading that a file does not have."""
    moving = SPEED > 0
    headings = {
        "hedx": pl.when(moving).then(pl.col("spdx") / SPEED).otherwise(1.0),
        "hedy": pl.when(moving).then(pl.col("spdy") / SPEED).otherwise(0.0),
    }
    return {name: headings.get(name, pl.lit(0.0)) for name in absent}


def absent_claims(present: Collection[str]) -> str | None:
    """What to tell the user of `stand_ins`."""
    consequences = {
        "aclx": "no acceleration, which is taken as 0",
        "hedx": "no heading, which is taken from the velocity",
    }
    if absent := [words for name, words in consequences.items() if name not in present]:
        return f"The beacons have {', and '.join(absent)}. Score them with a model of such beacons."
    return None


def checked(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows as beacons, with a problem on each that lacks a field. A problem already there stays."""
    faults = [
        pl.when((pl.col(name).abs() < LARGEST).fill_null(False).not_()).then(
            pl.lit(f"{'sendTime' if name == 'time' else name} is missing or not a usable number")
        )
        for name in ("time", *CLAIMS)
    ]
    nameless = pl.when(pl.col("pseudonym").is_null()).then(pl.lit("senderPseudo is missing"))
    return rows.with_columns(
        problem=pl.coalesce("problem", *faults, nameless), sender=pl.coalesce("sender", "pseudonym")
    ).select(pl.col(name).cast(kind) for name, kind in BEACON.items())
