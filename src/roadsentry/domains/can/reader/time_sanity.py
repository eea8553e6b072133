"""Checks that a recording's times make sense for a CAN bus, and corrects them if not.

They may be in another unit, count from the line before, or start again from 0.
"""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.errors import DataError
from roadsentry.reading.options import TimeUnit
from roadsentry.reading.recordings import Recording
from roadsentry.reading.times import POWERS, UNIT_NAMES

BURST_FRAMES = 200  # an adapter can hand over this many at once, stamped microseconds apart
MOST_RATE = 25_000  # frames a second: 1 Mbit/s carries 21,277 empty frames of 47 bits
# Seconds between the frames of a bus's median id. The slowest usual cycles, as in J1939, are 5 s.
LONGEST_PERIOD = 5.5
LONGEST_LONE_PERIOD = 600  # for a log of one or two ids, or with dates
FEW_IDS = 3
EPOCH = (9e8, 2.2e9)  # seconds since 1970, from 1998 to 2039
DAY = 86_400
UNSORTED_SHARE = 0.4  # of the steps that go back in time


@dataclass(frozen=True)
class Clock:
    """What a format or a header says about its times."""

    stated: bool = True  # whether the format or the header says what the unit is
    gaps: bool = False  # whether each time counts from the line before
    wrap: float = 0  # seconds after which it starts again from 0
    start: float = 0  # seconds since 1970 at its 0


class Pace(NamedTuple):
    """How a recording's first frames follow one another. What cannot be told is NaN."""

    first_time: float
    frames: int
    ids: int
    rate: float  # one bus's frames a second
    period: float  # of the median id
    backwards: float  # the share of one bus's steps that go back


class TimeFault(NamedTuple):
    cause: str
    units: list[TimeUnit]  # in which the times would make sense
    is_doubtful: bool = False


def with_sound_times(
    recording: Recording,
    chunks: Iterator[pl.DataFrame],
    sample: pl.DataFrame,
    clock: Clock,
    unit: TimeUnit,
) -> Iterator[pl.DataFrame]:
    """The chunks, which were read in `unit`, with their times corrected as `sample` suggests."""
    sample = sample.drop_nulls("time") if sample["time"].has_nulls() else sample
    times = sample["time"].to_numpy()
    is_open = "time_unit" in recording.format.takes  # other formats leave no doubt of their times
    if clock.gaps or (is_open and not clock.wrap and are_gaps(times)):
        if not clock.gaps:
            recording.warn(
                f"{recording.name} has the gaps between frames for times. They are summed."
            )
        chunks = _summed(chunks)
        times = np.cumsum(times)
    elif clock.wrap:
        chunks = _unwrapped(chunks, clock.wrap)
        times = np.unwrap(times, period=clock.wrap)
    buses = sample["bus"].to_physical().to_numpy().astype(np.int64)
    power = _rescaling(recording, _pace(times, buses, sample["id"].to_numpy()), clock, unit)
    whole = is_open and not power and (times % 1 == 0).all()
    if whole and 2 * len(np.unique(times)) < len(times):
        recording.warn(
            f"{recording.name} has times in whole seconds, as a spreadsheet saves them. Timing is "
            "gone, so its frames are read without times. Use the original file if you can."
        )
        return without_times(chunks)
    if power or clock.start:
        time = pl.col("time") / 10.0**power + clock.start
        return (chunk.with_columns(time=time) for chunk in chunks)
    return chunks


def are_gaps(times: np.ndarray) -> bool:
    """Gaps, as from `candump -td`, start at 0 or are small, and do not grow through a log."""
    lag = max(len(times) // 3, 1)
    if len(times) < 4 or 5 * (times[lag:] < times[:-lag]).sum() <= len(times) - lag:
        return False
    # A clock that is set back falls once, and gaps fall at about every other frame.
    falls = 5 * (np.diff(times) < 0).sum() > len(times)
    return bool(falls and times.min() >= 0 and (times[0] == 0 or np.median(times) < 1))


def _rescaling(recording: Recording, pace: Pace, clock: Clock, unit: TimeUnit) -> int:
    """The power of ten by which the times must still be divided."""
    if not (fault := _find_fault(pace, clock, unit)):
        return 0
    can_choose = "time_unit" in recording.format.takes and not recording.options.time_unit
    message = f"{recording.name}: with times in {UNIT_NAMES[unit]}, {fault.cause}."
    if can_choose and not clock.stated and len(fault.units) == 1:
        [better] = fault.units
        recording.warn(
            f"{message} They are read as {UNIT_NAMES[better]}; --time-unit overrules that."
        )
        return POWERS[better] - POWERS[unit]
    fix = f"If they are in another unit, give --time-unit {' or '.join(fault.units) or 'UNIT'}."
    if pace.backwards > UNSORTED_SHARE:
        fix = "Sort it by time, or check its column of times."
    may_be_right = fault.is_doubtful and (clock.stated or not fault.units)
    if can_choose and not may_be_right:
        raise DataError(f"{message} {fix} To read it as it is, give --time-unit {unit}.")
    may_be_burst = fault.is_doubtful and pace.rate > MOST_RATE
    if not may_be_burst:
        recording.warn(f"{message} {fix}" if can_choose else message)
    return 0


def _find_fault(pace: Pace, clock: Clock, unit: TimeUnit) -> TimeFault | None:
    """Why no bus would have this pace."""
    is_short = pace.frames < BURST_FRAMES
    if pace.backwards > UNSORTED_SHARE and not is_short:
        return TimeFault("time steps back at every other frame or more", [])
    scales = {other: 10.0 ** (power - POWERS[unit]) for other, power in POWERS.items()}
    dated = [other for other, scale in scales.items() if is_date(pace.first_time / scale)]
    if pace.first_time > EPOCH[1] * 10 and dated and not clock.stated:
        return TimeFault("its dates are centuries ahead", dated)
    fitting = [
        other
        for other, scale in scales.items()
        if pace.period / scale <= LONGEST_PERIOD and pace.rate * scale <= MOST_RATE
    ]
    fitting = [other for other in fitting if other in dated] or fitting
    if pace.rate > MOST_RATE:
        cause = f"it has {pace.rate:,.0f} frames a second, which no bus can carry"
        return TimeFault(cause, fitting, is_doubtful=is_short)
    if pace.period > LONGEST_PERIOD:
        cause = (
            f"its ids repeat only every {pace.period:,.0f} s, "
            "too seldom for their timing to be watched"
        )
        if (pace.ids < FEW_IDS or unit in dated) and pace.period < LONGEST_LONE_PERIOD:
            return TimeFault(cause, [], is_doubtful=True)
        return TimeFault(cause, fitting, is_doubtful=is_short)
    return None


def _pace(times: np.ndarray, buses: np.ndarray, ids: np.ndarray) -> Pace:
    """Medians pass over pauses, floods and stray times."""
    on_bus = times[buses == buses[len(buses) // 2]]
    lag = min(len(on_bus) - 1, BURST_FRAMES // 2)
    spans = on_bus[lag:] - on_bus[: len(on_bus) - lag]
    return Pace(
        first_time=times[0],
        frames=len(times),
        ids=len(set(ids.tolist())),
        rate=lag / _median(spans[spans > 0]),
        period=_median(_periods(times, buses << 32 | ids)),
        backwards=float((np.diff(on_bus) < 0).sum() / len(on_bus)),
    )


def _periods(times: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The median gap between the times of each key that recurs."""
    order = np.argsort(keys, kind="stable")
    gaps, keys = np.diff(times[order]), keys[order]
    repeats = (keys[1:] == keys[:-1]) & (gaps > 0)
    gaps, keys = gaps[repeats], keys[1:][repeats]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return gaps[np.lexsort((gaps, keys))][firsts + (counts - 1) // 2]


def _median(values: np.ndarray) -> float:
    return statistics.median(values.tolist()) if len(values) else np.nan


def is_date(seconds: float) -> bool:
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
    turns = 0
    last = None
    for frames in chunks:
        times = pl.Series([last], dtype=pl.Float64).append(frames["time"]).forward_fill()
        steps = (times.diff()[1:] / wrap).fill_null(0)
        counts = ((steps < -0.5).cast(pl.Int64) - (steps > 0.99).cast(pl.Int64)).cum_sum() + turns
        turns, last = counts[-1], times[-1]
        yield frames.with_columns(time=frames["time"] + counts * wrap)


def without_times(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for chunk in chunks:
        yield chunk.with_columns(time=pl.lit(None, pl.Float64)) if chunk["time"].count() else chunk
