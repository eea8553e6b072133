"""A flow's features are its own columns: numbers as they are, and text as vocabulary indexes."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numba import njit

from roadsentry.domains.changes import added_and_removed
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import (
    Description,
    Explanation,
    Figure,
    IncidentContext,
    Measurement,
    spell_value,
)
from roadsentry.domains.flow.columns import ASIDE, column_name, feature_columns, listed, translate
from roadsentry.domains.flow.editions import TON_IOT, ZEEK, find_edition
from roadsentry.domains.flow.endpoints import ends_of, has_addresses, route
from roadsentry.domains.flow.profiles import evidence
from roadsentry.domains.flow.reader.captures import METER, meter_settings
from roadsentry.domains.flow.reader.records import category
from roadsentry.errors import DataError
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.recordings import NORMAL

VOCABULARY_SIZE = 255
UNSEEN = -1
# Normal traffic's usual values lie between the outer two of these quantiles.
QUANTILES = (0.05, 0.5, 0.95)
QUANTILE_ROWS = 50_000
RARE_SHARE = 0.02
VALUES_NAMED = 3
# Input is another kind of data when, over at least so many flows, so many columns are unusual in
# most of them. No attack of the public data sets, left out of training, makes more than one so.
MISMATCH_FLOWS, MISMATCH_COLUMNS = 50, 3
_NUMPY_TYPES = {pl.Float32, pl.Float64, pl.Int32, pl.Int64}


@dataclass
class ColumnProfile(Profile, kind="flow.columns"):
    """The arrays have an entry for each column. A value is unusual if training had none like it."""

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
        columns = columns or sorted(feature_columns(records))
        mask = pl.Series(learn)
        normal = np.flatnonzero((records["label"].filter(mask) == NORMAL).fill_null(True))
        normal = normal[:: len(normal) // QUANTILE_ROWS + 1]
        width = len(columns)
        profile = cls(
            *(columns, {}, {}, np.zeros((len(QUANTILES), width), np.float32)),
            *(np.zeros((2, width), np.float32), np.ones(width, bool), np.ones(width, bool)),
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
        self.normal_shares[column.name] = [normal_counts[w] / max(len(normal), 1) for w in words]
        self.limits[:, index] = (0 if len(words) == len(counts) else UNSEEN), len(words)

    def _learn_numbers(self, index: int, values: np.ndarray, normal: np.ndarray) -> None:
        finite = np.isfinite(values)
        self.complete[index] = finite.all()
        if len(usual := values[normal][finite[normal]]):
            self.usual[:, index] = np.quantile(usual, QUANTILES, method="nearest")
        if len(values := values[finite]):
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
                words = (side.vocabularies.get(name, []) for side in (old, self))
                yield from added_and_removed(f"values of {name}", *words)
                continue
            was, now = (side.usual[:, side.columns.index(name)] for side in (old, self))
            if not (was[0] <= now[1] <= was[2] and now[0] <= was[1] <= now[2]):
                yield f"{name} is usually {now[1]:g} in normal flows, where it was {was[1]:g}"

    def tracker(self) -> Tracker:
        return ColumnTracker(self)


def _count_categories(column: pl.Series) -> Counter[str]:
    counts = Counter[str]()
    for value, count in column.rename("value").value_counts().iter_rows():
        counts[category(value)] += count
    return counts


class ColumnTracker(Tracker):
    def __init__(self, profile: ColumnProfile) -> None:
        self.profile = profile
        self.indexes = {
            name: {category(word): index for index, word in enumerate(words)}
            for name, words in profile.vocabularies.items()
        }
        self.flows, self.meter = 0, profile.meter
        self.missing, self.unusual = np.zeros((2, len(profile.columns)), np.int64)
        self.unseen, self.not_numbers = Counter[str](), Counter[str]()

    def update(self, records: pl.DataFrame) -> np.ndarray:
        profile = self.profile
        columns = {column.name: column for column in records.get_columns()}
        cells = np.empty((len(profile.columns), len(records)), np.float32)
        with np.errstate(over="ignore"):
            for index, name in enumerate(profile.columns):
                # A bundle may have a column under a name that is now spelt otherwise.
                spelt = name if name in columns else column_name(name)
                if (column := columns.get(spelt, columns.get(ASIDE + spelt))) is None:
                    raise self._lacks_columns(records)
                cells[index] = self._encode(name, column)
        _tally(cells, profile.limits, profile.whole, profile.complete, self.missing, self.unusual)
        self.flows += len(records)
        if METER in columns and len(records):
            self.meter = columns[METER][0]
        return _transposed(cells)

    def _encode(self, name: str, column: pl.Series) -> np.ndarray:
        if (known := self.indexes.get(name)) is not None:
            indexes = translate(
                column, lambda t: known.get(category(t), UNSEEN), pl.Int32
            ).to_numpy()
            self.unseen[name] += int(np.count_nonzero(indexes == UNSEEN))
            return indexes
        if type(column.dtype) not in _NUMPY_TYPES:
            column, words = read_numbers(column)
            self.not_numbers[name] += words.count()
        return column.to_numpy()

    def _lacks_columns(self, records: pl.DataFrame) -> DataError:
        present = {name.removeprefix(ASIDE) for name in records.columns}
        missing = [name for name in self.profile.columns if name not in present]
        fix = (
            "Give flows from the tool that made the training data, or train without them (--drop)."
        )
        if find_edition(present) is ZEEK and find_edition(self.profile.columns) is TON_IOT:
            fix = "To score Zeek's conn.log, train with the option `zeek_columns: true`."
        elif self.profile.meter:
            fix = "It learned from captures, so give it pcap or pcapng."
        elif METER in records:
            fix = (
                "It learned from a table, so give it flows of the same tool, or train on captures."
            )
        return DataError(
            f"The flows lack {len(missing)} of the model's {len(self.profile.columns)} columns: "
            f"{listed(missing, 30)}. {fix}"
        )

    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        unusual = self._unusual(records, features, weights)
        if unusual:
            said = "; ".join(own.reason for own in unusual)
            measured = [each for own in unusual for each in own.measured]
        else:
            said, measured = self._together(features, weights)
        return Explanation(
            f"{route(ends_of(records))}: {said}" if has_addresses(records) else said, measured
        )

    def _unusual(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None
    ) -> list[Explanation]:
        odd = {
            index: distance if weights is None else weights[index]
            for index, values in enumerate(features.T)
            if (distance := self._distance(index, values)) is not None
        }
        worst = sorted(odd, key=lambda index: -odd[index])[:VALUES_NAMED]
        measured = [evidence.measure(self.profile, index, features[:, index]) for index in worst]
        return [Explanation(self._in_words(own), [own]) for own in measured]

    def _together(self, features: np.ndarray, weights: np.ndarray | None) -> Explanation:
        """The values that the verdict rests on, where each is usual by itself."""
        if weights is None and self.contributions:
            weights = self.contributions(features[:1], evidence.usual_row(self.profile))[0]
        said = "no value is unusual by itself"
        if weights is None:
            return Explanation(said, [])
        first, *others = (-weights).argsort()[:VALUES_NAMED].tolist()
        named = [first, *(index for index in others if weights[index] > 0)]
        measured = [evidence.measure(self.profile, index, features[:, index]) for index in named]
        values = ", ".join(f"{own['what']} is {spell_value(own['observed'])}" for own in measured)
        return Explanation(f"{said}, but together these are: {values}", measured)

    def _distance(self, index: int, values: np.ndarray) -> float | None:
        """How far a column's middle value is from normal traffic, in rough orders of magnitude."""
        name = self.profile.columns[index]
        if not len(values := np.sort(values[~np.isnan(values)])):
            return None
        if name in self.indexes:
            word = int(Counter(values).most_common(1)[0][0])
            if word == UNSEEN:
                return 2.0
            share = self.profile.normal_shares[name][word]
            return math.log10(RARE_SHARE / (share + 1e-4)) + 1 if share < RARE_SHARE else None
        value = float(values[len(values) // 2])
        low, _, high = self.profile.usual[:, index].tolist()
        if low <= value <= high:
            return None
        return abs(math.asinh(value) - math.asinh(min(max(value, low), high))) / math.log(10)

    def _in_words(self, measured: Measurement) -> str:
        name, value = measured["what"], measured["observed"]
        if name not in self.indexes:
            low, high = map(_shown, measured["expected"])
            return (
                f"{name} is {_shown(value)} (normally {low if low == high else f'{low} to {high}'})"
            )
        if value == evidence.NEW_VALUE:
            return f"{name} has a value that training did not have"
        share = self.profile.normal_shares[name][self.profile.vocabularies[name].index(value)]
        return f"{name} is {value} ({share:.1%} of normal flows)"

    def show(self, case: IncidentContext) -> list[Figure]:
        return list(evidence.show(case, self.profile))

    def mismatch(self) -> str | None:
        columns = self.profile.columns
        unusual = [columns[index] for index in np.flatnonzero(self.unusual > self.flows / 2)]
        if self.meter and self.meter == self.profile.meter:
            return None
        if self.flows < MISMATCH_FLOWS or len(unusual) < min(MISMATCH_COLUMNS, len(columns)):
            return None
        return (
            f"In most flows, {len(unusual)} of {len(columns)} columns hold values unlike any in "
            f"the training data ({listed(unusual, 5)}). They may come from another flow meter, "
            "or be in other units. Train on flows from the same tool."
        )

    def notes(self) -> list[str]:
        missing = Counter(dict(zip(self.profile.columns, self.missing.tolist(), strict=True)))
        tallies = {
            "Numbers that were absent, NaN or infinite, and counted as missing": missing,
            "Of those, cells that held text": self.not_numbers,
            "Categories that the model does not know": self.unseen,
        }
        was = self.profile.meter
        meters = [f"It learned from {was}, and these flows are from {self.meter}."]
        return meters * (self.meter != was) + [
            f"{what}: {counts.total():,} ({listed(dict((+counts).most_common()), 5)})."
            for what, counts in tallies.items()
            if counts.total()
        ]


def _shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@njit(cache=True, nogil=True)
def _tally(
    cells: np.ndarray,
    limits: np.ndarray,
    whole: np.ndarray,
    complete: np.ndarray,
    missing: np.ndarray,
    unusual: np.ndarray,
) -> None:
    """Count each column's missing and unusual values, and turn infinities into NaN."""
    for column in range(len(cells)):
        values, low, high = cells[column], limits[0, column], limits[1, column]
        only_whole, absent, odd = whole[column], 0, 0
        for row in range(len(values)):
            value = values[row]
            finite = abs(value) < np.float32(np.inf)
            fraction = only_whole & (value != np.floor(value))
            absent += not finite
            odd += finite & ((value < low) | (value > high) | fraction)
            values[row] = value if finite else np.float32(np.nan)
        missing[column] += absent
        unusual[column] += odd + absent * complete[column]


@njit(cache=True, nogil=True)
def _transposed(matrix: np.ndarray) -> np.ndarray:
    """A C-ordered transpose, in tiles that fit the cache: several times as fast as NumPy's."""
    height, width = matrix.shape
    turned = np.empty((width, height), matrix.dtype)
    for top in range(0, height, 128):
        for column in range(width):
            into, cells = turned[column, top : top + 128], matrix[top : top + 128, column]
            for row in range(len(into)):
                into[row] = cells[row]
    return turned
