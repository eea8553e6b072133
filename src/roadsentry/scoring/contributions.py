"""Shapley values: how much each feature adds to a verdict."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from roadsentry.scoring.trees import BoostedTrees

# Gauss's rule with twelve points is exact for paths with up to 24 features, and all but so beyond.
QUADRATURE = np.polynomial.legendre.leggauss(12)
# The rule is for an integral from -1 to 1, and ours is from 0 to 1.
POINTS, WEIGHTS = (QUADRATURE[0] + 1) / 2, QUADRATURE[1] / 2


class CountedTrees(NamedTuple):
    """The trees of one class, with the training rows that reached each node in `counts`."""

    nodes: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    counts: np.ndarray


class LeafPath(NamedTuple):
    """The `features` that are tested between a root and a leaf, each listed once.

    The other arrays are indexed by feature. `known` is whether a row goes the path's way at every
    test of that feature, and `unknown` is the share of training rows that did.
    """

    features: np.ndarray
    is_listed: np.ndarray
    known: np.ndarray
    unknown: np.ndarray


def of_trees(trees: BoostedTrees, rows: np.ndarray, code: int) -> np.ndarray:
    """What each feature adds to the logit of the class `code`.

    These are TreeSHAP's values, as LightGBM's `pred_contrib` has them.
    """
    assert trees.counts is not None
    roots = trees.roots[trees.tree_classes == code]
    counted = CountedTrees(trees.nodes, trees.values, roots, trees.counts.astype(float))
    return _add_up(counted, np.ascontiguousarray(rows, np.float32))


def by_sampling(
    score: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, usual: np.ndarray, orders: int
) -> np.ndarray:
    """What each feature adds to any model's score, as it goes from its usual value to a row's.

    The features change one after another, in so many random `orders` and in the reverse of each.
    """
    width = rows.shape[1]
    rng = np.random.default_rng(0)
    turns = np.array([rng.permutation(width) for _ in range(orders)])
    turns = np.vstack([turns, width - 1 - turns])
    taken = turns[:, None] < np.arange(width + 1)[:, None]
    shares = np.zeros(rows.shape)
    for share, row in zip(shares, rows, strict=True):
        scores = score(np.where(taken, row, usual).reshape(-1, width).astype(np.float32))
        steps = np.diff(scores.reshape(len(turns), -1))
        share[:] = np.take_along_axis(steps, turns, axis=1).mean(axis=0)
    return shares


@njit(cache=True, nogil=True)
def _add_up(trees: CountedTrees, rows: np.ndarray) -> np.ndarray:
    """Trace each row's path to each leaf, and sum the Shapley values over the leaves."""
    nodes, values, roots, counts = trees
    width = rows.shape[1]
    shares = np.zeros(rows.shape)
    parents = np.zeros(len(nodes), np.int64)
    features = np.zeros(width, np.uint32)  # unsigned, so that Numba checks for no negative index
    is_listed = np.zeros(width, np.bool_)
    known, unknown = np.ones((2, width))
    path = LeafPath(features, is_listed, known, unknown)
    for root in roots:
        leaf, last = np.int64(root) - 1, np.int64(root)
        while leaf < last:  # parents come before their children
            leaf += 1
            left = np.int64(nodes[leaf].child)
            if left != leaf:
                parents[left] = parents[left + 1] = leaf
                last = max(last, left + 1)
                continue
            for row in range(len(rows)):
                node = leaf
                length = 0
                while node != root:
                    split = nodes[parents[node]]
                    feature = split.feature
                    if not is_listed[feature]:
                        is_listed[feature] = True
                        known[feature] = unknown[feature] = 1
                        features[length] = feature
                        length += 1
                    goes_right = rows[row, feature] > split.threshold
                    known[feature] *= goes_right == (node != split.child)
                    unknown[feature] *= max(counts[node] / counts[parents[node]], 1e-12)
                    node = parents[node]
                _share_out(values[nodes[leaf].value, 0], path, length, shares[row])
    return shares


@njit(inline="always")
def _share_out(value: float, path: LeafPath, length: int, shares: np.ndarray) -> None:
    """Share a leaf's value among the first `length` features of its path, and clear the path.

    A leaf is a game whose value is a product, with a factor for each feature on its path.
    Owen (1972) gives such a game's Shapley values as an integral.
    """
    features, is_listed, known, unknown = path
    for point in range(len(POINTS)):
        t = POINTS[point]
        product = value * WEIGHTS[point]
        for i in range(length):
            feature = features[i]
            product *= unknown[feature] + t * (known[feature] - unknown[feature])
        for i in range(length):
            feature = features[i]
            change = known[feature] - unknown[feature]
            shares[feature] += product * change / (unknown[feature] + t * change)
    for i in range(length):
        is_listed[features[i]] = False
