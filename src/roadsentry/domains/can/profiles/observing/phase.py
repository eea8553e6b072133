"""Each periodic sender has a clock, which gives its frames their slots.

A frame may wait for the bus or the logger, but nothing makes it early. So the clock follows the
earliest frames, and a frame that beats it by much is someone else's.
"""

import numpy as np

from roadsentry.domains.can.compiling import cached, compiled
from roadsentry.domains.can.profiles.observing.state import Record

MOST_CREDIT = 2  # frames that a sender may catch up on after it was held up


@compiled
def start(bus: Record, timing: Record, trusted: Record) -> None:
    """Set the sender's clock by the present frame."""
    trusted.slot_time = bus.time
    trusted.lateness = 0.0
    trusted.doubt = bus.first_doubt * timing.jitter


@compiled
def find_slot(bus: Record, timing: Record, trusted: Record) -> tuple[int, float]:
    """Return how many slots after the trusted frame this one comes, and how late it is there."""
    if timing.jitter == 0:
        return 1, 0.0
    elapsed = bus.time - trusted.slot_time
    slots = 1
    if elapsed > bus.late * timing.period:
        leeway = min(bus.jitters * (timing.edge + trusted.doubt), timing.period / 2)
        slots = int(min((elapsed + leeway) / timing.period, 1e6))
    return slots, elapsed - slots * timing.period


@compiled
def has_slipped(bus: Record, timing: Record, trusted: Record, lateness: float) -> bool:
    """Two frames in a row that are out by the same time mean that the sender's phase has moved."""
    limit = min(bus.jitters * timing.jitter, timing.period / 2)
    return abs(lateness) > limit and abs(lateness - trusted.lateness) < limit / 2


@compiled
def phase_error(bus: Record, timing: Record, trusted: Record, lateness: float) -> float:
    """Return how early a frame is, in multiples of the usual error. A late one is negative."""
    if timing.jitter == 0 or has_slipped(bus, timing, trusted, lateness):
        return 0.0
    if lateness < 0:
        return -lateness / (timing.edge + trusted.doubt)
    return min(1 - lateness / timing.jitter, 0.0)


@compiled
def timing_cost(bus: Record, early: float) -> float:
    """Return what a phase error costs a frame in a conflict, roughly in bits of surprise."""
    square = early * early
    if early > 0:
        return bus.early_cost * square / (square + bus.far_early**2)
    return bus.late_cost * square / (square + bus.late_cost)


@compiled
def advance_clock(bus: Record, timing: Record, old: Record, new: Record, lateness: float) -> None:
    """Move the sender's clock from the frame `old` to the present one, `new`."""
    if timing.jitter == 0 or has_slipped(bus, timing, old, lateness):
        start(bus, timing, new)
        return
    earliest = -bus.jitters * (timing.edge + old.doubt)
    error = min(max(lateness, earliest), bus.jitters * timing.jitter)
    pull = error * (bus.early_gain if error < 0 else bus.late_gain)
    new.slot_time, new.lateness = bus.time - lateness + pull, lateness - pull
    # Early frames that go unchallenged widen the margin, as another logger may be less exact.
    doubt = bus.doubt_memory * old.doubt + bus.doubt_gain * max(-error, 0.0)
    new.doubt = min(doubt, timing.period)


@cached
def clock_errors(
    bus: Record, timing: Record, trusted: Record, times: np.ndarray, fresh: np.ndarray
) -> np.ndarray:
    """Return how early each genuine frame is, beyond the doubt about its sender's clock.

    `fresh` is true for the frames that follow a hole. `bus` and `trusted` are overwritten.
    """
    errors = np.zeros(len(times))
    for row, time in enumerate(times):
        bus.time = time
        if fresh[row]:
            start(bus, timing, trusted)
        else:
            lateness = find_slot(bus, timing, trusted)[1]
            errors[row] = -lateness - 2 * trusted.doubt
            advance_clock(bus, timing, trusted, trusted, lateness)
    return errors


@compiled
def surplus(before: float, gap: float, pace: float) -> float:
    """Count frames beyond one for each `pace`. It fades, so that no drift or attack lingers."""
    return min(max(0.85 * before + 1 - gap / pace, -MOST_CREDIT), 8.0)
