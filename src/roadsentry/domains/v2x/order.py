"""From the order of a file to the order in which a receiver heard its beacons.

Readers pass beacons with one more column, `message`: the id of the broadcast, if there is one.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from roadsentry.domains.contract import CHUNK_RECORDS
from roadsentry.domains.v2x.beacons import BEACON, MEMORY_SECONDS
from roadsentry.reading.recordings import Recording

SOUND = pl.col("problem").is_null()
# A table with more steps back in time than this was shuffled, or sorted by another column.
SHUFFLED_SHARE = 0.2


def refuse_repeats(beacons: pl.DataFrame) -> pl.DataFrame:
    # A table's ids may wrap round, so time counts too; roughly, as receivers' stamps differ.
    broadcast = pl.struct("message", "pseudonym", pl.col("time").round(2), SOUND).hash()
    repeated = pl.col("message").is_not_null() & ~broadcast.is_first_distinct()
    return _with_problem(beacons, repeated, "an earlier line holds the same broadcast")


def refuse_steps_back(beacons: pl.DataFrame, recording: Recording, *within: str) -> pl.DataFrame:
    """Put a problem on each beacon that is older than the one before it from its pseudonym."""
    time = pl.when(SOUND).then("time")
    before = time.forward_fill().shift().over("sender", "pseudonym", *within)
    back = beacons.select((time < before).fill_null(False)).to_series()
    if back.sum() > max(SHUFFLED_SHARE * len(beacons), 10):
        recording.warn("The rows are shuffled, and were put in time order.")
        return beacons
    return _with_problem(beacons, back, "time runs backwards: the pseudonym's last beacon is newer")


def _with_problem(beacons: pl.DataFrame, where: pl.Series | pl.Expr, problem: str) -> pl.DataFrame:
    return beacons.with_columns(
        problem=pl.coalesce("problem", pl.when(where).then(pl.lit(problem)))
    )


def in_time_order(beacons: pl.DataFrame, recording: Recording) -> Iterator[pl.DataFrame]:
    """A whole recording, sorted, since published files list one vehicle after another."""
    beacons = beacons.select(*BEACON)
    unlabelled = beacons.filter(SOUND, pl.col("label").is_null())["sender"]
    if len(unlabelled) and beacons["label"].count():
        recording.warn(
            f"{len(unlabelled):,} beacons from {unlabelled.n_unique():,} senders have no known "
            "class. They give context, and are never learned from."
        )
    # A line without a time stays behind the line before it.
    time = pl.col("time").fill_nan(None).forward_fill()
    order = beacons.select(pl.arg_sort_by(time, maintain_order=True)).to_series()
    for start in range(0, len(order), CHUNK_RECORDS):
        yield beacons[order.slice(start, CHUNK_RECORDS)]


def as_they_arrive(chunks: Iterable[pl.DataFrame], recording: Recording) -> Iterator[pl.DataFrame]:
    """A live stream, with each chunk checked against the latest beacon of each pseudonym."""
    recent = (pl.col("time") - pl.col("time").last()).abs() < MEMORY_SECONDS
    latest = pl.DataFrame()
    for chunk in filter(len, chunks):
        beacons = pl.concat([latest, chunk]) if len(latest) else chunk
        yield refuse_steps_back(refuse_repeats(beacons), recording).tail(len(chunk)).select(*BEACON)
        sound = beacons.filter(SOUND)
        latest = sound.filter(recent, pl.struct("sender", "pseudonym").is_last_distinct())
