"""One stream of records under watch: records in; verdicts, notices and incidents out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from roadsentry.detection.cores import judge_on_all_cores
from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.detection.explaining import estimate
from roadsentry.detection.gatherer import Gatherer
from roadsentry.detection.grouping import Coded, Flagged, Run, take
from roadsentry.detection.incidents import Incident, make_id, strongest_first
from roadsentry.detection.mutes import Mute, Mutes
from roadsentry.detection.recorder import Recorder
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.contract import Finding
from roadsentry.domains.evidence import Measurement
from roadsentry.reading.recordings import UNKNOWN, UNREADABLE, list_problems

PROBLEMS_SHOWN = 5
FINDINGS_MEASURED = 5
MISMATCH_RECORDS = 50  # between two looks at whether the input is like the training data


class Watch:
    """`alert` gets each incident as it opens and as it closes; with None, none are gathered.

    Watches may share a `summary`. `mute` adds to the detector's own mutes. `name` is the vehicle's,
    for its incidents. A `recorder` is given the records and the incidents. Without `opens`,
    `alert` gets incidents only as they close.
    """

    def __init__(
        self,
        detector: Detector,
        source: str,
        alert: Callable[[Incident], None] | None,
        mute: Sequence[Mute] = (),
        summary: Summary | None = None,
        list_members: bool = False,
        name: str | None = None,
        recorder: Recorder | None = None,
        opens: bool = True,
    ) -> None:
        self.name, self.recorder, self.opens = name, recorder, opens or bool(recorder)
        self.detector, self.source, self.alert = detector, source, alert
        self.summary = summary or Summary()
        self.domain = get_domain(detector.domain)
        self.tracker = detector.profile.tracker()
        self.tracker.contributions = partial(estimate, detector, orders=1)
        self.rule = self.domain.incident_rule
        if least := detector.profile.least_records:
            self.rule = replace(self.rule, least_records=least)
        self._gatherer = Gatherer(
            *(self.rule, self._explain, self._report, detector.model_alerts),
            list_members or bool(recorder),
        )
        self._mutes = Mutes.of([*detector.mutes, *mute], detector.profile)
        self._noticed: dict[tuple[str, tuple[str, ...]], dict[str, Any]] = {}
        self._mismatch: str | None = None
        self._unchecked = 0

    @property
    def warning(self) -> str | None:
        """Why the verdicts cannot be trusted at present, if they cannot."""
        return self._mismatch and (
            f"{self.source} is unlike the training data, so its verdicts cannot be trusted: "
            f"{self._mismatch}"
        )

    @property
    def warnings(self) -> list[str]:
        """That, and whatever large share has gone unwatched so far."""
        summary = Summary(warnings=self._doubts())
        summary.add_unwatched(self.source, self.tracker.unwatched())
        return summary.warnings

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
            codes, scores = self._judge_sound(records, numbers, [])
        else:
            sound = problems.is_null().to_numpy()
            codes = np.full(len(records), self.detector.labels.index(UNREADABLE), np.uint16)
            scores = np.full(len(records), np.nan)
            faults = _numbered(self.tracker.faults(records), records, numbers)
            judged = self._judge_sound(records.filter(sound), numbers[sound], faults)
            codes[sound], scores[sound] = judged
            self.summary.unreadable += int((~sound).sum())
            if room := PROBLEMS_SHOWN - len(self.summary.problems):
                self.summary.problems += list_problems(self.source, records, room)
        self.summary.records += len(records)
        return Verdicts(codes, scores)

    def rest(self, seconds: float) -> None:
        """Say that a live source has been quiet for this long, so that incidents can close."""
        if seconds > self.rule.quiet_seconds:
            self._gatherer.close_all(seconds)
        if self.recorder:
            self.recorder.rest(seconds)

    def finish(self) -> Summary:
        summary, mutes = self.summary, self._mutes
        if self._unchecked:
            self._mismatch = self.tracker.mismatch()
        self.rest(np.inf)
        summary.warnings += self._doubts()
        summary.notes += [f"{self.source}: {note}" for note in self.tracker.notes()]
        summary.add_unwatched(self.source, self.tracker.unwatched())
        summary.mutes |= {m: summary.mutes.get(m) or m in mutes.used for m in sorted(mutes.spelt)}
        return summary

    def _doubts(self) -> list[str]:
        lacking = self.tracker.without_context()
        return list(
            filter(None, [self.warning, lacking and f"{self.source} lacks context: {lacking}"])
        )

    def _count_on(self, records: pl.DataFrame) -> np.ndarray:
        return np.arange(self.summary.records + 1, self.summary.records + len(records) + 1)

    def _judge_sound(
        self, records: pl.DataFrame, numbers: np.ndarray, findings: list[Finding]
    ) -> Verdicts:
        if not len(records):
            if self.alert:
                self._gatherer.add(None, self._heard(findings))
            return Verdicts(np.empty(0, np.uint16), np.empty(0))
        victims = self.domain.victims(records) if self.detector.victims else None
        verdicts, features, found = judge_on_all_cores(
            self.detector, self.tracker, records, victims
        )
        self._unchecked += len(records)
        if self._unchecked >= MISMATCH_RECORDS:
            self._mismatch, self._unchecked = self.tracker.mismatch(), 0
        if len(rows := verdicts.codes.nonzero()[0]):
            self.summary.flagged += len(rows)
            self.summary.labels.update(Coded(verdicts.codes, self.detector.labels).tally(rows))
        if self.alert:
            sure = self.detector.is_sure(verdicts, rows)
            if triaged := self.tracker.triage(records, rows, features, sure):
                rows, features, found = rows[triaged[0]], features[triaged[0]], found + triaged[1]
            findings = self._heard(findings + _numbered(found, records, numbers))
            self._gatherer.add(self._flagged(records, features, verdicts, numbers, rows), findings)
        if self._gatherer.runs or self.recorder:
            time = records.get_column("time")[-1]
            latest = np.nan if time is None else time
            self._gatherer.close(lambda t: self.tracker.time_of(t, latest), int(numbers[-1]))
            if self.recorder:
                self.recorder.add(records, numbers, numbers[rows], features, self.tracker)
        return verdicts

    def _heard(self, findings: list[Finding]) -> list[Finding]:
        """Those that are not muted, in order."""
        mutes = self._mutes
        heard = [f for f in findings if not mutes.hides_finding(f)] if mutes.spelt else findings
        self.summary.muted += len(findings) - len(heard)
        if self._mismatch:
            heard = [finding._replace(thread=UNKNOWN) for finding in heard]
        return sorted(heard, key=lambda finding: finding.row)

    def _flagged(
        self,
        records: pl.DataFrame,
        features: np.ndarray,
        verdicts: Verdicts,
        numbers: np.ndarray,
        rows: np.ndarray,
    ) -> Flagged | None:
        """`features` are those of the `rows`."""
        if not len(rows):
            return None
        chosen = take(records, rows)
        subjects = Coded.of(self.domain.subjects(chosen))
        if self._mutes.spelt and any(muted := list(map(self._mutes.hides, subjects.names))):
            heard = ~np.array(muted)[subjects.codes]
            self.summary.muted += int((~heard).sum())
            return self._flagged(records, features[heard], verdicts, numbers, rows[heard])
        if self._mismatch:
            # Foreign traffic is one thing to look into, however much of it is flagged.
            labels = threads = Coded(np.zeros(len(rows), int), [UNKNOWN])
        else:
            labels = Coded(verdicts.codes[rows], self.detector.labels)
            threads = Coded.of(self.domain.threads(chosen, self.detector.name(labels.codes)))
        by_check = self.detector.failed_checks(features) & self.tracker.reports_checks
        times, by_model = chosen["time"].to_numpy(), ~by_check
        return Flagged(
            *(chosen, features, numbers[rows], times, verdicts.scores[rows], by_model),
            *(labels, subjects, threads, self.tracker.newcomers(features)),
            chosen["line"].to_numpy(),
        )

    def _mismatch_reason(self) -> str | None:
        return self._mismatch and f"The input is unlike the training data: {self._mismatch}"

    def _explain(
        self, records: pl.DataFrame, features: np.ndarray
    ) -> tuple[str, list[Measurement]]:
        reason = self._mismatch_reason() or self.detector.explain(self.tracker, records, features)
        return reason, self.tracker.measure_records(records, features)

    def _report(self, run: Run, status: str) -> None:
        assert self.alert
        if status != "notice":
            self.summary.incidents += status == "open"
            if self.opens or status == "closed":
                self.alert(self._incident(run, status))
        elif run.findings.keys() <= self._noticed.keys():
            self._noticed[next(iter(run.findings))]["times"] += 1
        elif self.summary.has_room_for_notice():
            entry = self.summary.add_notice(self._incident(run, status))
            self._noticed |= dict.fromkeys(run.findings, entry)

    def _incident(self, run: Run, status: str) -> Incident:
        detector, findings = self.detector, strongest_first(run)[:FINDINGS_MEASURED]
        self._gatherer.explain_run(run)
        run.id = run.id or make_id(run, detector.bundle)
        evidence = [
            measured | {"line": finding.line}
            for finding in findings
            for measured in self.tracker.measure_finding(finding)
        ]
        incident = Incident.of(
            *(run, self.source, status, None if detector.model_alerts else detector.classes),
            source=self.name,
            evidence=evidence + run.measured,
            model=detector.identity,
        )
        if reason := self._mismatch_reason():
            incident = replace(incident, label=UNKNOWN, reason=reason)
        first = run.evidence[0][0] if run.evidence else None
        thread = run.thread if run.thread != UNKNOWN else ""
        incident.details.update(self.domain.details(incident.label, thread, first))
        if self.recorder:
            self.recorder.note(incident, run)
        return incident


def _numbered(findings: list[Finding], records: pl.DataFrame, numbers: np.ndarray) -> list[Finding]:
    if not findings:
        return []
    lines = records["line"].to_numpy()
    return [f._replace(row=int(numbers[f.row]), line=int(lines[f.row])) for f in findings]
