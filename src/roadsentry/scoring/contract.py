"""What a fitted model is, once it has left the library that trained it."""

from abc import ABC, abstractmethod

import numpy as np

from roadsentry.components import Component


class Scorer(Component, ABC):
    @abstractmethod
    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Each class's probability for each float32 row. The first class is normal."""

    def settle(self, features: np.ndarray, threshold: float) -> np.ndarray:
        """Estimates that give the same verdicts at `threshold`, if those are quicker to get."""
        return self.probabilities(features)

    def likeliest(self, features: np.ndarray) -> np.ndarray:
        return self.probabilities(features).argmax(axis=1)

    @property
    @abstractmethod
    def work(self) -> float:
        """Roughly the nanoseconds that a record takes. It is counted, so it never varies."""


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(axis=1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)
