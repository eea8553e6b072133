"""The candidates of one stream, from their first record to their report."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from roadsentry.detection.attack_assignment import AttackAssigner
from roadsentry.detection.candidates import Candidate
from roadsentry.detection.flagged import Coded, Flagged, split_at_gaps
from roadsentry.domains.contracts.findings import MODEL, Finding
from roadsentry.domains.contracts.grouping import IncidentRule

# For more, one gather of all records costs less than one for each candidate.
MANY_GROUPS = 20


class Stretch(NamedTuple):
    """What one group has in a chunk, without a gap.

    `items` counts through the chunk's flagged rows, and then on through its findings.
    """

    group: str
    items: np.ndarray
    times: np.ndarray
    numbers: np.ndarray

    def after(self, count: int) -> "Stretch":
        return Stretch(self.group, self.items[count:], self.times[count:], self.numbers[count:])


class Gatherer:
    """Keeps the candidates that are still going. Only a strong finding opens one.

    It reports a candidate as `open`, as `escalated` whenever it then gains a victim or a method,
    and as `closed`. One that ends with only weak findings is a `notice`. A finding of the model
    counts only if the caller `admits` it.
    """

    def __init__(
        self,
        rule: IncidentRule,
        report: Callable[[Candidate, str], None],
        *,
        list_members: bool = False,
        admits: Callable[[Finding], bool] = lambda finding: True,
    ) -> None:
        self.rule = rule
        self.report = report
        self.list_members = list_members
        self.admits = admits
        self.candidates: dict[str, Candidate] = {}  # by group
        self._assigner = AttackAssigner(rule)

    def add(self, flagged: Flagged | None, findings: Sequence[Finding] = ()) -> None:
        """Each finding's `row` is the number of its record, and they are in that order."""
        if not (flagged or findings):
            return
        groups, findings = self._assigner.assign(flagged, findings)
        if flagged and len(groups.names) > MANY_GROUPS:
            flagged = flagged.by_group(groups)
        for stretch in self._stretches(flagged, groups, findings):
            self._add_stretch(stretch, flagged, findings)

    def close(self, time_of: Callable[[str], float], record: int) -> None:
        """Close the candidates that have been quiet for too long, each by its scope's clock."""
        rule = self.rule
        for group, candidate in list(self.candidates.items()):
            time = time_of(candidate.scope)
            seconds, records = time - candidate.end, record - candidate.latest_record
            # An old time alone is no clock step: Zeek logs a long connection when it ends.
            stepped = not seconds >= -rule.quiet_seconds and records > rule.quiet_records
            if (seconds > rule.quiet_seconds and time > candidate.until) or stepped:
                self._close(group)

    def close_all(self, quiet_seconds: float = np.inf) -> None:
        for group, candidate in list(self.candidates.items()):
            if not candidate.end + quiet_seconds < candidate.until:
                self._close(group)

    def _stretches(
        self, flagged: Flagged | None, groups: Coded, findings: Sequence[Finding]
    ) -> Iterator[Stretch]:
        """Yield them in the order in which they begin."""
        codes = groups.codes
        code_of = {name: code for code, name in enumerate(groups.names)}
        times = flagged.times if flagged else np.zeros(0)
        numbers = flagged.numbers if flagged else np.zeros(0, int)
        items = np.arange(len(codes))
        if findings:
            added = [code_of.setdefault(finding.group, len(code_of)) for finding in findings]
            codes = np.append(codes, added)
            times = np.append(times, [finding.time for finding in findings])
            numbers = np.append(numbers, [finding.row for finding in findings])
            items = numbers.argsort(kind="stable")
            codes, times, numbers = codes[items], times[items], numbers[items]
        names = list(code_of)
        order, is_start = split_at_gaps(codes, times, numbers, self.rule)
        starts = is_start.nonzero()[0]
        ends = np.append(starts[1:], len(order))
        for index in order[starts].argsort().tolist():
            places = order[starts[index] : ends[index]]
            yield Stretch(names[codes[places[0]]], items[places], times[places], numbers[places])

    def _add_stretch(
        self, stretch: Stretch, flagged: Flagged | None, all_findings: Sequence[Finding]
    ) -> None:
        """What comes after a surge, or after the longest that an incident lasts, starts another."""
        group = stretch.group
        row_count = len(flagged.numbers) if flagged else 0
        candidate = self.candidates.get(group)
        if candidate and candidate.has_ended(stretch.times[0], stretch.numbers[0], self.rule):
            self._close(group)
        earliest = stretch.times[0] - self.rule.longest_seconds / 2
        until = -np.inf
        while True:
            items = stretch.items
            findings = [all_findings[i] for i in (items[items >= row_count] - row_count).tolist()]
            if group not in self.candidates:
                is_record = items[0] < row_count
                self.candidates[group] = Candidate(
                    flagged.scopes.text(items[0]) if flagged and is_record else findings[0].scope,
                    earliest=earliest,
                    until=until,
                    members=[] if self.list_members else None,
                )
            candidate = self.candidates[group]
            room = self._room(candidate, stretch, findings)
            fitting = items[:room]
            rows = fitting[fitting < row_count]
            self._extend(candidate, flagged, rows, findings[: room - len(rows)])
            if room == len(items):
                return
            stretch = stretch.after(room)
            earliest, until = stretch.times[0], candidate.until
            self._close(group)

    def _room(self, candidate: Candidate, stretch: Stretch, findings: list[Finding]) -> int:
        """How many of the stretch's items the candidate takes. A new one takes at least one."""
        clock = self.rule.clock(stretch.times, stretch.numbers)
        room = candidate.rate.admit(clock, self.rule)
        starts = [candidate.start, candidate.rate.start]
        for finding in filter(candidate.is_dated_by, findings):
            starts.append(max(finding.since, candidate.earliest))
        start = min(time for time in starts if time is not None and not math.isnan(time))
        too_late = clock >= start + self.rule.longest_seconds
        if too_late.any():
            room = min(room, int(too_late.argmax()))
        return room if candidate.latest_record else max(room, 1)

    def _extend(
        self,
        candidate: Candidate,
        flagged: Flagged | None,
        rows: np.ndarray,
        findings: list[Finding],
    ) -> None:
        """Add the flagged `rows` and the findings, and report if it opens or escalates."""
        was_open = candidate.opening is not None
        reported = candidate.escalation
        if flagged and len(rows):
            candidate.add_records(flagged, rows)
            if of_model := self._check_model(candidate, flagged, rows[flagged.by_model[rows]]):
                findings = [*findings, *filter(self.admits, of_model)]
                findings.sort(key=lambda finding: finding.row)
        for finding in findings:
            if was_open and candidate.escalation is not reported:
                self.report(candidate, "escalated")
                reported = candidate.escalation
            candidate.add_finding(finding)
        if candidate.opening and not was_open:
            self.report(candidate, "open")
        elif candidate.escalation is not reported:
            self.report(candidate, "escalated")

    def _check_model(
        self, candidate: Candidate, flagged: Flagged, rows: np.ndarray
    ) -> list[Finding]:
        """The model is one more check. It fires once it has flagged enough records by itself, and
        again when as many in a row are of a new class.
        """
        least = self.rule.least_records
        if not least or not len(rows):
            return []
        findings = []
        lacking = least - (candidate.by_model - len(rows))
        if 0 < lacking <= len(rows):
            findings.append(_model_finding(candidate, flagged, rows[lacking - 1]))
        labels = flagged.labels[rows]
        for place in candidate.streak.changes(labels, least):
            label = labels.text(place)
            finding = _model_finding(candidate, flagged, rows[place])
            findings.append(finding._replace(classes=(label,), method=label))
        return findings

    def _close(self, group: str) -> None:
        candidate = self.candidates.pop(group)
        if candidate.opening:
            self.report(candidate, "closed")
            return
        candidate.findings = {
            key: finding
            for key, finding in candidate.findings.items()
            if not self._assigner.has_claimed(finding, candidate.end, candidate.latest_record)
        }
        if candidate.findings:
            self.report(candidate, "notice")


def _model_finding(candidate: Candidate, flagged: Flagged, row: int) -> Finding:
    return Finding(
        row=int(flagged.numbers[row]),
        subject=flagged.subjects.text(row),
        checks=(MODEL,),
        strong=True,
        classes=(),
        time=float(flagged.times[row]),
        since=candidate.start,
        scope=candidate.scope,
        line=int(flagged.lines[row]),
    )
