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
    Record,
    Tables,
    faded,
    forget_signal,
    observe,
    observe_signal,
)
from roadsentry.domains.can.profiles.observing.values import (
    Step,
    distance_from_middle,
    is_far_out_of_range,
    is_jump,
    is_stuck,
    signed_step,
)
from roadsentry.domains.can.profiles.tables import Role


@inlined
def observe_signals(tables: Tables, number: int, conditions: int, is_trusted: bool) -> None:
    """Follow each signal of the present frame, and observe the one that deviates in most ways.

    Declared ranges hold for every frame, but signals only move from one trusted frame to the next.
    """
    message, sender = tables.messages[number], tables.senders[number]
    jumped = worst = -1
    most_deviations = 0
    sender.frozen = False
    for row in range(message.first_signal, message.first_signal + message.signals):
        signal, trace = tables.signals[row], tables.traces[row]
        if not values.is_sent(signal, tables.payload):
            continue
        value = values.read(signal, tables.payload)
        if signal.role >= Role.DECLARED:
            _observe_range(tables, row, value, conditions)
            continue
        if is_trusted:
            if _follow(tables, row, value, conditions):
                jumped = row
        elif not trace.known or value != trace.value:
            if trace.known and signal.far_step:
                jumps.observe_untrusted(tables, row, value)
            continue
        sender.frozen |= trace.unchanged_frames > signal.longest_hold
        deviations = _count_deviations(signal, trace)
        if deviations > most_deviations:
            worst, most_deviations = row, deviations
    _observe_message(tables, number, jumped, worst, conditions)


@inlined
def _count_deviations(signal: Record, trace: Record) -> int:
    """Count a jump, a standstill and a divergence. A far jump from calm outweighs them all."""
    stands_still = trace.unchanged_frames > signal.longest_hold
    if not (trace.jump or stands_still or trace.diverged_since < np.inf):
        return 0
    deviations = int(trace.jump > 0) + is_stuck(signal, trace) + is_blamed(signal, trace)
    return deviations + 3 if trace.far_jump and trace.from_calm else deviations


@inlined
def _observe_message(tables: Tables, number: int, jumped: int, worst: int, conditions: int) -> None:
    """`jumped` is a signal that has just jumped, and `worst` the one that deviates most, or -1."""
    sender = tables.senders[number]
    is_scrambled = sender.flipped_constant_bits > tables.bus[0].scrambled_bits
    # While two senders contest the id's slots, a step may be from one to the other.
    if (jumped >= 0 or is_scrambled) and not sender.contested:
        _observe_step(tables, number, jumped, is_scrambled, conditions)
    if worst >= 0:
        _observe_deviations(tables, worst, conditions)
    # Whatever else a signal does mostly ends on a new value, which then says no more.
    elif sender.new_bits:
        amount = sender.new_constant_bits + 1.0
        observation = observe(tables, Observed.NEW_VALUE, number, amount, conditions)
        observation.since = sender.new_since
        observation.word, observation.bits = sender.new_word, sender.new_bits


@inlined
def largest_step(tables: Tables, number: int, before: int) -> float:
    """Return the largest step of a signal in the first word since the payload `before`.

    Each step is measured in multiples of its signal's largest in training.
    """
    message = tables.messages[number]
    largest = 0.0
    for row in range(message.first_signal, message.first_signal + message.signals):
        signal = tables.signals[row]
        is_plain = not (signal.offset or signal.mux_mask or signal.float_bits)
        if signal.role == Role.QUANTITY and is_plain:
            start = values.extract(before, signal.shift, signal.width, signal.swapped)
            step = signed_step(signal, start, values.read(signal, tables.payload))
            largest = max(largest, abs(step) / signal.largest_step)
    return largest


@inlined
def _follow(tables: Tables, row: int, value: int, conditions: int) -> bool:
    """Follow a signal to its value in a trusted frame, and return whether it has jumped."""
    bus, trace = tables.bus[0], tables.traces[row]
    has_jumped = False
    if not trace.known:
        forget_signal(bus, trace)
    elif tables.signals[row].role == Role.FLAG:
        partners.follow_flag(tables, row, value, conditions)
    else:
        has_jumped = _follow_quantity(tables, row, value, conditions)
    trace.known = True
    trace.value = value
    trace.time = bus.time
    return has_jumped


@inlined
def _follow_quantity(tables: Tables, row: int, value: int, conditions: int) -> bool:
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    if value == trace.value:
        step = Step(value, change=0, size=0.0, is_far=False)
        trace.unchanged_frames += 1
        trace.stride *= bus.stride_memory
    else:
        step = jumps.take_step(tables, row, value)
        trace.unchanged_frames, trace.moved_at = 0.0, bus.time
    _follow_validity(tables, row, value, step.size)
    divergence_before = trace.divergence
    if signal.partner >= 0:
        partners.follow_partner(tables, row, step, conditions)
    if is_jump(bus, step) or trace.jump:
        converges = trace.divergence < divergence_before
        jumps.follow_jump(tables, row, step, converges, conditions)
    if trace.conditions and bus.time - min(trace.jumped_at, trace.diverged_since) > bus.settle:
        forget_signal(bus, trace)  # what it did while units woke must not hide what it does next
    earlier_step = faded(trace.recent_step, abs(bus.time - trace.time), bus.sharing)
    trace.recent_step = max(abs(step.change), earlier_step)
    drift.follow_drift(tables, row, step.change, conditions)
    return step.size > bus.jump


@inlined
def _follow_validity(tables: Tables, row: int, value: int, size: float) -> None:
    """Keep track of since when a signal is valid.

    After a pause, a unit may send a placeholder until its sensor has a value.
    """
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    if not -bus.reordering <= bus.time - trace.time <= bus.least_silence:
        trace.valid_since = np.inf
    elif trace.valid_since == np.inf:
        is_in_range = distance_from_middle(signal, value) <= signal.reach + signal.largest_step
        if is_in_range or 0 < size <= 1:
            trace.valid_since = bus.time


@compiled
def _observe_deviations(tables: Tables, row: int, conditions: int) -> None:
    """Observe all that a signal does. The jump comes last, since the rest may back it up."""
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    is_to_blame = is_blamed(signal, trace)
    if signal.role == Role.FLAG:
        seconds = bus.time - trace.diverged_since
        observation = observe_signal(tables, Observed.LONE_FLAG, row, seconds, trace.conditions)
        observation.since = trace.diverged_since
        return
    if is_stuck(signal, trace):
        conditions |= trace.conditions
        if bus.frozen >= bus.together and not is_to_blame:
            conditions |= STANDING
        if signal.noisy and trace.unchanged_frames * signal.interval > bus.memory:
            conditions |= CERTAIN
        amount = trace.unchanged_frames / signal.longest_hold
        observation = observe_signal(tables, Observed.STANDSTILL, row, amount, conditions)
        observation.since = trace.moved_at
        observation.observed, observation.expected = trace.unchanged_frames, signal.longest_hold
    # Any jump makes a signal diverge, so that says more only of one far out of range.
    is_telling = signal.tight or not trace.jump or is_far_out_of_range(bus, signal, trace.value)
    if is_to_blame and is_telling:
        amount = trace.divergence / signal.slack
        conditions = trace.conditions | (CERTAIN if signal.tight else 0)
        observation = observe_signal(tables, Observed.DIVERGENCE, row, amount, conditions)
        observation.since = trace.diverged_since
        observation.observed, observation.expected = trace.movement, trace.implied_movement
    if trace.jump:
        jumps.observe_jump(tables, row)


@compiled
def _observe_step(
    tables: Tables, number: int, jumped: int, is_scrambled: bool, conditions: int
) -> None:
    """A signal whose bits were misjudged keeps jumping too, but its constant bits do not flip."""
    sender = tables.senders[number]
    if is_scrambled or tables.signals[jumped].tight:
        conditions |= CERTAIN
    observation = observe(tables, Observed.STEP, number, 1.0, conditions)
    observation.signal = jumped
    observation.word = sender.new_word
    observation.bits = sender.new_bits


@compiled
def _observe_range(tables: Tables, row: int, value: int, conditions: int) -> None:
    """Observe a value outside the range that the DBC file or a rule gives its signal."""
    signal, trace = tables.signals[row], tables.traces[row]
    was_outside = trace.known and not trace.in_range
    trace.known = True
    trace.in_range = values.is_in_declared_range(signal, value)
    if trace.in_range or signal.role == Role.CONDITION:
        return
    if not was_outside:
        trace.moved_at = tables.bus[0].time
    if signal.role == Role.STATE:
        observation = observe_signal(tables, Observed.NEW_STATE, row, 1.0, conditions)
        observation.since = trace.moved_at
    elif signal.role == Role.DECLARED:
        conditions |= UNAVAILABLE if values.is_unavailable(signal, value) else 0
        observation = observe_signal(tables, Observed.OUTSIDE_DBC_RANGE, row, 1.0, conditions)
        observation.since = trace.moved_at
    elif signal.partner < 0 or tables.traces[signal.partner].in_range:
        observe_signal(tables, Observed.OUTSIDE_RULE, row, 1.0, conditions=0)
