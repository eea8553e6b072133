"""One stream of records under watch: records in, verdicts and incidents out."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import polars as pl

from roadsentry.detection.cores import judge_on_all_cores
from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.detection.incidents import Incident
from roadsentry.detection.runs import Coded, Flagged, Gatherer, Run
from roadsentry.domains import get_domain
from roadsentry.reading.recordings import UNKNOWN, UNREADABLE, list_problems

PROBLEMS_SHOWN = 5
MISMATCH_RECORDS = 50  # between two looks at whether the input is like the training data


@dataclass
class Summary:
    """`flagged` counts records, and `muted` the flagged records and absences of muted subjects."""

    records: int = 0
    unreadable: int = 0
    flagged: int = 0
    muted: int = 0
    incidents: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Watch:
    """`alert` gets each incident as it opens and as it closes; with None, none are gathered.

    Watches may share a `summary`.
    """

    def __init__(
        self,
        detector: Detector,
        source: str,
        alert: Callable[[Incident], None] | None,
        mute: Sequence[str | int] = (),
        summary: Summary | None = None,
    ) -> None:
        self.detector, self.source, self.alert = detector, source, alert
        self.summary = summary or Summary()
        self.domain = get_domain(detector.domain)
        self.tracker = detector.profile.tracker()
        self._gatherer = Gatherer(self.domain.incident_rule, self._explain, self._report_run)
        self._mute = {_spelling(subject) for subject in mute}
        self._absences: dict[tuple[str, float], Incident] = {}
        self._mismatch: str | None = None
        self._unchecked = 0

    @property
    def warning(self) -> str | None:
        """Why the verdicts cannot be trusted at present, if they cannot."""
        return self._mismatch and (
            f"{self.source} is unlike the training data, so its verdicts cannot be trusted: "
            f"{self._mismatch}"
        )

    def feed(self, records: pl.DataFrame, numbers: np.ndarray | None = None) -> pl.DataFrame:
        """Return `record`, `label` and `score` for each of the next records.

        Records are counted on from 1, unless they come with their `numbers`.
        """
        numbers = self._count_on(records) if numbers is None else numbers
        codes, scores = self.judge(records, numbers)
        columns = (
            pl.Series("record", numbers),
            self.detector.name(codes).alias("label"),
            pl.Series("score", scores, nan_to_null=bool(self.summary.unreadable)),
        )
        return pl.DataFrame(columns)

    def judge(self, records: pl.DataFrame, numbers: np.ndarray | None = None) -> Verdicts:
        """As `feed`, in arrays. An unreadable record's score is NaN."""
        numbers = self._count_on(records) if numbers is None else numbers
        problems = records.get_column("problem")
        if problems.null_count() == len(records):
            codes, scores = self._judge_sound(records, numbers)
        else:
            sound = problems.is_null().to_numpy()
            codes = np.full(len(records), self.detector.labels.index(UNREADABLE), np.uint16)
            scores = np.full(len(records), np.nan)
            codes[sound], scores[sound] = self._judge_sound(records.filter(sound), numbers[sound])
            self.summary.unreadable += int((~sound).sum())
            if room := PROBLEMS_SHOWN - len(self.summary.problems):
                self.summary.problems += list_problems(self.source, records, room)
        self.summary.records += len(records)
        return Verdicts(codes, scores)

    def rest(self, seconds: float) -> None:
        """Say that a live source has been quiet for this long, so that incidents can close."""
        if seconds > self.domain.incident_rule.quiet_seconds:
            self._gatherer.close_all()
            self._close_absences(np.inf)

    def finish(self) -> Summary:
        if self._unchecked:
            self._mismatch = self.tracker.mismatch()
        self.rest(np.inf)
        self.summary.warnings += filter(None, [self.warning])
        self.summary.notes += [f"{self.source}: {note}" for note in self.tracker.notes()]
        return self.summary

    def _count_on(self, records: pl.DataFrame) -> np.ndarray:
        return np.arange(self.summary.records + 1, self.summary.records + len(records) + 1)

    def _judge_sound(self, records: pl.DataFrame, numbers: np.ndarray) -> Verdicts:
        if not len(records):
            return Verdicts(np.empty(0, np.uint16), np.empty(0))
        features = self.tracker.update(records)
        victims = self.domain.victims(records) if self.detector.victims else None
        verdicts = judge_on_all_cores(self.detector, features, victims)
        self._unchecked += len(records)
        if self._unchecked >= MISMATCH_RECORDS:
            self._mismatch, self._unchecked = self.tracker.mismatch(), 0
        if len(rows := verdicts.codes.nonzero()[0]):
            self.summary.flagged += len(rows)
            self.summary.labels.update(Coded(verdicts.codes, self.detector.labels).tally(rows))
            if self.alert:
                self._gather(records, features, verdicts, numbers, rows)
        if self.alert:
            self._follow_absences()
        if self._gatherer.runs or self._absences:
            time = records.get_column("time")[-1]
            self._gatherer.close(np.nan if time is None else time, int(numbers[-1]))
            self._close_absences(np.nan if time is None else time)
        return verdicts

    def _gather(
        self,
        records: pl.DataFrame,
        features: np.ndarray,
        verdicts: Verdicts,
        numbers: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        chosen = _take(records, rows)
        subjects = Coded.of(self.domain.subjects(chosen))
        if self._mute and any(muted := [_spelling(s) in self._mute for s in subjects.names]):
            heard = rows[~np.array(muted)[subjects.codes]]
            self.summary.muted += len(rows) - len(heard)
            if len(heard):
                self._gather(records, features, verdicts, numbers, heard)
            return
        if self._mismatch:
            # Foreign traffic is one thing to look into, however much of it is flagged.
            labels = threads = Coded(np.zeros(len(rows), int), [UNKNOWN])
        else:
            labels = Coded(verdicts.codes[rows], self.detector.labels)
            threads = Coded.of(self.domain.threads(chosen, self.detector.name(labels.codes)))
        times, scores = chosen.get_column("time").to_numpy(), verdicts.scores[rows]
        self._gatherer.add(
            Flagged(chosen, features[rows], numbers[rows], times, scores, labels, subjects, threads)
        )

    def _follow_absences(self) -> None:
        for absence in self.tracker.absences():
            key = absence.subject, absence.start
            if known := self._absences.get(key):
                self._absences[key] = replace(known, end=absence.end, reason=absence.reason)
            elif not self._mismatch:
                times = absence.start, absence.end, absence.end
                self._absences[key] = Incident(
                    self.source, "open", absence.label, 1, absence.reason, [absence.subject], *times
                )
                self._report_absence(self._absences[key])

    def _close_absences(self, time: float) -> None:
        for key, incident in list(self._absences.items()):
            if abs(time - (incident.end or 0)) > self.domain.incident_rule.quiet_seconds:
                self._report_absence(replace(self._absences.pop(key), status="closed"))

    def _report_absence(self, incident: Incident) -> None:
        if _spelling(incident.subjects[0]) in self._mute:
            self.summary.muted += incident.status == "open"
        else:
            self._report(incident)

    def _explain(self, records: pl.DataFrame, features: np.ndarray) -> str:
        if self._mismatch:
            return f"The input is unlike the training data: {self._mismatch}"
        return self.tracker.explain(records, features)

    def _report_run(self, run: Run, status: str) -> None:
        self._report(Incident.of(run, self.source, status))

    def _report(self, incident: Incident) -> None:
        assert self.alert
        self.summary.incidents += incident.status == "open"
        self.alert(replace(incident, details=self.domain.details(incident.label)))


@lru_cache(maxsize=4096)
def _spelling(subject: str | int) -> str:
    """One spelling for 0x316, 0x0316 and the 790 that YAML makes of them."""
    with suppress(ValueError):
        return str(int(str(subject), 0))
    return str(subject).casefold()


def _take(records: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """The ascending `rows`. A slice costs a fraction of a gather."""
    first, last = int(rows[0]), int(rows[-1])
    return records.slice(first, len(rows)) if last - first < len(rows) else records[rows]
