"""From features to verdicts."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.contract import Profile
from roadsentry.parts import Part
from roadsentry.reading.recordings import UNKNOWN, UNREADABLE
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.transforms import Transform, apply_all

# An attack that no known class gives this probability is not named after one.
LEAST_PROBABILITY_TO_NAME = 0.1

# Rows scored at once, so that one-hot columns and hidden layers stay in the processor's cache.
BATCH_ROWS = 16_384


class Verdicts(NamedTuple):
    """`codes` index `Detector.labels`. A score is the probability of an attack."""

    codes: np.ndarray
    scores: np.ndarray


@dataclass
class KnownAttacks(Part, kind="known_attacks"):
    """The range of each feature in each class, and how many features a member may have outside."""

    low: np.ndarray
    high: np.ndarray
    allowed: np.ndarray

    def outside(self, features: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return ((features < self.low[codes]) | (features > self.high[codes])).sum(axis=1)


@dataclass
class FirstStage(Part, kind="first_stage"):
    """A few small trees. Records that they score under `cut` are normal without more ado."""

    scorer: Scorer
    cut: float
    cleared_share: float


@dataclass
class Detector(Part, kind="detector"):
    """`about` says where it came from: data set, recipe, class level, simulated, injected."""

    domain: str
    classes: list[str]
    profile: Profile
    transforms: list[Transform]
    scorer: Scorer
    threshold: float = 0.5
    known_attacks: KnownAttacks | None = None
    first_stage: FirstStage | None = None
    about: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def labels(self) -> list[str]:
        """Every verdict that it can give."""
        return list(dict.fromkeys([*self.classes, UNKNOWN, UNREADABLE]))

    @property
    def work(self) -> float:
        if not (first := self.first_stage):
            return self.scorer.work
        return first.scorer.work + (1 - first.cleared_share) * self.scorer.work

    def check(self) -> None:
        """Raise `ValueError` unless the parts fit together."""
        shape = len(self.classes), len(self.profile.names)
        probe = np.full((1, shape[1]), np.nan, np.float32)
        known = self.known_attacks
        if (
            self.probabilities(probe).shape != (1, shape[0])
            or self.judge(probe).scores.shape != (1,)
            or not 0 < self.threshold <= 1
            or (
                known
                and not shape
                == known.low.shape
                == known.high.shape
                == (*known.allowed.shape, shape[1])
            )
        ):
            raise ValueError("its model, classes and threshold do not fit together")

    def name(self, codes: np.ndarray) -> pl.Series:
        return self._names[codes]

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """The whole model's, with no first stage and no early stop."""
        return np.concatenate(
            [self.scorer.probabilities(apply_all(self.transforms, b)) for b in _batches(features)]
        )

    def judge(self, features: np.ndarray) -> Verdicts:
        if not (first := self.first_stage):
            return self._judge_in_full(features)
        doubt = first.scorer.probabilities(features)[:, 1]
        verdicts = Verdicts(np.zeros(len(doubt), np.uint16), doubt / first.cut * self.threshold / 2)
        if len(rows := np.flatnonzero(doubt >= first.cut)):
            verdicts.codes[rows], verdicts.scores[rows] = self._judge_in_full(features[rows])
        return verdicts

    @cached_property
    def _names(self) -> pl.Series:
        return pl.Series("verdict", self.labels, pl.Enum(self.labels))

    def _judge_in_full(self, features: np.ndarray) -> Verdicts:
        codes, scores = zip(*map(self._judge_batch, _batches(features)), strict=True)
        return Verdicts(np.concatenate(codes), np.concatenate(scores))

    def _judge_batch(self, features: np.ndarray) -> Verdicts:
        probabilities = self.scorer.settle(apply_all(self.transforms, features), self.threshold)
        scores = attack_scores(probabilities)
        codes = np.zeros(len(scores), np.uint16)
        if len(flagged := np.flatnonzero(scores >= self.threshold)):
            attacks = probabilities[flagged, 1:]
            codes[flagged] = named = attacks.argmax(axis=1) + 1
            if known := self.known_attacks:
                unlike = known.outside(features[flagged], named) > known.allowed[named]
                unlike |= attacks.max(axis=1) < LEAST_PROBABILITY_TO_NAME
                codes[flagged[unlike]] = self.labels.index(UNKNOWN)
        return Verdicts(codes, scores)


def attack_scores(probabilities: np.ndarray) -> np.ndarray:
    return np.clip(1 - probabilities[:, 0], 0, 1, dtype=float)


def _batches(features: np.ndarray) -> list[np.ndarray]:
    return [features[i : i + BATCH_ROWS] for i in range(0, len(features) or 1, BATCH_ROWS)]
