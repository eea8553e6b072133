"""One stream of records under watch: records in; verdicts, notices and incidents out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.alerting import Alerter
from roadsentry.detection.candidates import Candidate
from roadsentry.detection.detector import Detector, Verdicts
from roadsentry.detection.flagged import Coded, Flagged, take
from roadsentry.detection.gatherer import Gatherer
from roadsentry.detection.incidents import Incident
from roadsentry.detection.judging import Judge, JudgedChunk
from roadsentry.detection.mutes import Mutes
from roadsentry.detection.options import DEFAULT_OPTIONS, WatchOptions
from roadsentry.detection.recorder import HeldRecords, Recorder
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.findings import Finding
from roadsentry.reading.recordings import UNKNOWN, UNREADABLE, list_problems

PROBLEMS_SHOWN = 5


class Suspects(NamedTuple):
    """Flagged `rows` of a chunk's sound records. The other arrays have an item for each row."""

    rows: np.ndarray
    features: np.ndarray
    by_model: np.ndarray  # flagged by the model, with no other check to go by
    scattered: np.ndarray  # aimed at one of many targets, none of which is a victim by itself
    is_strong: np.ndarray  # false where a check found it too weak to be part of an incident

    def where(self, kept: np.ndarray) -> "Suspects":
        return self if kept.all() else Suspects._make(array[kept] for array in self)


class Watch:
    """`alert` gets each incident as it opens, as it escalates, and as it closes.

    With None, no incidents are gathered. `name` is the recording's. Watches may share a `summary`.
    """

    def __init__(
        self,
        detector: Detector,
        name: str,
        alert: Callable[[Incident], None] | None,
        options: WatchOptions = DEFAULT_OPTIONS,
        summary: Summary | None = None,
    ) -> None:
        self.detector = detector
        self.name = name
        self.summary = summary or Summary()
        self.domain = get_domain(detector.domain)
        self.rule = detector.incident_rule
        self.judge = Judge(detector)
        self.tracker = self.judge.tracker
        self._mismatch: str | None = None
        self._mutes = Mutes.of([*detector.mutes, *options.mute], detector.profile)
        if options.dbc:
            self.tracker.name_with(options.dbc)
        self._recorder = None
        if options.listeners:
            self._recorder = Recorder(self.rule, self.tracker, options.listeners, options.margin)
        self._gatherer = self._make_gatherer(alert, options) if alert else None

    @property
    def mismatch_warning(self) -> str | None:
        """Why the verdicts cannot be trusted at present, if they cannot."""
        if not self._mismatch:
            return None
        return (
            f"{self.name} is unlike the training data, so its verdicts cannot be trusted: "
            f"{self._mismatch}"
        )

    @property
    def warnings(self) -> list[str]:
        """The doubts about the input so far, and whatever large share of it has gone unwatched."""
        summary = Summary(warnings=self._doubts())
        summary.add_unwatched(self.name, self.tracker.unwatched())
        return summary.warnings

    def feed(self, records: pl.DataFrame) -> pl.DataFrame:
        """Return `record`, `label` and `score` for each of the next records.

        `judge` and `process` are the two halves of this, and may run on different threads.
        """
        return self.process_as_table(self.judge(records))

    def process(self, chunk: JudgedChunk, numbers: np.ndarray | None = None) -> Verdicts:
        """Count the next chunk, gather its incidents, and return a verdict for every record.

        Records are counted on from 1, unless they come with their `numbers`.
        """
        records = chunk.records
        if numbers is None:
            numbers = self._next_numbers(records)
        self._mismatch = chunk.mismatch
        self.summary.records += len(records)
        if len(chunk.sound) == len(records):
            self._process_sound(chunk, numbers, faults=[])
            return chunk.verdicts
        is_sound = records.get_column("problem").is_null().to_numpy()
        self._process_sound(chunk, numbers[is_sound], _numbered(chunk.faults, records, numbers))
        return self._add_unreadable(chunk, is_sound)

    def process_as_table(
        self, chunk: JudgedChunk, numbers: np.ndarray | None = None
    ) -> pl.DataFrame:
        if numbers is None:
            numbers = self._next_numbers(chunk.records)
        codes, scores = self.process(chunk, numbers)
        columns = (
            pl.Series("record", numbers),
            self.detector.name(codes).alias("label"),
            pl.Series("score", scores, nan_to_null=bool(self.summary.unreadable)),
        )
        return pl.DataFrame(columns)

    def rest(self, seconds: float) -> None:
        """Say that a live source has been quiet for this long, so that incidents can close."""
        if self._gatherer and seconds > self.rule.quiet_seconds:
            self._gatherer.close_all(seconds)
        if self._recorder:
            self._recorder.rest(seconds)

    def finish(self) -> Summary:
        summary = self.summary
        self._mismatch = self.tracker.mismatch()
        self.rest(np.inf)
        summary.warnings += self._doubts()
        summary.notes += [f"{self.name}: {note}" for note in self.tracker.notes()]
        summary.add_unwatched(self.name, self.tracker.unwatched())
        for mute in sorted(self._mutes.spelt):
            summary.mutes[mute] = summary.mutes.get(mute, False) or mute in self._mutes.used
        return summary

    def _make_gatherer(self, alert: Callable[[Incident], None], options: WatchOptions) -> Gatherer:
        alerter = Alerter(
            detector=self.detector,
            tracker=self.tracker,
            file=self.name,
            alert=alert,
            options=options,
            summary=self.summary,
            recorder=self._recorder,
        )

        def report(candidate: Candidate, status: str) -> None:
            alerter.report(candidate, status, self._mismatch)

        list_members = options.list_members or bool(self._recorder)
        return Gatherer(self.rule, report, list_members=list_members, admits=self._admit)

    def _process_sound(
        self, chunk: JudgedChunk, numbers: np.ndarray, faults: list[Finding]
    ) -> None:
        """`numbers` are those of the sound records, and `faults` are findings about the others."""
        rows = chunk.verdicts.codes.nonzero()[0]
        if len(rows):
            self.summary.flagged += len(rows)
            self.summary.labels.update(
                Coded(chunk.verdicts.codes, self.detector.labels).tally(rows)
            )
        if not (gatherer := self._gatherer):
            return
        if chunk.sound.is_empty():
            gatherer.add(None, self._for_gathering(list(filter(self._admit, faults))))
            return
        suspects, verdict_findings = self._check_verdicts(chunk, rows)
        findings = faults + _numbered(chunk.findings + verdict_findings, chunk.sound, numbers)
        if self._mutes.spelt:
            suspects, findings = self._apply_mutes(chunk, numbers, suspects, findings)
        suspects = suspects.where(suspects.is_strong)
        gatherer.add(self._flagged(chunk, numbers, suspects), self._for_gathering(findings))
        if gatherer.candidates:
            gatherer.close(chunk.time_of, int(numbers[-1]))
        if self._recorder:
            held = HeldRecords(chunk.sound, numbers, numbers[suspects.rows], suspects.features)
            self._recorder.add(held, chunk.time_of)

    def _check_verdicts(
        self, chunk: JudgedChunk, rows: np.ndarray
    ) -> tuple[Suspects, list[Finding]]:
        """Let the checks that weigh verdicts look at the flagged `rows`."""
        features = chunk.flagged_features
        by_model = ~self.detector.failed_checks(features)
        sure = self.detector.is_sure(chunk.verdicts, rows)
        findings = self.tracker.check_verdicts(chunk.sound, rows, features, sure) or []
        scattered = self.tracker.scattered(features)
        is_strong = np.ones(len(rows), bool)
        for finding in findings:
            place = rows.searchsorted(finding.row)
            by_model[place] = False
            scattered[place] = not finding.victim
            is_strong[place] = finding.strong
        return Suspects(rows, features, by_model, scattered, is_strong), findings

    def _apply_mutes(
        self, chunk: JudgedChunk, numbers: np.ndarray, suspects: Suspects, findings: list[Finding]
    ) -> tuple[Suspects, list[Finding]]:
        """Return what is not muted. A record that is muted in several ways is counted once."""
        muted_numbers = set()
        if len(suspects.rows):
            subjects = Coded.of(self.domain.grouping.subjects(take(chunk.sound, suspects.rows)))
            is_muted = np.array(list(map(self._mutes.hides, subjects.names)))[subjects.codes]
            muted_numbers.update(numbers[suspects.rows[is_muted]].tolist())
            suspects = suspects.where(~is_muted)
        unmuted = []
        for finding in findings:
            if self._mutes.hides_finding(finding):
                muted_numbers.add(finding.row)
            else:
                unmuted.append(finding)
        self.summary.muted += len(muted_numbers)
        return suspects, unmuted

    def _admit(self, finding: Finding) -> bool:
        """Whether it may raise anything. A muted finding is only counted."""
        if self._mutes.hides_finding(finding):
            self.summary.muted += 1
            return False
        return True

    def _flagged(
        self, chunk: JudgedChunk, numbers: np.ndarray, suspects: Suspects
    ) -> Flagged | None:
        """Foreign traffic is one thing to look into, however much of it is flagged."""
        rows = suspects.rows
        if not len(rows):
            return None
        codes = chunk.verdicts.codes[rows]
        if self._mismatch:
            codes = np.full(len(rows), self.detector.labels.index(UNKNOWN))
        records = take(chunk.sound, rows)
        flagged = Flagged.of(self.domain, records, self.detector.name(codes), numbers[rows])
        if self._mismatch:
            flagged = flagged._replace(group_keys=flagged.scopes, targets=Coded.same("", len(rows)))
        return flagged._replace(
            features=suspects.features,
            scores=chunk.verdicts.scores[rows],
            by_model=suspects.by_model,
            targets=flagged.targets.blanked(suspects.scattered) if flagged.targets else None,
            newcomers=self.tracker.newcomers(suspects.features),
        )

    def _for_gathering(self, findings: list[Finding]) -> list[Finding]:
        """Sort by record. In foreign traffic, the findings of learned checks name no victim."""
        if self._mismatch:
            learned = ("", *self.domain.reader.silences)
            findings = [
                finding._replace(kind="", victim="") if finding.kind in learned else finding
                for finding in findings
            ]
        return sorted(findings, key=lambda finding: finding.row)

    def _add_unreadable(self, chunk: JudgedChunk, is_sound: np.ndarray) -> Verdicts:
        """Count the records that are not sound, and give each a verdict whose score is NaN."""
        records = chunk.records
        self.summary.unreadable += len(records) - len(chunk.sound)
        if room := PROBLEMS_SHOWN - len(self.summary.problems):
            self.summary.problems += list_problems(self.name, records, room)
        codes = np.full(len(records), self.detector.labels.index(UNREADABLE), np.uint16)
        scores = np.full(len(records), np.nan)
        codes[is_sound], scores[is_sound] = chunk.verdicts
        return Verdicts(codes, scores)

    def _doubts(self) -> list[str]:
        doubts = [self.mismatch_warning] if self.mismatch_warning else []
        if lacking := self.tracker.without_context():
            doubts.append(f"{self.name} lacks context: {lacking}")
        return doubts

    def _next_numbers(self, records: pl.DataFrame) -> np.ndarray:
        return np.arange(self.summary.records + 1, self.summary.records + len(records) + 1)


def _numbered(findings: list[Finding], records: pl.DataFrame, numbers: np.ndarray) -> list[Finding]:
    """Turn each finding's row in `records` into its record's number in the stream, and its line."""
    if not findings:
        return []
    lines = records["line"].to_numpy()
    return [
        finding._replace(row=int(numbers[finding.row]), line=int(lines[finding.row]))
        for finding in findings
    ]
