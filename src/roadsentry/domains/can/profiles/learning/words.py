"""Each word of eight bytes in a message: how its bytes step, and its counter and checksum."""

from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.frame_arrays import bytes_of
from roadsentry.domains.can.payload_layout import Layout, find_layout
from roadsentry.domains.can.profiles.tables import COST_UNIT, WORD, store_layout

MOST_PAIRS = 20_000  # of one id's consecutive payloads; more change nothing
MOST_BYTE_COST = 14  # bits, so that one byte weighs the same after a minute's training as a day's


class MessageFrames(NamedTuple):
    """A message's frames, about `interval` seconds apart.

    `rows` are those of the bus's traffic, and `payloads` has a row of words for each. Frames with
    the same `stretch` have no hole between them. The `settled` ones come after the sender's waking.
    """

    rows: np.ndarray
    payloads: np.ndarray
    stretch: np.ndarray
    settled: np.ndarray
    interval: float

    @property
    def settled_stretch(self) -> np.ndarray:
        """The `stretch` of the settled frames alone, broken so that no pair spans a waking."""
        return (self.stretch + np.cumsum(~self.settled))[self.settled]


def pairs(values: np.ndarray, stretch: np.ndarray, lag: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Values and those `lag` frames later, with no hole between."""
    first = np.flatnonzero(stretch[lag:] == stretch[:-lag])
    if len(first) > MOST_PAIRS:
        first = np.sort(np.random.default_rng(0).choice(first, MOST_PAIRS, replace=False))
    return values[first], values[first + lag]


def learn_words(frames: MessageFrames, length: int) -> tuple[np.ndarray, list[Layout]]:
    """The rows of the table of words for a message of `length` bytes, and each word's layout."""
    words = np.zeros(frames.payloads.shape[1], WORD)
    before, after = pairs(frames.payloads[frames.settled], frames.settled_stretch)
    layouts = [find_layout(before, after, length, place) for place in range(len(words))]
    for place, (word, layout) in enumerate(zip(words, layouts, strict=True)):
        data = frames.payloads[:, place].copy()
        word["length"] = min(length - 8 * place, 8)
        word["usual"] = data[0].view(np.int64)
        word["still_bits"] = (~np.bitwise_or.reduce(data ^ data[0])).view(np.int64)
        word["seen"][np.arange(8), bytes_of(np.unique(data))] = True
        _learn_step_costs(word, data, frames.stretch, layout)
        store_layout(word, layout)
    return words, layouts


def _learn_step_costs(word: np.void, data: np.ndarray, stretch: np.ndarray, layout: Layout) -> None:
    steps = {}
    for lag in 1, 2, 3, 4:
        before, after = pairs(data, stretch, lag)
        steps[lag] = bytes_of(after) - bytes_of(before)
    # One missed frame is the commonest case, so its steps count twice.
    over_missed_frames = np.concatenate([steps[lag] for lag in (1, 2, 2, 3, 4)])
    word["step_costs"] = _step_costs(steps[1]), _step_costs(over_missed_frames)
    # A checksum only repeats what the other bytes say.
    first = layout.checksum.place % 8
    word["step_costs"][:, first : first + layout.checksum.bits // 8] = 0
    costs = word["step_costs"][0][np.arange(8), steps[1]]
    word["usual_cost"] = costs.sum() / max(len(costs), 1) / COST_UNIT


def _blur() -> np.ndarray:
    """For each step of a byte, the steps that it makes plausible: those of about its size."""
    step = np.arange(256).astype(np.int8).astype(float)
    width = 0.5 + np.abs(step[:, None]) / 2
    weights = 1 / (1 + ((np.abs(step) - np.abs(step[:, None])) / width) ** 2) ** 2
    return weights / weights.sum(axis=1, keepdims=True)


BLUR = _blur()


def _step_costs(steps: np.ndarray) -> np.ndarray:
    counts = np.stack([np.bincount(column, minlength=256) for column in steps.T]).astype(float)
    # Witten-Bell: the more kinds of step a byte has shown, the likelier is a new kind.
    kinds = np.count_nonzero(counts, axis=1)[:, None] + 1
    seen = np.sqrt(counts) + np.eye(256)[0]
    unseen = 0.9 * (seen / seen.sum(axis=1, keepdims=True)) @ BLUR + 0.1 / 256
    shares = (counts + 2 * kinds * unseen) / (len(steps) + 2 * kinds)
    return np.rint(np.minimum(-np.log2(shares), MOST_BYTE_COST) * COST_UNIT)
