"""Labelled rows of features, on their way to a model."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Sample:
    """`labels` count from 0, which is normal. Rows of one unit belong on one side of any split."""

    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None = None
    units: np.ndarray | None = None
    names: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    victims: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            features=self.features[rows],
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            units=None if self.units is None else self.units[rows],
            victims=None if self.victims is None else self.victims[rows],
        )

    def capped(self, most: int, rng: np.random.Generator) -> Self:
        """At most `most` rows, where the largest classes give way and rare ones stay whole."""
        return self if len(self) <= most else self.take(downsample(self.labels, most, rng))

    def drawn(self, most: int, rng: np.random.Generator) -> Self:
        """At most `most` rows at random, so that the classes keep their shares."""
        return self if len(self) <= most else self.take(rng.choice(len(self), most, replace=False))


def downsample(labels: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` rows, in order. The largest classes give way first, and rare ones stay whole.

    Normal traffic may keep as many rows as all attacks together, since false alarms are dear.
    """
    counts = np.bincount(labels)
    shares = np.ones(len(counts))
    shares[0] = max(int(np.count_nonzero(counts[1:])), 1)
    quotas = counts.tolist()
    left = most
    order = np.argsort(counts / shares)
    for rank, label in enumerate(order):
        fair = max(int(left * shares[label] / shares[order[rank:]].sum()), 1)
        quotas[label] = min(quotas[label], fair)
        left -= quotas[label]
    return draw(labels, np.array(quotas), rng)


def draw(labels: np.ndarray, quotas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`quotas[label]` rows of each class, in order."""
    rows = [
        rng.choice(np.flatnonzero(labels == label), quota, replace=False)
        for label, quota in enumerate(quotas)
    ]
    return np.sort(np.concatenate(rows))


def probe_rows(rows: np.ndarray) -> np.ndarray:
    """A few hundred evenly spaced rows, on which an export is compared with its original."""
    return rows[:: max(len(rows) // 200, 1)]
