"""An incident, and the forms in which it is handed on: plain JSON, and Suricata's EVE."""

import hashlib
import heapq
import ipaddress
import math
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Self

import numpy as np

from roadsentry.detection.runs import Run
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.evidence import Explanation, Measurement, spell_value
from roadsentry.reading.recordings import UNKNOWN

FINDINGS_MEASURED = 5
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
    For an evaluation, `members` has the numbers of its flagged records, and `by_records` says
    whether all of its findings are about those. One that `is_repeated` has been open before.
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
    by_records: bool = field(default=True, repr=False, compare=False)
    is_repeated: bool = field(default=False, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        run: Run,
        file: str,
        status: str,
        has_own_classes: bool = True,
        source: str | None = None,
        news: Finding | None = None,
        **others: Any,
    ) -> Self:
        """The findings that stand by themselves say what is wrong, and else the run's records do.

        A model that `has_own_classes` learned them from labelled attacks. One that is repeated
        leads with its `news`.
        """
        findings = strongest_first(run)
        opening = run.opening or findings[0]
        if news:
            findings = [news, *(own for own in findings if own is not news)]
        telling = [own for own in findings if own.explain and own.strong == opening.strong]
        fullest = (own for own in findings if own.explain and not _is_repeated_in(findings, own))
        measured = islice(fullest, FINDINGS_MEASURED)
        explained = [(own, own.explain()) for own in measured if own.explain]
        evidence = [m | {"line": own.line} for own, said in explained for m in said.measured]
        of_records = run.explanation or Explanation("", [])
        named = [finding.subject for finding in telling] + _commonest(run.subjects)
        return cls(
            source=source or file,
            status=status,
            label=news.classes[0]
            if news and news.method
            else _label(run, telling, has_own_classes),
            confidence=round(run.score_sum / run.count, 4) if run.count else float(opening.strong),
            reason=_reason(telling, explained) if telling else of_records.reason,
            subjects=list(filter(None, dict.fromkeys(named)))[:NAMED_SUBJECTS],
            start=_known(run.start),
            opened=_known(opening.time),
            end=_known(run.end),
            records=run.count,
            first_record=run.first_record,
            last_record=run.last_record,
            opened_record=opening.row,
            checks=list(dict.fromkeys(check for finding in findings for check in finding.checks)),
            id=run.id,
            file=file,
            first_line=run.first_line,
            last_line=run.last_line,
            evidence=evidence + of_records.measured,
            members=run.members,
            by_records=not telling,
            is_repeated=news is not None,
            **others,
        )

    def as_json(self) -> dict[str, Any]:
        fields = {("class" if key == "label" else key): value for key, value in vars(self).items()}
        del fields["members"], fields["by_records"], fields["is_repeated"]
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


def fingerprint(run: Run) -> str:
    """Of how a run began. It holds no line and no context, so a clip or a cut file has the same."""
    opening = run.opening or strongest_first(run)[0]
    if opening.explain:
        content = opening.cause.payload if opening.cause and math.isnan(opening.since) else b""
        return repr(
            (f"{opening.since:.6f}", opening.kind, opening.victim or opening.checks, content)
        )
    records, features = run.evidence[0]
    if (time := records["time"][0]) is None:
        return repr((run.first_subject, features[0].tobytes()))
    return repr((f"{time:.6f}", run.first_subject, run.scope))


def make_id(text: str, bundle: str | None) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()[:10]
    return f"{(bundle or '0' * MODEL_DIGITS)[:MODEL_DIGITS]}-{digest}"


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


def _label(run: Run, telling: list[Finding], has_own_classes: bool) -> str:
    """The commonest verdict, where it may name what a finding is about."""
    verdicts = _commonest(run.labels)
    if not telling:
        return verdicts[0] if verdicts else UNKNOWN
    first = telling[0]
    # A few stray verdicts do not name an incident whose evidence is of another kind.
    if has_own_classes and not first.kind and run.subjects[first.subject]:
        return next((label for label in verdicts[:1] if label != UNKNOWN), first.classes[0])
    if methods := [own for own in telling if own.method and own.kind == first.kind and own.victim]:
        return methods[-1].classes[0]
    fitting = {label for finding in telling for label in finding.classes} - {UNKNOWN}
    return next((label for label in verdicts[:1] if label in fitting), first.classes[0])


def _is_repeated_in(findings: list[Finding], finding: Finding) -> bool:
    """Whether another says the same of its subject, and what backs that up."""
    checks = set(finding.checks)
    return any(own.subject == finding.subject and checks < set(own.checks) for own in findings)


def _reason(findings: list[Finding], explained: list[tuple[Finding, Explanation]]) -> str:
    """The first finding, another on its subject, each method, and how many subjects are like it."""
    first = findings[0]
    methods = [said.reason for own, said in explained if own.method and own.victim]
    same = [
        said.reason
        for own, said in explained
        if own.subject == first.subject and own.strong == first.strong
    ]
    reason = "; ".join(dict.fromkeys([*same[:2], *methods]))
    if others := len({finding.subject for finding in findings} - {first.subject, ""}):
        reason += f" (and {others} more {'ids' if others > 1 else 'id'})"
    return reason
