"""Two detectors' verdicts on the same records, which neither learned from."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.bundle import FORMAT
from roadsentry.detection.detector import Detector, attack_scores
from roadsentry.domains import get_domain
from roadsentry.errors import DataError
from roadsentry.evaluation.calibration import within_share
from roadsentry.evaluation.intervals import upper_bound
from roadsentry.evaluation.metrics import advantage, costs, encode
from roadsentry.evaluation.scores import Result
from roadsentry.pipeline.dataset import usable
from roadsentry.pipeline.evaluator import features_of_part
from roadsentry.reading.recordings import NORMAL
from roadsentry.settings import Threshold

# Noise is measured between units. One that holds more than this share of the records, as a whole
# drive does, is cut into stretches; or else a few large units could never show anything.
LARGEST_SHARE = 0.01

TRUTH, OURS, THEIRS = pl.col("truth"), pl.col("ours"), pl.col("theirs")


@dataclass(frozen=True)
class ComparedModel:
    """A detector, the units that it learned from, and its data set if that is still at hand."""

    title: str
    detector: Detector
    learned: pl.Series
    records: pl.DataFrame | None
    result: Result
    format: int = FORMAT
    has_retired_files: bool = False


class Errors(NamedTuple):
    """The mean error of each side, and by how many standard errors ours is the lower."""

    ours: float
    theirs: float
    lead: float


@dataclass(frozen=True)
class PairedComparison:
    """`table` has `unit`, `truth`, and the verdicts: `ours` (the challenger's) and `theirs`.

    `learned` has the classes that either side knows. For any other, every attack verdict is right.
    `named` has the challenger's. If its threshold was moved for the comparison, `own_alarms` has
    each unit's false alarms at its own, and each unit's normal records.
    """

    table: pl.DataFrame
    learned: list[str]
    named: list[str]
    own_alarms: tuple[np.ndarray, np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.table)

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

    def lost(self, attack: str) -> Errors:
        """Missed, or taken for another attack where the challenger knows this one's name."""
        if attack not in self.named:
            return self.missed(attack)
        return self._share(TRUTH.eq(attack), OURS.ne(attack), THEIRS.ne(attack))

    def _share(self, among: pl.Expr, ours: pl.Expr, theirs: pl.Expr) -> Errors:
        columns = self.table.select(among, ours, theirs)
        rows, our_errors, their_errors = (column.to_numpy() for column in columns)
        return _errors(our_errors[rows], their_errors[rows], self._groups[rows])

    @property
    def _groups(self) -> np.ndarray:
        stretch = pl.int_range(pl.len()).over("unit") // max(int(len(self) * LARGEST_SHARE), 1)
        return self.table.select(pl.struct("unit", stretch=stretch).hash()).to_series().to_numpy()


def compare_on(
    challenger: ComparedModel,
    champion: ComparedModel,
    owner: ComparedModel,
    options: Any,
    same_alarms: bool = False,
) -> PairedComparison | None:
    """On the selection part of the data of `owner`, one of the two. None if nothing is left of it.

    With `same_alarms`, the challenger's threshold is moved until it raises the champion's false
    alarms, give or take their noise. Raises a DataError if the other cannot read that data.
    """
    if owner.records is None:
        return None
    other = champion if owner is challenger else challenger
    known = _units_for(other, owner.records, options).is_in(other.learned.implode())
    records = owner.records.with_columns(context_only=pl.col("context_only") | known)
    return _pair_verdicts(records, challenger.detector, champion.detector, same_alarms)


def _pair_verdicts(
    records: pl.DataFrame, ours: Detector, theirs: Detector, same_alarms: bool
) -> PairedComparison | None:
    table = records.filter(usable("selection")).select("unit", truth="label")
    if table.is_empty():
        return None
    if ours.domain != theirs.domain:
        raise DataError(f"one is for {ours.domain} records, and the other for {theirs.domain}")
    normal = (table["truth"] == NORMAL).to_numpy()
    called = _verdicts(theirs, records)
    bound = upper_bound((called.filter(normal) != NORMAL).to_numpy(), np.ones(normal.sum()))
    table = table.with_columns(
        theirs=called, ours=_verdicts(ours, records, bound if same_alarms else None)
    )
    own_alarms = None
    if same_alarms:
        units = np.unique(table["unit"], return_inverse=True)[1]
        flagged = (_verdicts(ours, records) != NORMAL).to_numpy()
        own_alarms = np.bincount(units, normal & flagged), np.bincount(units, normal)
        table = table.with_columns(
            ours=pl.when(TRUTH == NORMAL)
            .then(THEIRS.cast(pl.String))
            .otherwise(OURS.cast(pl.String))
        )
    # Two data sets may spell one class in different letter cases.
    table = table.with_columns(pl.exclude("unit").cast(pl.String).str.to_lowercase())
    named, known = ([name.lower() for name in side.classes] for side in (ours, theirs))
    return PairedComparison(table, list(dict.fromkeys(named + known)), named, own_alarms)


def _verdicts(detector: Detector, records: pl.DataFrame, alarms: float | None = None) -> pl.Series:
    """On the selection part. With `alarms`, at the threshold that flags that share of normal."""
    scored, features = features_of_part(detector.profile, records, "selection")
    if alarms is not None:
        normal = features[(scored["label"] == NORMAL).to_numpy()]
        threshold = within_share(attack_scores(detector.probabilities(normal)), min(alarms, 0.5))
        detector = replace(detector, threshold=threshold, first_stage=None)
    return detector.name(
        detector.judge(features, get_domain(detector.domain).grouping.victims(scored)).codes
    )


def _units_for(other: ComparedModel, records: pl.DataFrame, options: Any) -> pl.Series:
    """The units as the other knew them. A flow's unit changes when a column is added."""
    if other.records is None or set(records.columns) <= set(other.records.columns):
        return records["unit"]
    shared = records.select(pl.selectors.by_name(other.records.columns, require_all=False))
    return pl.Series(get_domain(other.detector.domain).splitter.units(shared, options))


def _errors(ours: np.ndarray, theirs: np.ndarray, groups: np.ndarray) -> Errors:
    if not len(ours):
        return Errors(0, 0, 0)
    return Errors(float(ours.mean()), float(theirs.mean()), advantage(ours, theirs, groups))
