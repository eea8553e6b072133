"""A signal against its partners, which are the signals that moved with it in training."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.state import Record, Tables
from roadsentry.domains.can.profiles.observing.values import (
    Step,
    distance,
    distance_from_middle,
    is_jump,
    is_stuck,
)
from roadsentry.domains.can.profiles.tables import Role


@inlined
def follow_partner(tables: Tables, row: int, step: Step, conditions: int) -> None:
    """Keep track of how far a signal has diverged from its partner, and since when."""
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    # Once a divergence has lasted, nothing fades: it stays a forgery until the two agree again.
    has_lasted = bus.confirm < bus.time - trace.diverged_since < bus.longest
    is_held = has_lasted and (signal.tight or trace.jump) and is_blamed(signal, trace)
    partner_trace = tables.traces[signal.partner]
    partner_value = partner_trace.value if is_reliable(tables, signal.partner) else -1
    if not is_held:
        trace.divergence_sign = 0
    elif not trace.divergence_sign:
        trace.divergence_sign = 1 if trace.movement > trace.implied_movement else -1
    _add_up_movements(tables, row, step, partner_value)
    trace.divergence = _divergence(bus, signal, trace)
    if trace.divergence <= bus.apart * signal.slack:
        trace.diverged_since = np.inf
        if trace.divergence_sign:
            trace.agreed_at = bus.time
    elif trace.diverged_since == np.inf:
        trace.diverged_since = bus.time
        trace.conditions |= conditions
        if not trace.jump:
            trace.jumped_at = bus.time


@inlined
def _add_up_movements(tables: Tables, row: int, step: Step, partner_value: int) -> None:
    """Add the signal's step to its movement, and its partner's to the movement that this implies.

    `partner_value` is -1 while the partner is not reliable.
    """
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    partner = tables.signals[signal.partner]
    before, trace.partner_value = trace.partner_value, partner_value
    # Beyond the learned range a sensor may saturate, and partners may go their own ways.
    is_at_an_end = distance_from_middle(signal, step.value) > signal.reach - 1
    is_at_an_end |= distance_from_middle(partner, partner_value) > partner.reach - 1
    is_diverging = is_jump(bus, step) or trace.jump or trace.diverged_since < np.inf
    # After a divergence, its way back is longer than what is remembered of its way out.
    is_returning = 0 <= bus.time - trace.agreed_at < bus.memory
    if min(before, partner_value) < 0 or (is_at_an_end and not is_diverging) or is_returning:
        trace.implied_movement = trace.movement = 0.0
        return
    seconds = abs(bus.time - trace.time)
    kept = 1.0 if trace.divergence_sign else max(1 - seconds / bus.memory, 0.0)
    implied_step = signal.slope * distance(partner, before, partner_value)
    trace.implied_movement = trace.implied_movement * kept + implied_step
    trace.movement = trace.movement * kept + step.change


@inlined
def is_reliable(tables: Tables, row: int) -> bool:
    """Whether there is such a partner, which is being sent, by one sender, and is not suspect."""
    if row < 0:
        return False
    partner, trace = tables.signals[row], tables.traces[row]
    if not trace.known or trace.jump or is_blamed(partner, trace):
        return False
    bus, sender = tables.bus[0], tables.senders[partner.message]
    is_disputed = bus.clock - sender.hit_at < bus.confirm
    return sender.epoch == bus.epoch and not (sender.overdue or is_disputed)


@compiled
def _divergence(bus: Record, signal: Record, trace: Record) -> float:
    """Return how much further one of two partners has moved than any gear explains.

    A sign bit may change the direction too. Only a forgery, or a fault, lets one move alone.
    """
    if trace.divergence_sign and signal.tight:
        return max(trace.divergence_sign * (trace.movement - trace.implied_movement), 0.0)
    moved, implied = abs(trace.movement), abs(trace.implied_movement)
    return max(moved - bus.partner_ratio * implied, implied - bus.partner_ratio * moved, 0.0)


@compiled
def is_blamed(signal: Record, trace: Record) -> bool:
    """Whether a signal is to blame for a divergence: it has jumped, stopped or moved the more."""
    if trace.diverged_since == np.inf or signal.role == Role.FLAG:
        return trace.diverged_since < np.inf
    has_moved_more = abs(trace.movement) > abs(trace.implied_movement)
    return trace.divergence_sign != 0 or trace.jump > 0 or is_stuck(signal, trace) or has_moved_more


@compiled
def follow_flag(tables: Tables, row: int, value: int, conditions: int) -> None:
    """A flag diverges from when it switches without its partner until the two agree again."""
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    differs = is_reliable(tables, signal.partner) and (
        (value == tables.traces[signal.partner].value) != (signal.slope > 0)
    )
    if differs and value != trace.value:
        trace.diverged_since, trace.conditions = bus.time, conditions
    elif not (differs and abs(bus.time - trace.diverged_since) < bus.longest):
        trace.diverged_since = np.inf
