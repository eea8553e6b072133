"""The signals of a message: how each moves, and which moves with one in another message."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.layout import LEAST_FRAMES, Field, Layout, is_smooth
from roadsentry.domains.can.profiles.learning.timing import BETWEEN_RECORDINGS
from roadsentry.domains.can.profiles.learning.words import pairs, settled_stretches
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
from roadsentry.domains.can.traffic import runs

# What changes in fewer frames than this may stand still for any time without being stuck.
LIVELY_SHARE = 0.5
NEVER = 1e12
NOISY_SHARE = 0.3  # of its steps that turn round; pure noise has two in three
OUTLIER = 6
LEAST_QUANTITY_BITS = 5  # narrower signals of a DBC file are states
# For a signal's steps to stand alone, training must have shown so many, no further apart in
# seconds, and a range of so many usual steps. One that only dithered has not shown how it moves.
LEAST_STEPS, SLOWEST_STEPS, LEAST_RANGE = 200, 0.25, 4

LAG_SECONDS = 1.0  # signals move together if their changes over this long do
SLOWEST_PARTNER = 0.15  # seconds between frames
MOMENTS = 3000
LEAST_CORRELATION, TIGHT_CORRELATION = 0.9, 0.98  # at 0.7, relations failed on held-out time
LEAST_SECONDS, TIGHT_SECONDS = 8, 20  # in which a signal moved
TIGHT_SLACK = 0.05  # of its range
MOST_STATES = 12
LEAST_RETURNS = 2  # times that a flag switched, and back
MOST_LAG = 0.25  # seconds by which its partner may lead or follow


@dataclass
class Series:
    """A signal, and its values at these rows of the bus's traffic."""

    signal: np.void
    rows: np.ndarray
    values: np.ndarray

    def at(self, moments: np.ndarray, values: np.ndarray) -> np.ndarray:
        return values[np.maximum(self.rows.searchsorted(moments, "right") - 1, 0)]

    @property
    def travelled(self) -> np.ndarray:
        steps = short_way(np.diff(self.values, prepend=self.values[0]), int(self.signal["width"]))
        return np.cumsum(steps * (np.abs(steps) <= OUTLIER * self.signal["largest_step"]))


class Sent(NamedTuple):
    """A message's frames, about `interval` seconds apart.

    `rows` are those of the bus's traffic. Frames with the same `stretch` have no hole between
    them, and the `settled` ones come after the sender's waking.
    """

    rows: np.ndarray
    words: np.ndarray
    stretch: np.ndarray
    settled: np.ndarray
    interval: float


def find_signals(frames: Sent, layouts: list[Layout], declared: np.ndarray) -> Iterator[Series]:
    """A message's quantities, would-be flags and declared ranges. A DBC file's come first."""
    reserved = sum(in_frame(layout.reserved, 8 * place) for place, layout in enumerate(layouts))
    found = [
        new_signal(8 * p, field) for p, layout in enumerate(layouts) for field in layout.signals
    ]
    wide = [signal.copy() for signal in declared if signal["width"] >= LEAST_QUANTITY_BITS]
    rows, words = frames.rows[frames.settled], frames.words[frames.settled]
    stretch, taken = settled_stretches(frames.stretch, frames.settled), reserved
    for number, signal in enumerate([*wide, *found]):
        sent, values = values_of(signal, words)
        before, after = pairs(values, stretch[sent])
        steps = np.abs(short_way(after - before, int(signal["width"])))
        is_free = not bits_of(signal) & (reserved if number < len(wide) else taken)
        if is_free and is_smooth(values, steps, int(signal["width"])):
            taken |= bits_of(signal)
            signal["interval"] = frames.interval / sent.mean()
            _learn_quantity(signal, values, steps)
            yield Series(signal, rows[sent], values)
    yield from _flags(frames, taken)
    yield from _ranges(frames, declared)


def _ranges(frames: Sent, declared: np.ndarray) -> Iterator[Series]:
    """The declared ranges that training kept to, and the states that it never moved."""
    for signal in declared.copy():
        sent, values = values_of(signal, frames.words)
        if not len(values):
            continue
        is_still = len(values) >= LEAST_FRAMES and not np.ptp(values)
        if is_still and signal["width"] < LEAST_QUANTITY_BITS:
            signal["role"], signal["signed"] = Role.STATE, False
            signal["low"] = signal["high"] = values[0]
        elif not (signal["low"] < signal["high"] and is_inside(signal, values).all()):
            continue
        yield Series(signal, frames.rows[sent], values)


def learn_partners(series: list[Series], clock: np.ndarray, stretch: np.ndarray) -> None:
    """Each `partner` and `second` becomes an index of `series`, where there is one."""
    # A moment counts if every quick message has been heard since the last hole.
    fresh = np.flatnonzero(clock - clock[runs(stretch)[stretch - stretch[0]]] > SLOWEST_PARTNER)
    starts = fresh[:: max(len(fresh) // MOMENTS, 1)]
    for role, learn in (Role.QUANTITY, _pair_quantities), (Role.FLAG, _pair_flags):
        chosen = {
            index: own
            for index, own in enumerate(series)
            if own.signal["role"] == role and own.signal["interval"] < SLOWEST_PARTNER
        }
        if len(chosen) > 1 and len(starts):
            learn(chosen, clock, fresh, starts)


def _learn_quantity(signal: np.void, values: np.ndarray, steps: np.ndarray) -> None:
    # The range is what the widest unused arc leaves, so a signed value's lies around zero.
    (taken, counts), span = np.unique(values, return_counts=True), 1 << int(signal["width"])
    unused = np.diff(taken, append=taken[0] + span)
    signal["role"], signal["rest"] = Role.QUANTITY, taken[counts.argmax()]
    signal["reach"] = (span - unused.max()) / 2
    signal["middle"] = (taken[unused.argmax()] - int(signal["reach"])) % span
    signal["wraps"] = not unused[-1] == unused.max() > span / 4
    least = 2 + min(span, 1 << 16) ** 0.5 / 8
    # The odd step from or to "not available" is none of the signal's own.
    usual = max(np.quantile(steps, 0.999), 1)
    furthest = steps[steps <= OUTLIER * max(usual, least)].max()
    signal["largest_step"] = max(usual, least, furthest / 2)
    is_known = len(steps) >= LEAST_STEPS and signal["interval"] < SLOWEST_STEPS
    if is_known and 2 * signal["reach"] >= LEAST_RANGE * usual:
        share = TOLERANCES["far_share"] * 2 * signal["reach"]
        signal["far_step"] = max(share, TOLERANCES["step_margin"] * furthest)
    signal["still_bits"] = ~np.bitwise_or.reduce(values ^ values[0]) & span - 1
    edges = runs(values)
    holds = np.diff(edges)[values[edges[:-1]] != signal["rest"]]
    # The fewer holds were seen, the less their longest says.
    lively = len(holds) >= max(20, holds.sum() * LIVELY_SHARE)
    signal["longest_hold"] = holds.max() * (1 + 100 / len(holds)) if lively else NEVER
    rises = short_way(np.diff(values[edges[:-1]]), int(signal["width"])) > 0
    signal["noisy"] = lively and np.mean(rises[1:] != rises[:-1]) > NOISY_SHARE


def _flags(frames: Sent, taken: int) -> Iterator[Series]:
    """Bits that switch now and then, in a byte of states: the top bits of a number do so too."""
    words = frames.words
    for offset in range(8 * words.shape[1]):
        free = ~taken >> FRAME_BITS - 8 - 8 * offset & 0xFF
        byte = (words[:, offset // 8] >> 56 - 8 * (offset % 8) & free).astype(np.uint8)
        if 1 < np.count_nonzero(np.bincount(byte)) <= MOST_STATES:
            for bit in range(8):
                values = (byte >> bit & 1).astype(np.int8)
                if 2 * LEAST_RETURNS <= np.count_nonzero(np.diff(values)) < len(values) / 20:
                    flag = new_signal(offset, Field(56 + bit, 1), Role.FLAG)
                    flag["interval"] = frames.interval
                    yield Series(flag, frames.rows, values)


def _pair_quantities(
    series: dict[int, Series], clock: np.ndarray, fresh: np.ndarray, starts: np.ndarray
) -> None:
    """By their changes, since any two values that drift through a short drive are correlated."""
    later = np.searchsorted(clock[fresh], clock[starts] + LAG_SECONDS).clip(max=len(fresh) - 1)
    close = np.abs(clock[fresh[later]] - clock[starts] - LAG_SECONDS) < LAG_SECONDS / 2
    moments = np.stack([starts[close], fresh[later[close]]])
    if not close.any():
        return
    moves = np.array(
        [np.diff(s.at(moments, s.travelled), axis=0)[0] for s in series.values()], float
    )
    centred = moves - moves.mean(axis=1, keepdims=True)
    products = centred @ centred.T
    power = products.diagonal() + 1e-9
    likeness = np.abs(products) / np.sqrt(np.outer(power, power))
    np.fill_diagonal(likeness, 0)
    indexes, elsewhere = list(series), _in_other_messages(series)
    for own, quantity in enumerate(series.values()):
        signal, alike, slopes = quantity.signal, likeness[own], products[own] / power
        seconds = len(np.unique(clock[moments[0][moves[own] != 0]].astype(int)))
        if seconds < LEAST_SECONDS:
            continue
        other = np.argmax(alike * elsewhere[own])
        if alike[other] > LEAST_CORRELATION and elsewhere[own, other]:
            misses = np.abs(moves[own] - slopes[other] * moves[other])
            signal["partner"], signal["slope"] = indexes[other], slopes[other]
            signal["slack"] = np.quantile(misses, 0.995) + 1 + abs(slopes[other])
            is_close = alike[other] > TIGHT_CORRELATION and seconds >= TIGHT_SECONDS
            is_narrow = signal["slack"] < TIGHT_SLACK * np.ptp(quantity.travelled)
            signal["tight"], alike[other] = is_close and is_narrow, 0
        if alike[other := alike.argmax()] > LEAST_CORRELATION:
            signal["second"], signal["second_slope"] = indexes[other], slopes[other]


def _pair_flags(
    series: dict[int, Series], clock: np.ndarray, fresh: np.ndarray, starts: np.ndarray
) -> None:
    """Two flags that were always alike, or always opposite, but for a moment at each switch."""
    states = np.array([own.at(starts, own.values) for own in series.values()], np.float32) * 2 - 1
    products = states @ states.T
    apart = (len(starts) - np.abs(products)) / 2
    apart[~_in_other_messages(series)] = np.inf
    rarer = (len(starts) - np.abs(states.sum(axis=1))) / 2
    # What only ever goes one way in a recording is a stage of starting up, which much else shares.
    steps = np.diff(states)[:, np.diff(clock[starts]) < BETWEEN_RECORDINGS]
    returns = np.minimum((steps > 0).sum(axis=1), (steps < 0).sum(axis=1))
    switches = 2 * returns * (returns >= LEAST_RETURNS)
    lag = MOST_LAG / np.median(np.diff(clock[starts], prepend=-np.inf))
    for own, (flag, other) in enumerate(zip(series.values(), apart.argmin(axis=1), strict=True)):
        allowed = lag * (switches[own] + switches[other]) * (switches[own] > 0)
        if apart[own, other] < min(allowed, rarer[own] / 20):
            flag.signal["partner"] = list(series)[other]
            flag.signal["slope"] = np.sign(products[own, other])


def _in_other_messages(series: dict[int, Series]) -> np.ndarray:
    owners = np.array([own.signal["message"] for own in series.values()])
    return owners[:, None] != owners
