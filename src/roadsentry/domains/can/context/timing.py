"""Each periodic sender has a clock, which gives its frames their slots.

A frame may wait for the bus or the logger, but nothing makes it early. So the clock follows the
earliest frames, and a frame that beats it by much is someone else's.
"""

from typing import Any

import numpy as np

from roadsentry.domains.can.context.compiling import compiled

TOLERANCE = 4  # jitters within which a frame is on time
EARLY_GAIN, LATE_GAIN = 0.6, 0.04  # how much of a frame's error moves the clock
MOST_CREDIT = 2  # frames that a sender may catch up on after it was held up


@compiled
def start(rhythm: Any, belief: Any, time: float) -> None:
    belief.slot_time, belief.lateness, belief.doubt = time, 0.0, 1.5 * rhythm.jitter


@compiled
def place(rhythm: Any, belief: Any, time: float) -> tuple[int, float]:
    """How many slots after the believed frame's a frame comes, and how late it is for that one."""
    if rhythm.jitter == 0:
        return 1, 0.0
    elapsed = time - belief.slot_time
    slots = 1
    if elapsed > 1.5 * rhythm.period:
        leeway = min(TOLERANCE * (rhythm.edge + belief.doubt), rhythm.period / 2)
        slots = int(min((elapsed + leeway) / rhythm.period, 1e6))
    return slots, elapsed - slots * rhythm.period


@compiled
def has_slipped(rhythm: Any, belief: Any, lateness: float) -> bool:
    """Two frames in a row that are out by the same time mean that the sender's phase has moved."""
    limit = min(TOLERANCE * rhythm.jitter, rhythm.period / 2)
    return abs(lateness) > limit and abs(lateness - belief.lateness) < limit / 2


@compiled
def earliness(rhythm: Any, belief: Any, lateness: float) -> float:
    """In units of what is usual; negative for a late frame."""
    if rhythm.jitter == 0 or has_slipped(rhythm, belief, lateness):
        return 0.0
    if lateness < 0:
        return -lateness / (rhythm.edge + belief.doubt)
    return min(1 - lateness / rhythm.jitter, 0.0)


@compiled
def timing_cost(early: float) -> float:
    """Roughly in bits."""
    square = early * early
    return 28 * square / (square + 25) if early > 0 else 8 * square / (square + 8)


@compiled
def keep_time(rhythm: Any, old: Any, new: Any, time: float, lateness: float) -> None:
    if rhythm.jitter == 0 or has_slipped(rhythm, old, lateness):
        start(rhythm, new, time)
        return
    error = min(max(lateness, -TOLERANCE * (rhythm.edge + old.doubt)), TOLERANCE * rhythm.jitter)
    pull = error * (EARLY_GAIN if error < 0 else LATE_GAIN)
    new.slot_time, new.lateness = time - lateness + pull, lateness - pull
    # Early frames that go unchallenged widen the margin, as another logger may be less exact.
    new.doubt = min(0.85 * old.doubt + 0.25 * max(-error, 0.0), rhythm.period)


@compiled
def clock_errors(rhythm: Any, belief: Any, times: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """How early each genuine frame is, beyond the doubt. `fresh` marks those after a hole."""
    errors = np.zeros(len(times))
    for i, time in enumerate(times):
        if fresh[i]:
            start(rhythm, belief, time)
        else:
            lateness = place(rhythm, belief, time)[1]
            errors[i] = -lateness - 2 * belief.doubt
            keep_time(rhythm, belief, belief, time, lateness)
    return errors


@compiled
def surplus(before: float, gap: float, pace: float) -> float:
    """Frames beyond one for each `pace`. It fades, so that neither drift nor an attack lingers."""
    return min(max(0.85 * before + 1 - gap / pace, -MOST_CREDIT), 8.0)
