"""The last step of watching a stream: candidates become alerts, or notices in the summary."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from roadsentry.detection.candidates import Candidate, FindingKey
from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident, fingerprint, make_id
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.recorder import Recorder
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.reading.recordings import UNKNOWN

MOST_FINGERPRINTS = 100_000


@dataclass(kw_only=True)
class Alerter:
    """Reports the candidates of the recording `file`, which the `tracker` follows."""

    detector: Detector
    tracker: Tracker
    file: str
    alert: Callable[[Incident], None]
    options: WatchOptions
    summary: Summary
    recorder: Recorder | None
    _fingerprints: Counter[str] = field(default_factory=Counter)
    _notices: dict[FindingKey, dict[str, Any]] = field(default_factory=dict)

    def report(self, candidate: Candidate, status: str, mismatch: str | None) -> None:
        """`status` is the gatherer's. `mismatch` says how the input is unlike the training data."""
        if status == "notice":
            self._add_notice(candidate, mismatch)
            return
        if status == "open":
            self.summary.incidents += 1
        if not candidate.id:
            candidate.id = self._new_id(candidate)
        if status == "closed" or self.recorder or not self.options.closed_only:
            self.alert(self._as_incident(candidate, status, mismatch))

    def _add_notice(self, candidate: Candidate, mismatch: str | None) -> None:
        """One that holds nothing new is counted with the earlier notice that it repeats."""
        if candidate.findings.keys() <= self._notices.keys():
            self._notices[next(iter(candidate.findings))]["times"] += 1
        elif self.summary.has_room_for_notice():
            candidate.id = self._new_id(candidate)
            notice = self.summary.add_notice(self._as_incident(candidate, "notice", mismatch))
            self._notices |= dict.fromkeys(candidate.findings, notice)

    def _new_id(self, candidate: Candidate) -> str:
        """Two that began alike, as in a recording that is played twice, are told apart."""
        if len(self._fingerprints) > MOST_FINGERPRINTS:
            self._fingerprints.clear()
        text = fingerprint(candidate)
        self._fingerprints[text] += 1
        return make_id(f"{text} {self._fingerprints[text]}", self.detector.bundle)

    def _as_incident(self, candidate: Candidate, status: str, mismatch: str | None) -> Incident:
        self._explain_records(candidate)
        is_escalated = status == "escalated"
        incident = Incident.of(
            candidate,
            self.file,
            "open" if is_escalated else status,
            has_learned_classes=self.detector.model_alerts,
            source=self.options.source,
            escalation=candidate.escalation if is_escalated else None,
            model=self.detector.identity,
        )
        if mismatch and not (candidate.opening and candidate.opening.kind):
            reason = f"The input is unlike the training data: {mismatch}"
            incident = replace(incident, label=UNKNOWN, reason=reason)
        grouping = get_domain(self.detector.domain).grouping
        first_records = candidate.evidence[0][0] if candidate.evidence else None
        incident.details.update(grouping.details(incident.label, candidate.scope, first_records))
        if self.recorder:
            self.recorder.note(incident, candidate)
        return incident

    def _explain_records(self, candidate: Candidate) -> None:
        """The flagged records give the reason only where no strong finding gives one."""
        if any(finding.explain and finding.strong for finding in candidate.findings.values()):
            candidate.explanation = None
        elif candidate.evidence and not candidate.explanation:
            records, features = candidate.first_records()
            candidate.explanation = self.detector.explain(self.tracker, records, features)
