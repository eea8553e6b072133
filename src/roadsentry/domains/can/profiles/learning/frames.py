"""Which frames of a data set a vehicle is learned from, in the forms that the steps take."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import Frames, has_times, tails_of, traffic_of
from roadsentry.domains.can.profiles.learning.timing import BETWEEN_RECORDINGS
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.datasets import IS_MARKED, recordings_of
from roadsentry.domains.held_out import FOLDS
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL

MOST_FRAMES = 3_000_000  # learned from; half an hour of a busy bus


class BusFrames(NamedTuple):
    """A bus's normal frames, one recording after another.

    `counted_clock` tells the time by counting frames. `is_marked` is true of the frames of
    incidents that a person found false.
    """

    traffic: np.ndarray
    tails: np.ndarray
    counted_clock: np.ndarray
    is_marked: np.ndarray


def genuine_frames(records: pl.DataFrame) -> pl.DataFrame:
    """The normal frames, with a stretch that files share once: from the one that holds most of it.

    Drives that are only alike here and there, as idle ones are, share units and are kept whole.
    """
    normal = records.filter(~pl.col("injected"), pl.col("label").eq(NORMAL).fill_null(True))
    if normal.is_empty():
        raise DataError(
            "The training data holds no normal frame, so there is no vehicle to learn. "
            "Add a recording of ordinary driving."
        )
    copies = normal.group_by("unit", "recording", maintain_order=True).agg(
        pl.len(), used=1 - pl.col("context_only").mean()
    )
    # A unit that only gives context in every recording repeats a stretch that is on another side.
    copies = copies.filter(pl.col("used").max().over("unit") >= min(0.5, max(copies["used"])))
    attacked = records.filter(pl.col("label") != NORMAL)["recording"].unique().implode()
    used = pl.max_horizontal("used", pl.col("used").mean().over("recording"))
    is_separate_drive = (used >= 0.5) & ~pl.col("recording").is_in(attacked)
    fullest_first = copies.sort("len", descending=True, maintain_order=True)
    kept = fullest_first.filter(pl.col("unit").is_first_distinct() | is_separate_drive)
    # Units are hashes, so those that come first are a fair sample.
    marked_first = kept.sort(~IS_MARKED, "unit", maintain_order=True)
    chosen = marked_first.filter(pl.col("len").cum_sum() - pl.col("len") < MOST_FRAMES)
    return normal.join(chosen, on=["unit", "recording"], how="semi", maintain_order="left")


def quarters(clean: pl.DataFrame) -> list[pl.DataFrame]:
    """Unbroken stretches, cut between blocks, or between drives where those are the units.

    What is marked false is in none of them. If it were new to a fold's profile, every limit would
    rise for it.
    """
    frames = clean.filter(~IS_MARKED)
    block = pl.struct("recording", "unit").rle_id()
    places = frames.select(block=block, row=pl.int_range(pl.len())).select(
        quarter=pl.col("row").mean().over("block") * FOLDS // len(frames)
    )
    return frames.with_columns(places).partition_by("quarter", include_key=False)


def joined_frames(recordings: list[pl.DataFrame], bus: str, *, timed: bool) -> BusFrames:
    """Without `timed`, the traffic's times count frames too."""
    pieces, counted_clocks, bus_records = [], [], []
    start = counted_start = 0.0
    for recording in recordings:
        is_on_bus = (recording["bus"] == bus).to_numpy()
        if not is_on_bus.any():
            continue
        bus_records.append(recording.filter(is_on_bus))
        counted = traffic_of(recording, timed=False).compress(is_on_bus)
        counted_clocks.append(counted["time"] + counted_start)
        pieces.append(traffic_of(bus_records[-1]) if timed else counted)
        pieces[-1]["time"] += start
        start = pieces[-1]["time"][-1] + BETWEEN_RECORDINGS
        counted_start = counted_clocks[-1][-1] + BETWEEN_RECORDINGS
    joined = pl.concat(bus_records)
    return BusFrames(
        traffic=np.concatenate(pieces),
        tails=tails_of(joined),
        counted_clock=np.concatenate(counted_clocks),
        is_marked=joined.select(IS_MARKED).to_series().to_numpy(),
    )


def frames_by_recording(records: pl.DataFrame, bus: BusProfile) -> Iterator[Frames]:
    """The frames of a bus in each recording that its profile can watch."""
    for _, recording in recordings_of(records):
        is_on_bus = (recording["bus"] == bus.name).to_numpy()
        if not is_on_bus.any() or (bus.timed and not has_times(recording)):
            continue
        if bus.timed:
            times = recording["time"].to_numpy()
        else:
            times = traffic_of(recording, timed=False)["time"]
        yield Frames.of(recording, times).take(is_on_bus)
