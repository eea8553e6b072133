"""The first half of watching a stream: the tracker and the model judge each chunk of records."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.detection.explaining import estimate
from roadsentry.detection.parallel_scoring import Scored, score_on_all_cores
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.findings import Finding

MISMATCH_RECORDS = 50  # between two looks at whether the input is like the training data
# A column that is true for the records that the model is not to judge. They count as normal.
UNJUDGED = "unjudged_"


@dataclass(frozen=True)
class JudgedChunk:
    """All that it takes to gather one chunk's incidents, so that the tracker may go on meanwhile.

    The `verdicts` and `findings` are about the `sound` records, and the `faults` about the others.
    `mismatch` and `clocks` are the tracker's after this chunk.
    """

    records: pl.DataFrame
    sound: pl.DataFrame
    verdicts: Verdicts
    flagged_features: np.ndarray
    findings: list[Finding]
    faults: list[Finding]
    mismatch: str | None
    clocks: dict[str, float]

    def time_of(self, scope: str) -> float:
        """The present in a scope, or NaN where the records have no times."""
        return self.clocks.get(scope, self._latest_time)

    @cached_property
    def _latest_time(self) -> float:
        time = self.sound.get_column("time")[-1]
        return np.nan if time is None else time


class Judge:
    """Call it with each chunk of one stream, in order."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.domain = get_domain(detector.domain)
        self.tracker = detector.profile.tracker()
        self.tracker.contributions = partial(estimate, detector, orders=1)
        self._mismatch: str | None = None
        self._unchecked = 0

    def __call__(self, records: pl.DataFrame) -> JudgedChunk:
        sound = records
        faults = []
        problems = records.get_column("problem")
        if problems.null_count() < len(records):
            sound = records.filter(problems.is_null())
            faults = self.tracker.faults(records)
        scored = self._score(sound)
        self._unchecked += len(sound)
        if self._unchecked >= MISMATCH_RECORDS:
            self._mismatch = self.tracker.mismatch()
            self._unchecked = 0
        return JudgedChunk(
            records=records,
            sound=sound,
            verdicts=scored.verdicts,
            flagged_features=scored.flagged_features,
            findings=scored.findings,
            faults=faults,
            mismatch=self._mismatch,
            clocks=self.tracker.clocks(),
        )

    def _score(self, records: pl.DataFrame) -> Scored:
        if records.is_empty():
            return Scored(Verdicts(np.empty(0, np.uint16), np.empty(0)), np.empty((0, 0)), [])
        victims = self.domain.grouping.victims(records) if self.detector.victims else None
        wanted = ~records[UNJUDGED].to_numpy() if UNJUDGED in records else None
        return score_on_all_cores(self.detector, self.tracker, records, victims, wanted)
