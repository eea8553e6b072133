"""The whole bus: holes, waking, key-off, and the ids that fall silent while it lives."""

from typing import Any

import numpy as np

from roadsentry.domains.can.context.compiling import compiled
from roadsentry.domains.can.context.payloads import forget

SWEEP_SECONDS = 0.1
REORDERING_SECONDS = 0.005  # loggers write frames this far out of order; more is a clock step
ASLEEP_SECONDS = 5.0
SETTLING_SECONDS = 1.5  # after waking, while senders start and their signals become valid

# At key-off the senders stop one after another. An id is absent only if this much longer passes,
# or it comes back, without this share of the others following it.
KEY_OFF_SECONDS = 4.0
KEY_OFF_SHARE = 0.3
# An attacker forges a message or two. When more than this many stand still, the vehicle does.
MOST_FROZEN = 2
ABSENCES = 1024  # remembered between two calls


@compiled
def resume(bus: Any, senders: np.ndarray, time: float) -> None:
    """Start afresh after a hole or a clock step, as nothing that was believed still holds."""
    if bus.epoch == 0 or abs(time - bus.last_time) > ASLEEP_SECONDS:
        bus.unsettled_until, bus.excused = time + SETTLING_SECONDS, 0
    else:
        bus.unsettled_until += min(time - bus.last_time, 0.0)
    bus.epoch += 1
    bus.previous = -1
    bus.suspicion = bus.alarm = 0.0
    bus.last_time = bus.next_sweep = bus.diagnostic_load = time
    for number in range(len(senders)):
        senders[number].absence = 0


@compiled
def sweep(
    bus: Any, rhythms: np.ndarray, senders: np.ndarray, beliefs: np.ndarray, absences: np.ndarray
) -> None:
    time = bus.last_time
    bus.next_sweep = time + SWEEP_SECONDS
    steady = quiet = frozen = 0
    for number in range(len(senders)):
        sender, rhythm = senders[number], rhythms[number]
        if sender.epoch == bus.epoch:
            frozen += sender.frozen
            if rhythm.patience < np.inf:
                steady += 1
                quiet += time - sender.last_time > min(rhythm.patience, 4 * rhythm.period + 0.05)
    if bus.epoch == 1 and bus.sweeps == 1 and _all_heard(rhythms, senders):
        bus.unsettled_until = time
    bus.sweeps += 1
    bus.resting = frozen > MOST_FROZEN
    key_off = quiet > max(KEY_OFF_SHARE * steady, 1)
    if key_off:
        if time >= bus.unsettled_until:
            bus.excused = 0
        bus.unsettled_until = time + SETTLING_SECONDS
    for number in range(len(senders)):
        sender = senders[number]
        overdue = time - sender.last_time - rhythms[number].patience
        if key_off:
            sender.dismissed = True
            forget(beliefs[number, sender.latest])
        elif sender.epoch == bus.epoch and overdue > KEY_OFF_SECONDS:
            report(bus, sender, number, time, absences)


@compiled
def _all_heard(rhythms: np.ndarray, senders: np.ndarray) -> bool:
    """Senders wake one by one. If all are there at once, the recording began on a running bus."""
    for number in range(len(senders)):
        rhythm = rhythms[number]
        due = rhythm.patience < np.inf and rhythm.period < SWEEP_SECONDS / 2
        if due and senders[number].heard < SWEEP_SECONDS / rhythm.period / 2:
            return False
    return True


@compiled
def report(bus: Any, sender: Any, number: int, time: float, absences: np.ndarray) -> None:
    """Open or lengthen the absence of a sender, unless it stopped with the ignition."""
    if sender.dismissed:
        return
    if not sender.absence:
        bus.absences += 1
        sender.absence = bus.absences
    absence = absences[sender.absence % ABSENCES]
    absence.message, absence.start, absence.end, absence.news = number, sender.last_time, time, True
