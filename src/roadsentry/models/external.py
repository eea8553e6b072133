"""Any scikit-learn classifier as one of our models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.utils.validation import has_fit_parameter

from roadsentry.errors import SettingsError
from roadsentry.models.contract import Model, checked
from roadsentry.models.forest import from_forest
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.stored import StoredClassifier


@dataclass(kw_only=True, eq=False, repr=False)
class External(Model):
    """scikit-learn's forests go to the tree engine. Any other `estimator` is stored as it is."""

    estimator: Any

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Scorer:
        estimator = clone(self.estimator)
        name = type(self.estimator).__name__
        weights = {} if train.weights is None else {"sample_weight": train.weights}
        if weights and not has_fit_parameter(estimator, "sample_weight"):
            raise SettingsError(f"{name} takes no weights. Balance it by sampling instead.")
        try:
            estimator.fit(train.features, train.labels, **weights)
        except (TypeError, ValueError) as error:
            raise SettingsError(f"{name} could not be fitted: {error}") from error
        self.importances_ = getattr(estimator, "feature_importances_", None)
        if type(estimator) in (RandomForestClassifier, ExtraTreesClassifier):
            return checked(from_forest(estimator), estimator.predict_proba, train.features)
        return StoredClassifier(estimator, len(self.classes_))
