"""Shapley values: how much each feature adds to a verdict."""

from collections.abc import Callable

import numpy as np
from numba import njit

from roadsentry.scoring.trees import BoostedTrees

# Gauss's rule with twelve points is exact for paths with up to 24 features, and all but so beyond.
QUADRATURE = np.polynomial.legendre.leggauss(12)


def of_trees(trees: BoostedTrees, rows: np.ndarray, code: int) -> np.ndarray:
    """To one class's logit. These are TreeSHAP's values, as LightGBM's `pred_contrib` has them."""
    assert trees.counts is not None
    points, weights = QUADRATURE
    shares, roots = np.zeros(rows.shape), trees.roots[trees.tree_classes == code]
    tables = trees.nodes, trees.values, trees.counts.astype(float), roots
    _add_up(*tables, np.ascontiguousarray(rows, np.float32), (points + 1) / 2, weights / 2, shares)
    return shares


def by_sampling(
    score: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, usual: np.ndarray, orders: int
) -> np.ndarray:
    """For any model: the features go from their usual values to a row's, one after another.

    They do so in so many random `orders`, and in the reverse of each.
    """
    width, rng = rows.shape[1], np.random.default_rng(0)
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
def _add_up(
    nodes: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    roots: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
) -> None:
    """A leaf is a game whose value is a product, with a factor for each feature on its path.

    The factor is whether the row goes that way if the feature is known, and else the share of
    training rows that did. Owen (1972) gives such a game's Shapley values as an integral.
    """
    parents = np.zeros(len(nodes), np.int64)
    known, unknown = np.ones((2, rows.shape[1]))
    path, is_on_path = np.zeros(rows.shape[1], np.int64), np.zeros(rows.shape[1], np.bool_)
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
                node, length = leaf, 0
                while node != root:
                    split = nodes[parents[node]]
                    feature = split.feature
                    if not is_on_path[feature]:
                        path[length], length = feature, length + 1
                        is_on_path[feature], known[feature], unknown[feature] = True, 1, 1
                    known[feature] *= (rows[row, feature] > split.threshold) == (
                        node != split.child
                    )
                    unknown[feature] *= max(counts[node] / counts[parents[node]], 1e-12)
                    node = parents[node]
                for point in range(len(points)):
                    whole, t = values[nodes[leaf].value, 0] * weights[point], points[point]
                    for f in path[:length]:
                        whole *= unknown[f] + t * (known[f] - unknown[f])
                    for f in path[:length]:
                        change = known[f] - unknown[f]
                        shares[row, f] += whole * change / (unknown[f] + t * change)
                for f in path[:length]:
                    is_on_path[f] = False
