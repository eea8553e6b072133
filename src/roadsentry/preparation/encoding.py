"""Missing values and categories."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from roadsentry.preparation.contract import STATISTICS_ROWS, Prepared, Step
from roadsentry.scoring.transforms import Fill, Indicators


@dataclass
class Impute(Step):
    """`lowest` fills in a value below all others, so that trees can tell that it was missing."""

    strategy: Literal["median", "most_frequent", "lowest"] = "median"

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        columns = prepared.sample.drawn(STATISTICS_ROWS, rng).features.T
        values = [self._value(column[~np.isnan(column)]) for column in columns]
        return prepared.through(Fill(np.array(values, np.float32)))

    def _value(self, known: np.ndarray) -> float:
        if not len(known):
            return 0
        if self.strategy == "lowest":
            return known.min() - 1
        if self.strategy == "median":
            return np.quantile(known, 0.5, method="lower")
        values, counts = np.unique(known, return_counts=True)
        return values[counts.argmax()]


@dataclass
class OneHot(Step):
    """A column for each of a feature's `most` commonest categories. Others are all zeros."""

    most: PositiveInt = 70

    def apply(self, prepared: Prepared, rng: np.random.Generator) -> Prepared:
        names, categories = prepared.sample.names, prepared.sample.categories
        kept = [i for i, name in enumerate(names) if name not in categories]
        hot = {
            f"{name}={category}": (column, code)
            for column, name in enumerate(names)
            for code, category in enumerate(categories.get(name, [])[: self.most])
        }
        columns, codes = np.array(list(hot.values()), int).reshape(-1, 2).T
        transform = Indicators(np.array(kept, int), columns, codes.astype(np.float32))
        return prepared.through(transform, [*(names[i] for i in kept), *hot] if hot else names)
