"""Ways to make up for rare classes."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from imblearn.over_sampling import SMOTE
from pydantic import Field, PositiveInt

from roadsentry.preparation.contract import Balancer
from roadsentry.preparation.sample import Sample, draw

Share = Annotated[float, Field(gt=0, le=1)]

# SMOTE's search for neighbours is quadratic, so a larger class lends this many of its rows.
SMOTE_ROWS = 3000


@dataclass
class ClassWeights(Balancer):
    """Every class weighs the same in all, or with a `power` under 1, more nearly the same."""

    power: Share = 1.0

    def balance(self, sample: Sample, rng: np.random.Generator) -> Sample:
        return _weighted(sample, np.bincount(sample.labels)[sample.labels] ** -self.power)


@dataclass
class SampleWeights(Balancer):
    """A row weighs one over its class's effective size (Cui et al., CVPR 2019)."""

    beta: Annotated[float, Field(gt=0, lt=1)] = 0.999

    def balance(self, sample: Sample, rng: np.random.Generator) -> Sample:
        return _weighted(sample, 1 / (1 - self.beta ** np.bincount(sample.labels)[sample.labels]))


@dataclass
class Undersample(Balancer):
    """No class keeps more than `ratio` times the rows of the median class."""

    ratio: Annotated[float, Field(gt=0)] = 1.0

    def balance(self, sample: Sample, rng: np.random.Generator) -> Sample:
        counts = np.bincount(sample.labels)
        most = max(int(self.ratio * np.quantile(counts[counts > 0], 0.5, method="lower")), 1)
        return sample.take(draw(sample.labels, np.minimum(counts, most), rng))


@dataclass
class Oversample(Balancer):
    """Copies rows until each class is as large as the largest, adding at most `most` in all."""

    most: PositiveInt = 200_000

    def balance(self, sample: Sample, rng: np.random.Generator) -> Sample:
        return _grow(sample, _shortfall(sample, self.most), 0, rng)


@dataclass
class Smote(Balancer):
    """As `Oversample`, but new rows lie between a row and one of its `neighbours`."""

    neighbours: PositiveInt = 5
    most: PositiveInt = 200_000

    def balance(self, sample: Sample, rng: np.random.Generator) -> Sample:
        return _grow(sample, _shortfall(sample, self.most), self.neighbours, rng)


@dataclass
class SmoteUndersample(Balancer):
    """The largest class keeps the share `keep`, and others grow to the share `floor` of that.

    The defaults are those of the DFSENet paper's Table 2: 700,000 of 1,221,300, and 45,000.
    """

    keep: Share = 0.573
    floor: Share = 0.064
    oversample: Literal["smote", "random"] = "smote"
    neighbours: PositiveInt = 5

    def balance(self, sample: Sample, rng: np.random.Generator) -> Sample:
        counts = np.bincount(sample.labels)
        quotas = counts.copy()
        quotas[counts.argmax()] = kept = np.ceil(self.keep * counts.max())
        wanted = np.maximum(int(self.floor * kept) - quotas, 0) * (counts > 0)
        neighbours = self.neighbours if self.oversample == "smote" else 0
        return _grow(sample.take(draw(sample.labels, quotas, rng)), wanted, neighbours, rng)


def _weighted(sample: Sample, weights: np.ndarray) -> Sample:
    weights = weights if sample.weights is None else weights * sample.weights
    return replace(sample, weights=weights / weights.mean())


def _shortfall(sample: Sample, most: int) -> np.ndarray:
    counts = np.bincount(sample.labels)
    wanted = (counts.max() - counts) * (counts > 0)
    return (wanted * min(most / max(wanted.sum(), 1), 1)).astype(int)


def _grow(sample: Sample, wanted: np.ndarray, neighbours: int, rng: np.random.Generator) -> Sample:
    """Add `wanted[label]` rows to each class: copies, or with `neighbours`, synthetic ones."""
    members = {label: np.flatnonzero(sample.labels == label) for label in np.flatnonzero(wanted)}
    copies = [rng.choice(rows, wanted[label]) for label, rows in members.items()]
    grown = sample.take(np.concatenate([np.arange(len(sample)), *copies]))
    start = len(sample)
    for label, rows in members.items():
        if neighbours and len(rows) > 1:
            lent = sample.features[rng.permutation(rows)[:SMOTE_ROWS]]
            new = _synthesise(lent, wanted[label], min(neighbours, len(lent) - 1), rng)
            grown.features[start : start + len(new)] = new
        start += wanted[label]
    return grown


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
