"""Scales and axes."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt
from sklearn.decomposition import PCA

from roadsentry.preparation.contract import STATISTICS_ROWS, Prepared, Step
from roadsentry.scoring.transforms import Project, Ranks, Rescale


@dataclass
class MinMax(Step):
    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        low, high = prepared.sample.features.min(axis=0), prepared.sample.features.max(axis=0)
        return prepared.through(Rescale(low, np.where(high > low, high - low, np.float32(1))))


@dataclass
class Quantile(Step):
    """Each value becomes its rank among the training values, from 0 to 1."""

    quantiles: PositiveInt = 1000

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        features = prepared.sample.drawn(STATISTICS_ROWS, rng).features
        levels = np.linspace(0, 1, self.quantiles + 1)
        table = np.sort(features, axis=0)[(levels * (len(features) - 1)).astype(int)]
        knots, ranks = [], []
        for column in table.T:
            values, first, counts = np.unique(column, return_index=True, return_counts=True)
            middle = (levels[first] + levels[first + counts - 1]) / 2
            # The ends are pinned, or a rare indicator would move by half as much as a common one.
            middle[-1], middle[0] = 1, 0
            knots.append(values.astype(float))
            ranks.append(middle)
        return prepared.through(Ranks(knots, ranks))


@dataclass
class PrincipalComponents(Step):
    components: PositiveInt = 25

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        features = prepared.sample.drawn(STATISTICS_ROWS, rng).features.astype(float)
        count = min(self.components, *features.shape)
        with np.errstate(invalid="ignore"):
            pca = PCA(count, svd_solver="covariance_eigh").fit(features)
        # An axis along which training never varied holds only rounding noise.
        count = max(int((pca.explained_variance_ratio_ > 1e-10).sum()), 1)
        transform = Project(pca.mean_, np.ascontiguousarray(pca.components_[:count].T))
        return prepared.through(transform, [f"component {i + 1}" for i in range(count)])
