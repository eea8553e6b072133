"""How far a signal has moved in the last seconds, against how far its partners have."""

import numpy as np

from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.profiles.observing.observations import BRISK, Observed
from roadsentry.domains.can.profiles.observing.partners import is_reliable
from roadsentry.domains.can.profiles.observing.sharing import brisk_messages
from roadsentry.domains.can.profiles.observing.state import Tables, observe_signal


@inlined
def follow_drift(on: Tables, row: int, step: int, conditions: int) -> None:
    """`change` is the sum of its steps, of which the older ones have faded.

    One loose partner proves nothing: steering and yaw part when the vehicle slows down.
    Calibration reads the largest change, and the largest drift and lag.
    """
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    if conditions or bus.time - trace.valid_since < bus.confirm:
        trace.change, trace.change_since, trace.drifting = 0.0, bus.time, False
        return
    if trace.returned_at != bus.time:
        kept = max(1 - abs(bus.time - trace.time) / bus.change_memory, 0.0)
        trace.change = trace.change * kept + step
    own = abs(trace.change)
    trace.largest_change = max(trace.largest_change, own)
    if own > signal.largest_change and not trace.drifting:
        on.senders[signal.message].brisk_at = bus.clock
    if not signal.far_drift:
        return
    if signal.tight or (signal.partner >= 0 and signal.second >= 0):
        _compare(on, row)
    else:
        _follow_alone(on, row)


@inlined
def _follow_alone(on: Tables, row: int) -> None:
    signal, trace = on.signals[row], on.traces[row]
    trace.largest_drift = trace.largest_change
    if abs(trace.change) > signal.far_drift and not trace.jump:
        amount, now = abs(trace.change) / signal.far_drift, on.bus[0].time
        seen = observe_signal(on, Observed.FAST_CHANGE, row, amount, 0, now)
        seen.observed, seen.expected = trace.change, signal.largest_change


@inlined
def _compare(on: Tables, row: int) -> None:
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    least, most, partners = _implied_changes(on, row)
    is_heard = partners == 2 or (partners and signal.tight)
    drift = abs(trace.change) - bus.partner_ratio * most if is_heard else 0.0
    lag = least - bus.partner_ratio * abs(trace.change) if partners == 2 else 0.0
    trace.largest_drift = max(trace.largest_drift, drift)
    trace.largest_lag = max(trace.largest_lag, lag)
    if trace.far_length and trace.lone and not trace.shared:  # its jump says all this
        trace.drifting = False
    elif drift > signal.far_drift:
        _observe(on, row, drift / signal.far_drift, most)
    elif lag > signal.far_lag:
        _observe(on, row, lag / signal.far_lag, least)
    else:
        trace.drifting = False


@inlined
def _implied_changes(on: Tables, row: int) -> tuple[float, float, int]:
    """The least and the most that its partners' changes imply, and how many have a say."""
    signal, least, most, partners = on.signals[row], np.inf, 0.0, 0
    for partner, slope in (signal.partner, signal.slope), (signal.second, signal.second_slope):
        if partner >= 0 and is_reliable(on, partner) and _is_comparable(on, row, partner):
            implied = abs(slope * on.traces[partner].change)
            least, most, partners = min(least, implied), max(most, implied), partners + 1
    return least, most, partners


@inlined
def _is_comparable(on: Tables, row: int, partner: int) -> bool:
    """Whether the two changes cover the same time."""
    bus, own, other = on.bus[0], on.traces[row].change_since, on.traces[partner].change_since
    return abs(own - other) < bus.sharing or bus.time - max(own, other) > bus.change_memory


@compiled
def _observe(on: Tables, row: int, amount: float, implied: float) -> None:
    bus, signal, trace = on.bus[0], on.signals[row], on.traces[row]
    if not trace.drifting:
        trace.drifting, trace.drifting_since = True, bus.time
    conditions = BRISK if brisk_messages(on, signal.message) else 0
    seen = observe_signal(on, Observed.DRIFT, row, amount, conditions, trace.drifting_since)
    seen.observed, seen.expected = trace.change, implied
