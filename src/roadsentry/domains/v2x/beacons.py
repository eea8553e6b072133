"""The record of the V2X domain, and the checks that every reader applies to it."""

from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np
import polars as pl

from roadsentry.domains.contract import CHUNK_RECORDS
from roadsentry.reading.recordings import COMMON, Recording

# What a beacon claims, under VeReMi's names: metres, m/s, m/s² and a unit vector.
CLAIMS = ("posx", "posy", "spdx", "spdy", "aclx", "acly", "hedx", "hedy")
POSITION, VELOCITY, ACCELERATION, HEADING = (slice(i, i + 2) for i in range(0, 8, 2))

BEACON = pl.Schema(
    {
        **COMMON,
        "sender": pl.String,  # the vehicle, which only a simulator knows; else the pseudonym
        "pseudonym": pl.String,
        **dict.fromkeys(CLAIMS, pl.Float64),
    }
)

# Beyond any coordinate or clock on Earth, and small enough that no square overflows.
LARGEST = 1e12
# A table with more steps back in time than this was shuffled or sorted by another column.
SHUFFLED_SHARE = 0.2
# How long a receiver remembers a silent pseudonym, or the content of a beacon. A replay can be as
# old as the attacker's trip is long, and VeReMi's trips last up to about four minutes.
MEMORY_SECONDS = 300.0


def claims_of(beacons: pl.DataFrame) -> np.ndarray:
    """One row for each beacon, with the columns of `CLAIMS`."""
    return np.column_stack([beacons.get_column(name).to_numpy() for name in CLAIMS])


def usual_interval(beacons: pl.DataFrame) -> float:
    """The median seconds between a vehicle's beacons; VeReMi's one second if none sends two."""
    gaps = beacons.select(pl.col("time").diff().over("sender")).to_series()
    return cast(float, gaps.filter(gaps > 0).median() or 1.0)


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


def with_problem(beacons: pl.DataFrame, where: pl.Series | pl.Expr, problem: str) -> pl.DataFrame:
    return beacons.with_columns(
        problem=pl.coalesce("problem", pl.when(where).then(pl.lit(problem)))
    )


def refuse_steps_back(beacons: pl.DataFrame, recording: Recording, *within: str) -> pl.DataFrame:
    """Put a problem on each beacon that is older than the one before it from its pseudonym."""
    time = pl.when(pl.col("problem").is_null()).then("time")
    before = time.forward_fill().shift().over("sender", "pseudonym", *within)
    back = beacons.select((time < before).fill_null(False)).to_series()
    if back.sum() > max(SHUFFLED_SHARE * len(beacons), 10):
        recording.warn(f"The rows of {recording.name} are shuffled. They were put in time order.")
        return beacons
    return with_problem(beacons, back, "time runs backwards: the pseudonym's last beacon is newer")


def as_heard(parts: Iterable[pl.DataFrame], recording: Recording) -> Iterator[pl.DataFrame]:
    """A whole recording in time order, since published files list one vehicle after another."""
    beacons = pl.concat([BEACON.to_frame(), *parts])
    unlabelled = beacons.filter(pl.col("label").is_null() & pl.col("problem").is_null())["sender"]
    if len(unlabelled) and beacons["label"].count():
        recording.warn(
            f"{len(unlabelled):,} beacons from {unlabelled.n_unique():,} senders in "
            f"{recording.name} have no known class. They give context, and are never learned from."
        )
    order = beacons.select(pl.arg_sort_by("time", maintain_order=True)).to_series()
    for start in range(0, len(order), CHUNK_RECORDS):
        yield beacons[order.slice(start, CHUNK_RECORDS)]
