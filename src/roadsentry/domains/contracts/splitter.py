"""A splitter joins recordings into a data set, and says which records stay on one side."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl


class Splitter(ABC):
    @abstractmethod
    def units(self, records: pl.DataFrame, options: Any) -> np.ndarray:
        """A uint64 for each record of a data set, which stays the same when data is added."""

    def context_only(self, records: pl.DataFrame, options: Any) -> np.ndarray:
        """Which records of a split data set only give context: guard gaps, repeats."""
        return np.zeros(len(records), bool)

    def combine(
        self, recordings: list[pl.DataFrame], options: Any
    ) -> tuple[pl.DataFrame, list[str]]:
        """Join recordings into a data set, and return it with notes for the user."""
        return pl.concat(recordings), []

    def screen(self, records: pl.DataFrame, learn: np.ndarray) -> tuple[pl.DataFrame, list[str]]:
        """Set aside the columns that the `learn` rows show to be no features, with notes."""
        return records, []

    def attachments(self, options: Any) -> list[Path]:
        """Files beside the recordings that training depends on."""
        return []
