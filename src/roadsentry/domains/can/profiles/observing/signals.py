"""A message's signals from frame to frame: following each, and observing what it does."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing import drift, jumps, partners, values
from roadsentry.domains.can.profiles.observing.observations import (
    CERTAIN,
    STANDING,
    UNAVAILABLE,
    Observed,
)
from roadsentry.domains.can.profiles.observing.partners import is_blamed
from roadsentry.domains.can.profiles.observing.state import (
    Tables,
    faded,
    observe,
    observe_signal,
    restart,
)
from roadsentry.domains.can.profiles.observing.values import (
    is_far_out,
    is_stuck,
    off_middle,
    signed_step,
)
from roadsentry.domains.can.profiles.tables import Role


@inlined
def observe_signals(on: Tables, number: int, conditions: int, is_trusted: bool) -> None:
    """Ranges hold for every frame. Signals move from one trusted frame to the next.

    Of the signals that deviate, the one that does so in most ways is observed.
    """
    bus, message, sender = on.bus[0], on.messages[number], on.senders[number]
    worst, most, jumped = -1, 0, -1
    sender.frozen = False
    for row in range(message.first_signal, message.first_signal + message.signals):
        signal, trace = on.signals[row], on.traces[row]
        if not values.is_sent(signal, on.payload):
            continue
        value = values.read(signal, on.payload)
        if signal.role >= Role.DECLARED:
            _observe_range(on, row, value, conditions)
            continue
        if is_trusted:
            jumped = row if _follow(on, row, value, conditions) else jumped
        elif not trace.known or value != trace.value:
            if trace.known and signal.far_step:
                jumps.observe_untrusted(on, row, value)
            continue
        is_still = trace.still > signal.longest_hold
        sender.frozen |= is_still
        if trace.jump or is_still or trace.apart_since < np.inf:
            ways = int(trace.jump > 0) + is_stuck(signal, trace) + is_blamed(signal, trace)
            if trace.far_length and trace.lone:  # which needs no other
                ways += 3
            if ways > most:
                worst, most = row, ways
    # While two senders contest its slots, a step may be from one to the other.
    if (jumped >= 0 or sender.stirred > bus.scrambled_bits) and not sender.contested:
        _observe_step(on, number, jumped, conditions)
    if worst >= 0:
        _observe_deviations(on, worst, conditions)
    # Whatever else a signal does mostly ends on a new value, which then says no more.
    elif sender.new_bits:
        seen = observe(on, Observed.NEW_VALUE, number, sender.new_count + 1.0, conditions)
        seen.since, seen.word, seen.bits = sender.new_since, sender.new_word, sender.new_bits


@inlined
def largest_step(on: Tables, number: int, before: int) -> float:
    """Of the signals in the first word since that payload, each in its largest of training."""
    message, largest = on.messages[number], 0.0
    for row in range(message.first_signal, message.first_signal + message.signals):
        signal = on.signals[row]
        if signal.role == Role.QUANTITY and not (
            signal.offset or signal.mux_mask or signal.float_bits
        ):
            start = values.extract(before, signal.shift, signal.width, signal.swapped)
            step = signed_step(signal, start, values.read(signal, on.payload))
            largest = max(largest, abs(step) / signal.largest_step)
    return largest


@inlined
def _follow(on: Tables, row: int, value: int, conditions: int) -> bool:
    """Return whether it has jumped in this frame."""
    bus, trace, has_jumped = on.bus[0], on.traces[row], False
    if not trace.known:
        restart(bus, trace)
    elif on.signals[row].role == Role.FLAG:
        partners.follow_flag(on, row, value, conditions)
    else:
        has_jumped = _follow_quantity(on, row, value, conditions)
    trace.known, trace.value, trace.time = True, value, bus.time
    return has_jumped


@inlined
def _follow_quantity(on: Tables, row: int, value: int, conditions: int) -> bool:
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    step, size, is_far = 0, 0.0, False
    if value == trace.value:
        trace.still += 1
        trace.stride *= bus.stride_memory
    else:
        step, size, is_far = jumps.take_step(on, row, value)
        trace.still, trace.moved_at = 0.0, bus.time
    _follow_validity(on, row, value, size)
    has_jumped, before = is_far or size > bus.jump, trace.divergence
    if signal.partner >= 0:
        partners.follow_partner(on, row, value, step, has_jumped, conditions)
    if has_jumped or trace.jump:
        jumps.follow_jump(on, row, value, size, is_far, trace.divergence < before, conditions)
    if trace.conditions and bus.time - min(trace.jumped_at, trace.apart_since) > bus.settle:
        restart(bus, trace)  # what it did while units woke must not hide what it does next
    trace.recent_step = max(
        abs(step), faded(trace.recent_step, abs(bus.time - trace.time), bus.sharing)
    )
    drift.follow_drift(on, row, step, conditions)
    return size > bus.jump


@inlined
def _follow_validity(on: Tables, row: int, value: int, size: float) -> None:
    """After a pause, a unit may send a stand-in until its sensor has a value."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    if not -bus.reordering <= bus.time - trace.time <= bus.least_silence:
        trace.valid_since = np.inf
    elif trace.valid_since == np.inf:
        is_in_range = off_middle(signal, value) <= signal.reach + signal.largest_step
        if is_in_range or 0 < size <= 1:
            trace.valid_since = bus.time


@compiled
def _observe_deviations(on: Tables, row: int, conditions: int) -> None:
    """What may back up a jump comes before it."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    is_to_blame = is_blamed(signal, trace)
    if signal.role == Role.FLAG:
        seconds = bus.time - trace.apart_since
        observe_signal(on, Observed.LONE_FLAG, row, seconds, trace.conditions, trace.apart_since)
        return
    if is_stuck(signal, trace):
        conditions |= trace.conditions
        if bus.frozen >= bus.together and not is_to_blame:
            conditions |= STANDING
        if signal.noisy and trace.still * signal.interval > bus.memory:
            conditions |= CERTAIN
        holds = trace.still / signal.longest_hold
        seen = observe_signal(on, Observed.STANDSTILL, row, holds, conditions, trace.moved_at)
        seen.observed, seen.expected = trace.still, signal.longest_hold
    # Any jump parts a signal from its partner, so that says more only of one far out of range.
    if is_to_blame and (signal.tight or not trace.jump or is_far_out(bus, signal, trace.value)):
        apart = trace.divergence / signal.slack
        conditions = trace.conditions | (CERTAIN if signal.tight else 0)
        seen = observe_signal(on, Observed.DIVERGENCE, row, apart, conditions, trace.apart_since)
        seen.observed, seen.expected = trace.travel, trace.implied
    if trace.jump:
        jumps.observe_jump(on, row)


@compiled
def _observe_step(on: Tables, number: int, jumped: int, conditions: int) -> None:
    """A signal whose bits were misjudged keeps jumping too, but its still bits stay still."""
    sender = on.senders[number]
    if sender.stirred > on.bus[0].scrambled_bits or on.signals[jumped].tight:
        conditions |= CERTAIN
    seen = observe(on, Observed.STEP, number, 1.0, conditions)
    seen.signal, seen.word, seen.bits = jumped, sender.new_word, sender.new_bits


@compiled
def _observe_range(on: Tables, row: int, value: int, conditions: int) -> None:
    signal, trace, now = on.signals[row], on.traces[row], on.bus[0].time
    was_outside = trace.known and not trace.inside
    trace.known, trace.inside = True, values.is_inside(signal, value)
    if trace.inside or signal.role == Role.CONDITION:
        return
    trace.moved_at = trace.moved_at if was_outside else now
    if signal.role == Role.STATE:
        observe_signal(on, Observed.NEW_STATE, row, 1.0, conditions, trace.moved_at)
    elif signal.role == Role.DECLARED:
        conditions |= UNAVAILABLE if values.is_unavailable(signal, value) else 0
        observe_signal(on, Observed.OUTSIDE_DBC_RANGE, row, 1.0, conditions, trace.moved_at)
    elif signal.partner < 0 or on.traces[signal.partner].inside:
        observe_signal(on, Observed.OUTSIDE_RULE, row, 1.0, 0, now)
