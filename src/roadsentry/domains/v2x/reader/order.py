"""From the order of a file to the order in which a receiver heard its beacons.

Readers pass beacons with one more column, `message`: the id of the broadcast, if there is one.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from roadsentry.domains.v2x.beacons import BEACON, MEMORY_SECONDS
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sorting import DECIMALS, sort_by_time

SOUND, LINE = pl.col("problem").is_null(), pl.col("line")
TRACK = pl.struct("sender", "pseudonym").hash()
# Where more of a pseudonym's steps go back in time, the rows were shuffled, or sorted otherwise.
SHUFFLED_SHARE = 0.2
SHUFFLED = "The rows are shuffled, and were put in time order."


def refuse_repeats(beacons: pl.DataFrame) -> pl.DataFrame:
    if beacons["message"].n_unique() == len(beacons):
        return beacons
    # A table's ids may wrap round, so time counts too; roughly, as receivers' stamps differ.
    broadcast = pl.struct("message", "pseudonym", pl.col("time").round(DECIMALS), SOUND).hash()
    repeated = pl.col("message").is_not_null() & LINE.gt(LINE.min().over(broadcast))
    return _with_problem(beacons, repeated, "an earlier line holds the same broadcast")


def each_once(beacons: pl.DataFrame) -> pl.DataFrame:
    """Drops repeats, which are no fault in what several receivers heard."""
    # Not by time where there is an id: each receiver stamps a broadcast microseconds apart.
    broadcast = pl.coalesce("message", pl.col("time").round(DECIMALS).cast(pl.String))
    truth = pl.selectors.by_name("truth", require_all=False)
    return beacons.filter(
        pl.struct(truth, broadcast, "pseudonym", "problem").is_first_distinct() | ~SOUND
    )


def refuse_steps_back(beacons: pl.DataFrame, recording: Recording, *within: str) -> pl.DataFrame:
    """Put a problem on each beacon that is older than the one before it from its pseudonym."""
    shuffled = SHUFFLED in recording.warnings and not recording.source.live
    if shuffled or beacons["time"].is_sorted():
        return beacons
    time = pl.when(SOUND).then("time")
    before = time.forward_fill().shift().over(TRACK, *within)
    back = beacons.select(time < before).to_series()
    if back.sum() > max(SHUFFLED_SHARE * back.count(), 10):
        recording.warn(SHUFFLED)
        return beacons
    return _with_problem(beacons, back, "time runs backwards: the pseudonym's last beacon is newer")


def refuse_in_turn(chunks: Iterable[pl.DataFrame], recording: Recording) -> Iterator[pl.DataFrame]:
    """Refuses repeats and steps back, checking each chunk against the latest beacons before it."""
    recent = (pl.col("time") - pl.col("time").last()).abs() < MEMORY_SECONDS
    latest = pl.DataFrame()
    for chunk in filter(len, chunks):
        beacons = pl.concat([latest, chunk]) if len(latest) else chunk
        yield refuse_steps_back(refuse_repeats(beacons), recording).tail(len(chunk))
        latest = beacons.filter(SOUND).filter(recent).filter(TRACK.is_last_distinct())


def _with_problem(beacons: pl.DataFrame, where: pl.Series | pl.Expr, problem: str) -> pl.DataFrame:
    return beacons.with_columns(
        problem=pl.coalesce("problem", pl.when(where).then(pl.lit(problem)))
    )


def as_they_arrive(chunks: Iterable[pl.DataFrame], recording: Recording) -> Iterator[pl.DataFrame]:
    return (chunk.select(*BEACON) for chunk in refuse_in_turn(chunks, recording))


def in_time_order(
    chunks: Iterable[pl.DataFrame],
    times: Iterable[pl.Series],
    recording: Recording,
    *,
    numbered: bool = True,
) -> Iterator[pl.DataFrame]:
    """A whole recording, sorted, since published files list one vehicle after another."""
    # The logs of many receivers have no order but that of time.
    chunks = _numbered(chunks) if numbered and len(recording.sources) == 1 else chunks
    labelled = unlabelled = 0
    senders: set[str] = set()
    for beacons in sort_by_time(chunks, times):
        yield beacons
        unknown = beacons.filter(SOUND, pl.col("label").is_null())["sender"]
        labelled += beacons["label"].count()
        unlabelled += len(unknown)
        senders.update(unknown.unique())
    if labelled and unlabelled:
        recording.warn(
            f"{unlabelled:,} beacons from {len(senders):,} senders have no known class. "
            "They give context, and are never learned from."
        )


def _numbered(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    first = 1
    for chunk in chunks:
        yield chunk.with_columns(record=pl.int_range(first, first + len(chunk)))
        first += len(chunk)
