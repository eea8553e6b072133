"""The bus's time, as a logger gives it: with holes, steps, and batches."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.observing.state import Record, Tables, observe


@inlined
def advance(tables: Tables, time: float) -> float:
    """Move the bus's clock to a frame, and return the gap before it."""
    bus = tables.bus[0]
    bus.frames += 1
    if not np.isfinite(time):
        bus.odd_times += 1
        return 0.0
    if bus.frames == bus.odd_times + 1:
        bus.time = bus.first_time = time
    gap = time - bus.time
    bus.time = time
    _follow_batches(bus, gap)
    if -bus.reordering < gap < bus.hole + 2 * bus.resolution * bus.coarse:
        bus.clock += max(gap, 0.0)
        return max(gap, 0.0)
    _skip(tables, bus, gap)
    return 0.0


@inlined
def _follow_batches(bus: Record, gap: float) -> None:
    """Estimate the times' resolution. Frames that share one were sent since the batch before."""
    if abs(gap) < bus.same_moment:
        bus.batch += 1
    else:
        is_batch = bus.batch + 1 >= bus.batch_frames and gap < 2 * bus.latency
        if is_batch or bus.resolution:
            bus.resolution += bus.batch_weight * (max(gap, 0.0) * is_batch - bus.resolution)
            if bus.resolution < bus.same_moment:
                bus.resolution = 0.0
            bus.coarse = bus.resolution > bus.usual_resolution
        bus.batch = 0
    bus.coarse_frames += bus.coarse


@compiled
def _skip(tables: Tables, bus: Record, gap: float) -> None:
    """Pass a hole or a step back. Frames may be missing, so no id has a slot to keep to."""
    bus.epoch += 1
    bus.previous = -1
    bus.suspicion = bus.suspects = 0.0
    if gap < 0:
        bus.odd_times += 1
    else:
        # When the quick ids have stopped, every gap looks like a hole, and time must still pass.
        passed = bus.hole if gap <= bus.stall else 0.0
        bus.clock += passed
        bus.missing_seconds += gap - passed
    if bus.timed and bus.awake:
        observe(tables, Observed.BUS_GAP, -1, 1.0 if gap < 0 else min(gap, 1.0))
        if gap > bus.stall:
            observe(tables, Observed.BUS_SILENCE, -1, gap).since = bus.time - gap
    elif gap > bus.least_silence:
        bus.asleep = True
