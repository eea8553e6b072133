"""Encodes the columns of flows as features, and counts the values that training did not have."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numba import njit

from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Explanation, Figure, IncidentContext
from roadsentry.domains.flow.columns import ASIDE, listed
from roadsentry.domains.flow.editions import TON_IOT, ZEEK, find_edition
from roadsentry.domains.flow.endpoints import endpoints_of, has_addresses, route
from roadsentry.domains.flow.profiles import evidence
from roadsentry.domains.flow.profiles.reasons import unusual_combination, unusual_values
from roadsentry.domains.flow.reader.captures import METER
from roadsentry.domains.flow.reader.records import category
from roadsentry.errors import DataError
from roadsentry.reading.columns import translate
from roadsentry.reading.numbers import read_numbers

if TYPE_CHECKING:
    from roadsentry.domains.flow.profiles.tabular import ColumnProfile

UNSEEN = -1  # the index of a word that is not in the vocabulary
# Input is another kind of data when, over at least so many flows, so many columns are unusual in
# most of them. No attack of the public data sets, left out of training, makes more than one so.
MISMATCH_FLOWS, MISMATCH_COLUMNS = 50, 3
_NUMPY_TYPES = {pl.Float32, pl.Float64, pl.Int32, pl.Int64}


class ColumnTracker(Tracker):
    def __init__(self, profile: "ColumnProfile") -> None:
        self.profile = profile
        self.indexes = {
            name: {category(word): index for index, word in enumerate(words)}
            for name, words in profile.vocabularies.items()
        }
        self.meter = profile.meter
        self.flows = 0
        self.missing = np.zeros(len(profile.columns), np.int64)
        self.unusual = np.zeros(len(profile.columns), np.int64)
        self.unseen = Counter[str]()
        self.not_numbers = Counter[str]()

    def update(self, records: pl.DataFrame) -> np.ndarray:
        profile = self.profile
        columns = {column.name: column for column in records.get_columns()}
        cells = np.empty((len(profile.columns), len(records)), np.float32)
        with np.errstate(over="ignore"):
            for index, name in enumerate(profile.columns):
                if (column := columns.get(name, columns.get(ASIDE + name))) is None:
                    raise self._lacks_columns(records)
                cells[index] = self._encode(name, column)
        _tally(cells, profile.limits, profile.whole, self.missing, self.unusual)
        self.flows += len(records)
        if METER in columns and len(records):
            self.meter = columns[METER][0]
        return _transposed(cells)

    def _encode(self, name: str, column: pl.Series) -> np.ndarray:
        if (known := self.indexes.get(name)) is not None:
            words = translate(column, lambda text: known.get(category(text), UNSEEN), pl.Int32)
            indexes = words.to_numpy()
            self.unseen[name] += int(np.count_nonzero(indexes == UNSEEN))
            return indexes
        if type(column.dtype) not in _NUMPY_TYPES:
            column, words = read_numbers(column)
            self.not_numbers[name] += words.count()
        return column.to_numpy()

    def _lacks_columns(self, records: pl.DataFrame) -> DataError:
        present = {name.removeprefix(ASIDE) for name in records.columns}
        missing = [name for name in self.profile.columns if name not in present]
        if find_edition(present) is ZEEK and find_edition(self.profile.columns) is TON_IOT:
            fix = "To score Zeek's conn.log, train with the option `zeek_columns: true`."
        elif self.profile.meter:
            fix = "It learned from captures, so give it pcap or pcapng."
        elif METER in records:
            fix = (
                "It learned from a table, so give it flows of the same tool, or train on captures."
            )
        else:
            fix = (
                "Give flows from the tool that made the training data, or train without them "
                "(--drop)."
            )
        return DataError(
            f"The flows lack {len(missing)} of the model's {len(self.profile.columns)} columns: "
            f"{listed(missing, 30)}. {fix}"
        )

    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        if reasons := self._reasons(records, features, weights):
            reason = "; ".join(explained.reason for explained in reasons)
            measured = [value for explained in reasons for value in explained.measured]
        else:
            if weights is None and self.contributions:
                weights = self.contributions(features[:1], evidence.usual_row(self.profile))[0]
            reason, measured = unusual_combination(self.profile, features, weights)
        if has_addresses(records):
            reason = f"{route(endpoints_of(records))}: {reason}"
        return Explanation(reason, measured)

    def _reasons(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None
    ) -> list[Explanation]:
        """Everything about the flows that is unusual by itself."""
        return unusual_values(self.profile, features, weights)

    def show(self, case: IncidentContext) -> list[Figure]:
        return list(evidence.show(case, self.profile))

    def mismatch(self) -> str | None:
        if self.meter and self.meter == self.profile.meter:
            return None
        columns = self.profile.columns
        # A missing value is unusual too, in a column that had none in training.
        counts = self.unusual + np.where(self.profile.complete, self.missing, 0)
        unusual = [columns[index] for index in np.flatnonzero(counts > self.flows / 2)]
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
        notes = []
        if self.meter != self.profile.meter:
            notes.append(
                f"It learned from {self.profile.meter}, and these flows are from {self.meter}."
            )
        for what, counts in tallies.items():
            if counts.total():
                columns = [name for name, count in counts.most_common() if count]
                notes.append(f"{what}: {counts.total():,} ({listed(columns, 5)}).")
        return notes


@njit(cache=True, nogil=True)
def _tally(
    cells: np.ndarray,
    limits: np.ndarray,
    whole: np.ndarray,
    missing: np.ndarray,
    unusual: np.ndarray,
) -> None:
    """Count each column's missing and unusual values, and turn infinities into NaN."""
    for column in range(len(cells)):
        values, low, high = cells[column], limits[0, column], limits[1, column]
        only_whole = whole[column]
        absent = odd = 0
        for row in range(len(values)):
            value = values[row]
            finite = abs(value) < np.float32(np.inf)
            fraction = only_whole & (value != np.floor(value))
            absent += not finite
            odd += finite & ((value < low) | (value > high) | fraction)
            values[row] = value if finite else np.float32(np.nan)
        missing[column] += absent
        unusual[column] += odd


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
