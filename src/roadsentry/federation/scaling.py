"""Scales under which a network learns in few, noisy steps."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from roadsentry.preparation.exporting import export_step
from roadsentry.preparation.scaling import quantile
from roadsentry.scoring.transforms import Ranks, Rescale, Transform

# Both were chosen on the validation parts of NSL-KDD and of the simulated samples.
RANK_SHARE = 0.3
LEAST_SPREAD = 0.1


class ArrayScaler(TransformerMixin, BaseEstimator, ABC):
    """A transformer whose fitted state, `arrays_`, a site can run without trusting any class."""

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        self.arrays_ = self._learn(X.astype(np.float32))
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.arrays_.apply(X.astype(np.float32))

    @abstractmethod
    def _learn(self, features: np.ndarray) -> Transform: ...


class LogsAndRanks(ArrayScaler):
    """Each value, from 0 to 1, as a blend of its signed logarithm and its rank.

    Ranks alone close the gap between normal values and an attack's, and a noisy network cannot
    place a border that exactly. Logarithms alone lose small differences between large values.
    """

    def _learn(self, features: np.ndarray) -> Ranks:
        step = quantile(min(len(features) - 1, 1000)).fit(features.astype(float))
        ranked = export_step(step, features)
        assert isinstance(ranked, Ranks)
        blends = [
            RANK_SHARE * ranks + (1 - RANK_SHARE) * (logs - logs[0]) / (np.ptp(logs) or 1)
            for logs, ranks in zip(map(np.arcsinh, ranked.knots), ranked.ranks, strict=True)
        ]
        return Ranks(ranked.knots, blends)


class Whiten(ArrayScaler):
    """Centred columns of about equal spread. One that hardly varies is not blown up."""

    def _learn(self, features: np.ndarray) -> Rescale:
        return Rescale(features.mean(axis=0), features.std(axis=0) + LEAST_SPREAD)
