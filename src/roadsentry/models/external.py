"""Any scikit-learn classifier, by its import path. No bundle can hold one, so it is only compared.

model: {name: estimator, path: sklearn.neighbors.KNeighborsClassifier, n_neighbors: 5}
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from roadsentry.errors import SettingsError
from roadsentry.models.contract import Model
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.contract import Scorer, softmax

ESTIMATOR = "estimator"


@dataclass
class InMemory(Scorer):
    """It has no `kind`, so it cannot be packed."""

    estimator: Any
    classes: int

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(features)
        if hasattr(self.estimator, "decision_function"):
            margins = self.estimator.decision_function(features)
            return softmax(margins if margins.ndim == 2 else np.c_[-margins, margins])
        return np.eye(self.classes)[self.estimator.predict(features)]

    @property
    def work(self) -> float:
        return np.inf


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Model):
    """`settings` has the `path` and the arguments. An argument with a `path` is built likewise."""

    settings: dict[str, Any]

    def build(self) -> Any:
        estimator = _build(self.settings, self.random_state)
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise SettingsError(
                f"{self.settings['path']} lacks `fit` or `predict`. Name a scikit-learn classifier."
            )
        return estimator

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> InMemory:
        estimator, path = self.build(), self.settings["path"]
        weights = {} if train.weights is None else {"sample_weight": train.weights}
        if weights and not has_fit_parameter(estimator, "sample_weight"):
            raise SettingsError(f"{path} takes no weights. Balance it by sampling instead.")
        try:
            estimator.fit(train.features, train.labels, **weights)
        except (TypeError, ValueError) as error:
            raise SettingsError(f"{path} could not be fitted: {error}") from error
        return InMemory(estimator, len(self.classes_))


def _build(settings: dict[str, Any], seed: int) -> Any:
    arguments = {
        key: _build(value, seed) if isinstance(value, dict) and "path" in value else value
        for key, value in settings.items()
    }
    path = arguments.pop("path", None)
    try:
        kind = resolve_name(str(path))
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(
            f"The estimator's `path` is {path!r}, which cannot be imported ({error}). Give one "
            "such as sklearn.svm.SVC, or my_file.MyModel for a file in the workspace's root."
        ) from error
    if not isinstance(kind, type):
        raise SettingsError(f"{path} is not a class. Name a scikit-learn classifier.")
    try:
        estimator = kind(**arguments)
    except TypeError as error:
        raise SettingsError(f"{path}: {error}. Correct its settings in params.yaml.") from error
    if "random_state" not in arguments and hasattr(estimator, "random_state"):
        estimator.random_state = seed
    return estimator
