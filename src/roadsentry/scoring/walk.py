"""The compiled walk through trees.

Many rows go down one tree together, without branches, so that the processor overlaps their loads.
Indexes are unsigned throughout, which spares Numba its check for negative ones.
"""

import numpy as np
from numba import njit

NODE = np.dtype([("threshold", "f4"), ("feature", "u4"), ("child", "u4"), ("value", "u4")])

# What `stop` can be, other than a threshold on the attack score.
NEVER = -1.0
VOTE = -2.0

BLOCK = 256
SETTLE_EVERY = 4


@njit(cache=True, nogil=True)
def sum_leaves(
    features: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    first_classes: np.ndarray,
    bias: np.ndarray,
    boosted: bool,
    stop: float,
) -> np.ndarray:
    """Each row's sum of leaves if `boosted`, or else its mean over the trees that it needed."""
    count, width = features.shape
    sums = np.empty((count, len(bias)))
    rows, leaves = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    walkers, places = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    for start in range(0, count, BLOCK):
        block, block_sums = features[start : start + BLOCK], sums[start : start + BLOCK]
        undecided = len(block)
        for row in range(undecided):
            rows[row] = row
            for column in range(len(bias)):
                block_sums[row, column] = bias[column]
        for tree in range(len(roots)):
            _descend(block, nodes, roots[tree], rows[:undecided], leaves, walkers, places)
            for row in rows[:undecided]:
                value = nodes[leaves[row]].value
                for column in range(np.uint32(values.shape[1])):
                    block_sums[row, np.uint32(first_classes[tree] + column)] += values[
                        value, column
                    ]
            done = tree + 1
            if not boosted and (done == len(roots) or stop != NEVER and done % SETTLE_EVERY == 0):
                undecided = _retire(block_sums, rows[:undecided], done, len(roots), stop)
                if not undecided:
                    break
    return sums


@njit(inline="always")
def _descend(
    block: np.ndarray,
    nodes: np.ndarray,
    root: np.uint32,
    rows: np.ndarray,
    leaves: np.ndarray,
    walkers: np.ndarray,
    places: np.ndarray,
) -> None:
    walking = np.uint32(len(rows))
    for i in range(walking):
        walkers[i], places[i] = rows[i], root
    while walking:
        still = np.uint32(0)
        for i in range(walking):
            row, place = walkers[i], places[i]
            for _ in range(3):
                node = nodes[place]
                place = np.uint32(node.child + np.uint32(block[row, node.feature] > node.threshold))
            walkers[still], places[still], leaves[row] = row, place, place
            still = np.uint32(still + np.uint32(nodes[place].child != place))
        walking = still


@njit(inline="always")
def _retire(sums: np.ndarray, rows: np.ndarray, done: int, trees: int, stop: float) -> int:
    """Average the rows whose verdict the other trees cannot change; return how many are left."""
    to_come = trees - done + 1e-6  # with room for rounding
    if done < min(trees / 2, trees * (1 - stop)):
        return len(rows)
    undecided = 0
    for row in rows:
        best = second = 0.0
        for column in range(0 if stop == VOTE else 1, sums.shape[1]):
            second = max(second, min(best, sums[row, column]))
            best = max(best, sums[row, column])
        named = best - second > to_come
        attack = done - sums[row, 0]
        if (
            done == trees
            or attack + to_come < stop * trees
            or named
            and best > stop * trees
            and (stop == VOTE or best > trees / 2)
        ):
            for column in range(sums.shape[1]):
                sums[row, column] /= done
        else:
            rows[undecided] = row
            undecided += 1
    return undecided
