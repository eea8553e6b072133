"""The forward pass of dense networks."""

from dataclasses import dataclass

import numpy as np

from roadsentry.scoring.contract import Scorer, softmax

MULTIPLY_ADDS_PER_NS = 16


@dataclass
class Network(Scorer, kind="network"):
    """ReLU layers, then a sigmoid for each class (scaled to a sum of 1) or a softmax.

    A single output is the probability of an attack.
    """

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    sigmoid: bool

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            features = np.maximum(features @ weight + bias, 0)
        logits = features @ self.weights[-1] + self.biases[-1]
        if logits.shape[1] == 1:
            return softmax(np.hstack([np.zeros_like(logits), logits]))
        return softmax(-np.logaddexp(0, -logits) if self.sigmoid else logits)

    @property
    def work(self) -> float:
        return sum(weight.size / MULTIPLY_ADDS_PER_NS + weight.shape[1] for weight in self.weights)
