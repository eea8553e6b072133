"""The signals of a message: how each moves, and which moves with one in another message."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from roadsentry.domains.can.frame_arrays import stretch_edges
from roadsentry.domains.can.payload_layout import LEAST_FRAMES, Field, Layout, is_smooth
from roadsentry.domains.can.profiles.learning.timing import BETWEEN_RECORDINGS
from roadsentry.domains.can.profiles.learning.words import MessageFrames, pairs
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.signals import (
    FRAME_BITS,
    bits_of,
    in_frame,
    is_inside,
    new_signal,
    short_way,
    values_of,
)
from roadsentry.domains.can.profiles.tables import Role

# What changes in fewer frames than this may stand still for any time without being stuck.
LIVELY_SHARE = 0.5
NEVER = 1e12  # the longest hold of such a signal
NOISY_SHARE = 0.3  # of its steps that turn round; pure noise has two in three
OUTLIER = 6  # times a signal's usual step
LEAST_QUANTITY_BITS = 5  # narrower signals of a DBC file are states
# For a signal's steps to stand alone, training must have shown so many, no further apart in
# seconds, and a range of so many usual steps. One that only dithered has not shown how it moves.
LEAST_STEPS, SLOWEST_STEPS, LEAST_RANGE = 200, 0.25, 4

LAG_SECONDS = 1.0  # signals move together if their changes over this long do
SLOWEST_PARTNER = 0.15  # seconds between frames
MOMENTS = 3000  # at which signals are compared
LEAST_CORRELATION, TIGHT_CORRELATION = 0.9, 0.98  # at 0.7, relations failed on held-out time
LEAST_SECONDS, TIGHT_SECONDS = 8, 20  # in which a signal moved
TIGHT_SLACK = 0.05  # of its range
MOST_STATES = 12  # values of a byte that holds flags
LEAST_RETURNS = 2  # times that a flag switched, and back
MOST_LAG = 0.25  # seconds by which its partner may lead or follow


@dataclass
class SignalValues:
    """A signal, and its values at these rows of the bus's traffic."""

    signal: np.void
    rows: np.ndarray
    values: np.ndarray

    def at(self, moments: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The latest of `values`, one for each of its frames, at these rows of the bus."""
        return values[np.maximum(self.rows.searchsorted(moments, "right") - 1, 0)]

    @property
    def travelled(self) -> np.ndarray:
        """How far it is from its first value, without overflows and outlying steps."""
        steps = short_way(np.diff(self.values, prepend=self.values[0]), int(self.signal["width"]))
        return np.cumsum(steps * (np.abs(steps) <= OUTLIER * self.signal["largest_step"]))


def find_signals(
    frames: MessageFrames, layouts: list[Layout], declared: np.ndarray
) -> Iterator[SignalValues]:
    """A message's quantities, would-be flags and declared ranges. A DBC file's come first."""
    reserved = sum(in_frame(layout.reserved, 8 * place) for place, layout in enumerate(layouts))
    from_dbc = [signal.copy() for signal in declared if signal["width"] >= LEAST_QUANTITY_BITS]
    from_layouts = [
        new_signal(8 * place, field)
        for place, layout in enumerate(layouts)
        for field in layout.signals
    ]
    rows, payloads = frames.rows[frames.settled], frames.payloads[frames.settled]
    stretch = frames.settled_stretch
    taken = reserved
    for number, signal in enumerate([*from_dbc, *from_layouts]):
        # A DBC file's signals may share bits, as those of a multiplexed message do.
        if bits_of(signal) & (reserved if number < len(from_dbc) else taken):
            continue
        sent, values = values_of(signal, payloads)
        before, after = pairs(values, stretch[sent])
        steps = np.abs(short_way(after - before, int(signal["width"])))
        if is_smooth(values, steps, int(signal["width"])):
            taken |= bits_of(signal)
            signal["interval"] = frames.interval / sent.mean()
            signal["role"] = Role.QUANTITY
            _learn_range(signal, values)
            _learn_steps(signal, steps)
            _learn_holds(signal, values)
            yield SignalValues(signal, rows[sent], values)
    yield from _flags(frames, taken)
    yield from _ranges(frames, declared)


def _ranges(frames: MessageFrames, declared: np.ndarray) -> Iterator[SignalValues]:
    """The declared ranges that training kept to, and the states that it never moved."""
    for signal in declared.copy():
        sent, values = values_of(signal, frames.payloads)
        if not len(values):
            continue
        is_still = len(values) >= LEAST_FRAMES and not np.ptp(values)
        if is_still and signal["width"] < LEAST_QUANTITY_BITS:
            signal["role"], signal["signed"] = Role.STATE, False
            signal["low"] = signal["high"] = values[0]
        elif not (signal["low"] < signal["high"] and is_inside(signal, values).all()):
            continue
        yield SignalValues(signal, frames.rows[sent], values)


def learn_partners(series: list[SignalValues], clock: np.ndarray, stretch: np.ndarray) -> None:
    """Each `partner` and `second` becomes an index of `series`, where there is one."""
    # A moment counts if every quick message has been heard since the last hole.
    since_hole = clock - clock[stretch_edges(stretch)[stretch - stretch[0]]]
    usable = np.flatnonzero(since_hole > SLOWEST_PARTNER)
    if not len(usable):
        return
    starts = usable[:: max(len(usable) // MOMENTS, 1)]
    quantities, flags = _quick(series, Role.QUANTITY), _quick(series, Role.FLAG)
    if len(quantities) > 1:
        _pair_quantities(quantities, clock, usable, starts)
    if len(flags) > 1:
        _pair_flags(flags, clock, starts)


def _quick(series: list[SignalValues], role: Role) -> dict[int, SignalValues]:
    """By index, the signals of one role that are sent often enough to have a partner."""
    return {
        index: candidate
        for index, candidate in enumerate(series)
        if candidate.signal["role"] == role and candidate.signal["interval"] < SLOWEST_PARTNER
    }


def _learn_range(signal: np.void, values: np.ndarray) -> None:
    """The range is what the widest unused arc leaves, so a signed value's lies around zero."""
    span = 1 << int(signal["width"])
    distinct, counts = np.unique(values, return_counts=True)
    unused = np.diff(distinct, append=distinct[0] + span)
    signal["rest"] = distinct[counts.argmax()]
    signal["reach"] = (span - unused.max()) / 2
    signal["middle"] = (distinct[unused.argmax()] - int(signal["reach"])) % span
    signal["wraps"] = not unused[-1] == unused.max() > span / 4
    signal["still_bits"] = ~np.bitwise_or.reduce(values ^ values[0]) & span - 1


def _learn_steps(signal: np.void, steps: np.ndarray) -> None:
    least = 2 + min(1 << int(signal["width"]), 1 << 16) ** 0.5 / 8
    # The odd step from or to "not available" is not one that the quantity makes.
    usual = max(np.quantile(steps, 0.999), 1)
    furthest = steps[steps <= OUTLIER * max(usual, least)].max()
    signal["largest_step"] = max(usual, least, furthest / 2)
    is_known = len(steps) >= LEAST_STEPS and signal["interval"] < SLOWEST_STEPS
    if is_known and 2 * signal["reach"] >= LEAST_RANGE * usual:
        share = TOLERANCES["far_share"] * 2 * signal["reach"]
        signal["far_step"] = max(share, TOLERANCES["step_margin"] * furthest)


def _learn_holds(signal: np.void, values: np.ndarray) -> None:
    """For how many frames it may keep a value other than its rest, and whether it dithers."""
    edges = stretch_edges(values)
    held_values = values[edges[:-1]]
    holds = np.diff(edges)[held_values != signal["rest"]]
    if len(holds) < max(20, holds.sum() * LIVELY_SHARE):
        signal["longest_hold"], signal["noisy"] = NEVER, False
        return
    # The fewer holds were seen, the less their longest says.
    signal["longest_hold"] = holds.max() * (1 + 100 / len(holds))
    rises = short_way(np.diff(held_values), int(signal["width"])) > 0
    signal["noisy"] = np.mean(rises[1:] != rises[:-1]) > NOISY_SHARE


def _flags(frames: MessageFrames, taken: int) -> Iterator[SignalValues]:
    """Bits that switch now and then, in a byte of states: the top bits of a number do so too."""
    words = frames.payloads
    for offset in range(8 * words.shape[1]):
        free = ~taken >> FRAME_BITS - 8 - 8 * offset & 0xFF
        byte = (words[:, offset // 8] >> 56 - 8 * (offset % 8) & free).astype(np.uint8)
        if 1 < np.count_nonzero(np.bincount(byte)) <= MOST_STATES:
            for bit in range(8):
                values = (byte >> bit & 1).astype(np.int8)
                if 2 * LEAST_RETURNS <= np.count_nonzero(np.diff(values)) < len(values) / 20:
                    flag = new_signal(offset, Field(56 + bit, 1), Role.FLAG)
                    flag["interval"] = frames.interval
                    yield SignalValues(flag, frames.rows, values)


def _pair_quantities(
    series: dict[int, SignalValues], clock: np.ndarray, usable: np.ndarray, starts: np.ndarray
) -> None:
    """Compare changes, since any two values that drift through a short drive are correlated."""
    later = np.searchsorted(clock[usable], clock[starts] + LAG_SECONDS).clip(max=len(usable) - 1)
    close = np.abs(clock[usable[later]] - clock[starts] - LAG_SECONDS) < LAG_SECONDS / 2
    moments = np.stack([starts[close], usable[later[close]]])
    if not close.any():
        return
    ends = np.array([quantity.at(moments, quantity.travelled) for quantity in series.values()])
    moves = (ends[:, 1] - ends[:, 0]).astype(float)
    centred = moves - moves.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    power = products.diagonal() + 1e-9
    likeness = np.abs(products) / np.sqrt(np.outer(power, power))
    np.fill_diagonal(likeness, 0)
    indexes = list(series)
    elsewhere = _in_other_messages(series)
    for row, quantity in enumerate(series.values()):
        signal = quantity.signal
        alike, slopes = likeness[row], products[row] / power
        seconds = len(np.unique(clock[moments[0][moves[row] != 0]].astype(int)))
        if seconds < LEAST_SECONDS:
            continue
        other = np.argmax(alike * elsewhere[row])
        if alike[other] > LEAST_CORRELATION and elsewhere[row, other]:
            misses = np.abs(moves[row] - slopes[other] * moves[other])
            signal["partner"], signal["slope"] = indexes[other], slopes[other]
            signal["slack"] = np.quantile(misses, 0.995) + 1 + abs(slopes[other])
            is_close = alike[other] > TIGHT_CORRELATION and seconds >= TIGHT_SECONDS
            is_narrow = signal["slack"] < TIGHT_SLACK * np.ptp(quantity.travelled)
            signal["tight"] = is_close and is_narrow
            alike[other] = 0
        second = alike.argmax()
        if alike[second] > LEAST_CORRELATION:
            signal["second"], signal["second_slope"] = indexes[second], slopes[second]


def _pair_flags(series: dict[int, SignalValues], clock: np.ndarray, starts: np.ndarray) -> None:
    """Two flags that were always alike, or always opposite, but for a moment at each switch."""
    bits = np.array([flag.at(starts, flag.values) for flag in series.values()], np.float32)
    states = 2 * bits - 1  # The product of two is 1 where they agree, and -1 where they do not.
    products = states @ states.T
    disagreements = (len(starts) - np.abs(products)) / 2
    disagreements[~_in_other_messages(series)] = np.inf
    rarer = (len(starts) - np.abs(states.sum(axis=1))) / 2
    # What only ever goes one way in a recording is a stage of starting up, which much else shares.
    steps = np.diff(states)[:, np.diff(clock[starts]) < BETWEEN_RECORDINGS]
    returns = np.minimum((steps > 0).sum(axis=1), (steps < 0).sum(axis=1))
    switches = np.where(returns >= LEAST_RETURNS, 2 * returns, 0)
    lag = MOST_LAG / np.median(np.diff(clock[starts], prepend=-np.inf))
    for row, flag in enumerate(series.values()):
        other = disagreements[row].argmin()
        allowed = lag * (switches[row] + switches[other])
        if switches[row] and disagreements[row, other] < min(allowed, rarer[row] / 20):
            flag.signal["partner"] = list(series)[other]
            flag.signal["slope"] = np.sign(products[row, other])


def _in_other_messages(series: dict[int, SignalValues]) -> np.ndarray:
    owners = np.array([candidate.signal["message"] for candidate in series.values()])
    return owners[:, None] != owners
