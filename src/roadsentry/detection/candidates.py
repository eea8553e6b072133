"""A candidate for an incident: one group's flagged records and findings, while they keep coming."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from roadsentry.detection.flagged import Coded, Flagged
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.contracts.grouping import IncidentRule
from roadsentry.domains.evidence import Explanation

EVIDENCE_RECORDS = 32
COUNTED_SUBJECTS = 1000
KEPT_FINDINGS = 64  # and as many again, if they are strong

FindingKey = tuple[str, tuple[str, ...], str]  # its subject, checks and method


@dataclass
class Rate:
    """How many records a candidate had in each of its minutes."""

    start: float | None = None
    minute: int = 0
    counts: np.ndarray = field(default_factory=lambda: np.zeros(1, int))

    def admit(self, clock: np.ndarray, rule: IncidentRule) -> int:
        """Count records at these times, up to a surge. Return how many fit."""
        self.start = clock[0] if self.start is None else self.start
        if not self.minute and clock.max() - self.start < 60:  # no surge within the first minute
            self.counts[0] += len(clock)
            return len(clock)
        last = int(rule.longest_seconds // 60) + 1
        self.counts = np.append(self.counts, np.zeros(last + 1 - len(self.counts), int))
        elapsed = np.clip((clock - self.start) // 60, self.minute, last)
        minutes = np.maximum.accumulate(elapsed.astype(int))
        so_far = np.arange(1, len(clock) + 1) - minutes.searchsorted(minutes) + self.counts[minutes]
        self.minute = minutes[-1]
        self.counts[minutes] = so_far
        usual = np.minimum(self.counts[0], self.counts[minutes - 1])
        limits = np.maximum(rule.surge_factor * usual, rule.surge_records)
        return int(np.append((minutes > 0) & (so_far >= limits), True).argmax())


@dataclass
class Streak:
    """A candidate's latest verdicts of one class, and the `classes` that have had a long streak."""

    label: str = ""
    length: int = 0
    classes: set[str] = field(default_factory=set)

    def changes(self, labels: Coded, least: int) -> list[int]:
        """The places at which a class, other than the first, has first had `least` in a row."""
        codes = labels.codes
        places = []
        start = 0
        changes = (codes[1:] != codes[:-1]).nonzero()[0] + 1
        for end in (*changes.tolist(), len(codes)):
            label = labels.text(start)
            before = self.length if label == self.label else 0
            self.label = label
            self.length = before + end - start
            if self.length >= least and label not in self.classes:
                if self.classes:
                    places.append(start + max(least - before - 1, 0))
                self.classes.add(label)
            start = end
        return places


@dataclass
class Candidate:
    """It is an incident from its `opening` finding on. With only weak findings it ends as a notice,
    and with none it is dropped.
    """

    scope: str = ""
    start: float = np.nan
    end: float = np.nan
    earliest: float = -np.inf  # one that goes on from another does not start before this time
    until: float = -np.inf  # more findings may come until this time
    latest_record: int = 0  # the number of its latest flagged record or finding
    first_record: int | None = None
    last_record: int | None = None
    first_line: int | None = None
    last_line: int | None = None
    first_subject: str = ""
    opening: Finding | None = None
    count: int = 0  # its flagged records
    by_model: int = 0  # those that the model flagged with no other check to go by
    score_sum: float = 0
    labels: Counter[str] = field(default_factory=Counter)
    subjects: Counter[str] = field(default_factory=Counter)
    findings: dict[FindingKey, Finding] = field(default_factory=dict)  # the first for each key
    victims_and_methods: set[str] = field(default_factory=set)
    escalation: Finding | None = None  # the latest finding that added a victim or a method
    streak: Streak = field(default_factory=Streak)
    # The first few records with their features, and what is wrong with them.
    evidence: list[tuple[pl.DataFrame, np.ndarray]] = field(default_factory=list)
    explanation: Explanation | None = None
    id: str = ""
    members: list[np.ndarray] | None = None  # the numbers of all flagged records, if asked for
    rate: Rate = field(default_factory=Rate)

    def add_records(self, flagged: Flagged, rows: np.ndarray) -> None:
        if self.count < EVIDENCE_RECORDS:
            self.evidence.append(flagged.evidence(rows[: EVIDENCE_RECORDS - self.count]))
            self.explanation = None
        if self.members is not None:
            self.members.append(flagged.numbers[rows])
        if not self.count:
            self.first_record = int(flagged.numbers[rows[0]])
            self.first_subject = flagged.subjects.text(rows[0])
            self.start = float(np.fmin(self.start, flagged.times[rows[0]]))
        self.count += len(rows)
        self.by_model += int(np.count_nonzero(flagged.by_model[rows]))
        self.score_sum += float(flagged.scores[rows].sum())
        self.last_record = int(flagged.numbers[rows[-1]])
        self._advance_to(self.last_record, float(flagged.times[rows[-1]]))
        lines = flagged.lines[rows]
        self._cover_lines(int(lines.min()), int(lines.max()))
        self.labels.update(flagged.labels.tally(rows))
        self.subjects.update(flagged.subjects.tally(rows))
        if len(self.subjects) > 2 * COUNTED_SUBJECTS:
            self.subjects = Counter(dict(self.subjects.most_common(COUNTED_SUBJECTS)))

    def add_finding(self, finding: Finding) -> None:
        """Its `row` is the number of its record."""
        if finding.since < self.earliest:
            finding = finding._replace(since=self.earliest)
        escalates = finding.strong and self._add_victim_and_method(finding)
        key = finding.subject, finding.checks, finding.method
        if key in self.findings:
            is_kept = finding.strong and not self.findings[key].strong
        else:
            room = 2 * KEPT_FINDINGS if finding.strong else KEPT_FINDINGS
            is_kept = escalates or len(self.findings) < room
        if is_kept:
            self.findings[key] = finding
            if self.is_dated_by(finding):
                self.start = float(np.fmin(self.start, finding.since))
        if escalates and self.opening:
            self.escalation = finding
        if finding.strong and not self.opening:
            self.opening = finding
        if self.is_dated_by(finding):
            self.until = max(self.until, finding.time + finding.hold)
        self._advance_to(finding.row, finding.time)
        self._cover_lines(finding.line, finding.line)

    def _add_victim_and_method(self, finding: Finding) -> bool:
        """Return whether either is new. A check that only bears the model out adds nothing."""
        victim = finding.subject if finding.victim == finding.subject else ""
        known = self.victims_and_methods
        new = {victim, finding.method} - known - {""}
        bears_out = not known and self.opening and self.opening.subject == victim
        known |= new
        return bool(new) and not bears_out

    def is_dated_by(self, finding: Finding) -> bool:
        """Weak evidence may be far older than the attack that it turns up in."""
        return finding.strong or not self.opening

    def first_records(self) -> tuple[pl.DataFrame, np.ndarray]:
        """The `evidence`, as one table and its features."""
        records, features = zip(*self.evidence, strict=True)
        # A caller's tables may differ in their columns and types from one to the next.
        if any(piece.schema != records[0].schema for piece in records[1:]):
            return pl.concat(records, how="diagonal_relaxed"), np.concatenate(features)
        return pl.concat(records) if records[1:] else records[0], np.concatenate(features)

    def has_ended(self, time: float, record: int, rule: IncidentRule) -> bool:
        waited = rule.is_gap(time - self.end, record - self.latest_record)
        return bool(waited) and not self.end <= time <= self.until

    def _cover_lines(self, first: int, last: int) -> None:
        self.first_line = min(self.first_line or first, first)
        self.last_line = max(self.last_line or last, last)

    def _advance_to(self, record: int, time: float) -> None:
        if record >= self.latest_record:
            self.latest_record = record
            self.end = time
