"""How far a signal has moved in the last seconds, against how far its partners have."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.observations import OTHERS_FAST, Observed
from roadsentry.domains.can.profiles.observing.other_messages import count_fast_messages
from roadsentry.domains.can.profiles.observing.partners import is_reliable
from roadsentry.domains.can.profiles.observing.state import Record, Tables, observe_signal


def has_enough_partners(signals: Record) -> Record:
    """Whether a drift can be told, for one signal or for each in an array.

    One loose partner proves nothing: steering and yaw diverge when the vehicle slows down.
    """
    return (signals["tight"] > 0) | ((signals["partner"] >= 0) & (signals["second"] >= 0))


_has_enough_partners = inlined(has_enough_partners)


@inlined
def follow_drift(tables: Tables, row: int, step: int, conditions: int) -> None:
    """Add a step to the signal's `change`, in which older steps fade, and observe a large one.

    Calibration reads the largest change, and the largest drift and lag.
    """
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    if conditions or bus.time - trace.valid_since < bus.confirm:
        trace.change, trace.change_since = 0.0, bus.time
        trace.drifting = False
        return
    if trace.returned_at != bus.time:
        kept = max(1 - abs(bus.time - trace.time) / bus.change_memory, 0.0)
        trace.change = trace.change * kept + step
    change = abs(trace.change)
    trace.largest_change = max(trace.largest_change, change)
    if change > signal.largest_change and not trace.drifting:
        tables.senders[signal.message].fast_change_at = bus.clock
    if not signal.far_drift:
        return
    if _has_enough_partners(signal):
        _compare_with_partners(tables, row)
    else:
        _observe_fast_change(tables, row)


@inlined
def _observe_fast_change(tables: Tables, row: int) -> None:
    signal, trace = tables.signals[row], tables.traces[row]
    trace.largest_drift = trace.largest_change
    if abs(trace.change) > signal.far_drift and not trace.jump:
        amount = abs(trace.change) / signal.far_drift
        observation = observe_signal(tables, Observed.FAST_CHANGE, row, amount, conditions=0)
        observation.observed, observation.expected = trace.change, signal.largest_change


@inlined
def _compare_with_partners(tables: Tables, row: int) -> None:
    """A signal drifts if it changes more than its partners imply, and lags if it changes less."""
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    least, most, partners = _implied_changes(tables, row)
    can_tell = partners == 2 or (partners and signal.tight)
    drift = abs(trace.change) - bus.partner_ratio * most if can_tell else 0.0
    lag = least - bus.partner_ratio * abs(trace.change) if partners == 2 else 0.0
    trace.largest_drift = max(trace.largest_drift, drift)
    trace.largest_lag = max(trace.largest_lag, lag)
    if trace.far_jump and trace.from_calm and not trace.shared:  # its jump says all this
        trace.drifting = False
    elif drift > signal.far_drift:
        _observe_drift(tables, row, drift / signal.far_drift, most)
    elif lag > signal.far_lag:
        _observe_drift(tables, row, lag / signal.far_lag, least)
    else:
        trace.drifting = False


@inlined
def _implied_changes(tables: Tables, row: int) -> tuple[float, float, int]:
    """Return the least and the most change that the partners imply, and how many have a say."""
    signal = tables.signals[row]
    least, most = np.inf, 0.0
    partners = 0
    for partner, slope in (signal.partner, signal.slope), (signal.second, signal.second_slope):
        if is_reliable(tables, partner) and _is_comparable(tables, row, partner):
            implied = abs(slope * tables.traces[partner].change)
            least, most = min(least, implied), max(most, implied)
            partners += 1
    return least, most, partners


@inlined
def _is_comparable(tables: Tables, row: int, partner: int) -> bool:
    """Whether the two changes cover the same time."""
    bus = tables.bus[0]
    since, partner_since = tables.traces[row].change_since, tables.traces[partner].change_since
    began_together = abs(since - partner_since) < bus.sharing
    return began_together or bus.time - max(since, partner_since) > bus.change_memory


@compiled
def _observe_drift(tables: Tables, row: int, amount: float, implied: float) -> None:
    bus, signal, trace = tables.bus[0], tables.signals[row], tables.traces[row]
    if not trace.drifting:
        trace.drifting, trace.drifting_since = True, bus.time
    conditions = OTHERS_FAST if count_fast_messages(tables, signal.message) else 0
    observation = observe_signal(tables, Observed.DRIFT, row, amount, conditions)
    observation.since = trace.drifting_since
    observation.observed, observation.expected = trace.change, implied
