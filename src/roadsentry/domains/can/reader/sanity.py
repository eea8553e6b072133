"""Whether frames make sense as they were read, for every format.

All is decided on a source's first records, so that a file, its chunks and a pipe agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from roadsentry.domains.can.reader.fields import EVENT, POWERS, Spelling
from roadsentry.domains.can.reader.frames import needing_times
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Recording

SAMPLE_RECORDS = 1000
LIVE_FRAMES = 12  # awaited from a pipe whose first frames can be read in two ways
BURST_FRAMES = 200  # an adapter can hand over this many at once, stamped microseconds apart
MOST_RATE = 25_000  # frames a second: 1 Mbit/s carries 21,277 empty frames of 47 bits
# Seconds between the frames of a bus's median id. The slowest usual cycles, as in J1939, are 5 s.
LONGEST_PERIOD = 5.5
LONGEST_LONE_PERIOD = 600  # for a log of one or two ids, or with dates
FEW_IDS = 3
EPOCH = (9e8, 2.2e9)  # seconds since 1970, from 1998 to 2039
DAY = 86_400
UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class Clock:
    stated: bool = True  # whether the format or the header says what the unit is
    gaps: bool = False  # whether each time counts from the line before
    wrap: float = 0  # seconds after which it starts again from 0
    start: float = 0  # seconds since 1970 at its 0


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
    sample, chunks = _sample(held), chain(held, chunks)
    if not spelling.padded and _is_padded(sample):
        recording.warn(f"{recording.name} has 11-bit ids in 8 digits. They are read as 11-bit.")
        chunks = (chunk.with_columns(extended=pl.col("id") > 0x7FF) for chunk in chunks)
    if 2 * sample["length"].is_between(9, 11).sum() > len(sample):
        recording.warn(
            f"{recording.name} has frames of 9 to 11 bytes, which no bus carries. If another "
            "field is among them, say where the data is, as in --column length=3 --column data=4."
        )
    if 2 * sample["time"].count() >= len(sample) > 0:
        chunks = _timed(recording, map(needing_times, chunks), sample, clock, spelling)
    elif len(sample):
        chunks = _timeless(chunks)
    yield from filter(len, map(_without_events, chunks))


def _sample(chunks: list[pl.DataFrame]) -> pl.DataFrame:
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
    if is_small and (np.diff(times) < 0).any() and not _are_gaps(times):
        return len(ids) >= 5 * LIVE_FRAMES
    if not (clock.stated or np.isnan(times[0]) or _is_date(times[0])):
        return len(ids) >= max(LIVE_FRAMES, len(set(ids)) + 1)
    may_be_padded = sample["extended"].all() and ids.max() <= 0x7FF
    return len(ids) >= LIVE_FRAMES or not (is_small or may_be_padded)


def _is_padded(sample: pl.DataFrame) -> bool:
    if not sample["extended"].all():
        return False
    ids = np.unique(sample["id"].to_numpy())
    return bool((ids <= 0x7FF).sum() >= max(FEW_IDS, len(ids) / 2))


def _timed(
    recording: Recording,
    chunks: Iterator[pl.DataFrame],
    sample: pl.DataFrame,
    clock: Clock,
    spelling: Spelling,
) -> Iterator[pl.DataFrame]:
    sample = sample.drop_nulls("time") if sample["time"].has_nulls() else sample
    times = sample["time"].to_numpy()
    is_open = "time_unit" in recording.format.takes  # other formats leave no doubt of their times
    if clock.gaps or (is_open and not clock.wrap and _are_gaps(times)):
        if not clock.gaps:
            recording.warn(
                f"{recording.name} has the gaps between frames for times. They are summed."
            )
        chunks, times = _summed(chunks), np.cumsum(times)
    elif clock.wrap:
        chunks, times = _unwrapped(chunks, clock.wrap), np.unwrap(times, period=clock.wrap)
    buses = sample["bus"].to_physical().to_numpy().astype(np.int64)
    power = _rescaling(recording, times, buses, sample["id"].to_numpy(), clock, spelling)
    whole = is_open and not power and (times % 1 == 0).all()
    if whole and 2 * len(np.unique(times)) < len(times):
        recording.warn(
            f"{recording.name} has times in whole seconds, as a spreadsheet saves them. Timing is "
            "gone, so its frames are read without times. Use the original file if you can."
        )
        return _timeless(chunks)
    if power or clock.start:
        time = pl.col("time") / 10.0**power + clock.start
        return (chunk.with_columns(time=time) for chunk in chunks)
    return chunks


def _are_gaps(times: np.ndarray) -> bool:
    """Gaps, as from `candump -td`, start at 0 or are small, and do not grow through a log."""
    lag = max(len(times) // 3, 1)
    if len(times) < 4 or 5 * (times[lag:] < times[:-lag]).sum() <= len(times) - lag:
        return False
    # A clock that is set back falls once, and gaps fall at about every other frame.
    falls = 5 * (np.diff(times) < 0).sum() > len(times)
    return bool(falls and times.min() >= 0 and (times[0] == 0 or np.median(times) < 1))


def _rescaling(
    recording: Recording,
    times: np.ndarray,
    buses: np.ndarray,
    ids: np.ndarray,
    clock: Clock,
    spelling: Spelling,
) -> int:
    """The power of ten by which the times must still be divided."""
    rate, period, backwards = _pace(times, buses, ids)
    options, read_as = recording.options, UNITS[spelling.unit]
    can_choose = "time_unit" in recording.format.takes and not options.time_unit
    powers = {unit: power - POWERS[spelling.unit] for unit, power in POWERS.items()}
    dated = [unit for unit, power in powers.items() if _is_date(times[0] / 10.0**power)]
    lone = (
        len(np.unique(ids)) < FEW_IDS or spelling.unit in dated
    ) and period < LONGEST_LONE_PERIOD
    fitting = [
        unit
        for unit, power in powers.items()
        if period / 10.0**power <= LONGEST_PERIOD and rate * 10.0**power <= MOST_RATE
    ]
    if backwards > 0.4 and len(times) >= BURST_FRAMES:
        cause, fitting, doubtful = "time steps back at every other frame or more", [], False
    elif times[0] > EPOCH[1] * 10 and dated and not clock.stated:
        cause, fitting, doubtful = "its dates are centuries ahead", dated, False
    elif rate > MOST_RATE:
        cause = f"it has {rate:,.0f} frames a second, which no bus can carry"
        doubtful = len(times) < BURST_FRAMES
    elif period > LONGEST_PERIOD:
        cause = (
            f"its ids repeat only every {period:,.0f} s, too seldom for their timing to be watched"
        )
        fitting, doubtful = [] if lone else fitting, lone or len(times) < BURST_FRAMES
    else:
        return 0
    fitting = [unit for unit in fitting if unit in dated] or fitting
    said = f"{recording.name}: with times in {read_as}, {cause}."
    if can_choose and not clock.stated and len(fitting) == 1:
        recording.warn(f"{said} They are read as {UNITS[fitting[0]]}; --time-unit overrules that.")
        return powers[fitting[0]]
    fix = f"If they are in another unit, give --time-unit {' or '.join(fitting) or 'UNIT'}."
    fix = "Sort it by time, or check its column of times." if backwards > 0.4 else fix
    if can_choose and not (doubtful and (clock.stated or not fitting)):
        raise DataError(f"{said} {fix} To read it as it is, give --time-unit {spelling.unit}.")
    if not (doubtful and rate > MOST_RATE):
        recording.warn(f"{said} {fix}" if can_choose else said)
    return 0


def _pace(times: np.ndarray, buses: np.ndarray, ids: np.ndarray) -> tuple[float, float, float]:
    """One bus's frames a second, its median id's period, and the share of steps that go back.

    Medians pass over pauses, floods and stray times. What cannot be told is NaN.
    """
    own = times[buses == buses[len(buses) // 2]]
    lag = min(len(own) - 1, BURST_FRAMES // 2)
    spans = own[lag:] - own[: len(own) - lag]
    rate = lag / np.median(spans[spans > 0]) if (spans > 0).any() else np.nan
    keys = buses << 32 | ids
    order = np.argsort(keys, kind="stable")
    gaps, keys = np.diff(times[order]), keys[order]
    repeats = (keys[1:] == keys[:-1]) & (gaps > 0)
    gaps, keys = gaps[repeats], keys[1:][repeats]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    periods = gaps[np.lexsort((gaps, keys))][firsts + (counts - 1) // 2]
    period = np.median(periods) if len(periods) else np.nan
    return float(rate), float(period), float((np.diff(own) < 0).sum() / len(own))


def _is_date(seconds: float) -> bool:
    return EPOCH[0] < abs(seconds) < EPOCH[1]


def _summed(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """In whole nanoseconds, so that the sum does not depend on where chunks end."""
    elapsed = 0
    for frames in chunks:
        sums = (frames["time"] * 1e9).round().cum_sum() + elapsed
        elapsed = sums.drop_nulls()[-1] if sums.count() else elapsed
        yield frames.with_columns(time=sums / 1e9)


def _unwrapped(chunks: Iterator[pl.DataFrame], wrap: float) -> Iterator[pl.DataFrame]:
    """A step back by most of the clock's range is a turn, and a late frame may undo one."""
    turns, last = 0, None
    for frames in chunks:
        times = pl.Series([last], dtype=pl.Float64).append(frames["time"]).forward_fill()
        steps = (times.diff()[1:] / wrap).fill_null(0)
        counts = ((steps < -0.5).cast(pl.Int64) - (steps > 0.99).cast(pl.Int64)).cum_sum() + turns
        turns, last = counts[-1], times[-1]
        yield frames.with_columns(time=frames["time"] + counts * wrap)


def _timeless(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for chunk in chunks:
        yield chunk.with_columns(time=pl.lit(None, pl.Float64)) if chunk["time"].count() else chunk


def _without_events(frames: pl.DataFrame) -> pl.DataFrame:
    problems = frames["problem"]
    return frames.filter(problems.ne_missing(EVENT)) if problems.count() else frames
