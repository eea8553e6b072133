"""One stream of records under watch: records in, verdicts and incidents out."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.detection.incidents import Gatherer, Incident, Run
from roadsentry.domains import get_domain
from roadsentry.reading.recordings import UNKNOWN, UNREADABLE, list_problems

PROBLEMS_SHOWN = 5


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
    """`alert` gets each incident as it opens and as it closes. Watches may share a `summary`."""

    def __init__(
        self,
        detector: Detector,
        source: str,
        alert: Callable[[Incident], None],
        mute: Sequence[str | int] = (),
        summary: Summary | None = None,
    ) -> None:
        self.detector, self.source, self.alert = detector, source, alert
        self.summary = summary or Summary()
        self.domain = get_domain(detector.domain)
        self.tracker = detector.profile.tracker()
        self._gatherer = Gatherer(self.domain.incident_rule, self._report_run)
        self._mute = {_spelling(subject) for subject in mute}
        self._absences: dict[tuple[str, float], Incident] = {}
        self._mismatch: str | None = None
        self._time: float | None = None

    def feed(self, records: pl.DataFrame) -> pl.DataFrame:
        """Return `record` (counted from 1), `label` and `score` for each of the next records."""
        numbers = np.arange(len(records)) + self.summary.records + 1
        self.summary.records += len(records)
        if records["problem"].null_count() == len(records):
            codes, scores = self._judge(records, numbers)
        else:
            sound = records["problem"].is_null().to_numpy()
            codes = np.full(len(records), self.detector.labels.index(UNREADABLE), np.uint16)
            scores = np.full(len(records), np.nan)
            codes[sound], scores[sound] = self._judge(records.filter(sound), numbers[sound])
            self.summary.unreadable += int((~sound).sum())
            room = PROBLEMS_SHOWN - len(self.summary.problems)
            self.summary.problems += list_problems(self.source, records, room)
        score = pl.Series(scores, nan_to_null=True)
        return pl.DataFrame({"record": numbers, "label": self.detector.name(codes), "score": score})

    def rest(self, seconds: float) -> None:
        """Say that a live source has been quiet for this long, so that incidents can close."""
        if seconds > self.domain.incident_rule.quiet_seconds:
            self._gatherer.close_all()

    def finish(self) -> Summary:
        self._gatherer.close_all()
        for key in list(self._absences):
            self._report_absence(replace(self._absences.pop(key), status="closed"))
        if self._mismatch:
            self.summary.warnings.append(
                f"{self.source} is unlike the training data, so its verdicts cannot be trusted: "
                f"{self._mismatch}"
            )
        self.summary.notes += [f"{self.source}: {note}" for note in self.tracker.notes()]
        return self.summary

    def _judge(self, records: pl.DataFrame, numbers: np.ndarray) -> Verdicts:
        if not len(records):
            return Verdicts(np.empty(0, np.uint16), np.empty(0))
        features = self.tracker.update(records)
        verdicts = self.detector.judge(features)
        self._mismatch, self._time = self.tracker.mismatch(), records["time"][-1]
        if len(rows := np.flatnonzero(verdicts.codes)):
            flagged = Verdicts(verdicts.codes[rows], verdicts.scores[rows])
            self._gather(records[rows], features[rows], flagged, numbers[rows])
        self._gatherer.close(self._time, numbers[-1])
        self._follow_absences()
        return verdicts

    def _gather(
        self, records: pl.DataFrame, features: np.ndarray, verdicts: Verdicts, numbers: np.ndarray
    ) -> None:
        labels = self.detector.name(verdicts.codes).cast(pl.String)
        counts = np.bincount(verdicts.codes).tolist()
        self.summary.labels += Counter(dict(zip(self.detector.labels, counts, strict=False)))
        self.summary.flagged += len(records)
        flagged = pl.DataFrame(
            {
                "record": numbers,
                "time": records["time"],
                "thread": self.domain.threads(records, labels),
                "subject": self.domain.subjects(records).cast(pl.String),
                "label": labels,
                "score": verdicts.scores,
            }
        )
        if self._mismatch:
            # Foreign traffic is one thing to look into, however much of it is flagged.
            flagged = flagged.with_columns(thread=pl.lit(""), label=pl.lit(UNKNOWN))
        if self._mute:
            muted = [s for s in flagged["subject"].unique() if s and _spelling(s) in self._mute]
            heard = ~flagged["subject"].is_in(muted).fill_null(False).to_numpy()
            self.summary.muted += int((~heard).sum())
            flagged, records, features = (
                flagged.filter(heard),
                records.filter(heard),
                features[heard],
            )
        self._gatherer.add(flagged, records, features)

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
        for key, incident in list(self._absences.items()):
            if (
                abs((self._time or 0) - (incident.end or 0))
                > self.domain.incident_rule.quiet_seconds
            ):
                self._report_absence(replace(self._absences.pop(key), status="closed"))

    def _report_absence(self, incident: Incident) -> None:
        if _spelling(incident.subjects[0]) in self._mute:
            self.summary.muted += incident.status == "open"
        else:
            self._report(incident)

    def _report_run(self, run: Run, status: str) -> None:
        records, features = zip(*run.evidence, strict=True)
        reason = self.tracker.explain(pl.concat(records), np.concatenate(features))
        if self._mismatch:
            reason = f"The input is unlike the training data: {self._mismatch}"
        self._report(run.incident(self.source, status, reason))

    def _report(self, incident: Incident) -> None:
        self.summary.incidents += incident.status == "closed"
        self.alert(replace(incident, details=self.domain.details(incident.label)))


def _spelling(subject: str | int) -> str:
    """One spelling for 0x316, 0x0316 and the 790 that YAML makes of them."""
    with suppress(ValueError):
        return str(int(str(subject), 0))
    return str(subject).casefold()
