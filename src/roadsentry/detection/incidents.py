"""An incident, and the forms in which it is handed on: plain JSON, and Suricata's EVE."""

import ipaddress
import math
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import polars as pl

from roadsentry.detection.runs import Coded, Run, find_runs
from roadsentry.domains.contract import IncidentRule

NAMED_SUBJECTS = 10
# From 2001 to 2286, a time is a date. Any other counts seconds into a recording.
DATES = (1e9, 1e10)
# By convention, these signature ids are left to a site's own rules.
LOCAL_SIGNATURES = range(1_000_000, 2_000_000)
URGENT_CONFIDENCE = 0.9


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

    @classmethod
    def of(cls, run: Run, source: str, status: str) -> Self:
        start, opened, end = (
            time if math.isfinite(time) else None for time in (run.start, run.opened, run.end)
        )
        return cls(
            source,
            status,
            _commonest(run.labels)[0],
            round(run.score_sum / run.count, 4),
            run.reason or "",
            _commonest(run.subjects)[:NAMED_SUBJECTS],
            start,
            opened,
            end,
            run.count,
            run.first_record,
            run.last_record,
        )

    def as_json(self) -> dict[str, Any]:
        fields = {("class" if key == "label" else key): value for key, value in vars(self).items()}
        return {**fields.pop("details"), **fields}

    def as_eve(self) -> dict[str, Any]:
        """EVE takes keys of ours only under `alert.metadata`, each with a list of texts."""
        dated = self.start is not None and DATES[0] < self.start < DATES[1]
        time = datetime.fromtimestamp(self.start or 0, UTC) if dated else datetime.now(UTC)
        event = {"timestamp": time.strftime("%Y-%m-%dT%H:%M:%S.%f%z"), "event_type": "alert"}
        with suppress(ValueError, IndexError):
            event["src_ip"] = str(ipaddress.ip_address(self.subjects[0]))
        signature = zlib.crc32(self.label.encode()) % len(LOCAL_SIGNATURES)
        alert = {
            "action": "allowed",
            "gid": 1,
            "signature_id": LOCAL_SIGNATURES[signature],
            "rev": 1,
            "signature": f"ROADSENTRY {self.label}",
            "category": self.details.get("family", self.label),
            "severity": 1 if self.confidence >= URGENT_CONFIDENCE else 2,
            "metadata": {
                key: value if isinstance(value, list) else [str(value)]
                for key, value in self.as_json().items()
                if value not in (None, [])
            },
        }
        return {**event, "alert": alert}


def number_runs(flagged: pl.DataFrame, rule: IncidentRule) -> pl.DataFrame:
    """Sort rows of `thread`, `time` and `record` by thread, and add the `run` that each is in."""
    times, numbers = flagged["time"].cast(pl.Float64), flagged["record"].cast(pl.Int64)
    threads = Coded.of(flagged["thread"]).codes
    order, starts = find_runs(threads, times.to_numpy(), numbers.to_numpy(), rule)
    return flagged[order].with_columns(run=starts.cumsum())


def _commonest(counts: Counter[str]) -> list[str]:
    return sorted(filter(None, counts), key=lambda name: (-counts[name], name))
