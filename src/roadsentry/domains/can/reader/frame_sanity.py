"""Checks that a recording's frames make sense as they were read, and corrects the reading if not.

All is decided on a source's first records, so that a file, its chunks and a pipe agree. The times
are judged in `time_sanity`.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from roadsentry.domains.can.reader.fields import EVENT, Spelling
from roadsentry.domains.can.reader.frames import needing_times
from roadsentry.domains.can.reader.time_sanity import (
    BURST_FRAMES,
    FEW_IDS,
    Clock,
    are_gaps,
    is_date,
    with_sound_times,
    without_times,
)
from roadsentry.reading.recordings import Recording

SAMPLE_RECORDS = 1000
LIVE_FRAMES = 12  # awaited from a pipe whose first frames can be read in two ways


def checked(
    recording: Recording, chunks: Iterator[pl.DataFrame], clock: Clock, spelling: Spelling
) -> Iterator[pl.DataFrame]:
    """The chunks, read in the one way that makes sense."""
    if recording.options.fixed:
        if clock.gaps:
            recording.warn(f"{recording.name} has gaps for times, so it is read without times.")
        time = pl.lit(None, pl.Float64) if clock.gaps else pl.col("time") + clock.start
        yield from (_without_events(chunk).with_columns(time=time) for chunk in chunks)
        return
    held: list[pl.DataFrame] = []
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) >= SAMPLE_RECORDS or (
            recording.source.live and _is_telling(_sample(held), clock)
        ):
            break
    if not held:
        return
    sample = _sample(held)
    chunks = chain(held, chunks)
    if not spelling.padded and _is_padded(sample):
        recording.warn(f"{recording.name} has 11-bit ids in 8 digits. They are read as 11-bit.")
        chunks = (chunk.with_columns(extended=pl.col("id") > 0x7FF) for chunk in chunks)
    if 2 * sample["length"].is_between(9, 11).sum() > len(sample):
        recording.warn(
            f"{recording.name} has frames of 9 to 11 bytes, which no bus carries. If another "
            "field is among them, say where the data is, as in --column length=3 --column data=4."
        )
    if 2 * sample["time"].count() >= len(sample) > 0:
        chunks = with_sound_times(
            recording, map(needing_times, chunks), sample, clock, spelling.unit
        )
    elif len(sample):
        chunks = without_times(chunks)
    yield from filter(len, map(_without_events, chunks))


def _sample(chunks: list[pl.DataFrame]) -> pl.DataFrame:
    """The sound frames among the first records."""
    first = (chunks[0] if len(chunks) == 1 else pl.concat(chunks)).head(SAMPLE_RECORDS)
    return first.filter(first["problem"].is_null()) if first["problem"].count() else first


def _is_telling(sample: pl.DataFrame, clock: Clock) -> bool:
    """Whether a pipe's frames can be passed on, or more of them must be seen first."""
    if sample.is_empty():
        return False
    times, ids = sample["time"].to_numpy(), sample["id"].to_numpy()
    is_small = 0 <= times[0] < 1
    if len(ids) >= BURST_FRAMES:
        return True
    if is_small and (np.diff(times) < 0).any() and not are_gaps(times):
        return len(ids) >= 5 * LIVE_FRAMES
    if not (clock.stated or np.isnan(times[0]) or is_date(times[0])):
        return len(ids) >= max(LIVE_FRAMES, len(set(ids)) + 1)
    may_be_padded = sample["extended"].all() and ids.max() <= 0x7FF
    return len(ids) >= LIVE_FRAMES or not (is_small or may_be_padded)


def _is_padded(sample: pl.DataFrame) -> bool:
    """Whether the logger writes every id in eight digits, so that they all seem to have 29 bits."""
    if not sample["extended"].all():
        return False
    ids = np.unique(sample["id"].to_numpy())
    return bool((ids <= 0x7FF).sum() >= max(FEW_IDS, len(ids) / 2))


def _without_events(frames: pl.DataFrame) -> pl.DataFrame:
    problems = frames["problem"]
    return frames.filter(problems.ne_missing(EVENT)) if problems.count() else frames
