"""One step of a Pipeline, fitted to the training rows and exported."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer

from roadsentry.errors import SettingsError
from roadsentry.preparation.balancing import balance, is_balancer
from roadsentry.preparation.encoding import is_one_hot, one_hot_of_codes
from roadsentry.preparation.exporting import export_step
from roadsentry.preparation.sample import Sample, probe_rows
from roadsentry.preparation.scaling import PrincipalComponents
from roadsentry.preparation.selection import Correlation, Selector
from roadsentry.scoring.transforms import Take, Transform

# Means, quantiles, correlations and feature scores have settled long before this many rows.
STATISTICS_ROWS = 50_000


@dataclass(frozen=True)
class Prepared:
    """Training rows, with what their preparation so far has learned."""

    sample: Sample
    transforms: list[Transform] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)

    def through(self, transform: Transform, names: list[str] | None = None) -> Self:
        features = transform.apply(self.sample.features)
        names = names or self.sample.names
        if len(names) != features.shape[1]:
            names = [f"component {i + 1}" for i in range(features.shape[1])]
        sample = replace(self.sample, features=features, names=names)
        return replace(self, sample=sample, transforms=[*self.transforms, transform])


def fit_step(step: Any, prepared: Prepared, rng: np.random.Generator) -> Prepared:
    """`step` stays unfitted. Rows go on through its export, as they will in detection."""
    try:
        if is_balancer(step):
            return replace(prepared, sample=balance(step, prepared.sample))
        return _fit_transformer(clone(step), prepared, rng)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SettingsError(
            f"{type(step).__name__} could not be fitted: {error} Change that step in params.yaml."
        ) from error


def purpose(step: Any) -> str:
    """What a step is for, as the name of its task."""
    if is_balancer(step):
        return "balancing"
    if isinstance(step, SelectorMixin):
        return "feature selection"
    if isinstance(step, PrincipalComponents):
        return "principal components"
    if is_imputer(step):
        return "imputation"
    if is_one_hot(step):
        return "encoding"
    name = type(step).__name__
    return "scaling" if name.endswith(("Scaler", "QuantileTransformer")) else name


def is_imputer(step: Any) -> bool:
    """This goes by the class's name, since scikit-learn's imputers share no public base class."""
    return type(step).__name__.endswith("Imputer")


def _fit_transformer(step: Any, prepared: Prepared, rng: np.random.Generator) -> Prepared:
    sample, names = prepared.sample, prepared.sample.names
    rows = _rows_to_fit(step, sample, rng)
    if is_one_hot(step):
        step, names = one_hot_of_codes(step, names, sample.categories)
    if isinstance(step, QuantileTransformer):
        step.set_params(n_quantiles=min(step.n_quantiles, len(rows)))
    # Statistics in float32 would be too coarse to compare an export with. A selector has none.
    features = rows.features if isinstance(step, Selector) else rows.features.astype(float)
    step.fit(features, rows.labels)
    transform = export_step(step, sample.features)
    if isinstance(step, Selector) and hasattr(step, "scores_"):
        prepared = replace(prepared, scores=dict(zip(names, step.scores_.tolist(), strict=True)))
    if isinstance(transform, Take):
        names = [names[column] for column in transform.columns]
    elif hasattr(step, "components_"):
        names = [f"component {i + 1}" for i in range(len(step.components_))]
    return prepared.through(transform, names)


def _rows_to_fit(step: Any, sample: Sample, rng: np.random.Generator) -> Sample:
    """As few rows as give the same fit, for the kinds of step where that is known."""
    if is_one_hot(step):  # its categories are given
        return Sample(probe_rows(sample.features), probe_rows(sample.labels))
    if type(step) is MinMaxScaler:
        extremes = np.stack([sample.features.min(axis=0), sample.features.max(axis=0)])
        return Sample(extremes, np.zeros(2, int))
    if isinstance(step, Correlation):  # a feature that varies in a rare class alone is no constant
        return sample.capped(STATISTICS_ROWS, rng)
    if isinstance(step, SimpleImputer | QuantileTransformer | PrincipalComponents | Selector):
        return sample.drawn(STATISTICS_ROWS, rng)
    return sample
