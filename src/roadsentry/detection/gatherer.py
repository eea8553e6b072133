"""The runs of one stream, from their first record to their report. Only a finding opens one."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from roadsentry.detection.attribution import Attribution
from roadsentry.detection.flagged import Coded, Flagged, find_runs
from roadsentry.detection.runs import Run
from roadsentry.domains.contracts.findings import MODEL, Finding
from roadsentry.domains.contracts.grouping import IncidentRule

# For more, one gather of all records costs less than one for each run.
MANY_GROUPS = 20


class Piece(NamedTuple):
    """An unbroken stretch of one group. An item is a flagged row, or past those, a finding."""

    group: str
    items: np.ndarray
    times: np.ndarray
    numbers: np.ndarray

    def cut(self, start: int | None = None, stop: int | None = None) -> "Piece":
        return Piece(self.group, *(own[start:stop] for own in self[1:]))


class Gatherer:
    """Keeps the runs that are still going, and reports each as `open`, `closed` or a `notice`.

    An open one is reported as `joined` whenever it gains a victim or a method. The model's own
    finding counts only if the caller `hears` it.
    """

    def __init__(
        self,
        rule: IncidentRule,
        report: Callable[[Run, str], None],
        list_members: bool = False,
        hears: Callable[[Finding], bool] = lambda finding: True,
    ) -> None:
        self.rule, self.report, self.list_members, self.hears = rule, report, list_members, hears
        self.runs: dict[str, Run] = {}
        self._attribution = Attribution(rule)

    def add(self, flagged: Flagged | None, findings: Sequence[Finding] = ()) -> None:
        """Each finding's `row` is the number of its record, and they are in that order."""
        if not (flagged or findings):
            return
        groups, findings = self._attribution.assign(flagged, findings)
        if flagged and len(groups.names) > MANY_GROUPS:
            flagged = flagged.by_group(groups)
        for piece in self._pieces(flagged, groups, findings):
            self._extend(piece, flagged, findings)

    def close(self, time_of: Callable[[str], float], record: int) -> None:
        """Close the runs that have been quiet for too long, each by its own scope's clock."""
        rule = self.rule
        for group, run in list(self.runs.items()):
            time = time_of(run.scope)
            seconds, records = time - run.end, record - run.latest_record
            # An old time alone is no clock step: Zeek logs a long connection when it ends.
            stepped = not seconds >= -rule.quiet_seconds and records > rule.quiet_records
            if (seconds > rule.quiet_seconds and time > run.until) or stepped:
                self._close(group)

    def close_all(self, quiet_seconds: float = np.inf) -> None:
        for group, run in list(self.runs.items()):
            if not run.end + quiet_seconds < run.until:
                self._close(group)

    def _pieces(
        self, flagged: Flagged | None, groups: Coded, findings: Sequence[Finding]
    ) -> Iterator[Piece]:
        codes, names = groups.codes, {name: code for code, name in enumerate(groups.names)}
        times, numbers = (flagged.times, flagged.numbers) if flagged else (np.zeros(0), codes)
        items = np.arange(len(codes) + len(findings))
        if findings:
            codes = np.append(codes, [names.setdefault(f.group, len(names)) for f in findings])
            times = np.append(times, [finding.time for finding in findings])
            numbers = np.append(numbers, [finding.row for finding in findings])
            items = numbers.argsort(kind="stable")
            codes, times, numbers = codes[items], times[items], numbers[items]
        order, starts = find_runs(codes, times, numbers, self.rule)
        firsts, by_code = starts.nonzero()[0], list(names)
        ends, owners = np.append(firsts[1:], len(order)), codes[order[firsts]]
        for piece in order[firsts].argsort().tolist():
            own = order[firsts[piece] : ends[piece]]
            yield Piece(by_code[owners[piece]], items[own], times[own], numbers[own])

    def _extend(self, piece: Piece, flagged: Flagged | None, findings: Sequence[Finding]) -> None:
        """What comes after a surge, or after the longest that an incident lasts, starts another."""
        count = len(flagged.numbers) if flagged else 0
        run = self.runs.get(piece.group)
        if run and run.has_ended(piece.times[0], piece.numbers[0], self.rule):
            self._close(piece.group)
        earliest, until = piece.times[0] - self.rule.longest_seconds / 2, -np.inf
        while True:
            found = [
                findings[item] for item in (piece.items[piece.items >= count] - count).tolist()
            ]
            if piece.group not in self.runs:
                scope = (
                    found[0].scope if piece.items[0] >= count else _scope(flagged, piece.items[0])
                )
                members: list[np.ndarray] | None = [] if self.list_members else None
                self.runs[piece.group] = Run(scope, earliest=earliest, until=until, members=members)
            run = self.runs[piece.group]
            room = max(self._room(run, piece, found), not run.latest_record)  # a new one takes one
            rows = (own := piece.items[:room])[own < count]
            self._fill(run, flagged, rows, found[: room - len(rows)])
            if room == len(piece.items):
                return
            piece = piece.cut(room)
            earliest, until = piece.times[0], run.until
            self._close(piece.group)

    def _room(self, run: Run, piece: Piece, found: list[Finding]) -> int:
        clock = self.rule.clock(piece.times, piece.numbers)
        room = run.rate.admit(clock, self.rule)
        began = (max(own.since, run.earliest) for own in found if run.is_dated_by(own))
        starts = [run.start, run.rate.start, *began]
        start = min(time for time in starts if time is not None and not math.isnan(time))
        too_late = clock >= start + self.rule.longest_seconds
        return min(room, int(too_late.argmax())) if too_late.any() else room

    def _fill(
        self, run: Run, flagged: Flagged | None, rows: np.ndarray, findings: list[Finding]
    ) -> None:
        was_open, news = run.opening is not None, run.news
        if flagged and len(rows):
            run.add(flagged, rows)
            if of_model := self._check_model(run, flagged, rows[flagged.by_model[rows]]):
                findings = sorted([*findings, *filter(self.hears, of_model)], key=lambda f: f.row)
        for finding in findings:
            if was_open and run.news is not news:
                self.report(run, "joined")
                news = run.news
            run.note(finding)
        if run.opening and not was_open:
            self.report(run, "open")
        elif run.news is not news:
            self.report(run, "joined")

    def _check_model(self, run: Run, flagged: Flagged, rows: np.ndarray) -> list[Finding]:
        """The model is one more check. It fires once it has flagged enough records by itself, and
        again when as many in a row are of a new class.
        """
        if not ((least := self.rule.least_records) and len(rows)):
            return []
        lacking, findings = least - (run.by_model - len(rows)), []
        if 0 < lacking <= len(rows):
            findings.append(_of_model(run, flagged, rows[lacking - 1]))
        labels = flagged.labels[rows]
        for place in run.streak.changes(labels, least):
            label, finding = labels.names[labels.codes[place]], _of_model(run, flagged, rows[place])
            findings.append(finding._replace(classes=(label,), method=label))
        return findings

    def _close(self, group: str) -> None:
        run = self.runs.pop(group)
        if run.opening:
            self.report(run, "closed")
            return
        run.findings = {
            kind: finding
            for kind, finding in run.findings.items()
            if not self._attribution.has_claimed(finding, run.end, run.latest_record)
        }
        if run.findings:
            self.report(run, "notice")


def _scope(flagged: Flagged | None, row: int) -> str:
    assert flagged
    return flagged.scopes.names[flagged.scopes.codes[row]]


def _of_model(run: Run, flagged: Flagged, row: int) -> Finding:
    return Finding(
        row=int(flagged.numbers[row]),
        subject=flagged.subjects.names[flagged.subjects.codes[row]],
        checks=(MODEL,),
        strong=True,
        classes=(),
        time=float(flagged.times[row]),
        since=run.start,
        scope=run.scope,
        line=int(flagged.lines[row]),
    )
