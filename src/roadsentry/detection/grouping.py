"""Flagged records and findings gather into runs, and a run with enough evidence is an incident.

This is NumPy, since a live source brings a few records at a time, and one Polars query costs more
than scoring them.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.domains.contract import Finding, IncidentRule

EVIDENCE_RECORDS = 32
COUNTED_SUBJECTS = 1000
KEPT_FINDINGS = 64
FEW = 256  # texts, for which a dictionary is quicker than a query

# An open incident must not hide what comes later. It gives way to a new one after an hour, or when
# one minute brings ten times the records of its first or of the one before, and at least a hundred.
LONGEST_MINUTES = 60
SURGE_FACTOR, SURGE_RECORDS = 10, 100


class Coded(NamedTuple):
    """Texts as indexes into `names`. A null is the empty text."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        if len(texts) <= FEW:
            known: dict[str, int] = {}
            codes = [known.setdefault(text or "", len(known)) for text in texts.to_list()]
            return cls(np.array(codes, int), list(known))
        texts = texts.cast(pl.String).fill_null("")
        if (texts == texts[0]).all():
            return cls(np.zeros(len(texts), int), [texts[0]])
        names = texts.unique()
        return cls(texts.cast(pl.Enum(names)).to_physical().to_numpy(), names.to_list())

    def tally(self, rows: np.ndarray) -> dict[str, int]:
        counts = np.bincount(self.codes[rows])
        return {self.names[code]: int(counts[code]) for code in counts.nonzero()[0].tolist()}


class Flagged(NamedTuple):
    """The flagged records of one chunk. `times` is NaN where there is none.

    `by_model` marks those that the model flagged with no check to go by. `newcomers` marks those
    whose subject was not heard before, where that can be told.
    """

    records: pl.DataFrame
    features: np.ndarray
    numbers: np.ndarray
    times: np.ndarray
    scores: np.ndarray
    by_model: np.ndarray
    labels: Coded
    subjects: Coded
    threads: Coded
    newcomers: np.ndarray | None = None
    lines: np.ndarray | None = None
    places: np.ndarray | None = None  # of each in `records`, if that is in another order

    def by_thread(self) -> Self:
        """With each thread's `records` together, so that a run's evidence is a slice of them."""
        order = self.threads.codes.argsort(kind="stable")
        return self._replace(records=self.records[order], places=order.argsort())

    def evidence(self, rows: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
        places = rows if self.places is None else self.places[rows]
        return take(self.records, places), self.features[rows]


@dataclass
class Rate:
    """How many records a run had in each of its minutes."""

    start: float | None = None
    minute: int = 0
    counts: np.ndarray = field(default_factory=lambda: np.zeros(LONGEST_MINUTES + 1, int))

    def admit(self, clock: np.ndarray) -> int:
        """Count records at these times, up to a surge or the age limit. Return how many fit."""
        self.start = clock[0] if self.start is None else self.start
        if not self.minute and clock.max() - self.start < 60:  # no surge within the first minute
            self.counts[0] += len(clock)
            return len(clock)
        elapsed = np.clip((clock - self.start) // 60, self.minute, LONGEST_MINUTES)
        minutes = np.maximum.accumulate(elapsed.astype(int))
        so_far = np.arange(1, len(clock) + 1) - minutes.searchsorted(minutes) + self.counts[minutes]
        self.minute, self.counts[minutes] = minutes[-1], so_far
        usual = np.minimum(self.counts[0], self.counts[minutes - 1])
        surge = (minutes > 0) & (so_far >= np.maximum(SURGE_FACTOR * usual, SURGE_RECORDS))
        return int(np.append(surge | (minutes == LONGEST_MINUTES), True).argmax())


@dataclass
class Run:
    """The flagged records and findings of one thread, while they keep coming.

    `evidence` has the first few records, which `reason` and `measured` are about. `findings` has
    the first of each kind on each subject. More may come until the time `until`. `members` may
    list all records.
    """

    thread: str = ""
    start: float = np.nan
    end: float = np.nan
    until: float = -np.inf
    latest_record: int = 0
    first_record: int | None = None
    last_record: int | None = None
    first_line: int | None = None
    last_line: int | None = None
    opened: float = np.nan
    opened_record: int | None = None
    count: int = 0
    by_model: int = 0
    score_sum: float = 0
    labels: Counter[str] = field(default_factory=Counter)
    subjects: Counter[str] = field(default_factory=Counter)
    findings: dict[tuple[str, tuple[str, ...]], Finding] = field(default_factory=dict)
    evidence: list[tuple[pl.DataFrame, np.ndarray]] = field(default_factory=list)
    reason: str | None = None
    measured: list[dict[str, Any]] = field(default_factory=list)
    id: str = ""
    members: list[np.ndarray] | None = None
    rate: Rate = field(default_factory=Rate)

    def add(self, flagged: Flagged, rows: np.ndarray) -> None:
        if self.count < EVIDENCE_RECORDS:
            self.evidence.append(flagged.evidence(rows[: EVIDENCE_RECORDS - self.count]))
            self.reason = None
        if self.members is not None:
            self.members.append(flagged.numbers[rows])
        if not self.count:
            self.first_record = int(flagged.numbers[rows[0]])
            self.start = float(np.fmin(self.start, flagged.times[rows[0]]))
        self.count += len(rows)
        self.by_model += int(np.count_nonzero(flagged.by_model[rows]))
        self.score_sum += float(flagged.scores[rows].sum())
        self.last_record = int(flagged.numbers[rows[-1]])
        self._reach(self.last_record, float(flagged.times[rows[-1]]))
        if flagged.lines is not None:
            lines = flagged.lines[rows]
            self._span(int(lines.min()), int(lines.max()))
        self.labels.update(flagged.labels.tally(rows))
        self.subjects.update(flagged.subjects.tally(rows))
        if len(self.subjects) > 2 * COUNTED_SUBJECTS:
            self.subjects = Counter(dict(self.subjects.most_common(COUNTED_SUBJECTS)))

    def note(self, finding: Finding) -> None:
        """Its `row` is the number of its record."""
        kind, known = (finding.subject, finding.checks), self.findings
        room = KEPT_FINDINGS * (1 + finding.strong)
        if finding.strong > known[kind].strong if kind in known else len(known) < room:
            known[kind] = finding
            self.start = float(np.fmin(self.start, finding.since))
        self.until = max(self.until, finding.time + finding.hold)
        self._reach(finding.row, finding.time)
        self._span(finding.line, finding.line)

    def has_ended(self, time: float, record: int, rule: IncidentRule) -> bool:
        waited = is_gap(time - self.end, record - self.latest_record, rule)
        return bool(waited) and not self.end <= time <= self.until

    def _span(self, first: int, last: int) -> None:
        self.first_line = min(self.first_line or first, first)
        self.last_line = max(self.last_line or last, last)

    def _reach(self, record: int, time: float) -> None:
        if record >= self.latest_record:
            self.latest_record, self.end = record, time


def is_gap(
    seconds: np.ndarray | float, records: np.ndarray | int, rule: IncidentRule
) -> np.ndarray:
    """Whether so long a wait parts two runs. Records count where the time is NaN."""
    timeless = np.isnan(seconds)
    return (np.abs(seconds) > rule.quiet_seconds) | (timeless & (records > rule.quiet_records))


def find_runs(
    threads: np.ndarray, times: np.ndarray, numbers: np.ndarray, rule: IncidentRule
) -> tuple[np.ndarray, np.ndarray]:
    """The order that sorts records by thread, and which of them then start a run."""
    order = threads.argsort(kind="stable")
    threads, times, numbers = threads[order], times[order], numbers[order]
    starts = np.ones(len(order), bool)
    gaps = is_gap(times[1:] - times[:-1], numbers[1:] - numbers[:-1], rule)
    starts[1:] = gaps | (threads[1:] != threads[:-1])
    return order, starts


def take(records: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """The ascending `rows`. A slice costs a fraction of a gather."""
    first, last = int(rows[0]), int(rows[-1])
    return records.slice(first, len(rows)) if last - first < len(rows) else records[rows]
