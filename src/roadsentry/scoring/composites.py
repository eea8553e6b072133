"""Scorers made of other scorers."""

from dataclasses import dataclass

import numpy as np

from roadsentry.scoring.contract import Scorer


@dataclass
class TwoStages(Scorer, kind="two_stages"):
    """`detect` tells normal from attack, and `name` shares the attack's probability out."""

    detect: Scorer
    name: Scorer

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        first = self.detect.probabilities(features)
        return np.hstack([first[:, :1], first[:, 1:] * self.name.probabilities(features)])

    @property
    def work(self) -> float:
        return self.detect.work + self.name.work


@dataclass
class Mean(Scorer, kind="mean"):
    members: list[Scorer]
    shares: list[float]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        shared = zip(self.members, self.shares, strict=True)
        return np.sum([member.probabilities(features) * share for member, share in shared], axis=0)

    @property
    def work(self) -> float:
        return sum(member.work for member in self.members)


@dataclass
class Layers(Scorer, kind="layers"):
    """Each layer sees the features and the probabilities of the layer before it."""

    layers: list[list[Scorer]]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        outputs: list[np.ndarray] = []
        for layer in self.layers:
            inputs = widen(features, outputs)
            outputs = [member.probabilities(inputs) for member in layer]
        return np.mean(outputs, axis=0)

    @property
    def work(self) -> float:
        return sum(member.work for layer in self.layers for member in layer)


def widen(features: np.ndarray, outputs: list[np.ndarray]) -> np.ndarray:
    return np.hstack([features, *outputs], dtype=np.float32)
