"""Two detectors' verdicts on the same records, which neither learned from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain
from roadsentry.errors import DataError
from roadsentry.evaluation.metrics import advantage, costs, encode
from roadsentry.pipeline.dataset import usable
from roadsentry.pipeline.evaluator import features_of_part
from roadsentry.reading.recordings import NORMAL
from roadsentry.settings import Threshold

# Noise is measured between units. One that holds more than this share of the records, as a whole
# drive does, is cut into stretches; or else a few large units could never show anything.
LARGEST_SHARE = 0.01

TRUTH, OURS, THEIRS = pl.col("truth"), pl.col("ours"), pl.col("theirs")


@dataclass(frozen=True)
class Candidate:
    """A detector, the units that it learned from, and its data set if that is still at hand."""

    title: str
    detector: Detector
    learned: pl.Series
    records: pl.DataFrame | None


class Errors(NamedTuple):
    """The mean error of each side, and by how many standard errors ours is the lower."""

    ours: float
    theirs: float
    lead: float


@dataclass(frozen=True)
class PairedComparison:
    """`table` has `unit`, `truth`, and the verdicts: `ours` (the challenger's) and `theirs`.

    `learned` has the classes that either side knows. For any other, `unknown` is the right verdict.
    """

    table: pl.DataFrame
    learned: list[str]

    def __len__(self) -> int:
        return len(self.table)

    def excusing(self, excused: pl.Expr) -> Self:
        """As if the challenger had been right on these records."""
        ours = pl.when(excused).then(TRUTH).otherwise(OURS)
        return replace(self, table=self.table.with_columns(ours=ours))

    def attacks(self) -> list[str]:
        return sorted(set(self.table["truth"].unique()) - {NORMAL})

    def cost(self, threshold: Threshold) -> Errors:
        """As the choice among recipes counts it, with one false-alarm budget for both sides."""
        budget = threshold.false_alarms if isinstance(threshold.false_alarms, float) else 0
        spent = []
        for side in "ours", "theirs":
            truth, verdicts, _ = encode(self.table["truth"], self.table[side], self.learned)
            spent.append(costs(truth, verdicts, threshold.miss_cost, budget))
        return _errors(spent[0], spent[1], self._groups)

    def false_alarms(self) -> Errors:
        return self._share(TRUTH == NORMAL, OURS != NORMAL, THEIRS != NORMAL)

    def missed(self, attack: str | None = None) -> Errors:
        among = TRUTH.eq(attack) if attack else TRUTH != NORMAL
        return self._share(among, OURS == NORMAL, THEIRS == NORMAL)

    def misnamed(self, attack: str) -> Errors:
        """Missed, or taken for another attack."""
        return self._share(TRUTH.eq(attack), OURS.ne(attack), THEIRS.ne(attack))

    def skill(self) -> tuple[float, float]:
        """Each side's recall less its false-alarm rate: 1 is perfect, and 0 is guessing."""
        missed, alarms = self.missed(), self.false_alarms()
        return 1 - missed.ours - alarms.ours, 1 - missed.theirs - alarms.theirs

    def _share(self, among: pl.Expr, ours: pl.Expr, theirs: pl.Expr) -> Errors:
        rows, *wrong = (side.to_numpy() for side in self.table.select(among, ours, theirs))
        return _errors(wrong[0][rows], wrong[1][rows], self._groups[rows])

    @property
    def _groups(self) -> np.ndarray:
        stretch = pl.int_range(pl.len()).over("unit") // max(int(len(self) * LARGEST_SHARE), 1)
        return self.table.select(pl.struct("unit", stretch=stretch).hash()).to_series().to_numpy()


def compare_on(
    challenger: Candidate, champion: Candidate, owner: Candidate, options: Any
) -> PairedComparison | None:
    """On the selection part of the data of `owner`, one of the two. None if nothing is left of it.

    Raises a DataError if the other cannot read that data.
    """
    if owner.records is None:
        return None
    other = champion if owner is challenger else challenger
    known = _units_for(other, owner.records, options).is_in(other.learned.implode())
    records = owner.records.with_columns(spare=pl.col("spare") | known)
    return _judge(records, challenger.detector, champion.detector)


def own_skill(candidate: Candidate) -> float | None:
    """How well a detector fits the labels of its own selection part."""
    if candidate.records is None:
        return None
    pair = _judge(candidate.records, candidate.detector, candidate.detector)
    return pair.skill()[0] if pair else None


def _judge(records: pl.DataFrame, ours: Detector, theirs: Detector) -> PairedComparison | None:
    table = records.select("unit", truth="label").filter(
        records.select(usable("selection")).to_series()
    )
    if table.is_empty():
        return None
    if ours.domain != theirs.domain:
        raise DataError(f"one is for {ours.domain} records, and the other for {theirs.domain}")
    for side, detector in ("ours", ours), ("theirs", theirs):
        scored, features = features_of_part(detector.profile, records, "selection")
        codes = detector.judge(features, get_domain(detector.domain).victims(scored)).codes
        table = table.with_columns(detector.name(codes).alias(side))
    # Two data sets may spell one class in different letter cases.
    table = table.with_columns(pl.exclude("unit").cast(pl.String).str.to_lowercase())
    learned = dict.fromkeys(name.lower() for name in (*ours.classes, *theirs.classes))
    return PairedComparison(table, list(learned))


def _units_for(other: Candidate, records: pl.DataFrame, options: Any) -> pl.Series:
    """The units as the other knew them. A flow's unit changes when a column is added."""
    if other.records is None or set(records.columns) <= set(other.records.columns):
        return records["unit"]
    shared = records.select(pl.selectors.by_name(other.records.columns, require_all=False))
    return pl.Series(get_domain(other.detector.domain).units(shared, options))


def _errors(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray) -> Errors:
    if not len(ours):
        return Errors(0, 0, 0)
    return Errors(float(ours.mean()), float(theirs.mean()), advantage(ours, theirs, groups))
