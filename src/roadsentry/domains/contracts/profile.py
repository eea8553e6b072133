"""A profile is what a domain learns from training data before any model does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from roadsentry.components import Component
from roadsentry.domains.changes import added_and_removed
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.datasets import recordings_of
from roadsentry.domains.evidence import Description

CHUNK_RECORDS = 100_000


class Profile(Component, ABC):
    """One way to make features, with what it learned from the training part.

    One that has `checks` raises incidents by them. A record with its feature number `failed_check`
    at 1 is an attack, whatever a model says. At -1, the checks know it to be harmless.
    """

    checks: ClassVar[tuple[str, ...]] = ()
    failed_check: ClassVar[int | None] = None
    uses_context: ClassVar[bool] = True  # a record also shapes the features of those after it
    learns_from_stretches: ClassVar[bool] = False  # its checks need unbroken ones, not records

    @classmethod
    @abstractmethod
    def learn(cls, records: pl.DataFrame, options: Any) -> Self:
        """Learn from the training part of a data set, attacks and injected copies included."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The features' names."""

    @property
    def categories(self) -> dict[str, list[str]]:
        """For each feature that is an index into a vocabulary, the vocabulary. Unseen is -1."""
        return {}

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        """The columns of a table of raw records, as `Reader.from_table` takes them."""

    @property
    def least_records(self) -> int | None:
        """The flagged records that make an incident, where a rule states that."""
        return None

    @property
    def options(self) -> dict[str, Any]:
        """Those of the data set that its input must be read with."""
        return {}

    @abstractmethod
    def tracker(self) -> Tracker: ...

    def for_model(self, features: np.ndarray) -> np.ndarray:
        """The columns that the detector's model was fitted on."""
        return features

    def held_out(self) -> "HeldOut":
        """For one just learned: clean records, each with a profile that learned from the others."""
        return []

    def with_limit_factor(self, factor: float, of_held_out: Sequence[float] = ()) -> Self:
        """With its checks' calibrated limits so many times as high, and so its held-out ones'."""
        return self

    def describe(self) -> Description:
        said = f"It judges each record by itself, from: {', '.join(self.names)}."
        return Description({"features": self.names}, [said], [])

    def changes_since(self, old: Self) -> Iterator[str]:
        """What differs from an earlier profile of the same kind, in plain words."""
        return added_and_removed("features", old.names, self.names)

    def subject(self, text: str | int) -> str:
        """A user's name for an id, an address or a pseudonym, as alerts spell it."""
        return str(text).strip().casefold()

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: Any
    ) -> tuple[Self, np.ndarray]:
        """Learn from the `learn` rows of a data set, and return the features of the `keep` rows.

        A profile that fits its own training records too well overrides this to cross-fit them.
        """
        profile = cls.learn(records.filter(learn), options)
        return profile, profile.extract(records, keep)

    def extract(self, records: pl.DataFrame, keep: np.ndarray) -> np.ndarray:
        """The features of a data set's `keep` rows, with all of its rows as context."""
        features = np.empty((keep.sum(), len(self.names)), np.float32)
        filled = 0
        for start, recording in recordings_of(records):
            tracker = self.tracker()
            for chunk in recording.iter_slices(CHUNK_RECORDS):
                rows = tracker.update(chunk)[keep[start : start + len(chunk)]]
                features[filled : filled + len(rows)] = rows
                start, filled = start + len(chunk), filled + len(rows)
        return features


HeldOut = Sequence[tuple[Profile, pl.DataFrame]]
