"""The compiled walks through trees.

Many rows go down one tree together, without branches, so that the processor overlaps their loads.
Indexes are unsigned throughout, which spares Numba its check for negative ones.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

NODE = np.dtype([("threshold", "f4"), ("feature", "u4"), ("child", "u4"), ("value", "u4")])

# Besides a threshold on the attack score, `stop` can ask for every tree, or for as many trees as
# decide the likeliest class.
NEVER = -1.0
VOTE = -2.0

# These were chosen by measurement. A block of 128 rows of 80 features fits the first-level cache.
BLOCK = 128
SETTLE_EVERY = 4
SWEEP_MOST_NODES, SWEEP_LEAST_ROWS = 127, 16


class Booster(NamedTuple):
    """The arrays of `BoostedTrees`, in a form that compiled code can take."""

    nodes: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    tree_classes: np.ndarray


class Walkers(NamedTuple):
    """Up to a block of walks down trees, which advance together.

    The walk `ids[i]` is at the node `places[i]`, and will end at the node `leaves[ids[i]]`.
    """

    ids: np.ndarray
    places: np.ndarray
    leaves: np.ndarray


@njit(cache=True, nogil=True)
def average(
    features: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    stop: float,
) -> np.ndarray:
    """A forest's probabilities: each row's mean over the trees that its verdict needed."""
    sums = np.zeros((len(features), values.shape[1]))
    rows, ids, places, leaves = np.empty((4, BLOCK), np.uint32)
    walkers = Walkers(ids, places, leaves)
    for start in range(0, len(features), BLOCK):
        block, block_sums = features[start : start + BLOCK], sums[start : start + BLOCK]
        undecided = len(block)
        for row in range(undecided):
            rows[row] = row
        for tree in range(len(roots)):
            root = roots[tree]
            for i in range(np.uint32(undecided)):
                ids[i], places[i] = rows[i], root
            _descend(block, nodes, walkers, undecided, one_row=False)
            for i in range(np.uint32(undecided)):
                row = rows[i]
                value = nodes[leaves[row]].value
                for column in range(np.uint32(values.shape[1])):
                    block_sums[row, column] += values[value, column]
            done = tree + 1
            if done == len(roots) or (stop != NEVER and done % SETTLE_EVERY == 0):
                undecided = _retire(block_sums, rows[:undecided], done, len(roots), stop)
                if not undecided:
                    break
    return sums


@njit(cache=True, nogil=True)
def boost(features: np.ndarray, booster: Booster, classes: int) -> np.ndarray:
    """Boosted trees' probabilities: the softmax of each class's sum of leaves."""
    probabilities = np.empty((len(features), classes))
    logits = np.empty((classes, BLOCK))
    ids, places, leaves = np.empty((3, BLOCK), np.uint32)
    walkers = Walkers(ids, places, leaves)
    for start in range(0, len(features), BLOCK):
        block = features[start : start + BLOCK]
        logits[:] = 0
        if len(block) >= SWEEP_LEAST_ROWS:
            _add_up_block(block, booster, walkers, logits)
        else:
            for row in range(len(block)):
                _add_up_row(block[row:], booster, walkers, logits[:, row])
        _softmax(logits, probabilities[start : start + BLOCK])
    return probabilities


@njit(inline="always")
def _add_up_block(
    block: np.ndarray, booster: Booster, walkers: Walkers, logits: np.ndarray
) -> None:
    """Add every tree to the logits of the block's rows, which go down each tree together."""
    nodes, values, roots, tree_classes = booster
    ids, places, leaves = walkers
    count = np.uint32(len(block))
    columns = np.empty((block.shape[1], BLOCK), np.float32)
    for row in range(count):
        for column in range(np.uint32(block.shape[1])):
            columns[column, row] = block[row, column]
    for tree in range(len(roots)):
        root, output = roots[tree], tree_classes[tree]
        end = roots[tree + 1] if tree + 1 < len(roots) else np.uint32(len(nodes))
        if end - root <= SWEEP_MOST_NODES:
            _sweep(columns, nodes, root, end, leaves)
        else:
            for row in range(count):
                ids[row], places[row] = row, root
            _descend(block, nodes, walkers, count, one_row=False)
        for row in range(count):
            logits[output, row] += values[nodes[leaves[row]].value, 0]


@njit(inline="always")
def _add_up_row(block: np.ndarray, booster: Booster, walkers: Walkers, logits: np.ndarray) -> None:
    """Add every tree to the logits of the block's first row.

    A few rows cannot keep the processor busy, so this row goes down many trees together.
    """
    nodes, values, roots, tree_classes = booster
    ids, places, leaves = walkers
    for first in range(0, len(roots), BLOCK):
        count = min(len(roots) - first, BLOCK)
        for i in range(count):
            ids[i], places[i] = i, roots[first + i]
        _descend(block, nodes, walkers, count, one_row=True)
        for i in range(count):
            logits[tree_classes[first + i]] += values[nodes[leaves[i]].value, 0]


@njit(inline="always")
def _sweep(
    columns: np.ndarray, nodes: np.ndarray, root: np.uint32, end: np.uint32, leaves: np.ndarray
) -> None:
    """Try every split of a small tree on every row, 8 or 16 rows to a vector instruction."""
    for row in range(BLOCK):
        leaves[row] = root
    for index in range(root, end):
        place, node = np.uint32(index), nodes[index]
        left, feature, threshold = node.child, node.feature, node.threshold
        if left != place:
            right = np.uint32(left + 1)
            for row in range(BLOCK):
                child = right if columns[feature, row] > threshold else left
                leaves[row] = child if leaves[row] == place else leaves[row]


@njit(inline="always")
def _descend(
    block: np.ndarray, nodes: np.ndarray, walkers: Walkers, count: int | np.uint32, one_row: bool
) -> None:
    """Take the first `count` walkers to their leaves, a few steps at a time.

    A walker's id is its row of the block. With `one_row`, all walk the block's first row.
    """
    ids, places, leaves = walkers
    walking = np.uint32(count)
    while walking:
        still = np.uint32(0)
        for i in range(walking):
            walker, place = ids[i], places[i]
            row = np.uint32(0) if one_row else walker
            for _ in range(3):
                node = nodes[place]
                place = np.uint32(node.child + np.uint32(block[row, node.feature] > node.threshold))
            ids[still], places[still], leaves[walker] = walker, place, place
            still = np.uint32(still + np.uint32(nodes[place].child != place))
        walking = still


@njit(inline="always")
def _retire(sums: np.ndarray, rows: np.ndarray, done: int, trees: int, stop: float) -> int:
    """Average the `rows` whose verdict the remaining trees cannot change.

    The other rows move to the front of `rows`, and their number is returned.
    """
    if done < min(trees / 2, trees * (1 - stop)):
        return len(rows)
    to_come = trees - done + 1e-6  # with room for rounding
    undecided = 0
    for i in range(len(rows)):
        row = rows[i]
        best = second = 0.0
        for column in range(0 if stop == VOTE else 1, sums.shape[1]):
            second = max(second, min(best, sums[row, column]))
            best = max(best, sums[row, column])
        normal = done - sums[row, 0] + to_come < stop * trees
        named = best - second > to_come and (stop == VOTE or best > max(stop, 0.5) * trees)
        if done == trees or normal or named:
            for column in range(sums.shape[1]):
                sums[row, column] /= done
        else:
            rows[undecided] = row
            undecided += 1
    return undecided


@njit(inline="always")
def _softmax(logits: np.ndarray, probabilities: np.ndarray) -> None:
    for row in range(len(probabilities)):
        highest = -np.inf
        for column in range(len(logits)):
            highest = max(highest, logits[column, row])
        total = 0.0
        for column in range(len(logits)):
            lead = logits[column, row] - highest
            probabilities[row, column] = odds = np.exp(lead) if lead else 1.0
            total += odds
        for column in range(len(logits)):
            probabilities[row, column] /= total
