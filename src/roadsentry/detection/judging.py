"""The first half of watching a stream: the tracker and the model judge each chunk of records."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from roadsentry.detection.cores import Judged, judge_on_all_cores
from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.detection.explaining import estimate
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.findings import Finding

MISMATCH_RECORDS = 50  # between two looks at whether the input is like the training data
# A column that marks the records that the model is not to judge. They count as normal.
UNJUDGED = "unjudged_"


@dataclass(frozen=True)
class Judgement:
    """All that is needed of one chunk to gather its incidents, so the tracker may go on meanwhile.

    `judged` is about the `sound` records, and the `faults` are about the others. `mismatch` and
    `clocks` are the tracker's after this chunk.
    """

    records: pl.DataFrame
    sound: pl.DataFrame
    judged: Judged
    faults: list[Finding]
    mismatch: str | None
    clocks: dict[str, float]


class Judge:
    def __init__(self, detector: Detector) -> None:
        self.detector, self.domain = detector, get_domain(detector.domain)
        self.tracker = detector.profile.tracker()
        self.tracker.contributions = partial(estimate, detector, orders=1)
        self._mismatch: str | None = None
        self._unchecked = 0

    def __call__(self, records: pl.DataFrame) -> Judgement:
        """Of the stream's next records."""
        problems, sound, faults = records.get_column("problem"), records, []
        if problems.null_count() < len(records):
            sound, faults = records.filter(problems.is_null()), self.tracker.faults(records)
        judged = self._judge_sound(sound)
        self._unchecked += len(sound)
        if self._unchecked >= MISMATCH_RECORDS:
            self._mismatch, self._unchecked = self.tracker.mismatch(), 0
        return Judgement(records, sound, judged, faults, self._mismatch, self.tracker.clocks())

    def _judge_sound(self, records: pl.DataFrame) -> Judged:
        if not len(records):
            return Judged(Verdicts(np.empty(0, np.uint16), np.empty(0)), np.empty((0, 0)), [])
        victims = self.domain.grouping.victims(records) if self.detector.victims else None
        wanted = ~records[UNJUDGED].to_numpy() if UNJUDGED in records else None
        return judge_on_all_cores(self.detector, self.tracker, records, victims, wanted)
