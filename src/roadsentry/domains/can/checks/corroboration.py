"""The weak checks of one frame's payload, taken together.

Real signals jump, stop and part from each other, so one of these alone is at most a notice. Two
that hold on one id for long enough are an incident. `signs` has a bit for each that holds.
"""

from typing import Any

import numpy as np

from roadsentry.domains.can import payloads
from roadsentry.domains.can.checks import signals as one
from roadsentry.domains.can.checks.signals import DISAGREEMENT, ERRATIC, FLAG, FROZEN, JUMP
from roadsentry.domains.can.checks.state import DOUBTED, FAILED, passes, report
from roadsentry.domains.can.checks.table import C
from roadsentry.domains.can.compiling import compiled, inlined
from roadsentry.domains.can.tables import Role

NEW_VALUE, IRREGULAR, LENGTH = 1 << C.NEW_VALUE, 1 << C.IRREGULAR, 1 << C.LENGTH
JUMP_MEMORY = 0.97  # of its jumps that an id keeps from one frame to the next


@inlined
def check_signals(
    bus: Any,
    findings: np.ndarray,
    number: int,
    message: Any,
    signals: np.ndarray,
    senders: np.ndarray,
    traces: np.ndarray,
    payload: np.ndarray,
    follows_on: bool,
) -> int:
    """`follows_on` says whether the frame can be compared with the one before."""
    sender, outcome = senders[number], 0
    failing = bus.clock < sender.failing_until
    signs, blamed, erratic, awaited = 0, -1, -1, 0
    sender.frozen = False
    for row in range(message.first_signal, message.first_signal + message.signals):
        signal, trace = signals[row], traces[row]
        if not one.is_sent(signal, payload):
            awaited |= trace.signs
            continue
        value = one.read(payload, signal.offset, signal.shift, signal.width, signal.swapped)
        own = 0
        if signal.role >= Role.DECLARED:
            outcome |= _check_range(bus, findings, message, sender, signals, traces, row, value)
        elif not (follows_on and trace.known):
            one.restart(trace)
        else:
            own = _follow(bus, message, signals, senders, traces, row, value, failing)
            sender.frozen |= trace.still > signal.longest_hold
            erratic, own = row if own & ERRATIC else erratic, own & ~ERRATIC
        trace.known, trace.value, trace.time, trace.signs = True, value, bus.time, own
        if payloads.count_bits(own) > payloads.count_bits(signs):
            signs, blamed = own, row

    outcome |= _check_erratic(bus, findings, number, message, sender, signals, erratic)
    if blamed >= 0 and sender.jumps > bus.together and not (failing or signals[blamed].tight):
        signs = 0
    if awaited and not signs:  # the evidence is in another frame of a multiplexed message
        return outcome
    if not (signs or sender.new_bits or sender.length):
        sender.signs = 0
        return outcome
    return outcome | _weigh(bus, findings, number, message, sender, signals, traces, signs, blamed)


@inlined
def _follow(
    bus: Any,
    message: Any,
    signals: np.ndarray,
    senders: np.ndarray,
    traces: np.ndarray,
    row: int,
    value: int,
    failing: bool,
) -> int:
    signal, trace = signals[row], traces[row]
    partnered = False
    if signal.partner >= 0 and traces[signal.partner].known:
        other = senders[signals[signal.partner].message]
        in_doubt = bus.clock < max(other.failing_until, other.disputed_until)
        partnered = not (in_doubt or other.overdue) and other.epoch == bus.epoch
    if signal.role == Role.FLAG:
        alone = partnered and (value == traces[signal.partner].value) != (signal.slope > 0)
        return one.follow_flag(bus, trace, value, alone)
    expected = np.nan
    if partnered:
        expected = one.expected_step(signal, trace, signals[signal.partner], traces[signal.partner])
    else:
        trace.partner_value = -1
    return one.follow_quantity(bus, message.limits, signal, trace, value, expected, failing)


@inlined
def _check_erratic(
    bus: Any,
    findings: np.ndarray,
    number: int,
    message: Any,
    sender: Any,
    signals: Any,
    jumped: int,
) -> int:
    """A signal whose bits were misjudged keeps jumping too, but its still bits stay still."""
    scrambled = sender.stirred > message.limits[C.NEW_VALUE]
    counts = jumped >= 0 or scrambled
    sender.jumps = JUMP_MEMORY * sender.jumps + counts
    if not (counts and passes(sender, message.limits, C.ERRATIC, sender.jumps)):
        return 0
    finding = report(bus, findings, sender, C.ERRATIC, message.key, number, bus.clock)
    finding.signal, finding.word, finding.bits = jumped, sender.new_word, sender.new_bits
    finding.observed, finding.expected = sender.jumps, message.limits[C.ERRATIC]
    finding.strong = scrambled or signals[jumped].tight > 0
    return FAILED if finding.strong else DOUBTED


@compiled
def _check_range(
    bus: Any,
    findings: np.ndarray,
    message: Any,
    sender: Any,
    signals: np.ndarray,
    traces: np.ndarray,
    row: int,
    value: int,
) -> int:
    signal = signals[row]
    traces[row].inside = one.is_inside(signal, value)
    if traces[row].inside or signal.role == Role.CONDITION:
        return 0
    if signal.role == Role.DECLARED:
        if bus.clock < bus.unsettled_until or one.is_unavailable(signal, value):
            return 0
    elif signal.partner >= 0 and not traces[signal.partner].inside:
        return 0
    check = C.SIGNAL_RULE if signal.role == Role.RULE else C.DBC_RANGE
    report(bus, findings, sender, check, message.key, signal.message, bus.clock).signal = row
    return FAILED if signal.role == Role.RULE else DOUBTED


@compiled
def _weigh(
    bus: Any,
    findings: np.ndarray,
    number: int,
    message: Any,
    sender: Any,
    signals: np.ndarray,
    traces: np.ndarray,
    signs: int,
    blamed: int,
) -> int:
    now, limits = bus.clock, message.limits
    if not sender.signs:
        sender.signs_since = now
    # When many signals stand still, the vehicle does.
    if bus.frozen >= bus.together and not signs & DISAGREEMENT:
        signs &= ~FROZEN
    # Whatever else a signal does mostly ends on a new value, which is then no second sign.
    signs |= NEW_VALUE * (sender.new_bits != 0 and not signs)
    signs |= LENGTH * (sender.length > 0)
    sender.signs = signs
    if not signs or now - sender.signs_since < bus.confirm:
        return DOUBTED * (signs != 0)
    if sender.irregular > limits[C.IRREGULAR] and bus.irregular < bus.together:
        signs |= IRREGULAR

    noticed, certain = 0, False
    if signs & NEW_VALUE and passes(sender, limits, C.NEW_VALUE, sender.new_count):
        noticed = C.NEW_VALUE
    if signs & LENGTH and passes(sender, limits, C.LENGTH, sender.length):
        noticed = C.LENGTH
    if blamed >= 0:
        signs, own, certain = _weigh_signal(
            bus, limits, sender, signals[blamed], traces[blamed], signs
        )
        noticed = own or noticed

    # A forged value stays one until the signal comes back, whatever its partner does meanwhile.
    lasts = signs & JUMP > 0 and now < sender.failing_until
    strong = certain or lasts or payloads.count_bits(signs) > 1
    if not (strong or noticed):
        return DOUBTED
    check = _first(signs) if strong else noticed
    if strong and now >= sender.failing_until:
        sender.next_report[check] = 0.0
    finding = report(bus, findings, sender, check, message.key, number, sender.signs_since)
    finding.signs, finding.strong, finding.signal = signs * strong, strong, blamed
    finding.word, finding.bits = sender.new_word, sender.new_bits
    finding.observed, finding.expected = sender.last_length, message.length
    finding.gap = bus.time - sender.time
    if blamed >= 0:
        trace = traces[blamed]
        finding.still, finding.travel, finding.implied = trace.still, trace.travel, trace.implied
        finding.before = trace.origin
    if strong and not bus.calibrating:
        sender.failing_until = now + bus.confirm
    return FAILED if strong else DOUBTED


@compiled
def _weigh_signal(
    bus: Any, limits: Any, sender: Any, signal: Any, trace: Any, signs: int
) -> tuple[int, int, bool]:
    """The checks that count, the one that is worth a notice, and whether it needs no second."""
    noticed, certain, apart_for = 0, False, bus.clock - trace.apart_since
    if signs & FLAG and passes(sender, limits, C.FLAG, apart_for):
        noticed = C.FLAG
    if signs & FROZEN and passes(sender, limits, C.FROZEN, trace.still / signal.longest_hold):
        noticed = C.FROZEN
        certain = signal.noisy > 0 and trace.still * signal.interval > bus.memory
    if signs & DISAGREEMENT and apart_for >= bus.confirm:
        passes(sender, limits, C.DISAGREEMENT, one.parting(trace) / signal.slack)
        certain = certain or signal.tight > 0
    # Any jump parts a signal from its partner, so that says more only of one far out of range.
    far_out = signs & JUMP and one.is_outside(signal, trace.value)
    if not (far_out or (apart_for >= bus.confirm and (signal.tight or not signs & JUMP))):
        signs &= ~DISAGREEMENT
    is_new = abs(one.leap(signal, signal.middle, trace.value)) > signal.reach
    if signs & JUMP and passes(sender, limits, C.JUMP, trace.jump) and is_new:
        noticed = C.JUMP
    return signs, noticed, certain


@compiled
def _first(signs: int) -> int:
    check = 0
    while not signs >> check & 1:
        check += 1
    return check
