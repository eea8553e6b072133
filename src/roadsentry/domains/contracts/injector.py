"""An injector lays attacks into copies of clean recordings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from roadsentry.domains.contracts.profile import Profile
from roadsentry.errors import SettingsError


class Scenario(ABC):
    """Attacks that a tester has aimed. It is given a clean recording, piece by piece."""

    @abstractmethod
    def apply(self, records: pl.DataFrame) -> pl.DataFrame:
        """The next piece, labelled and attacked."""

    @abstractmethod
    def finish(self) -> list[str]:
        """What was done for each attack. It raises if one has changed nothing."""

    @property
    @abstractmethod
    def named(self) -> list[tuple[str, float, float]]:
        """The name, start and end of those that have a name, on the recording's clock."""


class Injector(ABC):
    kinds: ClassVar[Sequence[str]]
    piece_records: ClassVar[int | None] = None  # a longer recording is attacked in pieces

    @abstractmethod
    def inject(
        self,
        records: pl.DataFrame,
        kinds: Sequence[str],
        rng: np.random.Generator,
        profile: Profile | None = None,
    ) -> pl.DataFrame:
        """A labelled copy of one clean recording, with attacks of `kinds` added.

        The attacker knows what a detector's `profile` does.
        """

    @abstractmethod
    def augment(
        self, records: pl.DataFrame, rng: np.random.Generator, options: Any
    ) -> tuple[pl.DataFrame, list[str]]:
        """Attacked copies of a clean, split data set, and notes for the user.

        The copies are recordings with names of their own and `injected` set. Each record has the
        unit and part of the one that it was made from, and draws on no record of another part.
        """

    @abstractmethod
    def write(self, records: pl.DataFrame | pl.LazyFrame, path: Path, note: str = "") -> None:
        """Write labelled records in a format that the domain reads back, with a note at the top."""

    def scenario(
        self, attacks: list[Any], dbc: Path | None, profile: Profile | None = None
    ) -> Scenario:
        """It raises pydantic's error for an attack that is badly stated."""
        raise SettingsError("Attacks can be aimed at CAN frames alone. Leave out the scenario.")
