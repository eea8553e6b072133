"""One contract for all models: a scikit-learn classifier whose fitted state is a `Scorer`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from roadsentry.errors import BundleError
from roadsentry.preparation.balancing import balance
from roadsentry.preparation.sample import Sample, probe_rows
from roadsentry.scoring.contract import Scorer

# Enough to tell when to stop; scoring more after every round would cost more than the round.
STOPPING_ROWS = 20_000


@dataclass(kw_only=True, eq=False, repr=False)
class Model(ClassifierMixin, BaseEstimator, ABC):
    """A new model writes `_fit`. The first class in sort order is normal traffic: label it 0.

    After `fit`, `history_` maps the name of each training curve to its values, `importances_`
    scores the features where the model can, `class_sizes_` has the weight that each class had,
    and `notes_` says what was sampled. `balancers` are a recipe's steps that run inside `fit`.
    """

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    balances_in_folds: ClassVar[bool] = False
    # A one-class model learns from normal rows alone. Its second class is whatever is unlike them.
    one_class: ClassVar[bool] = False

    balancers: tuple[Any, ...] = ()
    random_state: int = 0
    n_jobs: int = 1

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        validation: tuple[Any, Any] | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        """`validation` is for early stopping. Rows of one of `groups` stay together in folds."""
        X, y = validate_data(self, X, y, dtype=np.float32, order="C")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2 and not self.one_class:
            raise ValueError("y holds one class, and a detector needs two")
        self.history_: dict[str, list[float]] = {}
        self.importances_: np.ndarray | None = None
        self.notes_: list[str] = []
        rng = np.random.default_rng(self.random_state)
        train = Sample(X, labels, _weights(sample_weight, len(X)), groups)
        if not self.balances_in_folds:
            train = self._balanced(train)
        held_out = None if validation is None else self._held_out(*validation)
        held_out = held_out.drawn(STOPPING_ROWS, rng) if held_out else None
        self.scorer_ = self._fit(train, held_out, rng)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.scorer_.probabilities(rows)

    def predict(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.classes_[self.scorer_.likeliest(rows)]

    @abstractmethod
    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Scorer:
        """Every class from 0 to the last has a row in `train`."""

    def _balanced(self, train: Sample) -> Sample:
        for step in self.balancers:
            train = balance(step, train)
        self.class_sizes_ = np.bincount(train.labels, train.weights)
        return train

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float32, reset=False)

    def _held_out(self, X: Any, y: Any) -> Sample:
        known = np.isin(y, self.classes_)
        features = np.asarray(X, np.float32)[known]
        return Sample(features, np.searchsorted(self.classes_, np.asarray(y)[known]))


def _weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (rows,) or not weights.any():
        raise ValueError("sample_weight must have one weight for each row, and not all zero")
    return weights


def checked(
    scorer: Scorer, trained: Callable[[np.ndarray], np.ndarray], features: np.ndarray
) -> Any:
    """Return `scorer`, having seen it agree with the `trained` model that it was made from."""
    probe = probe_rows(features)
    gap = np.abs(scorer.probabilities(probe) - trained(probe)).max()
    if not gap < 1e-3:
        raise BundleError(
            f"The exported model differs from the trained one by {gap:.3g}, so it is refused. "
            "Install the pinned versions of the libraries."
        )
    return scorer
