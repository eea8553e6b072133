"""Flagged records gather into one incident for each attack."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from roadsentry.domains.contract import IncidentRule

EVIDENCE_RECORDS = 32
NAMED_SUBJECTS = 10
COUNTED_SUBJECTS = 1000


@dataclass(frozen=True)
class Incident:
    """Times are the recording's own, in seconds. `opened` is when there was enough to alert."""

    source: str
    status: str  # open or closed
    label: str
    confidence: float
    reason: str
    subjects: list[str]
    start: float | None
    opened: float | None
    end: float | None
    records: int = 0
    first_record: int | None = None
    last_record: int | None = None
    details: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        fields = {("class" if key == "label" else key): value for key, value in vars(self).items()}
        return {**fields.pop("details"), **fields}


def number_runs(flagged: pl.DataFrame, rule: IncidentRule) -> pl.DataFrame:
    """Sort rows of `thread`, `time` and `record` by thread, and add the `run` that each is in."""
    quiet = pl.coalesce(
        pl.col("time").diff().abs() > rule.quiet_seconds,
        pl.col("record").diff() > rule.quiet_records,
    )
    starts = pl.col("thread").ne_missing(pl.col("thread").shift()) | quiet.fill_null(True)
    return flagged.sort("thread", maintain_order=True).with_columns(run=starts.cum_sum())


@dataclass
class Run:
    """Flagged records of one thread, which are an incident once there are enough of them."""

    first_record: int
    start: float | None
    last_record: int = 0
    end: float | None = None
    opened: float | None = None
    count: int = 0
    score_sum: float = 0
    labels: Counter[str] = field(default_factory=Counter)
    subjects: Counter[str] = field(default_factory=Counter)
    evidence: list[tuple[pl.DataFrame, np.ndarray]] = field(default_factory=list)

    def is_over(self, time: float | None, record: int, rule: IncidentRule) -> bool:
        if time is None or self.end is None:
            return record - self.last_record > rule.quiet_records
        return abs(time - self.end) > rule.quiet_seconds

    def incident(self, source: str, status: str, reason: str) -> Incident:
        return Incident(
            source,
            status,
            _commonest(self.labels)[0],
            round(self.score_sum / self.count, 4),
            reason,
            _commonest(self.subjects)[:NAMED_SUBJECTS],
            self.start,
            self.opened,
            self.end,
            self.count,
            self.first_record,
            self.last_record,
        )


class Gatherer:
    """Keeps the runs that are still going, and reports each as it opens and as it closes."""

    def __init__(self, rule: IncidentRule, report: Callable[[Run, str], None]) -> None:
        self.rule, self.report = rule, report
        self.runs: dict[str, Run] = {}

    def add(self, flagged: pl.DataFrame, records: pl.DataFrame, features: np.ndarray) -> None:
        """`flagged` has a row for each of `records`: record, time, thread, subject, label, score."""
        pieces = (
            number_runs(flagged.with_row_index("row"), self.rule)
            .group_by("run", maintain_order=True)
            .agg(
                pl.col("thread").first(),
                pl.col("row", "time").head(max(EVIDENCE_RECORDS, self.rule.least_records)),
                count=pl.len(),
                first_record=pl.col("record").first(),
                last_record=pl.col("record").last(),
                end=pl.col("time").last(),
                score_sum=pl.col("score").sum(),
                labels=pl.col("label").value_counts(),
                subjects=pl.col("subject").drop_nulls().value_counts(),
            )
        )
        # Too short for an incident, and with no run before or after it in another chunk to join.
        thread = pl.col("thread")
        enclosed = ~(thread.is_first_distinct() | thread.is_last_distinct())
        pieces = pieces.filter(~enclosed | (pl.col("count") >= self.rule.least_records))
        for piece in pieces.sort("first_record").iter_rows(named=True):
            self._extend(piece, records, features)

    def close(self, time: float | None, record: int) -> None:
        """Close the runs that have been quiet for too long at this point of the recording."""
        for thread in [t for t, run in self.runs.items() if run.is_over(time, record, self.rule)]:
            self._close(thread)

    def close_all(self) -> None:
        for thread in list(self.runs):
            self._close(thread)

    def _extend(self, piece: dict[str, Any], records: pl.DataFrame, features: np.ndarray) -> None:
        thread, start, first = piece["thread"], piece["time"][0], piece["first_record"]
        if thread in self.runs and self.runs[thread].is_over(start, first, self.rule):
            self._close(thread)
        run = self.runs.setdefault(thread, Run(first, start))
        if rows := piece["row"][: max(EVIDENCE_RECORDS - run.count, 0)]:
            run.evidence.append((records[rows], features[rows]))
        lacking = self.rule.least_records - run.count
        run.count += piece["count"]
        run.score_sum += piece["score_sum"]
        run.last_record, run.end = piece["last_record"], piece["end"]
        run.labels.update({entry["label"]: entry["count"] for entry in piece["labels"]})
        run.subjects.update({entry["subject"]: entry["count"] for entry in piece["subjects"]})
        if len(run.subjects) > 2 * COUNTED_SUBJECTS:
            run.subjects = Counter(dict(run.subjects.most_common(COUNTED_SUBJECTS)))
        if 0 < lacking <= piece["count"]:
            run.opened = piece["time"][lacking - 1]
            self.report(run, "open")

    def _close(self, thread: str) -> None:
        run = self.runs.pop(thread)
        if run.count >= self.rule.least_records:
            self.report(run, "closed")


def _commonest(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))
