"""A signal against those that moved with it in training."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.state import Record, Tables
from roadsentry.domains.can.profiles.observing.values import distance, is_stuck, off_middle
from roadsentry.domains.can.profiles.tables import Role


@inlined
def follow_partner(
    on: Tables, row: int, value: int, step: int, jumps: bool, conditions: int
) -> None:
    """Add up the signal's way, and the way that its partner's implies."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    partner, other = on.signals[signal.partner], on.traces[signal.partner]
    before = trace.partner_value
    trace.partner_value = other.value if is_reliable(on, signal.partner) else -1
    # Beyond the learned range a sensor may saturate, and partners may go their own ways.
    is_parting = jumps or trace.jump or trace.apart_since < np.inf
    at_an_end = off_middle(signal, value) > signal.reach - 1
    at_an_end |= off_middle(partner, other.value) > partner.reach - 1
    extrapolates = at_an_end and not is_parting
    has_parted = bus.confirm < bus.time - trace.apart_since < bus.longest
    if not (has_parted and (signal.tight or trace.jump) and is_blamed(signal, trace)):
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
def is_reliable(on: Tables, row: int) -> bool:
    """Whether there is such a partner, which is being sent, by one sender, and is not suspect."""
    if row < 0:
        return False
    partner, other = on.signals[row], on.traces[row]
    if not other.known or other.jump or is_blamed(partner, other):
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
def is_blamed(signal: Record, trace: Record) -> bool:
    """Of two partners that part, the one to blame has jumped, has stopped or has moved the more."""
    if trace.apart_since == np.inf or signal.role == Role.FLAG:
        return trace.apart_since < np.inf
    has_moved_more = abs(trace.travel) > abs(trace.implied)
    return trace.held != 0 or trace.jump > 0 or is_stuck(signal, trace) or has_moved_more


@compiled
def follow_flag(on: Tables, row: int, value: int, conditions: int) -> None:
    """It is apart from when it switches without its partner, until they agree."""
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    differs = is_reliable(on, signal.partner) and (
        (value == on.traces[signal.partner].value) != (signal.slope > 0)
    )
    if differs and value != trace.value:
        trace.apart_since, trace.conditions = bus.time, conditions
    elif not (differs and abs(bus.time - trace.apart_since) < bus.longest):
        trace.apart_since = np.inf
