"""Ways to make up for rare classes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from imblearn.base import BaseSampler
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from pydantic import ConfigDict, Field, PositiveInt
from sklearn.base import BaseEstimator, clone

from roadsentry.preparation.sample import Sample, draw

Share = Annotated[float, Field(gt=0, le=1)]

# SMOTE's search for neighbours is quadratic, so a larger class lends this many of its rows.
SMOTE_ROWS = 3000


class Weights(BaseEstimator, ABC):
    """A Pipeline's step cannot hand weights on, so these go into a model's `balancers`."""

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    @abstractmethod
    def weigh(self, class_sizes: np.ndarray) -> np.ndarray:
        """Each row's weight, given the size of its class."""


@dataclass(eq=False, repr=False)
class ClassWeights(Weights):
    """Weighs the rows so that every class weighs the same in all.

    Parameters
    ----------
    power
        Under 1, the classes' weights are only brought nearer to each other.
    """

    power: Share = 1.0

    def weigh(self, class_sizes: np.ndarray) -> np.ndarray:
        return class_sizes**-self.power


@dataclass(eq=False, repr=False)
class SampleWeights(Weights):
    """A row weighs one over its class's effective size (Cui et al., CVPR 2019).

    Parameters
    ----------
    beta
        The nearer to 1, the nearer the effective size is to the number of rows.
    """

    beta: Annotated[float, Field(gt=0, lt=1)] = 0.999

    def weigh(self, class_sizes: np.ndarray) -> np.ndarray:
        return 1 / (1 - self.beta**class_sizes)


def undersample(ratio: Annotated[float, Field(gt=0)] = 1.0) -> RandomUnderSampler:
    """Drops rows of the large classes at random.

    Parameters
    ----------
    ratio
        No class keeps more than this many times the rows of the median class.
    """
    return RandomUnderSampler(sampling_strategy=partial(_near_median, ratio=ratio))


def oversample(most: PositiveInt = 200_000) -> RandomOverSampler:
    """Copies rows until each class is as large as the largest.

    Parameters
    ----------
    most
        The most rows that are added in all.
    """
    return RandomOverSampler(sampling_strategy=partial(_near_largest, most=most))


class ClassByClassSmote(BaseSampler):
    """imbalanced-learn's SMOTE, which by itself refuses a class with few rows."""

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")
    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    _sampling_type = "bypass"
    sampling_strategy = "auto"

    def _check_X_y(self, X: Any, y: Any, accept_sparse: Any = None) -> Any:
        X, *rest = super()._check_X_y(X, y, accept_sparse)
        return X.toarray() if hasattr(X, "toarray") else X, *rest

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


@dataclass(eq=False, repr=False)
class Smote(ClassByClassSmote):
    """As `oversample`, but new rows lie between a row and one of its `neighbours`.

    Parameters
    ----------
    neighbours
        The number of nearest rows of its class that a row may be paired with.
    most
        The most rows that are added in all.
    """

    neighbours: PositiveInt = 5
    most: PositiveInt = 200_000
    random_state: int = 0

    def _fit_resample(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(self.random_state)
        return _grow(X, y, _near_largest(y, self.most), self.neighbours, rng)


@dataclass(eq=False, repr=False)
class SmoteUndersample(ClassByClassSmote):
    """Shrinks the largest class, and grows the small ones.

    The defaults are those of the DFSENet paper's Table 2: 700,000 of 1,221,300, and 45,000.

    Parameters
    ----------
    keep
        The share of the largest class that is kept.
    floor
        The other classes grow to this share of what the largest keeps.
    oversample
        Whether new rows come from SMOTE or are copies.
    neighbours
        The number of nearest rows of its class that a row may be paired with.
    """

    keep: Share = 0.573
    floor: Share = 0.064
    oversample: Literal["smote", "random"] = "smote"
    neighbours: PositiveInt = 5
    random_state: int = 0

    def _fit_resample(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(self.random_state)
        classes, labels, quotas = np.unique(y, return_inverse=True, return_counts=True)
        quotas[quotas.argmax()] = kept = np.ceil(self.keep * quotas.max())
        rows = draw(labels, quotas, rng)
        sizes = dict.fromkeys(classes, int(self.floor * kept))
        neighbours = self.neighbours if self.oversample == "smote" else 0
        return _grow(X[rows], y[rows], sizes, neighbours, rng)


def is_balancer(step: Any) -> bool:
    """Such a step changes the training rows, and so leaves nothing in the bundle."""
    return isinstance(step, Weights) or hasattr(step, "fit_resample")


def balance(step: Any, sample: Sample) -> Sample:
    """Rows keep their units and weights only if the sampler says which rows it took."""
    if isinstance(step, Weights):
        weights = step.weigh(np.bincount(sample.labels)[sample.labels].astype(float))
        weights = weights if sample.weights is None else weights * sample.weights
        return replace(sample, weights=weights / weights.mean())
    sampler = clone(step)
    features, labels = sampler.fit_resample(sample.features, sample.labels)
    features, labels = np.asarray(features, np.float32), np.asarray(labels)
    rows = getattr(sampler, "sample_indices_", labels[:0])
    if len(rows) == len(labels):
        return replace(sample.take(rows), features=features, labels=labels)
    return Sample(features, labels, names=sample.names, categories=sample.categories)


def _near_median(y: np.ndarray, ratio: float) -> dict[Any, int]:
    classes, counts = np.unique(y, return_counts=True)
    most = max(int(ratio * np.quantile(counts, 0.5, method="lower")), 1)
    return dict(zip(classes, np.minimum(counts, most).tolist(), strict=True))


def _near_largest(y: np.ndarray, most: int) -> dict[Any, int]:
    classes, counts = np.unique(y, return_counts=True)
    wanted = counts.max() - counts
    added = (wanted * min(most / max(wanted.sum(), 1), 1)).astype(int)
    return dict(zip(classes, (counts + added).tolist(), strict=True))


def _grow(
    X: np.ndarray, y: np.ndarray, sizes: dict[Any, int], neighbours: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Bring each class up to its size with copies, or with `neighbours`, with synthetic rows."""
    features, labels = [X], [y]
    for label, size in sizes.items():
        rows = np.flatnonzero(y == label)
        if (count := size - len(rows)) > 0:
            if neighbours and len(rows) > 1:
                lent = X[rng.permutation(rows)[:SMOTE_ROWS]]
                features.append(_synthesise(lent, count, min(neighbours, len(lent) - 1), rng))
            else:
                features.append(X[rng.choice(rows, count)])
            labels.append(np.full(count, label, y.dtype))
    return np.concatenate(features), np.concatenate(labels)


def _synthesise(
    features: np.ndarray, count: int, neighbours: int, rng: np.random.Generator
) -> np.ndarray:
    # SMOTE insists on a second class; one row of it is enough, and takes no part.
    labels = np.append(np.ones(len(features), int), 0)
    smote = SMOTE(
        sampling_strategy={1: len(features) + count},
        k_neighbors=neighbours,
        random_state=int(rng.integers(2**31)),
    )
    return smote.fit_resample(np.vstack([features, features[:1]]), labels)[0][len(labels) :]
