"""Each periodic sender has a clock, which gives its frames their slots.

A frame may wait for the bus or the logger, but nothing makes it early. So the clock follows the
earliest frames, and a frame that beats it by much is someone else's.
"""

from typing import Any

import numpy as np

from roadsentry.domains.can.compiling import cached, compiled

TOLERANCE = 4  # jitters within which a frame is on time
EARLY_GAIN, LATE_GAIN = 0.6, 0.04  # how much of a frame's error moves the clock
MOST_CREDIT = 2  # frames that a sender may catch up on after it was held up


@compiled
def start(timing: Any, trusted: Any, time: float) -> None:
    trusted.slot_time, trusted.lateness, trusted.doubt = time, 0.0, 1.5 * timing.jitter


@compiled
def place(timing: Any, trusted: Any, time: float) -> tuple[int, float]:
    """How many slots after the trusted frame's a frame comes, and how late it is for that one."""
    if timing.jitter == 0:
        return 1, 0.0
    elapsed = time - trusted.slot_time
    slots = 1
    if elapsed > 1.5 * timing.period:
        leeway = min(TOLERANCE * (timing.edge + trusted.doubt), timing.period / 2)
        slots = int(min((elapsed + leeway) / timing.period, 1e6))
    return slots, elapsed - slots * timing.period


@compiled
def has_slipped(timing: Any, trusted: Any, lateness: float) -> bool:
    """Two frames in a row that are out by the same time mean that the sender's phase has moved."""
    limit = min(TOLERANCE * timing.jitter, timing.period / 2)
    return abs(lateness) > limit and abs(lateness - trusted.lateness) < limit / 2


@compiled
def phase_error(timing: Any, trusted: Any, lateness: float) -> float:
    """In units of what is usual; negative for a late frame."""
    if timing.jitter == 0 or has_slipped(timing, trusted, lateness):
        return 0.0
    if lateness < 0:
        return -lateness / (timing.edge + trusted.doubt)
    return min(1 - lateness / timing.jitter, 0.0)


@compiled
def timing_cost(early: float) -> float:
    """Roughly in bits."""
    square = early * early
    return 28 * square / (square + 25) if early > 0 else 8 * square / (square + 8)


@compiled
def keep_time(timing: Any, old: Any, new: Any, time: float, lateness: float) -> None:
    if timing.jitter == 0 or has_slipped(timing, old, lateness):
        start(timing, new, time)
        return
    error = min(max(lateness, -TOLERANCE * (timing.edge + old.doubt)), TOLERANCE * timing.jitter)
    pull = error * (EARLY_GAIN if error < 0 else LATE_GAIN)
    new.slot_time, new.lateness = time - lateness + pull, lateness - pull
    # Early frames that go unchallenged widen the margin, as another logger may be less exact.
    new.doubt = min(0.85 * old.doubt + 0.25 * max(-error, 0.0), timing.period)


@cached
def clock_errors(timing: Any, trusted: Any, times: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """How early each genuine frame is, beyond the doubt. `fresh` marks those after a hole."""
    errors = np.zeros(len(times))
    for i, time in enumerate(times):
        if fresh[i]:
            start(timing, trusted, time)
        else:
            lateness = place(timing, trusted, time)[1]
            errors[i] = -lateness - 2 * trusted.doubt
            keep_time(timing, trusted, trusted, time, lateness)
    return errors


@compiled
def surplus(before: float, gap: float, pace: float) -> float:
    """Frames beyond one for each `pace`. It fades, so that neither drift nor an attack lingers."""
    return min(max(0.85 * before + 1 - gap / pace, -MOST_CREDIT), 8.0)
