"""Scales and axes."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, PositiveInt
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer
from sklearn.utils.validation import check_is_fitted, validate_data


def min_max() -> MinMaxScaler:
    """Scales each feature to lie from 0 to 1."""
    return MinMaxScaler()


def quantile(quantiles: PositiveInt = 1000) -> QuantileTransformer:
    """Each value becomes its rank among the training values, from 0 to 1.

    Parameters
    ----------
    quantiles
        The number of steps from 0 to 1.
    """
    return QuantileTransformer(n_quantiles=quantiles + 1, subsample=None)


@dataclass(eq=False, repr=False)
class PrincipalComponents(TransformerMixin, BaseEstimator):
    """Replaces the features with their principal components.

    scikit-learn's `PCA` alone would refuse a table that has fewer than `components`.

    Parameters
    ----------
    components
        The most components that are kept.
    """

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    components: PositiveInt = 25

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X, dtype=float, ensure_min_samples=2)
        with np.errstate(invalid="ignore"):
            pca = PCA(min(self.components, *X.shape), svd_solver="covariance_eigh").fit(X)
        # An axis along which training never varied holds only rounding noise.
        count = max(int((pca.explained_variance_ratio_ > 1e-10).sum()), 1)
        self.mean_, self.components_ = pca.mean_, pca.components_[:count]
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return (validate_data(self, X, reset=False) - self.mean_) @ self.components_.T
