"""Fitted preparation. Training and detection run the same few lines."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from roadsentry.components import Component

# Far past any training value once scaled, and far from overflow in a network.
FAR = 1e6


class Transform(Component, ABC):
    @abstractmethod
    def apply(self, features: np.ndarray) -> np.ndarray:
        """Map float32 rows to float32 rows."""


@dataclass
class Fill(Transform, kind="fill"):
    values: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        missing = np.isnan(features)
        return np.where(missing, self.values, features) if missing.any() else features


@dataclass
class Indicators(Transform, kind="indicators"):
    """The `kept` columns, then for each i whether column `columns[i]` equals `codes[i]`."""

    kept: np.ndarray
    columns: np.ndarray
    codes: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        if not len(self.columns):
            return features
        hot = features.take(self.columns, axis=1) == self.codes
        return np.hstack([features.take(self.kept, axis=1), hot], dtype=np.float32)


@dataclass
class Take(Transform, kind="take"):
    columns: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        return features.take(self.columns, axis=1)


@dataclass
class Rescale(Transform, kind="rescale"):
    low: np.ndarray
    span: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip((features - self.low) / self.span, -FAR, FAR)


@dataclass
class Ranks(Transform, kind="ranks"):
    """Each column through its own piecewise linear map, from `knots` to `ranks`."""

    knots: list[np.ndarray]
    ranks: list[np.ndarray]

    def apply(self, features: np.ndarray) -> np.ndarray:
        columns = zip(features.T, self.knots, self.ranks, strict=True)
        return np.stack([np.interp(*column) for column in columns], axis=1, dtype=np.float32)


@dataclass
class Project(Transform, kind="project"):
    mean: np.ndarray
    axes: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        # In float64, the order in which BLAS adds (it varies with the batch) is rounded away.
        return ((features - self.mean) @ self.axes).astype(np.float32)


def origins(transforms: list[Transform], width: int) -> np.ndarray | None:
    """The feature that each prepared column comes from, unless a step mixes them."""
    columns = np.arange(width)
    for step in transforms:
        if isinstance(step, Indicators):
            columns = columns[np.append(step.kept, step.columns)]
        elif isinstance(step, Take):
            columns = columns[step.columns]
        elif not isinstance(step, Fill | Rescale | Ranks):
            return None
    return columns


def apply_all(transforms: list[Transform], features: np.ndarray) -> np.ndarray:
    for transform in transforms:
        features = transform.apply(features)
    return features
