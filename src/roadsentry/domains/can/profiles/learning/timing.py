"""When each id is sent, and which ids go on while another is silent."""

from itertools import pairwise

import numpy as np

from roadsentry.domains.can.frame_arrays import stretch_edges
from roadsentry.domains.can.profiles.observing.phase import clock_errors
from roadsentry.domains.can.profiles.observing.state import TRUSTED, new_bus
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES

LEAST_SILENCE = TOLERANCES["least_silence"]
MISSED_FRAMES = TOLERANCES["missed_frames"]
SWEEP_SECONDS = TOLERANCES["sweep"]
BETWEEN_RECORDINGS = 100.0  # seconds, so that no gap from one to the next looks like a period
LEAST_FRAMES = 20
MOST_BURST_SHARE = 0.25  # of the time; an id that comes each second has half, by its jitter
RATE_FRAMES = 64  # over which jitter averages out of a rate
# Seconds. A short recording shows less than the most that a sender of events can do.
LONGEST_EVENT_GAP = 0.05


def learn_timing(
    timings: np.ndarray, clock: np.ndarray, message_rows: list[np.ndarray], is_marked: np.ndarray
) -> float:
    """Fill in each message's timing from its rows, and return the silence that means a hole."""
    leads = np.diff(clock, prepend=clock[0])
    for timing, rows in zip(timings, message_rows, strict=True):
        _learn_period(timing, np.diff(clock[rows]))
        timing["lead"] = max(np.median(leads[rows]), 1e-6)
    periodic = timings["period"][timings["jitter"] > 0]
    hole = float(max(4 * periodic.min(), 0.04)) if len(periodic) else 1.0
    stretch = np.cumsum(leads > hole)
    heard = without_holes(clock, hole)
    bus = new_bus(TOLERANCES)[0]
    for timing, rows in zip(timings, message_rows, strict=True):
        times = clock[rows]
        follows_hole = np.diff(stretch[rows], prepend=-1) > 0
        timing["edge"] = timing["jitter"] / 2
        errors = clock_errors(bus, timing, np.zeros(1, TRUSTED)[0], times, follows_hole)
        least = timing["jitter"] * min(0.2 + 20 / len(rows), 1)
        timing["edge"] = max(np.quantile(errors, 0.999) / 2, least)
        gaps = np.diff(heard[rows])
        timing["interval"] = max(np.quantile(gaps, 0.9) if len(gaps) else 0, timing["period"])
        spans = times[2:] - times[:-2]
        timing["crowded"] = np.count_nonzero(spans < 1.5 * timing["period"]) / len(rows)
        timing["sustained"] = _sustained_gap(timing, times)
        # Among all the frames, the rate of those that were marked false would pass for an outlier.
        marked_times = times[is_marked[rows]]
        if len(marked_times) >= LEAST_FRAMES:
            timing["sustained"] = min(timing["sustained"], _sustained_gap(timing, marked_times))
    return hole


def without_holes(clock: np.ndarray, hole: float) -> np.ndarray:
    """The time for which the bus has been heard at each frame."""
    gaps = np.diff(clock, prepend=clock[0])
    return np.cumsum(gaps * (gaps <= hole))


def is_steady(timing: np.void, heard: np.ndarray, rows: np.ndarray) -> bool:
    """Whether an id is sent regularly, for at least half of the time."""
    covered = np.minimum(np.diff(heard[rows]), MISSED_FRAMES * timing["interval"]).sum()
    usual = max(timing["period"], timing["sustained"])
    regular = timing["interval"] < 3 * usual + SWEEP_SECONDS
    return bool(regular and len(rows) >= min(LEAST_FRAMES, heard[-1]) and covered > heard[-1] / 2)


def learn_silent_while(
    timings: np.ndarray,
    messages: np.ndarray,
    clock: np.ndarray,
    hole: float,
    message_rows: list[np.ndarray],
) -> np.ndarray:
    """For each steady id, the most seconds that each other id was sent in one of its silences."""
    gaps = np.diff(clock, prepend=clock[0])
    heard = np.cumsum(np.minimum(gaps, hole) * (gaps <= max(TOLERANCES["stall"], hole)))
    silent_while = np.zeros((len(messages), len(messages)), np.float32)
    patience = np.maximum(LEAST_SILENCE, (MISSED_FRAMES + 1) * timings["interval"])
    edges = stretch_edges(np.cumsum(gaps >= BETWEEN_RECORDINGS))
    for first, end in pairwise(edges.tolist()):
        start, stop = heard[first], heard[end - 1]
        moments = np.arange(start + SWEEP_SECONDS, stop, 2 * SWEEP_SECONDS)
        silent = np.zeros((len(message_rows), len(moments)), bool)
        for number, rows in enumerate(message_rows):
            in_recording = rows[rows.searchsorted(first) : rows.searchsorted(end)]
            times = np.concatenate([[start], heard[in_recording], [stop]])
            silent[number] = np.diff(times)[times.searchsorted(moments) - 1] > patience[number]
        sent = np.pad(np.cumsum(~silent, axis=1, dtype=np.int32), ((0, 0), (1, 0)))
        for number in np.flatnonzero((messages["steady"] > 0) & silent.any(axis=1)).tolist():
            changes = np.flatnonzero(np.diff(silent[number], prepend=False, append=False))
            longest = (sent[:, changes[1::2]] - sent[:, changes[::2]]).max(axis=1)
            silent_while[number] = np.maximum(silent_while[number], longest * 2 * SWEEP_SECONDS)
    return silent_while


def longest_burst(times: np.ndarray, seconds: float) -> float:
    """The longest burst of an id that only came for moments in these `seconds`, or else 0."""
    starts = stretch_edges(np.cumsum(np.diff(times, prepend=times[0]) > LEAST_SILENCE))
    lengths = times[starts[1:] - 1] - times[starts[:-1]]
    is_brief = lengths.max() < TOLERANCES["key_off"] and lengths.sum() < MOST_BURST_SHARE * seconds
    return max(lengths.max(), LEAST_SILENCE) if is_brief else 0.0


def _learn_period(timing: np.void, gaps: np.ndarray) -> None:
    # A hole only makes gaps longer, so the search starts below the median.
    guess = np.quantile(gaps, 0.4) if len(gaps) >= 4 else 0
    near = gaps[np.abs(gaps - guess) < 0.6 * guess]
    if len(near) >= max(len(gaps) / 2, 3):
        period, spread = near.mean(), near.std()
        if spread < 0.3 * period and np.mean(gaps < 0.4 * period) < 0.03:
            # Some senders add a frame when a value changes, or are often held up.
            earliest = period - np.quantile(gaps, 0.001)
            unsure = period * 0.1 / len(near)
            timing["period"] = timing["pace"] = period
            timing["jitter"] = max(spread, earliest / 5, unsure, 0.002 * period, 0.0001)
            return
    bursts = np.convolve(gaps, np.ones(4) / 4, "valid") if len(gaps) >= 4 else gaps
    timing["period"] = np.clip(gaps.min(initial=1), 1e-6, 0.02)
    timing["pace"] = np.clip(bursts.min(initial=1) / 1.5, 1e-4, LONGEST_EVENT_GAP)


def _sustained_gap(timing: np.void, times: np.ndarray) -> float:
    longest = timing["period"] if timing["jitter"] else LONGEST_EVENT_GAP
    if len(times) < LEAST_FRAMES:
        return min(longest, LONGEST_EVENT_GAP)
    count = min(RATE_FRAMES, len(times) // 4)
    fastest = np.quantile(times[count:] - times[:-count], 0.01) / count
    return float(np.clip(fastest, 1e-5, longest))


def is_settled(timing: np.void, times: np.ndarray) -> np.ndarray:
    """Which of an id's frames come after its waking, when its signals have become valid.

    All do, if it seldom goes on for long.
    """
    patience = max(LEAST_SILENCE, (MISSED_FRAMES + 1) * timing["interval"])
    wakes = np.diff(times, prepend=-np.inf) > patience
    settled = times - times[wakes][wakes.cumsum() - 1] >= TOLERANCES["settle"]
    return settled | (settled.mean() < 0.5)
