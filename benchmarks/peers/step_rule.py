"""The simple rule that a detector of forged values must beat.

A signal is a byte, or two in either order, that moved smoothly in training. It raises an incident
when it steps over twice as far as it ever did, and over a quarter of its range, and stays away for
half a second. Frames count only while their id has been running for 1.5 s, and goes on as long.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.can.payload_layout import Field

BYTES = [Field(shift, 8) for shift in range(0, 64, 8)]
WORDS = [Field(shift, 16, swapped) for shift in range(0, 56, 8) for swapped in (False, True)]
PAUSE, SETTLE, STAY = 0.3, 1.5, 0.5  # seconds


class Signal(NamedTuple):
    id: int
    field: Field
    largest_step: int
    low: int
    high: int

    @property
    def range(self) -> int:
        return self.high - self.low


def running(recording: pl.DataFrame) -> pl.DataFrame:
    """The frames that count, each with the payload `before` it."""
    time = pl.col("time")
    run = (time.diff() > PAUSE).fill_null(False).cum_sum().over("id")
    frames = recording.with_columns(run=run, before=pl.col("data").shift().over("id"))
    since, until = time - time.min().over("id", "run"), time.max().over("id", "run") - time
    return frames.filter(since > SETTLE, until > SETTLE)


def learn(recordings: list[pl.DataFrame]) -> list[Signal]:
    frames = pl.concat(
        running(recording).select("id", "before", "data") for recording in recordings
    )
    signals = []
    for (number,), of_id in frames.sort("id", maintain_order=True).group_by(
        "id", maintain_order=True
    ):
        before, data = of_id["before"].to_numpy(), of_id["data"].to_numpy()
        ranked = [(_smoothness(field, before, data), field) for field in BYTES + WORDS]
        taken = 0
        for smoothness, field in sorted(ranked, reverse=True):
            if smoothness and not field.mask & taken:
                taken, values = taken | field.mask, field.read(data)
                largest = np.abs(field.steps(before, data)).max()
                signals.append(Signal(number, field, largest, values.min(), values.max()))
    return signals


def _smoothness(field: Field, before: np.ndarray, data: np.ndarray) -> float:
    """Its range in usual steps, which counts double for a word. 0 if it is no signal."""
    values, steps = field.read(data), np.abs(field.steps(before, data))
    is_word, usual = field.width > 8, max(np.quantile(steps, 0.999), 1)
    varies = len(np.unique(values & 0xFF)) >= (32 if is_word else 8)
    varies &= not is_word or np.ptp(values >> 8) > 0
    counts = np.median(steps) > 0 and np.mean(steps == np.median(steps)) > 0.8
    is_smooth = 4 * usual <= np.ptp(values) and 16 * usual < 1 << field.width
    if len(values) < 200 or counts or not (varies and is_smooth):
        return 0
    return np.ptp(values) / usual * field.width


def incidents(signals: list[Signal], recording: pl.DataFrame) -> list[float]:
    """When each one opens. Steps within 2 s of each other are one."""
    by_id, opened = running(recording).partition_by("id", as_dict=True), []
    for signal in signals:
        if (of_id := by_id.get((signal.id,))) is None:
            continue
        times, before, data = (of_id[name].to_numpy() for name in ("time", "before", "data"))
        steps = np.abs(signal.field.steps(before, data))
        is_far = steps > max(2 * signal.largest_step + 4, signal.range / 4)
        for row in np.flatnonzero(is_far):
            later = data[row : times.searchsorted(times[row] + STAY)]
            if (np.abs(signal.field.steps(before[row : row + 1], later)) >= steps[row] / 2).all():
                opened.append(times[row] + STAY)
    opened = np.sort(opened)
    return opened[np.diff(opened, prepend=-np.inf) > 2].tolist()
