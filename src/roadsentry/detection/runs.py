"""Flagged records and findings gather into runs, and a run with enough evidence is an incident.

This is NumPy, since a live source brings a few records at a time, and one Polars query costs more
than scoring them.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.domains.contract import Finding, IncidentRule

EVIDENCE_RECORDS = 32
COUNTED_SUBJECTS = 1000
KEPT_FINDINGS = 64
FEW = 256  # texts, for which a dictionary is quicker than a query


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

    `by_model` marks those that the model flagged with no check to go by.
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


@dataclass
class Run:
    """The flagged records and findings of one thread, while they keep coming.

    `evidence` has the first few records, which `reason` is about. `findings` has the first of each
    kind on each subject. More may come until the time `until`.
    """

    start: float = np.nan
    end: float = np.nan
    until: float = -np.inf
    latest_record: int = 0
    first_record: int | None = None
    last_record: int | None = None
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

    def add(self, flagged: Flagged, rows: np.ndarray, early: pl.DataFrame) -> None:
        """`early` begins with the records of the first `rows`, as many as evidence can need."""
        if self.count < EVIDENCE_RECORDS:
            first = rows[: EVIDENCE_RECORDS - self.count]
            self.evidence.append((early.slice(0, len(first)), flagged.features[first]))
            self.reason = None
        if not self.count:
            self.first_record = int(flagged.numbers[rows[0]])
            self.start = float(np.fmin(self.start, flagged.times[rows[0]]))
        self.count += len(rows)
        self.by_model += int(np.count_nonzero(flagged.by_model[rows]))
        self.score_sum += float(flagged.scores[rows].sum())
        self.last_record = int(flagged.numbers[rows[-1]])
        self._reach(self.last_record, float(flagged.times[rows[-1]]))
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

    def has_ended(self, time: float, record: int, rule: IncidentRule) -> bool:
        waited = is_gap(time - self.end, record - self.latest_record, rule)
        return bool(waited) and not self.end <= time <= self.until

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


class Gatherer:
    """Keeps the runs that are still going, and reports each as `open`, `closed` or a `notice`.

    A strong finding opens a run. So do enough records that the model flagged, if `model_alerts`.
    """

    def __init__(
        self,
        rule: IncidentRule,
        explain: Callable[[pl.DataFrame, np.ndarray], str],
        report: Callable[[Run, str], None],
        model_alerts: bool = True,
    ) -> None:
        self.rule, self.explain, self.report = rule, explain, report
        self.model_alerts = model_alerts
        self.runs: dict[str, Run] = {}

    def add(self, flagged: Flagged | None, findings: Sequence[Finding] = ()) -> None:
        """Each finding's `row` is the number of its record, and they are in that order."""
        if not flagged:
            for finding in findings:
                self._extend(finding.thread, None, [finding])
            return
        count, threads = len(flagged.numbers), {n: i for i, n in enumerate(flagged.threads.names)}
        codes, times, numbers = flagged.threads.codes, flagged.times, flagged.numbers
        items = np.arange(count + len(findings))
        if findings:
            codes = np.append(codes, [threads.setdefault(f.thread, len(threads)) for f in findings])
            times = np.append(times, [finding.time for finding in findings])
            numbers = np.append(numbers, [finding.row for finding in findings])
            items = numbers.argsort(kind="stable")
            codes, times, numbers = codes[items], times[items], numbers[items]
        order, starts = find_runs(codes, times, numbers, self.rule)
        firsts, names = starts.nonzero()[0], list(threads)
        ends, owners = np.append(firsts[1:], len(order)), codes[order[firsts]]
        # Too short for an incident, and with no run before or after it in another chunk to join.
        idle = ends - firsts < self.rule.least_records
        idle[1:-1] &= owners[:-2] == owners[2:]
        idle[[0, -1]] = False
        idle &= not (findings or any(run.findings for run in self.runs.values()))
        pieces = zip(
            firsts[~idle].tolist(), ends[~idle].tolist(), owners[~idle].tolist(), strict=True
        )
        # One gather for the evidence of all runs, since a slice costs a fraction of a gather.
        items, is_record = items[order], items[order] < count
        before = is_record.cumsum() - is_record
        is_early = is_record & (
            before - np.repeat(before[firsts], ends - firsts) < EVIDENCE_RECORDS
        )
        early = flagged.records if len(firsts) == 1 else flagged.records[items[is_early]]
        places = is_early.cumsum() - is_early
        for first, end, owner in sorted(pieces, key=lambda piece: order[piece[0]]):
            own = items[first:end]
            rows, found = own[own < count], [findings[i - count] for i in own[own >= count]]
            records = (flagged, rows, early.slice(places[first])) if len(rows) else None
            self._extend(names[owner], records, found)

    def close(self, time_of: Callable[[str], float], record: int) -> None:
        """Close the runs that have been quiet for too long, each by its own thread's clock."""
        rule = self.rule
        for thread, run in list(self.runs.items()):
            time = time_of(thread)
            seconds, records = time - run.end, record - run.latest_record
            # An old time alone is no clock step: Zeek logs a long connection when it ends.
            stepped = not seconds >= -rule.quiet_seconds and records > rule.quiet_records
            if (seconds > rule.quiet_seconds and time > run.until) or stepped:
                self._close(thread)

    def close_all(self, quiet_seconds: float = np.inf) -> None:
        for thread, run in list(self.runs.items()):
            if not run.end + quiet_seconds < run.until:
                self._close(thread)

    def _extend(
        self,
        thread: str,
        records: tuple[Flagged, np.ndarray, pl.DataFrame] | None,
        findings: Sequence[Finding],
    ) -> None:
        def moment(row: int) -> tuple[int, float]:
            return int(flagged.numbers[row]), float(flagged.times[row])

        firsts = [(finding.row, finding.time) for finding in findings[:1]]
        openings = [(finding.row, finding.time) for finding in findings if finding.strong][:1]
        if records:
            flagged, rows, _ = records
            firsts.append(moment(rows[0]))
        record, time = min(firsts, key=lambda first: first[0])
        if thread in self.runs and self.runs[thread].has_ended(time, record, self.rule):
            self._close(thread)
        run = self.runs.setdefault(thread, Run())
        if records:
            if self.model_alerts and run.opened_record is None:
                lacking, own = self.rule.least_records - run.by_model, rows[flagged.by_model[rows]]
                openings += map(moment, own[lacking - 1 : lacking])
            run.add(*records)
        for finding in findings:
            run.note(finding)
        if run.count >= EVIDENCE_RECORDS:
            self._explain(run)  # now, since a tracker forgets what it knew of old records
        if openings and run.opened_record is None:
            run.opened_record, run.opened = min(openings, key=lambda opening: opening[0])
            self._explain(run)
            self.report(run, "open")

    def _close(self, thread: str) -> None:
        run = self.runs.pop(thread)
        if run.opened_record is not None:
            self._explain(run)
            self.report(run, "closed")
        elif run.findings:
            self.report(run, "notice")

    def _explain(self, run: Run) -> None:
        if run.reason is None and run.evidence:
            records, features = zip(*run.evidence, strict=True)
            # A caller's tables may differ in their columns and types from one to the next.
            alike = all(piece.schema == records[0].schema for piece in records[1:])
            joined = pl.concat(records, how="vertical" if alike else "diagonal_relaxed")
            run.reason = self.explain(joined, np.concatenate(features))
