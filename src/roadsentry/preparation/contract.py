"""A recipe's steps. Each is a dataclass whose fields are its settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from pydantic import ConfigDict

from roadsentry.preparation.sample import Sample
from roadsentry.scoring.transforms import Transform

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
        sample = replace(self.sample, features=features, names=names or self.sample.names)
        return replace(self, sample=sample, transforms=[*self.transforms, transform])


class Step(ABC):
    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    @abstractmethod
    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared: ...


class Balancer(Step):
    """A step that changes the training rows, and so leaves nothing in the bundle."""

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        return replace(prepared, sample=self.balance(prepared.sample, rng))

    @abstractmethod
    def balance(self, sample: Sample, rng: np.random.Generator) -> Sample: ...
