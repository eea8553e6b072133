"""An incident, and the forms in which it is handed on: plain JSON, and Suricata's EVE."""

import hashlib
import heapq
import ipaddress
import math
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from roadsentry.detection.candidates import Candidate
from roadsentry.domains import get_domain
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
        candidate: Candidate,
        file: str,
        status: str,
        *,
        has_learned_classes: bool = True,
        source: str | None = None,
        escalation: Finding | None = None,
        model: dict[str, Any] | None = None,
    ) -> Self:
        """A model that `has_learned_classes` took them from labelled attacks."""
        opening = candidate.opening or strongest_first(candidate)[0]
        wording = _word(candidate, opening, escalation, has_learned_classes)
        return cls(
            source=source or file,
            status=status,
            label=wording.label,
            confidence=_confidence(candidate, opening),
            reason=wording.reason,
            subjects=wording.subjects,
            start=_known(candidate.start),
            opened=_known(opening.time),
            end=_known(candidate.end),
            records=candidate.count,
            first_record=candidate.first_record,
            last_record=candidate.last_record,
            opened_record=opening.row,
            checks=wording.checks,
            id=candidate.id,
            file=file,
            first_line=candidate.first_line,
            last_line=candidate.last_line,
            evidence=wording.evidence,
            members=candidate.members,
            by_records=wording.by_records,
            is_repeated=escalation is not None,
            model=model or {},
        )

    @classmethod
    def json_keys(cls, domain: str) -> list[str]:
        """The keys that `as_json` gives each incident of a domain."""
        details = get_domain(domain).grouping.details(label="", scope="", records=None)
        blank = cls("", "", "", 0, "", [], start=None, opened=None, end=None, details=details)
        return list(blank.as_json())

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
        if self.file not in ("", self.source):
            event["host"] = self.source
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


class _Wording(NamedTuple):
    label: str
    by_records: bool
    checks: list[str]
    reason: str
    subjects: list[str]
    evidence: list[Measurement]


def strongest_first(candidate: Candidate) -> list[Finding]:
    return sorted(
        candidate.findings.values(), key=lambda finding: (not finding.strong, finding.row)
    )


def fingerprint(candidate: Candidate) -> str:
    """How it began, without its line or context, so that a clip or a cut file gives the same."""
    opening = candidate.opening or strongest_first(candidate)[0]
    if opening.explain:
        content = opening.cause.payload if opening.cause and math.isnan(opening.since) else b""
        return repr(
            (f"{opening.since:.6f}", opening.kind, opening.victim or opening.checks, content)
        )
    records, features = candidate.evidence[0]
    if (time := records["time"][0]) is None:
        return repr((candidate.first_subject, features[0].tobytes()))
    return repr((f"{time:.6f}", candidate.first_subject, candidate.scope))


def make_id(text: str, bundle: str | None) -> str:
    digest = hashlib.sha256(text.encode()).hexdigest()[:10]
    return f"{(bundle or '0' * MODEL_DIGITS)[:MODEL_DIGITS]}-{digest}"


def clock(time: float) -> str:
    if DATES[0] < time < DATES[1]:
        return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3] + " UTC"
    return f"{time:,.3f} s"


def in_words(measured: Measurement) -> str:
    observed = spell_value(measured["observed"], measured["unit"])
    expected = spell_value(measured["expected"], measured["unit"])
    about = " ".join(filter(None, (measured["subject"], measured["what"])))
    return f"{measured['check']}: {about} is {observed}, expected {expected}"


def _word(
    candidate: Candidate, opening: Finding, escalation: Finding | None, has_learned_classes: bool
) -> _Wording:
    """The findings that explain themselves say what is wrong, and else the flagged records do.

    An incident that is repeated leads with its `escalation`.
    """
    findings = strongest_first(candidate)
    if escalation:
        findings = [escalation, *(other for other in findings if other is not escalation)]
    telling = [
        finding for finding in findings if finding.explain and finding.strong == opening.strong
    ]
    if escalation and escalation.method:
        label = escalation.classes[0]
    else:
        label = _label(candidate, telling, has_learned_classes)
    explained = list(islice(_explain_fullest(findings), FINDINGS_MEASURED))
    evidence = [
        measured | {"line": finding.line}
        for finding, explanation in explained
        for measured in explanation.measured
    ]
    of_records = candidate.explanation or Explanation("", [])
    subjects = [finding.subject for finding in telling] + _commonest(candidate.subjects)
    return _Wording(
        label=label,
        by_records=not telling,
        checks=list(dict.fromkeys(check for finding in findings for check in finding.checks)),
        reason=_reason(telling, explained) if telling else of_records.reason,
        subjects=list(filter(None, dict.fromkeys(subjects)))[:NAMED_SUBJECTS],
        evidence=evidence + of_records.measured,
    )


def _explain_fullest(findings: list[Finding]) -> Iterator[tuple[Finding, Explanation]]:
    """Pass over a finding if another on its subject has all of its checks, and more."""
    for finding in findings:
        checks = set(finding.checks)
        is_contained = (
            other.subject == finding.subject and checks < set(other.checks) for other in findings
        )
        if finding.explain and not any(is_contained):
            yield finding, finding.explain()


def _confidence(candidate: Candidate, opening: Finding) -> float:
    return (
        round(candidate.score_sum / candidate.count, 4)
        if candidate.count
        else float(opening.strong)
    )


def _known(time: float) -> float | None:
    return time if math.isfinite(time) else None


def _commonest(counts: Counter[str]) -> list[str]:
    return heapq.nsmallest(
        NAMED_SUBJECTS, [*filter(None, counts)], key=lambda name: (-counts[name], name)
    )


def _label(candidate: Candidate, telling: list[Finding], has_learned_classes: bool) -> str:
    """The commonest verdict, where it may name what a finding is about."""
    verdicts = _commonest(candidate.labels)
    if not telling:
        return verdicts[0] if verdicts else UNKNOWN
    first = telling[0]
    # A few stray verdicts do not name an incident whose evidence is of another kind.
    if has_learned_classes and not first.kind and candidate.subjects[first.subject]:
        return next((label for label in verdicts[:1] if label != UNKNOWN), first.classes[0])
    for finding in reversed(telling):
        if finding.method and finding.kind == first.kind and finding.victim:
            return finding.classes[0]
    fitting = {label for finding in telling for label in finding.classes} - {UNKNOWN}
    return next((label for label in verdicts[:1] if label in fitting), first.classes[0])


def _reason(findings: list[Finding], explained: list[tuple[Finding, Explanation]]) -> str:
    """The first finding, another on its subject, each method, and how many subjects are like it."""
    first = findings[0]
    methods = [
        explanation.reason
        for finding, explanation in explained
        if finding.method and finding.victim
    ]
    same = [
        explanation.reason
        for finding, explanation in explained
        if finding.subject == first.subject and finding.strong == first.strong
    ]
    reason = "; ".join(dict.fromkeys([*same[:2], *methods]))
    if others := len({finding.subject for finding in findings} - {first.subject, ""}):
        reason += f" (and {others} more {'ids' if others > 1 else 'id'})"
    return reason
