"""Which ids are there: units that stop and wake, and a bus that falls silent."""

from typing import Any

import numpy as np

from roadsentry.domains.can.checks.identity import forget_ids
from roadsentry.domains.can.checks.state import report, unsettle
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.compiling import compiled, inlined

SWEEP_SECONDS = 0.1
REORDERING_SECONDS = 0.005  # loggers write frames this far out of order; more is a clock step
LEAST_SILENCE = 1.0  # seconds; cranking the engine resets units for less
MISSED_FRAMES = 4


@compiled
def patience(interval: float) -> float:
    """After how long an id is silent."""
    return max(LEAST_SILENCE, (MISSED_FRAMES + 1) * interval)


@compiled
def is_overdue(timing: Any, seconds: float) -> bool:
    return seconds > MISSED_FRAMES * timing.interval + SWEEP_SECONDS / 2


@inlined
def advance(bus: Any, findings: np.ndarray, time: float) -> float:
    """Move the bus's clock to a frame, and return the gap before it."""
    if not np.isfinite(time):
        bus.odd_times += 1
        return 0.0
    gap = time - bus.time if bus.frames else 0.0
    bus.time = time
    if gap < -REORDERING_SECONDS:
        bus.odd_times += 1
        bus.epoch += 1
    elif gap > bus.hole:
        # When the quick ids have stopped, every gap looks like a hole, and time must still pass.
        passed = bus.hole * (gap <= bus.confirm)
        bus.clock, bus.missing_seconds = bus.clock + passed, bus.missing_seconds + gap - passed
        bus.epoch += not passed
        if gap > bus.limits[C.BUS_SILENT] and bus.timed:
            if bus.awake:
                finding = report(bus, findings, bus, C.BUS_SILENT, -1, -1, bus.clock - gap)
                finding.observed = gap
            else:
                unsettle(bus)
    else:
        bus.clock += max(gap, 0.0)
    return gap


@compiled
def sweep(
    bus: Any,
    findings: np.ndarray,
    messages: np.ndarray,
    timings: np.ndarray,
    outlived: np.ndarray,
    senders: np.ndarray,
) -> None:
    forget_ids(bus, bus.clock - bus.next_sweep + SWEEP_SECONDS)
    bus.next_sweep = bus.clock + SWEEP_SECONDS
    steady = overdue = bus.irregular = bus.frozen = 0
    for number in range(len(senders)):
        sender, message = senders[number], messages[number]
        if not (message.steady and sender.heard):
            continue
        if not sender.overdue and is_overdue(timings[number], bus.clock - sender.clock):
            sender.overdue = True
            since = sender.clock - bus.stopped_at
            if note_change(bus, timings[number]) and since > bus.confirm:
                bus.stops, bus.stopped_at = 1 + bus.stops * (since < bus.key_off), sender.clock
        steady, overdue = steady + 1, overdue + sender.overdue
        bus.irregular += sender.irregular > message.limits[C.IRREGULAR] and not sender.overdue
        bus.frozen += sender.frozen and not sender.overdue
    bus.awake = steady > 0 and not overdue
    if bus.awake:
        bus.stops = bus.powered_down = 0
    if not (overdue and bus.timed):
        return
    for number in range(len(senders)):
        sender = senders[number]
        waited = bus.clock - sender.clock - patience(timings[number].interval)
        if not sender.overdue or waited < 0 or sender.paused:
            continue
        if is_usual(number, outlived, messages, senders):
            sender.paused = not sender.reported
            bus.usual_stops += sender.paused
        elif is_key_off(bus, overdue, steady) and not sender.reported:
            if waited > bus.key_off:
                report_power_down(bus, findings, number, messages, senders, overdue)
        elif waited > bus.key_off and is_silent(bus, messages[number], timings[number], sender):
            report_silence(bus, findings, number, messages[number], sender)


@compiled
def resume(
    bus: Any, findings: np.ndarray, number: int, messages: Any, timing: Any, senders: np.ndarray
) -> None:
    """A steady id is back, or is there at last. A short silence is only known for one now."""
    sender, message = senders[number], messages[number]
    note_change(bus, timing)
    waited = bus.clock - sender.clock - patience(timing.interval)
    if sender.overdue and not sender.paused and waited > SWEEP_SECONDS and bus.timed:
        steady = overdue = 0
        for other in range(len(senders)):
            steady += messages[other].steady and senders[other].heard > 0
            overdue += senders[other].overdue
        if is_key_off(bus, overdue, steady) and not sender.reported:
            report_power_down(bus, findings, number, messages, senders, overdue)
        elif is_silent(bus, message, timing, sender):
            sender.next_report[C.SILENCE] = 0.0
            report_silence(bus, findings, number, message, sender)
        else:
            finding = report(bus, findings, sender, C.PAUSE, message.key, number, sender.clock)
            finding.observed, finding.hold = bus.clock - sender.clock, bus.key_off
    sender.overdue = sender.paused = sender.reported = False


@compiled
def is_silent(bus: Any, message: Any, timing: Any, sender: Any) -> bool:
    """An overrun logger can miss a slow id several times in a row."""
    return bus.clock - sender.clock > message.limits[C.SILENCE] * timing.interval


@compiled
def is_key_off(bus: Any, overdue: int, steady: int) -> bool:
    """An attacker silences one unit. At key-off many stop, or several in turn."""
    in_turn = bus.stops >= bus.together and overdue >= bus.together
    return in_turn or overdue > max(bus.limits[C.POWER_DOWN] * steady, 1)


@compiled
def note_change(bus: Any, timing: Any) -> bool:
    """A slow id only echoes what the quick ones of its unit showed long before."""
    is_quick = MISSED_FRAMES * timing.interval < bus.settle
    if is_quick:
        unsettle(bus)
    return is_quick


@compiled
def is_usual(number: int, outlived: np.ndarray, messages: np.ndarray, senders: np.ndarray) -> bool:
    """Whether training had this id silent while each of those that go on was sent."""
    stopped = senders[number].clock
    for other in range(len(senders)):
        sender = senders[other]
        goes_on = messages[other].steady and sender.clock > stopped + LEAST_SILENCE / 2
        if goes_on and not sender.overdue and not outlived[number, other]:
            return False
    return True


@compiled
def report_power_down(
    bus: Any, findings: np.ndarray, number: int, messages: Any, senders: np.ndarray, overdue: int
) -> None:
    """Once for all that are silent, and for the slow ids that are only missed later."""
    if not bus.powered_down:
        sender, key = senders[number], messages[number].key
        report(bus, findings, sender, C.POWER_DOWN, key, number, sender.clock).observed = overdue
    bus.powered_down = True
    for other in range(len(senders)):
        senders[other].paused = senders[other].overdue and not senders[other].reported


@compiled
def report_silence(bus: Any, findings: np.ndarray, number: int, message: Any, sender: Any) -> None:
    report(bus, findings, sender, C.SILENCE, message.key, number, sender.clock)
    sender.reported = True
