"""Feature selection."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.stats import entropy

from roadsentry.preparation.contract import STATISTICS_ROWS, Prepared, Step
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.transforms import Take


@dataclass
class Correlation(Step):
    """Drops constant features, and the later one of each pair correlated above `limit`."""

    limit: Annotated[float, Field(gt=0, le=1)] = 0.95

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        strength = np.abs(correlations(prepared.sample.capped(STATISTICS_ROWS, rng).features))
        kept: list[int] = []
        for column in np.flatnonzero(strength.diagonal()).tolist():
            if not (strength[column, kept] > self.limit).any():
                kept.append(column)
        return _keep(prepared, np.array(kept or [0]))


@dataclass
class InformationGain(Step):
    """Keeps features that gain `cut` bits, or if `relative`, that share of the labels' entropy.

    The forest paper used Orange, which scores numbers in four bins of equal frequency.
    """

    cut: NonNegativeFloat = 0.1
    relative: bool = True
    least: PositiveInt = 20
    bins: PositiveInt = 4

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        sample = prepared.sample.drawn(STATISTICS_ROWS, rng)
        gains = information(sample, self.bins)
        cut = self.cut * (entropy(np.bincount(sample.labels), base=2) if self.relative else 1)
        return _keep_best(prepared, gains, max(int((gains >= cut).sum()), self.least))


@dataclass
class MutualInformation(Step):
    keep: PositiveInt = 15
    bins: PositiveInt = 64

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        gains = information(prepared.sample.drawn(STATISTICS_ROWS, rng), self.bins)
        return _keep_best(prepared, gains, self.keep)


def correlations(features: np.ndarray) -> np.ndarray:
    """Pearson's matrix, with zeros for a constant feature."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.nan_to_num(np.atleast_2d(np.corrcoef(features, rowvar=False)))


def information(sample: Sample, bins: int) -> np.ndarray:
    """The bits that each feature tells of the label, in bins of about equal frequency."""
    classes = int(sample.labels.max()) + 1
    gains = []
    for column in sample.features.T:
        edges = np.unique(np.sort(column)[np.arange(1, bins) * len(column) // bins])
        edges = np.unique(np.append(edges, np.nextafter(column.min(), np.inf)))
        cells = np.searchsorted(edges, column, side="right") * classes + sample.labels
        joint = np.bincount(cells, minlength=(len(edges) + 1) * classes).reshape(-1, classes)
        gains.append(entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint.ravel()))
    return np.maximum(gains, 0) / np.log(2)


def _keep_best(prepared: Prepared, gains: np.ndarray, count: int) -> Prepared:
    scores = dict(zip(prepared.sample.names, gains.tolist(), strict=True))
    best = np.sort(np.argsort(-gains, kind="stable")[:count])
    return _keep(replace(prepared, scores=scores), best)


def _keep(prepared: Prepared, columns: np.ndarray) -> Prepared:
    return prepared.through(Take(columns), [prepared.sample.names[i] for i in columns])
