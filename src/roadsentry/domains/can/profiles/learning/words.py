"""Eight bytes of a message: how its bytes step, and its counter and checksum."""

import numpy as np

from roadsentry.domains.can.layout import Layout, find_layout
from roadsentry.domains.can.profiles.tables import COST_UNIT, store_layout
from roadsentry.domains.can.traffic import bytes_of

MOST_PAIRS = 20_000  # of one id's consecutive payloads; more change nothing
MOST_BYTE_COST = 14  # bits, so that one byte weighs the same after a minute's training as a day's


def pairs(values: np.ndarray, stretch: np.ndarray, lag: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Values and those `lag` frames later, with no hole between."""
    first = np.flatnonzero(stretch[lag:] == stretch[:-lag])
    if len(first) > MOST_PAIRS:
        first = np.sort(np.random.default_rng(0).choice(first, MOST_PAIRS, replace=False))
    return values[first], values[first + lag]


def settled_stretches(stretch: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """Those of the `settled` frames alone, so that no pair spans a waking."""
    return (stretch + np.cumsum(~settled))[settled]


def learn_word(
    word: np.void,
    payloads: np.ndarray,
    stretch: np.ndarray,
    settled: np.ndarray,
    length: int,
    place: int,
) -> Layout:
    """The word at `place` of a message, from its payloads of `length` bytes."""
    layout = find_layout(
        *pairs(payloads[settled], settled_stretches(stretch, settled)), length, place
    )
    data = payloads[:, place].copy()
    before, after = pairs(data, stretch)
    loose = np.concatenate([pairs(data, stretch, lag) for lag in (1, 2, 2, 3, 4)], axis=1)
    steps = bytes_of(after) - bytes_of(before)
    word["step_costs"] = _step_costs(steps), _step_costs(bytes_of(loose[1]) - bytes_of(loose[0]))
    # A checksum only repeats what the other bytes say.
    word["step_costs"][:, layout.checksum.place % 8 :][:, : layout.checksum.bits // 8] = 0
    costs = word["step_costs"][0][np.arange(8), steps]
    word["usual_cost"] = costs.sum() / max(len(costs), 1) / COST_UNIT
    word["seen"][np.arange(8), bytes_of(np.unique(data))] = True
    word["still_bits"] = (~np.bitwise_or.reduce(data ^ data[0])).view(np.int64)
    word["usual"], word["length"] = data[0].view(np.int64), min(length - 8 * place, 8)
    store_layout(word, layout)
    return layout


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
