"""An incident, and the forms in which it is handed on: plain JSON, and Suricata's EVE."""

import hashlib
import heapq
import ipaddress
import math
import zlib
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

from roadsentry.detection.grouping import Run
from roadsentry.domains.contract import Finding
from roadsentry.domains.evidence import Measurement, spell_value
from roadsentry.reading.recordings import UNKNOWN

NAMED_SUBJECTS = 10
# From 2001 to 2286, a time is a date. Any other counts seconds into a recording.
DATES = (1e9, 1e10)
# By convention, these signature ids are left to a site's own rules.
LOCAL_SIGNATURES = range(1_000_000, 2_000_000)
URGENT_CONFIDENCE = 0.9
# An id starts with so many digits of its model's hash.
MODEL_DIGITS = 4
# The keys of an incident's details that EVE has a field for.
EVE_FIELDS = {key: key for key in ("src_ip", "src_port", "dest_ip", "dest_port", "proto")}
EVE_FIELDS["bus"] = "in_iface"


@dataclass(frozen=True)
class Incident:
    """Times are the recording's own, in seconds. `opened` is when there was enough to alert.

    `source` is the vehicle's name if one was given, and otherwise the same as `file`.
    For an evaluation, `members` has the numbers of its flagged records.
    """

    source: str
    status: str  # open, closed or notice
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
    opened_record: int | None = None
    checks: list[str] = field(default_factory=list)
    id: str = ""
    file: str = ""
    first_line: int | None = None
    last_line: int | None = None
    evidence: list[Measurement] = field(default_factory=list)
    model: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    members: list[np.ndarray] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        run: Run,
        file: str,
        status: str,
        classes: Collection[str] | None = None,
        source: str | None = None,
        **others: Any,
    ) -> Self:
        """The checks say what is wrong, where any has fired. Strong ones come first.

        With the `classes` that a model learned from injected attacks, they name any other kind.
        """
        findings = strongest_first(run)
        telling = [finding for finding in findings if finding.strong or status == "notice"]
        opened, opened_record = run.opened, run.opened_record
        if status == "notice":
            opened, opened_record = findings[0].time, findings[0].row
        label = _commonest(run.labels)[0] if run.count else UNKNOWN
        if telling:
            # A few stray verdicts do not name an incident whose evidence is of another kind.
            is_stray = label == UNKNOWN or not run.subjects[telling[0].subject]
            is_unlearned = classes and telling[0].label not in (*classes, UNKNOWN)
            label = telling[0].label if is_stray or is_unlearned else label
        named = [finding.subject for finding in telling] + _commonest(run.subjects)
        return cls(
            source or file,
            status,
            label,
            round(run.score_sum / run.count, 4) if run.count else float(status != "notice"),
            _reason(telling) if telling else run.reason or "",
            list(filter(None, dict.fromkeys(named)))[:NAMED_SUBJECTS],
            _known(run.start),
            _known(opened),
            _known(run.end),
            run.count,
            run.first_record,
            run.last_record,
            opened_record,
            list(dict.fromkeys(check for finding in findings for check in finding.checks)),
            *(run.id, file, run.first_line, run.last_line),
            members=run.members,
            **others,
        )

    def as_json(self) -> dict[str, Any]:
        fields = {("class" if key == "label" else key): value for key, value in vars(self).items()}
        del fields["members"]
        return {"id": self.id, **fields.pop("details"), **fields}

    def as_eve(self) -> dict[str, Any]:
        """EVE takes keys of ours only under `alert.metadata`, each with a list of texts."""
        dated = self.start is not None and DATES[0] < self.start < DATES[1]
        time = datetime.fromtimestamp(self.start or 0, UTC) if dated else datetime.now(UTC)
        event: dict[str, Any] = {
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%S.%f%z"),
            "event_type": "alert",
        }
        event |= {"host": self.source} if self.file not in ("", self.source) else {}
        event |= {
            name: self.details[key] for key, name in EVE_FIELDS.items() if self.details.get(key)
        }
        with suppress(ValueError, IndexError):
            event.setdefault("src_ip", str(ipaddress.ip_address(self.subjects[0])))
        keys = self.as_json() | {"evidence": list(map(in_words, self.evidence))}
        keys |= {f"model_{key}": value for key, value in self.model.items()}
        del keys["model"]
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
                for key, value in keys.items()
                if value not in (None, [], "")
            },
        }
        return {**event, "alert": alert}


def strongest_first(run: Run) -> list[Finding]:
    return sorted(run.findings.values(), key=lambda finding: (not finding.strong, finding.row))


def make_id(run: Run, bundle: str | None) -> str:
    """From what is known as a run opens, and stays the same however its input is cut or named."""
    is_first = run.first_record and run.first_record <= (run.opened_record or run.first_record)
    if is_first or not run.findings:
        records, features = run.evidence[0]
        first = records["line"][0], records["time"][0], features[0].tobytes()
    else:
        first = (finding := strongest_first(run)[0]).line, finding.time, finding.subject.encode()
    digest = hashlib.sha256(repr(first).encode())
    return f"{(bundle or '0' * MODEL_DIGITS)[:MODEL_DIGITS]}-{digest.hexdigest()[:10]}"


def clock(time: float) -> str:
    if DATES[0] < time < DATES[1]:
        return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3] + " UTC"
    return f"{time:,.3f} s"


def in_words(measured: Measurement) -> str:
    observed, expected = (
        spell_value(measured[k], measured["unit"]) for k in ("observed", "expected")
    )
    about = " ".join(filter(None, (measured["subject"], measured["what"])))
    return f"{measured['check']}: {about} is {observed}, expected {expected}"


def _known(time: float) -> float | None:
    return time if math.isfinite(time) else None


def _commonest(counts: Counter[str]) -> list[str]:
    return heapq.nsmallest(
        NAMED_SUBJECTS, [*filter(None, counts)], key=lambda name: (-counts[name], name)
    )


def _reason(findings: list[Finding]) -> str:
    """The first finding, another on the same subject, and how many subjects are like it."""
    first = findings[0]
    same = [f.reason() for f in [f for f in findings if f.subject == first.subject][:2]]
    others = len({finding.subject for finding in findings} - {first.subject, ""})
    return "; ".join(same) + f" (and {others} more id{'s' * (others > 1)})" * bool(others)
