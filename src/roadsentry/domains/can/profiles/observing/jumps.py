"""A signal's steps, and the jumps among them: steps that are far larger than its usual ones.

A jump is far if it is longer than the signal's `far_step`, which no step on clean time reached
unless other messages moved too. A far jump needs no other evidence to raise an incident.
"""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing import spread
from roadsentry.domains.can.profiles.observing.observations import (
    FAR,
    OUT_OF_RANGE,
    SCATTERED,
    SHARED_STEP,
    Observed,
)
from roadsentry.domains.can.profiles.observing.other_messages import (
    count_fast_messages,
    follows_jump,
    has_partner_followed,
    has_stepped,
    note_step,
)
from roadsentry.domains.can.profiles.observing.payloads import count_bits
from roadsentry.domains.can.profiles.observing.state import (
    Record,
    Tables,
    forget_signal,
    observe_signal,
)
from roadsentry.domains.can.profiles.observing.values import (
    Step,
    distance,
    distance_from_middle,
    is_far_out_of_range,
    is_jump,
    is_unavailable,
    signed_step,
)


@inlined
def take_step(tables: Tables, row: int, value: int) -> Step:
    """Measure the step to another value in a trusted frame, and adapt the usual step to it."""
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    step = _measure(bus, signal, trace, value)
    # A livelier drive than training's builds up to its large steps; a forged value does not.
    growth = 0.0 if is_jump(bus, step) else min(max(step.size, 1.0), bus.stride_growth)
    trace.stride = _stride(bus, signal, trace) * growth
    is_abrupt = step.size > bus.abrupt and not step.is_far
    if is_abrupt and abs(step.change) > bus.far_share * 2 * signal.reach:
        note_step(bus, signal.message)
    return step


@inlined
def _measure(bus: Record, signal: Record, trace: Record, value: int) -> Step:
    periods = max((bus.time - trace.time + bus.resolution) / signal.interval, 1.0)
    allowed = _stride(bus, signal, trace) * periods
    before = trace.value
    # A few constant bits that flip may be a flag of their own, which is no part of the step.
    flipped = (before ^ value) & signal.still_bits
    is_flag = flipped and count_bits(flipped) <= bus.flag_bits
    if is_flag and abs(distance(signal, before ^ flipped, value)) <= 2 * allowed:
        before ^= flipped
    change = distance(signal, before, value)
    size = abs(signed_step(signal, before, value)) / allowed
    is_far = 0 < signal.far_step < abs(change) and abs(change) > bus.abrupt * allowed
    return Step(value, change, size, is_far)


@inlined
def _stride(bus: Record, signal: Record, trace: Record) -> float:
    return max(signal.largest_step, trace.stride * bus.stride_memory)


@compiled
def follow_jump(tables: Tables, row: int, step: Step, converges: bool, conditions: int) -> None:
    """Follow a signal that jumps in this frame, or that is still away after a jump.

    `converges` says whether this step brings it closer to its partner.
    """
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    change = distance(signal, trace.value, step.value)
    if step.is_far and _undoes_forgery(bus, trace, change):
        _come_back(bus, trace)
    elif step.is_far and _is_new_jump(signal, trace, step.value):
        _begin_jump(tables, row, step.size, conditions)
        is_valid = bus.time - trace.valid_since >= bus.confirm
        was_calm = abs(change) > bus.calm_steps * trace.recent_step
        trace.from_calm = is_valid and was_calm and not is_unavailable(signal, trace.value)
        trace.far_jump = abs(change)
        trace.shared = trace.from_calm and follows_jump(bus, signal.message)
    elif trace.jump:
        _continue_jump(tables, row, step)
    elif converges or trace.drifting:  # it jumps back to where its partners are
        _come_back(bus, trace)
    elif not _becomes_valid(signal, trace, step.value):
        _begin_jump(tables, row, step.size, conditions)
    if trace.far_jump:
        _judge_far_jump(tables, row, step.value)


@compiled
def _is_new_jump(signal: Record, trace: Record, value: int) -> bool:
    """Whether a far step begins a jump.

    It does not if it ends a jump or a drift, or if it is a lesser step while the signal is away.
    """
    ends = trace.drifting or (trace.jump and _is_return(signal, trace, value))
    return not ends and abs(distance(signal, trace.value, value)) > trace.far_jump / 2


@compiled
def _begin_jump(tables: Tables, row: int, size: float, conditions: int) -> None:
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    trace.jump = size
    trace.jumped_at = bus.time
    trace.origin = trace.value
    trace.conditions = conditions
    trace.shared = False
    trace.far_jump = 0
    trace.origin_change = trace.change
    trace.jump_frame, trace.origin_time = tables.senders[signal.message].heard, trace.time


@compiled
def _continue_jump(tables: Tables, row: int, step: Step) -> None:
    """Follow a jump until the signal is back, or until the new value has become the usual one."""
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    value = step.value
    lasted = abs(bus.time - trace.jumped_at)
    jumps_again = is_jump(bus, step)
    is_far_out = is_far_out_of_range(bus, signal, value)
    moves_on = value != trace.value and trace.diverged_since == np.inf and not is_far_out
    is_return = _is_return(signal, trace, value)
    if is_return and lasted >= bus.confirm:
        _come_back(bus, trace)
    elif is_return:
        if jumps_again and trace.far_jump:
            _observe_outliers(tables, row, _extra_frames(tables, row))
        forget_signal(bus, trace)
        trace.change = trace.origin_change + distance(signal, trace.origin, value)
        trace.returned_at = bus.time
    elif (jumps_again and not is_far_out) or lasted > (bus.memory if moves_on else bus.longest):
        forget_signal(bus, trace)
    elif trace.far_jump:
        length = abs(distance(signal, trace.value, value))
        trace.from_calm &= lasted > bus.sharing or trace.far_jump > bus.calm_steps * length
    elif step.size > 1:  # it has not kept its value
        trace.jumped_at = bus.time


@compiled
def _come_back(bus: Record, trace: Record) -> None:
    """End a jump or a drift, so that the step back does not count as another drift."""
    forget_signal(bus, trace)
    trace.change = trace.forged_step = 0
    trace.change_since = trace.returned_at = bus.time


@compiled
def _undoes_forgery(bus: Record, trace: Record, step: int) -> bool:
    """A value that was offset moves on like a genuine one, until it steps back by as much."""
    is_recent = abs(bus.time - trace.forged_at) < bus.longest
    return is_recent and bus.calm_steps * abs(trace.forged_step + step) < abs(step)


@compiled
def _extra_frames(tables: Tables, row: int) -> float:
    """Count a short jump's frames beyond the id's rate. The sender's own glitch counts as one."""
    trace, message = tables.traces[row], tables.signals[row].message
    periods = (tables.bus[0].time - trace.origin_time) / tables.timings[message].sustained
    return max(tables.senders[message].heard - trace.jump_frame - max(periods - 1, 0.0), 1.0)


@compiled
def _judge_far_jump(tables: Tables, row: int, value: int) -> None:
    """Decide whether other messages share a far jump, and remember one that they do not.

    Calibration reads the longest of those. What follows a jump far out of range is no excuse, since
    units react to a forged value.
    """
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    lasted = abs(bus.time - trace.jumped_at)
    is_far_out = is_far_out_of_range(bus, signal, value)
    if lasted <= (0.0 if is_far_out else bus.sharing):
        others_are_fast = count_fast_messages(tables, signal.message) >= bus.together
        since = bus.clock - lasted - bus.sharing
        trace.shared |= others_are_fast or has_stepped(bus, signal.message, since)
        trace.shared |= not is_far_out and has_partner_followed(tables, row)
    elif lasted >= bus.confirm and trace.from_calm and not trace.shared:
        trace.forged_step = trace.far_jump * np.sign(distance(signal, trace.origin, value))
        trace.forged_at = bus.time
        if not trace.conditions:
            trace.longest_jump = max(trace.longest_jump, trace.far_jump)


@compiled
def observe_jump(tables: Tables, row: int) -> None:
    signal, trace = tables.signals[row], tables.traces[row]
    conditions = trace.conditions
    if distance_from_middle(signal, trace.value) > signal.reach:
        conditions |= OUT_OF_RANGE
    if trace.far_jump and trace.from_calm:
        conditions |= FAR | SHARED_STEP if trace.shared else FAR
    observation = observe_signal(tables, Observed.JUMP, row, trace.jump, conditions)
    observation.since, observation.before = trace.jumped_at, trace.origin


@compiled
def observe_untrusted(tables: Tables, row: int, value: int) -> None:
    """Observe a far value in a frame that is not taken for its sender's."""
    if _measure(tables.bus[0], tables.signals[row], tables.traces[row], value).is_far:
        _observe_outliers(tables, row, 1.0)


@compiled
def _observe_outliers(tables: Tables, row: int, frames: float) -> None:
    """A frame counts once, however many of its signals are far off."""
    sender = tables.senders[tables.signals[row].message]
    if sender.outlier_frame != sender.heard:
        sender.outlier_frame = sender.heard
        conditions = SCATTERED if spread.is_one_of_many(tables, sender.hits, is_known=True) else 0
        observe_signal(tables, Observed.OUTLIER, row, frames, conditions)


@compiled
def _is_return(signal: Record, trace: Record, value: int) -> bool:
    """Whether a value is more than half of the way back to where the signal jumped from."""
    before = abs(signed_step(signal, trace.origin, trace.value))
    return abs(signed_step(signal, trace.origin, value)) < before / 2


@compiled
def _becomes_valid(signal: Record, trace: Record, value: int) -> bool:
    """Whether a signal comes from outside its range towards it, as when its sensor starts."""
    before = distance_from_middle(signal, trace.value)
    return (
        before > signal.reach + signal.largest_step and distance_from_middle(signal, value) < before
    )
