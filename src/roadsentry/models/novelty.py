"""Learning from ordinary traffic alone."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import NearestNeighbors

from roadsentry.models.contract import Model
from roadsentry.models.forest import from_tree
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.novelty import KNOTS, NEAREST, Novelty, place
from roadsentry.scoring.trees import Tree, join

# These two were chosen on validation rows of the three public data sets: among designs that flag as
# many attacks, they flag the fewest normal rows of a kind that was left out of training.
SLACK_SHARE = 0.8  # the share of the distance between ordinary neighbours that is not counted
LEAST_DEVIATION = 0.02  # a column's logarithms are divided by their deviation, or at least by this
# The trees split the rows by so many random projections, which keep their distances roughly.
PROJECTIONS = 8
# One ordinary row in a hundred scores over 0.5. Where all are alike, it still takes a whole rank.
UNUSUAL_SHARE, LEAST_SCALE = 0.01, 1.0
# An extreme row is twice as far out as any ordinary one, and at least as far as a column that never
# varied is at seven times its value. One packet that is sent again is not.
EXTREME_FACTOR, LEAST_EXTREME = 2, 2 / LEAST_DEVIATION


@dataclass(kw_only=True, eq=False, repr=False)
class NearestNormal(Model):
    """Scores a row by its distance to the nearest three normal ones.

    It learns nothing from attacks, and needs none.

    Parameters
    ----------
    most_rows
        The most normal rows that are kept.
    trees, neighbours
        More of either makes the search for the nearest rows more exact, and slower.
    indicators
        The number of last columns that are one-hot. They count by rank alone, so that a rare
        category weighs no more than a common one.
    """

    one_class: ClassVar[bool] = True

    most_rows: Annotated[int, Field(gt=NEAREST)] = 30_000
    trees: PositiveInt = 8
    neighbours: Annotated[int, Field(ge=NEAREST)] = 16
    indicators: NonNegativeInt = 0

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Novelty:
        rows = train.features[train.labels == 0]
        knots, ranks = map(np.stack, zip(*map(_ranks, rows.T), strict=True))
        logs = np.copysign(np.log1p(np.abs(rows)), rows)
        weights = 1 / np.maximum(logs.std(axis=0), LEAST_DEVIATION)
        weights[len(weights) - self.indicators :] = 0
        points = self._kept(place(rows, knots, ranks, weights), rng)
        # The neighbours are chosen by Euclidean distance, which is many times quicker to compute.
        search = NearestNeighbors(algorithm="brute", n_jobs=self.n_jobs).fit(points)
        count = min(self.neighbours, len(points) - 1)
        near = search.kneighbors(n_neighbors=count, return_distance=False)
        gaps = np.stack([np.abs(points - points[other]).sum(axis=1) for other in near.T], axis=1)
        near = np.take_along_axis(near, gaps.argsort(axis=1, kind="stable"), axis=1)
        spacing = np.sort(gaps)[:, :NEAREST].mean(axis=1)
        slack = SLACK_SHARE * np.c_[spacing, spacing[near[:, :7]]].mean(axis=1)
        excess = spacing - slack[near[:, 0]]
        scale = max(float(np.quantile(excess, 1 - UNUSUAL_SHARE)), LEAST_SCALE)
        extreme = max(EXTREME_FACTOR * float(excess.max()), LEAST_EXTREME)
        return Novelty(
            *join(self._index(points, rng)),
            knots=knots,
            ranks=ranks,
            weights=weights,
            points=points,
            neighbours=near.astype(np.uint32),
            slack=slack,
            scale=scale,
            extreme=extreme / (extreme + scale),
        )

    def _kept(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Keep up to `NEAREST` copies of a row, since no more can count in a score.

        Where that leaves too many rows, those that were repeated are the likeliest to stay.
        """
        as_bytes = points.view(f"V{points.strides[0]}")
        _, rows, counts = np.unique(as_bytes, return_index=True, return_counts=True)
        order = np.argsort(rng.random(len(rows)) / counts)
        rows = np.repeat(rows[order], np.minimum(counts[order], NEAREST))
        if len(rows) > self.most_rows:
            self.notes_.append(f"It keeps {self.most_rows:,} of {len(rows):,} normal rows.")
        return points[np.sort(np.resize(rows, np.clip(len(rows), NEAREST + 1, self.most_rows)))]

    def _index(self, points: np.ndarray, rng: np.random.Generator) -> list[Tree]:
        """Trees whose leaves each name one of their points."""
        forest = ExtraTreesRegressor(
            self.trees, max_features=0.3, n_jobs=self.n_jobs, random_state=self.random_state
        )
        forest.fit(points, points @ rng.normal(size=(points.shape[1], PROJECTIONS)))
        trees = []
        for member in forest.estimators_:
            named = np.zeros((member.tree_.node_count, 1))
            named[member.apply(points), 0] = np.arange(len(points))
            trees.append(from_tree(member.tree_, named))
        return trees


def _ranks(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's knots and ranks, as `place` takes them. Equal values share their middle rank."""
    quantiles = np.quantile(column, np.linspace(0, 1, KNOTS), method="nearest")
    values, counts = np.unique(quantiles, return_counts=True)
    knots = np.full(KNOTS + 1, np.inf, np.float32)
    knots[: len(values)] = values
    below_and_at = counts.cumsum()[:, None] - np.outer(counts, [1, 0.5])
    ranks = np.ones(2 * KNOTS + 2, np.float32)
    ranks[: 2 * len(values)] = below_and_at.ravel() / KNOTS
    return knots, ranks
