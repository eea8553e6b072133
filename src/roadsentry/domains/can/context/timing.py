"""Each periodic sender has a clock, which gives its frames their slots."""

from typing import Any

from numba import njit

TOLERANCE = 4  # jitters within which a frame is on time
GAIN = 0.25  # of a frame's lateness, what moves the clock: most of it is waiting, not drift
MOST_CREDIT = 2  # frames that a sender may catch up on after it was held up

compiled = njit(cache=True, nogil=True, error_model="numpy")


@compiled
def place(rhythm: Any, belief: Any, time: float) -> tuple[int, float]:
    """How many slots after the believed frame's a frame comes, and how late it is for that one."""
    if rhythm.jitter == 0:
        return 1, 0.0
    elapsed = time - belief.slot_time
    slots = 1
    if elapsed > 1.5 * rhythm.period:
        slots = int(min((elapsed + tolerance(rhythm)) / rhythm.period, 1e6))
    return slots, elapsed - slots * rhythm.period


@compiled
def tolerance(rhythm: Any) -> float:
    return min(TOLERANCE * rhythm.jitter, rhythm.period / 2)


@compiled
def has_slipped(rhythm: Any, belief: Any, lateness: float) -> bool:
    """Two frames in a row that are out by the same time mean that the sender's phase has moved."""
    limit = tolerance(rhythm)
    return abs(lateness) > limit and abs(lateness - belief.lateness) < limit / 2


@compiled
def earliness(rhythm: Any, belief: Any, lateness: float) -> float:
    """In jitters; negative for a late frame."""
    if rhythm.jitter == 0 or has_slipped(rhythm, belief, lateness):
        return 0.0
    return -lateness / rhythm.jitter


@compiled
def timing_cost(early: float) -> float:
    """Roughly in bits. A frame is often held up, but nothing makes it early."""
    square = early * early
    return 28 * square / (square + 25) if early > 0 else 8 * square / (square + 12)


@compiled
def keep_time(rhythm: Any, old: Any, new: Any, time: float, lateness: float) -> None:
    limit = tolerance(rhythm)
    if rhythm.jitter == 0 or has_slipped(rhythm, old, lateness):
        new.slot_time, new.lateness = time, 0.0
    else:
        pull = GAIN * min(max(lateness, -limit), limit)
        new.slot_time, new.lateness = time - lateness + pull, lateness - pull


@compiled
def surplus(before: float, gap: float, pace: float) -> float:
    """Frames beyond one for each `pace`. It fades, so that neither drift nor an attack lingers."""
    return min(max(0.85 * before + 1 - gap / pace, -MOST_CREDIT), 8.0)
