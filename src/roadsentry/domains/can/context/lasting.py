"""The signals of a message, and the evidence that lasts for as long as a masquerade does."""

from typing import Any

import numpy as np

from roadsentry.domains.can.context import payloads
from roadsentry.domains.can.context.compiling import compiled, inner
from roadsentry.domains.can.context.features import F, squash
from roadsentry.domains.can.context.habits import LAG_SECONDS

# The first three were chosen on clean stretches of six real buses, after short training.
JUMP = 6.0  # times the largest step in training
APART = 3.0  # times the widest that two partners parted in training
STUCK = 6.0  # times the longest standstill in training
RETURNED = -1.0  # in place of a jump's size, in the frame in which the signal comes back
GRACE_SECONDS = 1.0


@inner
def follow(
    bus: Any,
    number: int,
    message: Any,
    rhythm: Any,
    signals: np.ndarray,
    senders: np.ndarray,
    beliefs: np.ndarray,
    old: Any,
    new: Any,
    slots: int,
    row: np.ndarray,
) -> int:
    """The features of signals, and those that last through a masquerade. Return bits to blame."""
    payloads.follow_hold(message, old, new, rhythm.period)
    new.jump, new.jump_place = old.jump, old.jump_place
    new.jump_from, new.jump_time = old.jump_from, old.jump_time
    most_jump = most_frozen = most_apart = 0.0
    blamed, standing = 0, False
    for place in range(message.signals):
        signal = signals[number, place]
        other, expected = signal.partner, np.nan
        new.partner_value[place] = -1
        if other >= 0 and senders[other].epoch == bus.epoch and not senders[other].contested:
            heard = beliefs[other, senders[other].latest]
            if bus.last_time - heard.slot_time < 0.25 and not heard.jump:
                partner = signals[other, signal.partner_place]
                expected = follow_partner(signal, partner, heard.data, place, old, new)
        jump = follow_signal(message, signal, place, old, new, slots, expected, bus.last_time)
        frozen = new.still[place] / signal.longest_hold
        most_jump, standing = max(most_jump, jump), standing or frozen > 1
        displaced = new.jump > 0 and new.jump_place == place
        # Real signals stop and part from each other, so each of these needs a second sign.
        if frozen > STUCK and not bus.resting and not may_rest(signal, new.data):
            most_frozen, blamed = max(most_frozen, frozen), signal.bits
        if is_apart(signal, new.drift[place], 0.0):
            stopped = frozen > 1 and not may_rest(signal, new.data)
            if displaced or stopped or signal.tight:
                most_apart = max(most_apart, abs(new.drift[place]) / signal.slack)
                blamed = signal.bits
    if new.jump == RETURNED:
        payloads.forget(new)
        row[F.MISFIT] = row[F.SURPRISE] = row[F.STILL_BITS] = 0
        return 0
    senders[number].frozen = standing
    row[F.JUMP], row[F.DISAGREEMENT] = squash(most_jump, 3), squash(most_apart, 6)
    row[F.FROZEN] = squash(most_frozen, 12)
    if new.hold_bits:
        held = new.hold / new.hold_limit
        if new.jump or (held > STUCK and not bus.resting):
            row[F.HELD] = squash(held, 3)
        # A byte or two that stay put are a switch, such as a door or a gear.
        if row[F.HELD] or payloads.count_bits(new.hold_bits) > 24:
            row[F.SHOCK], blamed = squash(new.shock, 16), blamed or new.hold_bits
    if new.jump:
        signal = signals[number, new.jump_place]
        row[F.DISPLACED] = squash(new.jump, 20)
        row[F.OUT_OF_RANGE] = squash(excursion(signal, new.data), 1)
        blamed = signal.bits
    return blamed


@compiled
def follow_partner(signal: Any, partner: Any, data: int, place: int, old: Any, new: Any) -> float:
    """How far `signal` should have moved, given its partner's payload now."""
    value, before = read(partner, data), old.partner_value[place]
    new.partner_value[place] = value
    step = distance(partner, before, value)
    # A partner that jumps is the one to blame.
    if before < 0 or abs(step) > 2 * JUMP * partner.largest_step:
        return np.nan
    return signal.slope * step


@compiled
def follow_signal(
    message: Any,
    signal: Any,
    place: int,
    old: Any,
    new: Any,
    slots: int,
    expected: float,
    time: float,
) -> float:
    """Update what is believed of a signal, and return the size of its jump."""
    before, value = read(signal, old.data), read(signal, new.data)
    stirred = (old.data ^ new.data) & message.still_bits & signal.bits
    if 0 < payloads.count_bits(stirred) <= 2:
        # A still bit that was taken for the top of the signal may be a flag of its own.
        switched = read(signal, old.data ^ stirred)
        if abs(distance(signal, switched, value)) <= 2 * signal.largest_step:
            before = switched
    step = distance(signal, before, value)
    # A brisker drive than training's builds up to its large steps; a forged value does not.
    stride = max(signal.largest_step, old.stride[place] * 0.995)
    jump = abs(leap(signal, before, value)) / (stride * slots)
    new.stride[place] = 0.0 if jump > JUMP else stride * min(max(jump, 1.0), 1.5)
    new.still[place] = 0.0 if step else old.still[place] + 1
    displaced = old.jump > 0 and old.jump_place == place
    new.drift[place] = 0.0
    if not np.isnan(expected):
        faded = 0.0 if displaced else min(abs(new.slot_time - old.slot_time) / LAG_SECONDS, 1.0)
        new.drift[place] = old.drift[place] * (1 - faded) + step - expected

    if displaced:
        was, now = leap(signal, old.jump_from, before), leap(signal, old.jump_from, value)
        lasted = time - old.jump_time
        if (jump > 1 and abs(now) < abs(was) / 2) or (
            jump > JUMP and not excursion(signal, new.data)
        ):
            new.jump = RETURNED
        elif lasted > payloads.LONGEST_SECONDS:
            new.jump = 0.0
        elif step and not is_apart(signal, new.drift[place], lasted):
            # It moves on from its new value, and no partner contradicts it. That is a real, sudden
            # change, unless training was long enough to show that this signal makes none.
            odd = lasted < GRACE_SECONDS or excursion(signal, new.data) > 0
            settled = abs(distance(signal, signal.rest, value)) <= signal.largest_step
            new.jump *= odd and signal.proven > 0 and not settled
    elif jump > JUMP and new.jump != RETURNED and jump > 2 * new.jump:
        rejoins = abs(new.drift[place]) < abs(old.drift[place])
        if not rejoins:
            new.jump, new.jump_place, new.jump_from, new.jump_time = jump, place, before, time
    return jump


@compiled
def is_apart(signal: Any, drift: float, lasted: float) -> bool:
    """Partners part slowly in any case, so more is asked as time passes."""
    return signal.partner >= 0 and abs(drift) > signal.slack * (APART + lasted / LAG_SECONDS / 2)


@compiled
def may_rest(signal: Any, data: int) -> bool:
    """At zero, its most common value or the end of its range, a signal may stand for ever."""
    value = read(signal, data)
    return (
        value in (0, signal.rest) or abs(distance(signal, signal.middle, value)) > signal.reach - 1
    )


@compiled
def excursion(signal: Any, data: int) -> float:
    """How far a signal is outside its range, as a share of that range."""
    outside = abs(leap(signal, signal.middle, read(signal, data))) - signal.reach
    return max(outside, 0.0) / (2 * signal.reach + 1)


@compiled
def read(signal: Any, data: int) -> int:
    if signal.swapped:
        data = (data & 0x00FF00FF00FF00FF) << 8 | data >> 8 & 0x00FF00FF00FF00FF
        data = (data & 0x0000FFFF0000FFFF) << 16 | data >> 16 & 0x0000FFFF0000FFFF
        data = data << 32 | data >> 32 & 0xFFFFFFFF
    return data >> signal.shift & (1 << signal.width) - 1


@compiled
def distance(signal: Any, start: int, end: int) -> int:
    """From one value to another, the short way round."""
    half = 1 << signal.width >> 1
    return (end - start + half & 2 * half - 1) - half


@compiled
def leap(signal: Any, start: int, end: int) -> int:
    """A signal that never was negative may creep past zero, but its top is no step back from it."""
    short = distance(signal, start, end)
    return end - start if signal.unsigned and abs(short) > 3 * signal.largest_step else short
