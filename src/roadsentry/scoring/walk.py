"""The compiled walks through trees.

Many rows go down one tree together, without branches, so that the processor overlaps their loads.
Indexes are unsigned throughout, which spares Numba its check for negative ones.
"""

import numpy as np
from numba import njit

NODE = np.dtype([("threshold", "f4"), ("feature", "u4"), ("child", "u4"), ("value", "u4")])

# What `stop` can be, other than a threshold on the attack score.
NEVER = -1.0
VOTE = -2.0

# All measured: 128 rows of 80 features still fit the first-level cache.
BLOCK = 128
SETTLE_EVERY = 4
SWEEP_MOST_NODES, SWEEP_LEAST_ROWS = 127, 16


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
    rows, leaves, walkers, places = np.empty((4, BLOCK), np.uint32)
    for start in range(0, len(features), BLOCK):
        block, block_sums = features[start : start + BLOCK], sums[start : start + BLOCK]
        undecided = len(block)
        for row in range(undecided):
            rows[row] = row
        for tree in range(len(roots)):
            root = roots[tree]
            for i in range(np.uint32(undecided)):
                walkers[i], places[i] = rows[i], root
            _descend(block, nodes, undecided, walkers, places, leaves, False)
            for i in range(np.uint32(undecided)):
                row = rows[i]
                value = nodes[leaves[row]].value
                for column in range(np.uint32(values.shape[1])):
                    block_sums[row, column] += values[value, column]
            done = tree + 1
            if done == len(roots) or (stop != NEVER and done % SETTLE_EVERY == 0):
                undecided = _retire(block_sums, rows, undecided, done, len(roots), stop)
                if not undecided:
                    break
    return sums


@njit(cache=True, nogil=True)
def boost(
    features: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    tree_classes: np.ndarray,
    classes: int,
) -> np.ndarray:
    """Boosted trees' probabilities: the softmax of each class's sum of leaves."""
    probabilities = np.empty((len(features), classes))
    leaves, walkers, places = np.empty((3, BLOCK), np.uint32)
    columns, logits = np.empty((features.shape[1], BLOCK), np.float32), np.empty((classes, BLOCK))
    for start in range(0, len(features), BLOCK):
        block = features[start : start + BLOCK]
        count, together = np.uint32(len(block)), len(block) >= SWEEP_LEAST_ROWS
        logits[:] = 0
        for row in range(count):
            if together:
                for column in range(np.uint32(block.shape[1])):
                    columns[column, row] = block[row, column]
            else:
                _add_up_row(block[row:], nodes, values, roots, tree_classes, logits[:, row])
        for tree in range(len(roots) if together else 0):
            root, output = roots[tree], tree_classes[tree]
            end = roots[tree + 1] if tree + 1 < len(roots) else np.uint32(len(nodes))
            if end - root <= SWEEP_MOST_NODES:
                _sweep(columns, nodes, root, end, leaves)
            else:
                for row in range(count):
                    walkers[row], places[row] = row, root
                _descend(block, nodes, count, walkers, places, leaves, False)
            for row in range(count):
                logits[output, row] += values[nodes[leaves[row]].value, 0]
        _softmax(logits, probabilities[start : start + BLOCK])
    return probabilities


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
    block: np.ndarray,
    nodes: np.ndarray,
    count: int | np.uint32,
    walkers: np.ndarray,
    places: np.ndarray,
    leaves: np.ndarray,
    one_row: bool,
) -> None:
    """Take each of `count` walkers from its place to `leaves[walker]`, a few steps at a time.

    A walker is a row of the block, or with `one_row`, one of the trees that its first row is in.
    """
    walking = np.uint32(count)
    while walking:
        still = np.uint32(0)
        for i in range(walking):
            walker, place = walkers[i], places[i]
            row = np.uint32(0) if one_row else walker
            for _ in range(3):
                node = nodes[place]
                place = np.uint32(node.child + np.uint32(block[row, node.feature] > node.threshold))
            walkers[still], places[still], leaves[walker] = walker, place, place
            still = np.uint32(still + np.uint32(nodes[place].child != place))
        walking = still


@njit(inline="always")
def _add_up_row(
    block: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    tree_classes: np.ndarray,
    logits: np.ndarray,
) -> None:
    """A few rows cannot keep the processor busy, so the block's first takes trees together."""
    leaves, walkers, places = np.empty((3, BLOCK), np.uint32)
    for first in range(0, len(roots), BLOCK):
        count = min(len(roots) - first, BLOCK)
        for i in range(count):
            walkers[i], places[i] = i, roots[first + i]
        _descend(block, nodes, count, walkers, places, leaves, True)
        for i in range(count):
            logits[tree_classes[first + i]] += values[nodes[leaves[i]].value, 0]


@njit(inline="always")
def _retire(
    sums: np.ndarray, rows: np.ndarray, count: int, done: int, trees: int, stop: float
) -> int:
    """Average the rows whose verdict the other trees cannot change; return how many are left."""
    if done < min(trees / 2, trees * (1 - stop)):
        return count
    to_come = trees - done + 1e-6  # with room for rounding
    undecided = 0
    for i in range(count):
        row, best, second = rows[i], 0.0, 0.0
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
        highest, total = -np.inf, 0.0
        for column in range(len(logits)):
            highest = max(highest, logits[column, row])
        for column in range(len(logits)):
            lead = logits[column, row] - highest
            probabilities[row, column] = odds = np.exp(lead) if lead else 1.0
            total += odds
        for column in range(len(logits)):
            probabilities[row, column] /= total
