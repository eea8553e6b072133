"""Feature selection."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveInt
from scipy.stats import entropy
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data


class Selector(SelectorMixin, BaseEstimator):
    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32], ensure_min_samples=2)
        kept = self._select(X, np.unique(y, return_inverse=True)[1])
        self.support_ = np.isin(np.arange(X.shape[1]), kept)
        return self

    @abstractmethod
    def _select(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The columns to keep."""

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@dataclass(eq=False, repr=False)
class Correlation(Selector):
    """Drops constant features, and the later one of each pair correlated above `limit`.

    Parameters
    ----------
    limit
        The highest Pearson correlation between two features that are both kept.
    """

    limit: Annotated[float, Field(gt=0, le=1)] = 0.95

    def _select(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        strength = np.abs(correlations(features))
        kept: list[int] = []
        for column in np.flatnonzero(strength.diagonal()).tolist():
            if not (strength[column, kept] > self.limit).any():
                kept.append(column)
        return np.array(kept or [0])


@dataclass(eq=False, repr=False)
class InformationGain(Selector):
    """Keeps the features with enough information gain.

    The forest paper used Orange, which scores numbers in four bins of equal frequency.

    Parameters
    ----------
    cut
        The least gain of a feature that is kept, in bits.
    relative
        Take `cut` as a share of the labels' entropy instead.
    least
        At least this many features are kept.
    bins
        The number of bins in which a feature is scored.
    """

    cut: NonNegativeFloat = 0.1
    relative: bool = True
    least: PositiveInt = 20
    bins: PositiveInt = 4

    def _select(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        self.scores_ = information(features, labels, self.bins)
        cut = self.cut * (entropy(np.bincount(labels), base=2) if self.relative else 1)
        count = max(int((self.scores_ >= cut).sum()), self.least)
        return np.argsort(-self.scores_, kind="stable")[:count]


@dataclass(eq=False, repr=False)
class MutualInformation(Selector):
    """Keeps the features that have the most mutual information with the label.

    Bins are far quicker than `mutual_info_classif`'s neighbours.

    Parameters
    ----------
    keep
        The number of features that are kept.
    bins
        The number of bins in which a feature is scored.
    """

    keep: PositiveInt = 15
    bins: PositiveInt = 64

    def _select(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        self.scores_ = information(features, labels, self.bins)
        return np.argsort(-self.scores_, kind="stable")[: self.keep]


def correlations(features: np.ndarray) -> np.ndarray:
    """Pearson's matrix, with zeros for a constant feature."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(np.atleast_2d(np.corrcoef(features, rowvar=False)))


def information(features: np.ndarray, labels: np.ndarray, bins: int) -> np.ndarray:
    """The bits that each feature tells of the label, in bins of about equal frequency."""
    classes = int(labels.max()) + 1
    gains = []
    for column in features.T:
        edges = np.unique(np.sort(column)[np.arange(1, bins) * len(column) // bins])
        edges = np.unique(np.append(edges, np.nextafter(column.min(), np.inf)))
        cells = np.searchsorted(edges, column, side="right") * classes + labels
        joint = np.bincount(cells, minlength=(len(edges) + 1) * classes).reshape(-1, classes)
        gains.append(entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint.ravel()))
    return np.maximum(gains, 0) / np.log(2)
