"""A signal's steps, and the jumps among them: steps that are far larger than its usual ones."""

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
from roadsentry.domains.can.profiles.observing.payloads import count_bits
from roadsentry.domains.can.profiles.observing.sharing import (
    brisk_messages,
    follows_jump,
    has_partner_followed,
    has_stepped,
    note_step,
)
from roadsentry.domains.can.profiles.observing.state import Record, Tables, observe_signal, restart
from roadsentry.domains.can.profiles.observing.values import (
    distance,
    is_far_out,
    is_unavailable,
    off_middle,
    signed_step,
)


@inlined
def take_step(on: Tables, row: int, value: int) -> tuple[int, float, bool]:
    """To another value, in a trusted frame. Return the step, its size, and whether it is far."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    step, size, is_far = _measure(bus, signal, trace, value)
    # A brisker drive than training's builds up to its large steps; a forged value does not.
    growth = 0.0 if is_far or size > bus.jump else min(max(size, 1.0), bus.stride_growth)
    trace.stride = _stride(bus, signal, trace) * growth
    if size > bus.abrupt and not is_far and abs(step) > bus.far_share * 2 * signal.reach:
        note_step(bus, signal.message)
    return step, size, is_far


@inlined
def _measure(bus: Record, signal: Record, trace: Record, value: int) -> tuple[int, float, bool]:
    """A step's size is in the signal's largest. It is far if clean time never had one like it."""
    periods = max((bus.time - trace.time + bus.resolution) / signal.interval, 1.0)
    before, allowed = trace.value, _stride(bus, signal, trace) * periods
    stirred = (before ^ value) & signal.still_bits
    is_flag = stirred and count_bits(stirred) <= bus.flag_bits
    if is_flag and abs(distance(signal, before ^ stirred, value)) <= 2 * allowed:
        before ^= stirred
    step = distance(signal, before, value)
    is_far = 0 < signal.far_step < abs(step) and abs(step) > bus.abrupt * allowed
    return step, abs(signed_step(signal, before, value)) / allowed, is_far


@inlined
def _stride(bus: Record, signal: Record, trace: Record) -> float:
    return max(signal.largest_step, trace.stride * bus.stride_memory)


@compiled
def follow_jump(
    on: Tables, row: int, value: int, size: float, is_far: bool, converges: bool, conditions: int
) -> None:
    """In a frame in which the signal jumps, or is still away. It `converges` with its partner."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    step = distance(signal, trace.value, value)
    if is_far and _undoes_forgery(bus, trace, step):
        _come_back(bus, trace)
    elif is_far and _is_new_jump(signal, trace, value):
        _begin(on, row, size, conditions)
        is_valid = bus.time - trace.valid_since >= bus.confirm
        was_calm = abs(step) > bus.calm_steps * trace.recent_step
        trace.lone = is_valid and was_calm and not is_unavailable(signal, trace.value)
        trace.far_length = abs(step)
        trace.shared = trace.lone and follows_jump(bus, signal.message)
    elif trace.jump:
        _go_on(on, row, value, size, is_far or size > bus.jump)
    elif converges or trace.drifting:  # back to where its partners are
        _come_back(bus, trace)
    elif not _becomes_valid(signal, trace, value):
        _begin(on, row, size, conditions)
    if trace.far_length:
        _judge_far_jump(on, row, value)


@compiled
def _is_new_jump(signal: Record, trace: Record, value: int) -> bool:
    """And not the end of a jump or a drift, or a lesser step while the signal is away."""
    ends = trace.drifting or (trace.jump and _is_return(signal, trace, value))
    return not ends and abs(distance(signal, trace.value, value)) > trace.far_length / 2


@compiled
def _begin(on: Tables, row: int, size: float, conditions: int) -> None:
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    trace.jump, trace.jumped_at, trace.origin = size, bus.time, trace.value
    trace.conditions, trace.shared, trace.far_length = conditions, False, 0
    trace.origin_change = trace.change
    trace.jump_frame, trace.origin_time = on.senders[signal.message].heard, trace.time


@compiled
def _go_on(on: Tables, row: int, value: int, size: float, jumps: bool) -> None:
    """Until the signal is back from its jump, or the new value has become the usual one."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    lasted, stays_out = abs(bus.time - trace.jumped_at), is_far_out(bus, signal, value)
    moves_on = value != trace.value and trace.apart_since == np.inf and not stays_out
    is_return = _is_return(signal, trace, value)
    if is_return and lasted >= bus.confirm:
        _come_back(bus, trace)
    elif is_return:
        if jumps and trace.far_length:
            _observe_outliers(on, row, _extra_frames(on, row))
        restart(bus, trace)
        trace.change = trace.origin_change + distance(signal, trace.origin, value)
        trace.returned_at = bus.time
    elif (jumps and not stays_out) or lasted > (bus.memory if moves_on else bus.longest):
        restart(bus, trace)
    elif trace.far_length:
        step = abs(distance(signal, trace.value, value))
        trace.lone &= lasted > bus.sharing or trace.far_length > bus.calm_steps * step
    elif size > 1:  # it has not kept its value
        trace.jumped_at = bus.time


@compiled
def _come_back(bus: Record, trace: Record) -> None:
    """The step back is no drift."""
    restart(bus, trace)
    trace.change, trace.forged_step = 0.0, 0
    trace.change_since = trace.returned_at = bus.time


@compiled
def _undoes_forgery(bus: Record, trace: Record, step: int) -> bool:
    """A value that was offset moves on like a genuine one, until it steps back by as much."""
    is_recent = abs(bus.time - trace.forged_at) < bus.longest
    return is_recent and bus.calm_steps * abs(trace.forged_step + step) < abs(step)


@compiled
def _extra_frames(on: Tables, row: int) -> float:
    """Those of a short jump beyond the id's rate. A glitch of the sender's own counts as one."""
    trace, message = on.traces[row], on.signals[row].message
    periods = (on.bus[0].time - trace.origin_time) / on.timings[message].sustained
    return max(on.senders[message].heard - trace.jump_frame - max(periods - 1, 0.0), 1.0)


@compiled
def _judge_far_jump(on: Tables, row: int, value: int) -> None:
    """Whether others share it. Calibration reads the longest that would have stood alone.

    What follows a jump far out of range is no excuse, since units react to a forged value.
    """
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    lasted = abs(bus.time - trace.jumped_at)
    stays_out = is_far_out(bus, signal, value)
    if lasted <= (0.0 if stays_out else bus.sharing):
        is_brisk = brisk_messages(on, signal.message) >= bus.together
        since = bus.clock - lasted - bus.sharing
        trace.shared |= is_brisk or has_stepped(bus, signal.message, since)
        trace.shared |= not stays_out and has_partner_followed(on, row)
    elif lasted >= bus.confirm and trace.lone and not trace.shared:
        trace.forged_step = trace.far_length * np.sign(distance(signal, trace.origin, value))
        trace.forged_at = bus.time
        if not trace.conditions:
            trace.longest_jump = max(trace.longest_jump, trace.far_length)


@compiled
def observe_jump(on: Tables, row: int) -> None:
    signal, trace = on.signals[row], on.traces[row]
    conditions = trace.conditions
    if off_middle(signal, trace.value) > signal.reach:
        conditions |= OUT_OF_RANGE
    if trace.far_length and trace.lone:
        conditions |= FAR | SHARED_STEP if trace.shared else FAR
    seen = observe_signal(on, Observed.JUMP, row, trace.jump, conditions, trace.jumped_at)
    seen.before = trace.origin


@compiled
def observe_untrusted(on: Tables, row: int, value: int) -> None:
    """The value in a frame that has lost its slot."""
    if _measure(on.bus[0], on.signals[row], on.traces[row], value)[2]:
        _observe_outliers(on, row, 1.0)


@compiled
def _observe_outliers(on: Tables, row: int, frames: float) -> None:
    """A frame counts once, however many of its signals are far off."""
    sender = on.senders[on.signals[row].message]
    if sender.outlier_frame != sender.heard:
        sender.outlier_frame = sender.heard
        conditions = SCATTERED if spread.is_one_of_many(on, sender.hits, True) else 0
        observe_signal(on, Observed.OUTLIER, row, frames, conditions, on.bus[0].time)


@compiled
def _is_return(signal: Record, trace: Record, value: int) -> bool:
    was = abs(signed_step(signal, trace.origin, trace.value))
    return abs(signed_step(signal, trace.origin, value)) < was / 2


@compiled
def _becomes_valid(signal: Record, trace: Record, value: int) -> bool:
    was = off_middle(signal, trace.value)
    return was > signal.reach + signal.largest_step and off_middle(signal, value) < was
