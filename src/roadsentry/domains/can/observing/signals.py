"""A message's signals from frame to frame: jumps, standstills, partners and ranges."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.observing import values
from roadsentry.domains.can.observing.observations import (
    CERTAIN,
    OUT_OF_RANGE,
    STANDING,
    UNAVAILABLE,
    Observed,
)
from roadsentry.domains.can.observing.state import Record, Tables, observe
from roadsentry.domains.can.observing.values import distance, off_middle, signed_step
from roadsentry.domains.can.payloads import count_bits
from roadsentry.domains.can.tables import Role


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
            continue
        is_still = trace.still > signal.longest_hold
        sender.frozen |= is_still
        if trace.jump or is_still or trace.apart_since < np.inf:
            ways = int(trace.jump > 0) + _is_stuck(signal, trace) + _is_blamed(signal, trace)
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
        if signal.role == Role.QUANTITY and not (signal.offset or signal.mux_width):
            start = values.extract(before, signal.shift, signal.width, signal.swapped)
            step = signed_step(signal, start, values.read(signal, on.payload))
            largest = max(largest, abs(step) / signal.largest_step)
    return largest


@compiled
def _restart(bus: Record, trace: Record) -> None:
    trace.jump = trace.still = trace.implied = trace.travel = trace.stride = 0.0
    trace.partner_value, trace.apart_since, trace.moved_at = -1, np.inf, bus.time
    trace.conditions, trace.held, trace.divergence = 0, 0, 0.0


@inlined
def _follow(on: Tables, row: int, value: int, conditions: int) -> bool:
    """Return whether it has jumped in this frame."""
    bus, trace, jumps = on.bus[0], on.traces[row], False
    if not trace.known:
        _restart(bus, trace)
    elif on.signals[row].role == Role.FLAG:
        _follow_flag(on, row, value, conditions)
    else:
        jumps = _follow_quantity(on, row, value, conditions)
    trace.known, trace.value, trace.time = True, value, bus.time
    return jumps


@inlined
def _follow_quantity(on: Tables, row: int, value: int, conditions: int) -> bool:
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    step, size = 0, 0.0
    if value == trace.value:
        trace.still += 1
        trace.stride *= bus.stride_memory
    else:
        step, size = _measure_step(bus, signal, trace, value)
        trace.still, trace.moved_at = 0.0, bus.time
    jumps, before = size > bus.jump, trace.divergence
    if signal.partner >= 0:
        _follow_partner(on, row, value, step, jumps, conditions)
    if trace.jump:
        if _has_jump_ended(bus, signal, trace, value, jumps):
            _restart(bus, trace)
        elif size > 1:  # it has not kept its value
            trace.jumped_at = bus.time
    elif jumps and trace.divergence < before:  # back to where its partner is
        _restart(bus, trace)
    elif jumps and not _becomes_valid(signal, trace, value):
        trace.jump, trace.jumped_at, trace.origin = size, bus.time, trace.value
        trace.conditions = conditions
    if trace.conditions and bus.time - min(trace.jumped_at, trace.apart_since) > bus.settle:
        _restart(bus, trace)  # what it did while units woke must not hide what it does next
    return jumps


@inlined
def _measure_step(bus: Record, signal: Record, trace: Record, value: int) -> tuple[int, float]:
    """The step, and its size in the signal's largest."""
    # A brisker drive than training's builds up to its large steps; a forged value does not.
    stride = max(signal.largest_step, trace.stride * bus.stride_memory)
    allowed = stride * max((bus.time - trace.time + bus.resolution) / signal.interval, 1.0)
    before = trace.value
    stirred = (before ^ value) & signal.still_bits
    is_flag = stirred and count_bits(stirred) <= bus.flag_bits
    if is_flag and abs(distance(signal, before ^ stirred, value)) <= 2 * allowed:
        before ^= stirred
    size = abs(signed_step(signal, before, value)) / allowed
    trace.stride = 0.0 if size > bus.jump else stride * min(max(size, 1.0), bus.stride_growth)
    return distance(signal, before, value), size


@inlined
def _follow_partner(
    on: Tables, row: int, value: int, step: int, jumps: bool, conditions: int
) -> None:
    """Add up the signal's way, and the way that its partner's implies."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    partner, other = on.signals[signal.partner], on.traces[signal.partner]
    before = trace.partner_value
    trace.partner_value = other.value if _has_partner(on, signal) else -1
    # Beyond the learned range a sensor may saturate, and partners may go their own ways.
    is_parting = jumps or trace.jump or trace.apart_since < np.inf
    extrapolates = off_middle(signal, value) > signal.reach - 1 and not is_parting
    has_parted = bus.confirm < bus.time - trace.apart_since < bus.longest
    if not (has_parted and (signal.tight or trace.jump) and _is_blamed(signal, trace)):
        trace.held = 0
    elif not trace.held:  # nothing fades now, so that it stays a forgery until the two agree again
        trace.held = 1 if trace.travel > trace.implied else -1
    # Its way back is longer than what is remembered of its way out.
    is_returning = 0 <= bus.time - trace.agreed_at < bus.memory
    if min(before, trace.partner_value) < 0 or extrapolates or is_returning:
        trace.implied = trace.travel = 0.0
    else:
        kept = 1.0 if trace.held else max(1 - abs(bus.time - trace.time) / bus.memory, 0.0)
        trace.implied = trace.implied * kept + signal.slope * distance(partner, before, other.value)
        trace.travel = trace.travel * kept + step
    trace.divergence = _divergence(bus, signal, trace)
    if trace.divergence <= bus.apart * signal.slack:
        trace.apart_since = np.inf
        if trace.held:
            trace.agreed_at = bus.time
    elif trace.apart_since == np.inf:
        trace.apart_since, trace.conditions = bus.time, trace.conditions | conditions
        trace.jumped_at = trace.jumped_at if trace.jump else bus.time


@inlined
def _has_partner(on: Tables, signal: Record) -> bool:
    """One that is being sent, by one sender, and is not itself suspect."""
    if signal.partner < 0:
        return False
    partner, other = on.signals[signal.partner], on.traces[signal.partner]
    if not other.known or other.jump or _is_blamed(partner, other):
        return False
    bus, sender = on.bus[0], on.senders[partner.message]
    is_disputed = bus.clock - sender.hit_at < bus.confirm
    return sender.epoch == bus.epoch and not (sender.overdue or is_disputed)


@compiled
def _divergence(bus: Record, signal: Record, trace: Record) -> float:
    """How much further one of two partners has moved than any gear explains.

    A sign bit may change the direction too. Only a forgery, or a fault, lets one move alone.
    """
    if trace.held and signal.tight:
        return max(trace.held * (trace.travel - trace.implied), 0.0)
    own, implied = abs(trace.travel), abs(trace.implied)
    return max(own - bus.partner_ratio * implied, implied - bus.partner_ratio * own, 0.0)


@compiled
def _has_jump_ended(bus: Record, signal: Record, trace: Record, value: int, jumps: bool) -> bool:
    was = abs(signed_step(signal, trace.origin, trace.value))
    is_far_out = _is_far_out(bus, signal, value)
    if abs(signed_step(signal, trace.origin, value)) < was / 2 or (jumps and not is_far_out):
        return True
    lasted = abs(bus.time - trace.jumped_at)
    moves_on = value != trace.value and trace.apart_since == np.inf and not is_far_out
    return lasted > (bus.memory if moves_on else bus.longest)


@compiled
def _becomes_valid(signal: Record, trace: Record, value: int) -> bool:
    was = off_middle(signal, trace.value)
    return was > signal.reach + signal.largest_step and off_middle(signal, value) < was


@compiled
def _is_far_out(bus: Record, signal: Record, value: int) -> bool:
    return off_middle(signal, value) > bus.far_out * signal.reach + signal.largest_step


@compiled
def _is_stuck(signal: Record, trace: Record) -> bool:
    """Any signal may rest at zero, at its usual value, or where its sensor saturates."""
    value = trace.value
    saturates = off_middle(signal, value) > signal.reach - 1 and not trace.jump
    may_rest = value == 0 or value == signal.rest or values.is_unavailable(signal, value)
    return trace.still > signal.longest_hold and not (may_rest or saturates)


@compiled
def _is_blamed(signal: Record, trace: Record) -> bool:
    """Of two partners that part, the one to blame has jumped, has stopped or has moved the more."""
    if trace.apart_since == np.inf or signal.role == Role.FLAG:
        return trace.apart_since < np.inf
    has_moved_more = abs(trace.travel) > abs(trace.implied)
    return trace.held != 0 or trace.jump > 0 or _is_stuck(signal, trace) or has_moved_more


@compiled
def _follow_flag(on: Tables, row: int, value: int, conditions: int) -> None:
    """It is apart from when it switches without its partner, until they agree."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    differs = _has_partner(on, signal) and (
        (value == on.traces[signal.partner].value) != (signal.slope > 0)
    )
    if differs and value != trace.value:
        trace.apart_since, trace.conditions = bus.time, conditions
    elif not (differs and abs(bus.time - trace.apart_since) < bus.longest):
        trace.apart_since = np.inf


@compiled
def _observe_deviations(on: Tables, row: int, conditions: int) -> None:
    """What may back up a jump comes before it."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    is_blamed = _is_blamed(signal, trace)
    if signal.role == Role.FLAG:
        seconds = bus.time - trace.apart_since
        _observe_signal(on, Observed.LONE_FLAG, row, seconds, trace.conditions, trace.apart_since)
        return
    if _is_stuck(signal, trace):
        conditions |= trace.conditions
        if bus.frozen >= bus.together and not is_blamed:
            conditions |= STANDING
        if signal.noisy and trace.still * signal.interval > bus.memory:
            conditions |= CERTAIN
        holds = trace.still / signal.longest_hold
        seen = _observe_signal(on, Observed.STANDSTILL, row, holds, conditions, trace.moved_at)
        seen.observed, seen.expected = trace.still, signal.longest_hold
    # Any jump parts a signal from its partner, so that says more only of one far out of range.
    if is_blamed and (signal.tight or not trace.jump or _is_far_out(bus, signal, trace.value)):
        apart = trace.divergence / signal.slack
        conditions = trace.conditions | (CERTAIN if signal.tight else 0)
        seen = _observe_signal(on, Observed.DIVERGENCE, row, apart, conditions, trace.apart_since)
        seen.observed, seen.expected = trace.travel, trace.implied
    if trace.jump:
        is_new = off_middle(signal, trace.value) > signal.reach
        conditions = trace.conditions | (OUT_OF_RANGE if is_new else 0)
        seen = _observe_signal(on, Observed.JUMP, row, trace.jump, conditions, trace.jumped_at)
        seen.before = trace.origin


@compiled
def _observe_signal(
    on: Tables, kind: int, row: int, amount: float, conditions: int, since: float
) -> Record:
    seen = observe(on, kind, on.signals[row].message, amount, conditions)
    seen.signal, seen.since = row, since
    return seen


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
    if signal.role == Role.DECLARED:
        trace.moved_at = trace.moved_at if was_outside else now
        conditions |= UNAVAILABLE if values.is_unavailable(signal, value) else 0
        _observe_signal(on, Observed.OUTSIDE_DBC_RANGE, row, 1.0, conditions, trace.moved_at)
    elif signal.partner < 0 or on.traces[signal.partner].inside:
        _observe_signal(on, Observed.OUTSIDE_RULE, row, 1.0, 0, now)
