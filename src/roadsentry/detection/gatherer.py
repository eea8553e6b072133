"""The runs of one stream, from their first record to their report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from roadsentry.detection.bursts import Bursts
from roadsentry.detection.grouping import EVIDENCE_RECORDS, Flagged, Run, find_runs
from roadsentry.domains.contract import Finding, IncidentRule
from roadsentry.domains.evidence import Measurement

# For more, one gather of all records costs less than one for each run.
MANY_THREADS = 20
# A record's number and its time.
Moment = tuple[int, float]


class Gatherer:
    """Keeps the runs that are still going, and reports each as `open`, `closed` or a `notice`.

    A strong finding opens a run. So do enough records that the model flagged, if `model_alerts`.
    """

    def __init__(
        self,
        rule: IncidentRule,
        explain: Callable[[pl.DataFrame, np.ndarray], tuple[str, list[Measurement]]] | None,
        report: Callable[[Run, str], None],
        model_alerts: bool = True,
        list_members: bool = False,
    ) -> None:
        self.rule, self.explain, self.report = rule, explain, report
        self.model_alerts, self.list_members = model_alerts, list_members
        self.runs: dict[str, Run] = {}
        self._bursts = rule.burst and Bursts(rule, rule.burst)

    def add(self, flagged: Flagged | None, findings: Sequence[Finding] = ()) -> None:
        """Each finding's `row` is the number of its record, and they are in that order."""
        if not flagged:
            for finding in findings:
                self._fill(self._run_at(finding.thread, (finding.row, finding.time)), [finding])
            return
        if self._bursts:
            joined = self._bursts.join(
                flagged.threads, flagged.labels, flagged.times, flagged.numbers, flagged.newcomers
            )
            flagged = flagged._replace(threads=joined)
        if len(flagged.threads.names) > MANY_THREADS:
            flagged = flagged.by_thread()
        for thread, rows, found in self._pieces(flagged, findings):
            self._extend(thread, flagged, rows, found)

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

    def _pieces(
        self, flagged: Flagged, findings: Sequence[Finding]
    ) -> Iterator[tuple[str, np.ndarray, list[Finding]]]:
        """The chunk's unbroken stretches of one thread, each with its rows and its findings."""
        count, threads = len(flagged.numbers), {n: i for i, n in enumerate(flagged.threads.names)}
        codes, times, numbers = flagged.threads.codes, flagged.times, flagged.numbers
        items = np.arange(count + len(findings))  # the rows, and then the findings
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
        for piece in sorted(np.flatnonzero(~idle), key=lambda piece: order[firsts[piece]]):
            own = items[order[firsts[piece] : ends[piece]]]
            yield (
                names[owners[piece]],
                own[own < count],
                [findings[i] for i in own[own >= count] - count],
            )

    def _extend(
        self, thread: str, flagged: Flagged, rows: np.ndarray, findings: list[Finding]
    ) -> None:
        """What does not fit into the thread's run starts another, which is open if that was."""
        firsts = [*_moments(flagged, rows[:1]), *((f.row, f.time) for f in findings[:1])]
        run = self._run_at(thread, min(firsts, key=lambda moment: moment[0]))
        clock = self.rule.clock(flagged.times[rows], flagged.numbers[rows])
        opening: list[Moment] = []
        while len(rows) and (room := run.rate.admit(clock)) < len(rows):
            (cut,) = _moments(flagged, rows[room : room + 1])
            earlier = sum(finding.row < cut[0] for finding in findings)
            self._fill(run, findings[:earlier], opening + self._add(run, flagged, rows[:room]))
            rows, clock, findings = rows[room:], clock[room:], findings[earlier:]
            opening, until = [cut] * (run.opened_record is not None), run.until
            self._close(thread)
            run = self._run_at(thread, cut)
            run.until = until
        self._fill(run, findings, opening + self._add(run, flagged, rows))

    def _run_at(self, thread: str, moment: Moment) -> Run:
        if thread in self.runs and self.runs[thread].has_ended(moment[1], moment[0], self.rule):
            self._close(thread)
        if thread not in self.runs:
            self.runs[thread] = Run(thread, members=[] if self.list_members else None)
        return self.runs[thread]

    def _add(self, run: Run, flagged: Flagged, rows: np.ndarray) -> list[Moment]:
        """Return the record with which the model has flagged enough, if it is among these."""
        if not len(rows):
            return []
        lacking = self.rule.least_records - run.by_model
        run.add(flagged, rows)
        if not self.model_alerts or run.opened_record is not None:
            return []
        return _moments(flagged, rows[flagged.by_model[rows]][lacking - 1 : lacking])

    def _fill(self, run: Run, findings: Sequence[Finding], openings: Sequence[Moment] = ()) -> None:
        """Note the findings, and open the run at the first strong one or of `openings`."""
        for finding in findings:
            run.note(finding)
        if run.count >= EVIDENCE_RECORDS:
            self.explain_run(run)  # now, since a tracker forgets what it knew of old records
        openings = [*openings, *((f.row, f.time) for f in findings if f.strong)]
        if openings and run.opened_record is None:
            run.opened_record, run.opened = min(openings, key=lambda opening: opening[0])
            self.report(run, "open")

    def _close(self, thread: str) -> None:
        run = self.runs.pop(thread)
        if run.opened_record is not None:
            self.report(run, "closed")
        elif run.findings:
            self.report(run, "notice")

    def explain_run(self, run: Run) -> None:
        """Where a strong check has fired, its finding is the reason."""
        if any(finding.strong for finding in run.findings.values()):
            return
        if self.explain and run.reason is None and run.evidence:
            records, features = zip(*run.evidence, strict=True)
            # A caller's tables may differ in their columns and types from one to the next.
            alike = all(piece.schema == records[0].schema for piece in records[1:])
            how: Any = "vertical" if alike else "diagonal_relaxed"
            joined = pl.concat(records, how=how) if records[1:] else records[0]
            run.reason, run.measured = self.explain(joined, np.concatenate(features))


def _moments(flagged: Flagged, rows: np.ndarray) -> list[Moment]:
    return [(int(flagged.numbers[row]), float(flagged.times[row])) for row in rows]
