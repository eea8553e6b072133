"""How unlike ordinary traffic a row is: its mean distance to the nearest ordinary rows.

Each column is placed by its rank among the ordinary values plus its weighted logarithm. The rank
tells common values apart, and the logarithm says how far out a rare one lies. Distances are sums
over the columns, so each column has its own share of the score.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from roadsentry.scoring.transforms import FAR
from roadsentry.scoring.trees import Trees, as_compiled

NEAREST = 3
KNOTS = 255  # one less than a power of two, for the binary search


class SearchIndex(NamedTuple):
    """The arrays of `Novelty` that its compiled search reads."""

    nodes: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    points: np.ndarray
    neighbours: np.ndarray


@dataclass
class Novelty(Trees, kind="novelty"):
    """Each tree leads to an ordinary row, and the search goes on to its nearer `neighbours`.

    Where ordinary rows lie far apart, a new one may too, by their `slack`. A row that is `scale`
    further out than that scores 0.5, and no ordinary row came near to scoring `extreme`.
    """

    knots: np.ndarray
    ranks: np.ndarray
    weights: np.ndarray
    points: np.ndarray
    neighbours: np.ndarray
    slack: np.ndarray
    scale: float
    extreme: float

    def __post_init__(self) -> None:
        super().__post_init__()
        count, width = self.points.shape
        if not (
            (self.knots.shape, self.ranks.shape) == ((width, KNOTS + 1), (width, 2 * KNOTS + 2))
            and (self.neighbours.shape[:-1], self.slack.shape) == ((count,), (count,))
            and self.weights.shape == (width,)
            and self.neighbours.dtype == np.uint32
            and max(self.neighbours.max(initial=0), self.values.max()) < count
            and self.values.min() >= 0
            and self._width <= width
            and self.scale > 0
        ):
            raise ValueError("the ordinary rows do not fit their index")

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        nearest, distances = _search(self._placed(features), self._index)
        excess = np.clip(distances - self.slack[nearest[:, 0]], 0, FAR, dtype=float)
        odds = np.stack([np.full(len(excess), self.scale), excess], axis=1)
        return odds / (excess + self.scale)[:, None]

    def contributions(self, features: np.ndarray) -> np.ndarray:
        """What each column adds to each row's distance, of which the score is a rising function."""
        placed = self._placed(features)
        nearest, _ = _search(placed, self._index)
        return np.mean([np.abs(placed - self.points[rows]) for rows in nearest.T], axis=0)

    @property
    def work(self) -> float:
        return self.points.shape[1] * (10 + self.neighbours.shape[1])

    def _placed(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1] != len(self.knots):
            raise ValueError(f"it needs {len(self.knots)} features, not {features.shape[1]}")
        return place(features, self.knots, self.ranks, self.weights)

    @cached_property
    def _index(self) -> SearchIndex:
        return SearchIndex(self.nodes, self.values, self.roots, self.points, self.neighbours)


def place(
    features: np.ndarray, knots: np.ndarray, ranks: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`ranks` has, for each of a column's sorted `knots`, the rank just below it and at it."""
    features = as_compiled(features)
    placed = np.abs(features)
    np.log1p(placed, out=placed)
    placed *= weights
    _add_ranks(features, knots, ranks, placed)
    return placed


@njit(cache=True, nogil=True)
def _add_ranks(
    features: np.ndarray, knots: np.ndarray, ranks: np.ndarray, logs: np.ndarray
) -> None:
    """Give each of `logs` its feature's sign, and add that feature's rank.

    Rows take each step of the binary search together, so that none waits for its previous step.
    """
    below = np.empty(128, np.uint32)
    for top in range(0, len(features), len(below)):
        rows, placed = features[top : top + len(below)], logs[top : top + len(below)]
        for column in range(features.shape[1]):
            column_knots = knots[column]
            step = np.uint32(KNOTS // 2 + 1)
            while step > 1 and column_knots[step - 1] == np.inf:
                step = np.uint32(step >> 1)
            below[:] = 0
            while step:
                for row in range(len(rows)):
                    probe = np.uint32(below[row] + step - 1)
                    below[row] += step * (column_knots[probe] < rows[row, column])
                step = np.uint32(step >> 1)
            for row in range(len(rows)):
                value = rows[row, column]
                is_at_knot = column_knots[below[row]] == value
                rank = ranks[column, np.uint32(2 * below[row] + is_at_knot)]
                placed[row, column] = rank + np.copysign(placed[row, column], value)


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _search(rows: np.ndarray, index: SearchIndex) -> tuple[np.ndarray, np.ndarray]:
    """The `NEAREST` points that are found for each row, in order, and their mean distance."""
    points, neighbours = index.points, index.neighbours
    nearest = np.zeros((len(rows), NEAREST), np.uint32)
    distances = np.empty(len(rows), np.float32)
    last_tried_for = np.full(len(points), -1, np.int32)
    starts = np.empty_like(index.roots)
    least = np.empty(NEAREST, np.float32)
    for row in range(len(rows)):
        _find_starts(rows, row, index, starts)
        best = nearest[row]
        least[:] = np.inf
        candidates = starts
        moved = True
        while moved:
            moved = False
            for point in candidates:
                if last_tried_for[point] != row:
                    last_tried_for[point] = row
                    distance = np.float32(0)
                    for column in range(rows.shape[1]):
                        distance += abs(rows[row, column] - points[point, column])
                    rank = NEAREST
                    while rank and distance < least[rank - 1]:
                        rank -= 1
                        if rank + 1 < NEAREST:
                            best[rank + 1], least[rank + 1] = best[rank], least[rank]
                        best[rank], least[rank] = point, distance
                    moved |= rank == 0
            candidates = neighbours[best[0]]
        distances[row] = least.mean()
    return nearest, distances


@njit(inline="always")
def _find_starts(rows: np.ndarray, row: int, index: SearchIndex, starts: np.ndarray) -> None:
    """Take a row down all trees together, and put the points that its leaves name in `starts`."""
    nodes, values = index.nodes, index.values
    for tree in range(len(starts)):  # quicker than assigning to a slice
        starts[tree] = index.roots[tree]
    moved = True
    while moved:
        moved = False
        for tree in range(len(starts)):
            node = nodes[starts[tree]]
            child = np.uint32(node.child + (rows[row, node.feature] > node.threshold))
            moved |= child != starts[tree]
            starts[tree] = child
    for tree in range(len(starts)):
        starts[tree] = values[nodes[starts[tree]].value, 0]
