"""One stream of records under watch: records in; verdicts, notices and incidents out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.detection.flagged import Coded, Flagged, take
from roadsentry.detection.gatherer import Gatherer
from roadsentry.detection.incidents import Incident, fingerprint, make_id
from roadsentry.detection.judging import Judge, Judgement
from roadsentry.detection.mutes import Mute, Mutes
from roadsentry.detection.recorder import Held, Recorder
from roadsentry.detection.runs import Run
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.findings import Finding
from roadsentry.reading.recordings import UNKNOWN, UNREADABLE, list_problems

PROBLEMS_SHOWN = 5
MOST_FINGERPRINTS = 100_000


class Watch:
    """`alert` gets each incident as it opens, as it has news, and as it closes.

    With None, none are gathered. Watches may share a `summary`. `mute` adds to the detector's own
    mutes. `name` is the vehicle's, for its incidents. A `recorder` is given the records and the
    incidents. Without `opens`, `alert` gets incidents only as they close.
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
        self.judge = Judge(detector)
        self.tracker = self.judge.tracker
        if recorder:
            recorder.tracker = self.tracker
        self.rule = detector.incident_rule
        list_members = list_members or bool(recorder)
        self._gatherer = Gatherer(self.rule, self._report, list_members, self._hears)
        self._fingerprints = Counter[str]()
        self._mutes = Mutes.of([*detector.mutes, *mute], detector.profile)
        self._noticed: dict[tuple[str, tuple[str, ...], str], dict[str, Any]] = {}
        self._mismatch: str | None = None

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

    def feed(self, records: pl.DataFrame) -> pl.DataFrame:
        """Return `record`, `label` and `score` for each of the next records."""
        return self.take_as_table(self.judge(records))

    def take_as_table(
        self, judgement: Judgement, numbers: np.ndarray | None = None
    ) -> pl.DataFrame:
        """As `take`, in the columns of `feed`."""
        numbers = self._count_on(judgement.records) if numbers is None else numbers
        codes, scores = self.take(judgement, numbers)
        columns = (
            pl.Series("record", numbers),
            self.detector.name(codes).alias("label"),
            pl.Series("score", scores, nan_to_null=bool(self.summary.unreadable)),
        )
        return pl.DataFrame(columns)

    def take(self, judgement: Judgement, numbers: np.ndarray | None = None) -> Verdicts:
        """Gather the incidents in what `judge` gave next. An unreadable record's score is NaN.

        Records are counted on from 1, unless they come with their `numbers`.
        """
        records, verdicts = judgement.records, judgement.judged.verdicts
        numbers = self._count_on(records) if numbers is None else numbers
        self._mismatch = judgement.mismatch
        self.summary.records += len(records)
        if len(judgement.sound) == len(records):
            self._take_sound(judgement, numbers, [])
            return verdicts
        is_sound = records.get_column("problem").is_null().to_numpy()
        faults = _numbered(judgement.faults, records, numbers)
        self._take_sound(judgement, numbers[is_sound], faults)
        self.summary.unreadable += len(records) - len(judgement.sound)
        if room := PROBLEMS_SHOWN - len(self.summary.problems):
            self.summary.problems += list_problems(self.source, records, room)
        codes = np.full(len(records), self.detector.labels.index(UNREADABLE), np.uint16)
        scores = np.full(len(records), np.nan)
        codes[is_sound], scores[is_sound] = verdicts
        return Verdicts(codes, scores)

    def rest(self, seconds: float) -> None:
        """Say that a live source has been quiet for this long, so that incidents can close."""
        if seconds > self.rule.quiet_seconds:
            self._gatherer.close_all(seconds)
        if self.recorder:
            self.recorder.rest(seconds)

    def finish(self) -> Summary:
        summary, mutes = self.summary, self._mutes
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

    def _take_sound(self, judgement: Judgement, numbers: np.ndarray, faults: list[Finding]) -> None:
        records, (verdicts, features, found) = judgement.sound, judgement.judged
        if not len(records):
            if self.alert:
                self._add(None, list(filter(self._hears, faults)))
            return
        if len(rows := verdicts.codes.nonzero()[0]):
            self.summary.flagged += len(rows)
            self.summary.labels.update(Coded(verdicts.codes, self.detector.labels).tally(rows))
        if self.alert:
            findings = faults + _numbered(found, records, numbers)
            rows, features = self._gather(records, verdicts, features, numbers, findings)
        if not (self._gatherer.runs or self.recorder):
            return
        latest = records.get_column("time")[-1]

        def time_of(scope: str) -> float:
            return judgement.clocks.get(scope, np.nan if latest is None else latest)

        self._gatherer.close(time_of, int(numbers[-1]))
        if self.recorder:
            self.recorder.add(Held(records, numbers, numbers[rows], features), time_of)

    def _gather(
        self,
        records: pl.DataFrame,
        verdicts: Verdicts,
        features: np.ndarray,
        numbers: np.ndarray,
        findings: list[Finding],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the flagged rows that may be part of an incident, and their `features`."""
        rows = verdicts.codes.nonzero()[0]
        by_model, kept = ~self.detector.failed_checks(features), np.ones(len(rows), bool)
        sure = self.detector.is_sure(verdicts, rows)
        weighed = self.tracker.check_verdicts(records, rows, features, sure) or []
        scattered = self.tracker.scattered(features)
        for finding in weighed:
            place = rows.searchsorted(finding.row)
            by_model[place], kept[place] = False, finding.strong
            scattered[place] = not finding.victim
        findings = findings + _numbered(weighed, records, numbers)
        if self._mutes.spelt:
            is_muted = self._is_muted(records, rows)
            kept &= ~is_muted
            muted = {own.row for own in findings if self._mutes.hides_finding(own)}
            findings = [own for own in findings if not self._mutes.hides_finding(own)]
            self.summary.muted += len(muted.union(numbers[rows[is_muted]].tolist()))
        if not kept.all():
            rows, features = rows[kept], features[kept]
        flagged = None
        if len(rows):
            flagged = self._flagged(records, rows, features, verdicts, numbers)
            targets = flagged.targets and flagged.targets.blanked(scattered[kept])
            flagged = flagged._replace(by_model=by_model[kept], targets=targets)
        self._add(flagged, findings)
        return rows, features

    def _add(self, flagged: Flagged | None, findings: list[Finding]) -> None:
        """Foreign traffic is one thing to look into, however much of it is flagged."""
        if self._mismatch:
            learned = ("", *self.domain.reader.silences)
            findings = [
                f._replace(kind="", victim="") if f.kind in learned else f for f in findings
            ]
        self._gatherer.add(flagged, sorted(findings, key=lambda finding: finding.row))

    def _hears(self, finding: Finding) -> bool:
        self.summary.muted += (is_muted := self._mutes.hides_finding(finding))
        return not is_muted

    def _is_muted(self, records: pl.DataFrame, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros(0, bool)
        subjects = Coded.of(self.domain.grouping.subjects(take(records, rows)))
        return np.array([self._mutes.hides(name) for name in subjects.names])[subjects.codes]

    def _flagged(
        self,
        records: pl.DataFrame,
        rows: np.ndarray,
        features: np.ndarray,
        verdicts: Verdicts,
        numbers: np.ndarray,
    ) -> Flagged:
        chosen, codes = take(records, rows), verdicts.codes[rows]
        if self._mismatch:
            codes = np.full(len(rows), self.detector.labels.index(UNKNOWN))
        flagged = Flagged.of(self.domain, chosen, self.detector.name(codes), numbers[rows])
        if self._mismatch:
            flagged = flagged._replace(threads=flagged.scopes, targets=Coded.same("", len(rows)))
        return flagged._replace(
            features=features,
            scores=verdicts.scores[rows],
            newcomers=self.tracker.newcomers(features),
        )

    def _report(self, run: Run, status: str) -> None:
        assert self.alert
        if status != "notice":
            self.summary.incidents += status == "open"
            run.id = run.id or self._make_id(run)
            if self.opens or status == "closed":
                self.alert(self._incident(run, status))
        elif run.findings.keys() <= self._noticed.keys():
            self._noticed[next(iter(run.findings))]["times"] += 1
        elif self.summary.has_room_for_notice():
            run.id = self._make_id(run)
            entry = self.summary.add_notice(self._incident(run, status))
            self._noticed |= dict.fromkeys(run.findings, entry)

    def _make_id(self, run: Run) -> str:
        """Two that began alike, as in a recording that is played twice, are told apart."""
        if len(self._fingerprints) > MOST_FINGERPRINTS:
            self._fingerprints.clear()
        self._fingerprints[text := fingerprint(run)] += 1
        return make_id(f"{text} {self._fingerprints[text]}", self.detector.bundle)

    def _incident(self, run: Run, status: str) -> Incident:
        detector = self.detector
        is_explained = any(own.explain and own.strong for own in run.findings.values())
        if is_explained:
            run.explanation = None
        elif run.evidence and not run.explanation:
            run.explanation = detector.explain(self.tracker, *run.first_records())
        incident = Incident.of(
            run,
            file=self.source,
            status="open" if status == "joined" else status,
            has_own_classes=detector.model_alerts,
            source=self.name,
            model=detector.identity,
            news=run.news if status == "joined" else None,
        )
        if self._mismatch and not (run.opening and run.opening.kind):
            reason = f"The input is unlike the training data: {self._mismatch}"
            incident = replace(incident, label=UNKNOWN, reason=reason)
        first = run.evidence[0][0] if run.evidence else None
        incident.details.update(self.domain.grouping.details(incident.label, run.scope, first))
        if self.recorder:
            self.recorder.note(incident, run)
        return incident


def _numbered(findings: list[Finding], records: pl.DataFrame, numbers: np.ndarray) -> list[Finding]:
    if not findings:
        return []
    lines = records["line"].to_numpy()
    return [f._replace(row=int(numbers[f.row]), line=int(lines[f.row])) for f in findings]
