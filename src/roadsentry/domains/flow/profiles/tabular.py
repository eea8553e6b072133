"""A flow's features are its own columns: numbers as they are, and text as vocabulary indexes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from roadsentry.domains.changes import added_and_removed
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Description
from roadsentry.domains.flow.columns import feature_columns
from roadsentry.domains.flow.profiles import evidence
from roadsentry.domains.flow.profiles.column_tracker import UNSEEN, ColumnTracker
from roadsentry.domains.flow.reader.captures import METER, meter_settings
from roadsentry.domains.flow.reader.records import category
from roadsentry.reading.recordings import NORMAL

VOCABULARY_SIZE = 255
# Normal traffic's usual values lie between the outer two of these quantiles.
QUANTILES = (0.05, 0.5, 0.95)
QUANTILE_ROWS = 50_000


@dataclass
class ColumnProfile(Profile, kind="flow.columns"):
    """The arrays have an entry for each column. A value is unusual if training had none like it."""

    uses_context: ClassVar[bool] = False

    columns: list[str]
    vocabularies: dict[str, list[str]]
    normal_shares: dict[str, list[float]]  # of each word of a vocabulary, in normal traffic
    usual: np.ndarray  # normal traffic's QUANTILES
    limits: np.ndarray  # the lowest and the highest value that is not unusual
    whole: np.ndarray  # training had only whole numbers
    complete: np.ndarray  # training had no missing value
    meter: str | None = None  # what made the flows, if they came from captures

    def __post_init__(self) -> None:
        width = len(self.columns)
        shapes = [array.shape for array in (self.usual, self.limits, self.whole, self.complete)]
        if shapes != [(len(QUANTILES), width), (2, width), (width,), (width,)]:
            raise ValueError("the flow profile's arrays do not fit its columns")

    @classmethod
    def learn(cls, records: pl.DataFrame, options: Any) -> Self:
        return cls.learn_columns(records, np.ones(len(records), bool))

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: Any
    ) -> tuple[Self, np.ndarray]:
        profile = cls.learn_columns(records, learn)
        return profile, profile.extract(records, keep)

    @classmethod
    def learn_columns(
        cls, records: pl.DataFrame, learn: np.ndarray, columns: list[str] | None = None
    ) -> Self:
        """One column at a time, since a copy of the training rows can take a gigabyte."""
        if columns is None:
            columns = sorted(feature_columns(records))
        mask = pl.Series(learn)
        normal = np.flatnonzero((records["label"].filter(mask) == NORMAL).fill_null(True))
        normal = normal[:: len(normal) // QUANTILE_ROWS + 1]
        width = len(columns)
        profile = cls(
            columns=columns,
            vocabularies={},
            normal_shares={},
            usual=np.zeros((len(QUANTILES), width), np.float32),
            limits=np.zeros((2, width), np.float32),
            whole=np.ones(width, bool),
            complete=np.ones(width, bool),
            meter=records[METER].max() if METER in records else None,  # type: ignore[arg-type]
        )
        for index, name in enumerate(columns):
            column = records[name].filter(mask)
            if column.dtype == pl.String:
                profile._learn_text(index, column, normal)
            else:
                profile._learn_numbers(index, column.cast(pl.Float32).to_numpy(), normal)
        return profile

    def _learn_text(self, index: int, column: pl.Series, normal: np.ndarray) -> None:
        counts, normal_counts = _count_categories(column), _count_categories(column[normal])
        words = sorted(counts, key=lambda word: (-counts[word], word))[:VOCABULARY_SIZE]
        self.vocabularies[column.name] = words
        self.normal_shares[column.name] = [
            normal_counts[word] / max(len(normal), 1) for word in words
        ]
        # An unseen word is unusual only if the vocabulary holds all of training's words.
        lowest = 0 if len(words) == len(counts) else UNSEEN
        self.limits[:, index] = lowest, len(words)

    def _learn_numbers(self, index: int, values: np.ndarray, normal: np.ndarray) -> None:
        finite = np.isfinite(values)
        self.complete[index] = finite.all()
        usual = values[normal][finite[normal]]
        if len(usual):
            self.usual[:, index] = np.quantile(usual, QUANTILES, method="nearest")
        values = values[finite]
        if len(values):
            # The limits lie as far beyond training's range as that is wide.
            low, high = float(values.min()), float(values.max())
            most = float(np.finfo(np.float32).max)
            self.limits[:, index] = np.clip([2 * low - high, 2 * high - low], -most, most)
            self.whole[index] = (values == np.rint(values)).all()

    @property
    def names(self) -> list[str]:
        return self.columns

    @property
    def categories(self) -> dict[str, list[str]]:
        return self.vocabularies

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        return {name: "text" if name in self.vocabularies else "number" for name in self.columns}

    def describe(self) -> Description:
        return evidence.describe(self)

    @property
    def options(self) -> dict[str, Any]:
        return meter_settings(self.meter) if self.meter else {}

    def changes_since(self, old: Self) -> Iterator[str]:
        yield from added_and_removed("columns", old.columns, self.columns)
        for name in sorted(set(old.columns) & set(self.columns)):
            if name in old.vocabularies or name in self.vocabularies:
                old_words = old.vocabularies.get(name, [])
                words = self.vocabularies.get(name, [])
                yield from added_and_removed(f"values of {name}", old_words, words)
                continue
            old_low, old_median, old_high = old.usual[:, old.columns.index(name)]
            low, median, high = self.usual[:, self.columns.index(name)]
            if not (old_low <= median <= old_high and low <= old_median <= high):
                yield f"{name} is usually {median:g} in normal flows, where it was {old_median:g}"

    def tracker(self) -> Tracker:
        return ColumnTracker(self)


def _count_categories(column: pl.Series) -> Counter[str]:
    counts = Counter[str]()
    for value, count in column.rename("value").value_counts().iter_rows():
        counts[category(value)] += count
    return counts
