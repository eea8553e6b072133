"""The flagged records and findings of one group, while they keep coming."""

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
KEPT_FINDINGS = 64


@dataclass
class Rate:
    """How many records a run had in each of its minutes."""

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
        self.minute, self.counts[minutes] = minutes[-1], so_far
        usual = np.minimum(self.counts[0], self.counts[minutes - 1])
        limits = np.maximum(rule.surge_factor * usual, rule.surge_records)
        return int(np.append((minutes > 0) & (so_far >= limits), True).argmax())


@dataclass
class Streak:
    """A run's latest verdicts of one class, and the `classes` that have had a long streak."""

    label: str = ""
    length: int = 0
    classes: set[str] = field(default_factory=set)

    def changes(self, labels: Coded, least: int) -> list[int]:
        """The places at which a class, other than the first, has first had `least` in a row."""
        codes, places, start = labels.codes, [], 0
        changes = (codes[1:] != codes[:-1]).nonzero()[0] + 1
        for end in (*changes.tolist(), len(codes)):
            label = labels.names[codes[start]]
            before = self.length if label == self.label else 0
            self.label, self.length = label, before + end - start
            if self.length >= least and label not in self.classes:
                if self.classes:
                    places.append(start + max(least - before - 1, 0))
                self.classes.add(label)
            start = end
        return places


@dataclass
class Run:
    """It is an incident from its `opening` finding on, and a notice if it has only weak ones.

    `evidence` has the first few records, which the `explanation` is about. `findings` has the first
    of each kind on each subject. More may come until the time `until`. `members` may list all
    records. `news` is the latest finding with a victim or a method that was not yet `heard` of.
    One that goes on from another run does not start before the `earliest` time.
    """

    scope: str = ""
    start: float = np.nan
    end: float = np.nan
    earliest: float = -np.inf
    until: float = -np.inf
    latest_record: int = 0
    first_record: int | None = None
    last_record: int | None = None
    first_line: int | None = None
    last_line: int | None = None
    first_subject: str = ""
    opening: Finding | None = None
    count: int = 0
    by_model: int = 0
    score_sum: float = 0
    labels: Counter[str] = field(default_factory=Counter)
    subjects: Counter[str] = field(default_factory=Counter)
    findings: dict[tuple[str, tuple[str, ...], str], Finding] = field(default_factory=dict)
    heard: set[str] = field(default_factory=set)
    news: Finding | None = None
    streak: Streak = field(default_factory=Streak)
    evidence: list[tuple[pl.DataFrame, np.ndarray]] = field(default_factory=list)
    explanation: Explanation | None = None
    id: str = ""
    members: list[np.ndarray] | None = None
    rate: Rate = field(default_factory=Rate)

    def add(self, flagged: Flagged, rows: np.ndarray) -> None:
        if self.count < EVIDENCE_RECORDS:
            self.evidence.append(flagged.evidence(rows[: EVIDENCE_RECORDS - self.count]))
            self.explanation = None
        if self.members is not None:
            self.members.append(flagged.numbers[rows])
        if not self.count:
            self.first_record = int(flagged.numbers[rows[0]])
            self.first_subject = flagged.subjects.names[flagged.subjects.codes[rows[0]]]
            self.start = float(np.fmin(self.start, flagged.times[rows[0]]))
        self.count += len(rows)
        self.by_model += int(np.count_nonzero(flagged.by_model[rows]))
        self.score_sum += float(flagged.scores[rows].sum())
        self.last_record = int(flagged.numbers[rows[-1]])
        self._reach(self.last_record, float(flagged.times[rows[-1]]))
        lines = flagged.lines[rows]
        self._span(int(lines.min()), int(lines.max()))
        self.labels.update(flagged.labels.tally(rows))
        self.subjects.update(flagged.subjects.tally(rows))
        if len(self.subjects) > 2 * COUNTED_SUBJECTS:
            self.subjects = Counter(dict(self.subjects.most_common(COUNTED_SUBJECTS)))

    def note(self, finding: Finding) -> None:
        """Its `row` is the number of its record. What is news always has room."""
        kind, known = (finding.subject, finding.checks, finding.method), self.findings
        if finding.since < self.earliest:
            finding = finding._replace(since=self.earliest)
        is_news = finding.strong and self._hear(finding)
        has_room = is_news or len(known) < KEPT_FINDINGS * (1 + finding.strong)
        if finding.strong > known[kind].strong if kind in known else has_room:
            known[kind] = finding
            if self.is_dated_by(finding):
                self.start = float(np.fmin(self.start, finding.since))
        if is_news and self.opening:
            self.news = finding
        if finding.strong:
            self.opening = self.opening or finding
        if self.is_dated_by(finding):
            self.until = max(self.until, finding.time + finding.hold)
        self._reach(finding.row, finding.time)
        self._span(finding.line, finding.line)

    def _hear(self, finding: Finding) -> bool:
        """Whether it has a new victim or method. A check that bears the model out has neither."""
        victim = finding.subject if finding.victim == finding.subject else ""
        new = {victim, finding.method} - self.heard - {""}
        bears_out = not self.heard and self.opening and self.opening.subject == victim
        self.heard |= new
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

    def _span(self, first: int, last: int) -> None:
        self.first_line = min(self.first_line or first, first)
        self.last_line = max(self.last_line or last, last)

    def _reach(self, record: int, time: float) -> None:
        if record >= self.latest_record:
            self.latest_record, self.end = record, time
