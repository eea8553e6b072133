"""Flagged records gather into runs, and a run that is long enough is an incident.

This is NumPy, since a live source brings a few records at a time, and one Polars query costs more
than scoring them.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.domains.contract import IncidentRule

EVIDENCE_RECORDS = 32
COUNTED_SUBJECTS = 1000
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
    """The flagged records of one chunk. `times` is NaN where there is none."""

    records: pl.DataFrame
    features: np.ndarray
    numbers: np.ndarray
    times: np.ndarray
    scores: np.ndarray
    labels: Coded
    subjects: Coded
    threads: Coded


@dataclass
class Run:
    """Flagged records of one thread. `evidence` has the first few, which `reason` is about."""

    first_record: int
    start: float
    last_record: int = 0
    end: float = np.nan
    opened: float = np.nan
    count: int = 0
    score_sum: float = 0
    labels: Counter[str] = field(default_factory=Counter)
    subjects: Counter[str] = field(default_factory=Counter)
    evidence: list[tuple[pl.DataFrame, np.ndarray]] = field(default_factory=list)
    reason: str | None = None

    def add(self, flagged: Flagged, rows: np.ndarray, early: pl.DataFrame) -> None:
        """`early` begins with the records of the first `rows`, as many as evidence can need."""
        if self.count < EVIDENCE_RECORDS:
            first = rows[: EVIDENCE_RECORDS - self.count]
            self.evidence.append((early.slice(0, len(first)), flagged.features[first]))
            self.reason = None
        self.count += len(rows)
        self.score_sum += float(flagged.scores[rows].sum())
        self.last_record, self.end = int(flagged.numbers[rows[-1]]), float(flagged.times[rows[-1]])
        self.labels.update(flagged.labels.tally(rows))
        self.subjects.update(flagged.subjects.tally(rows))
        if len(self.subjects) > 2 * COUNTED_SUBJECTS:
            self.subjects = Counter(dict(self.subjects.most_common(COUNTED_SUBJECTS)))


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
    """Keeps the runs that are still going, and reports each as it opens and as it closes."""

    def __init__(
        self,
        rule: IncidentRule,
        explain: Callable[[pl.DataFrame, np.ndarray], str],
        report: Callable[[Run, str], None],
    ) -> None:
        self.rule, self.explain, self.report = rule, explain, report
        self.runs: dict[str, Run] = {}

    def add(self, flagged: Flagged) -> None:
        order, starts = find_runs(flagged.threads.codes, flagged.times, flagged.numbers, self.rule)
        firsts = starts.nonzero()[0]
        if len(firsts) == 1:
            return self._extend(flagged, order, flagged.records)
        ends, threads = np.append(firsts[1:], len(order)), flagged.threads.codes[order[firsts]]
        # Too short for an incident, and with no run before or after it in another chunk to join.
        idle = ends - firsts < self.rule.least_records
        idle[1:-1] &= threads[:-2] == threads[2:]
        idle[[0, -1]] = False
        pieces = zip(firsts[~idle].tolist(), ends[~idle].tolist(), strict=True)
        # One gather for the evidence of all runs, since a slice costs a fraction of a gather.
        is_early = np.arange(len(order)) - np.repeat(firsts, ends - firsts) < EVIDENCE_RECORDS
        early, places = flagged.records[order[is_early]], is_early.cumsum() - 1
        for first, end in sorted(pieces, key=lambda piece: order[piece[0]]):
            self._extend(flagged, order[first:end], early.slice(places[first]))

    def close(self, time: float, record: int) -> None:
        """Close the runs that have been quiet for too long at this point of the recording."""
        rule = self.rule
        for thread, run in list(self.runs.items()):
            seconds, records = time - run.end, record - run.last_record
            # An old time alone is no clock step: Zeek logs a long connection when it ends.
            stepped = not seconds >= -rule.quiet_seconds and records > rule.quiet_records
            if seconds > rule.quiet_seconds or stepped:
                self._close(thread)

    def close_all(self) -> None:
        for thread in list(self.runs):
            self._close(thread)

    def _extend(self, flagged: Flagged, rows: np.ndarray, early: pl.DataFrame) -> None:
        thread = flagged.threads.names[flagged.threads.codes[rows[0]]]
        start, first = float(flagged.times[rows[0]]), int(flagged.numbers[rows[0]])
        run = self.runs.get(thread)
        if run and is_gap(start - run.end, first - run.last_record, self.rule):
            self._close(thread)
        if (run := self.runs.get(thread)) is None:
            run = self.runs[thread] = Run(first, start)
        lacking = self.rule.least_records - run.count
        run.add(flagged, rows, early)
        if run.count >= EVIDENCE_RECORDS:
            self._explain(run)  # now, since a tracker forgets what it knew of old records
        if 0 < lacking <= len(rows):
            run.opened = float(flagged.times[rows[lacking - 1]])
            self._explain(run)
            self.report(run, "open")

    def _close(self, thread: str) -> None:
        run = self.runs.pop(thread)
        if run.count >= self.rule.least_records:
            self._explain(run)
            self.report(run, "closed")

    def _explain(self, run: Run) -> None:
        if run.reason is None:
            records, features = zip(*run.evidence, strict=True)
            # A caller's tables may differ in their columns and types from one to the next.
            alike = all(piece.schema == records[0].schema for piece in records[1:])
            joined = pl.concat(records, how="vertical" if alike else "diagonal_relaxed")
            run.reason = self.explain(joined, np.concatenate(features))
