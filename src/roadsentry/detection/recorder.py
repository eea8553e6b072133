"""The latest records of a stream, from which those around each incident are handed on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.candidates import Candidate
from roadsentry.detection.incidents import Incident
from roadsentry.domains.contracts.grouping import IncidentRule
from roadsentry.domains.contracts.tracker import Tracker

MARGIN_SECONDS = 5.0
# Between once and twice this much is held: over a minute of the busiest bus.
KEPT_BYTES = 32 << 20
MOST_CHUNKS = 1000  # a live source's tiny chunks are joined after so many


class Excerpt(NamedTuple):
    """Records around an incident. One that outlasts what is held comes in several excerpts.

    `features` are those of the `flagged` records, which are the incident's own. `lacks_start` says
    that earlier records belong to it and were no longer held.
    """

    incident: Incident
    candidate: Candidate
    tracker: Tracker
    records: pl.DataFrame
    numbers: np.ndarray
    flagged: np.ndarray
    features: np.ndarray
    is_first: bool
    is_last: bool
    lacks_start: bool


Listener = Callable[[Excerpt], None]


class HeldRecords(NamedTuple):
    """`features` has a row for each of the numbers in `flagged`."""

    records: pl.DataFrame
    numbers: np.ndarray
    flagged: np.ndarray
    features: np.ndarray


@dataclass
class Waiting:
    """An incident whose records are still to come. `next` counts records of the whole stream."""

    incident: Incident
    candidate: Candidate
    next: int | None = None


class Recorder:
    """Gives the `listeners` each incident's records, with a `margin` of seconds on each side."""

    def __init__(
        self, rule: IncidentRule, tracker: Tracker, listeners: Sequence[Listener], margin: float
    ) -> None:
        self.rule = rule
        self.tracker = tracker
        self.listeners = listeners
        self.margin = margin
        self._chunks: list[HeldRecords] = []
        self._bytes = 0.0
        self._dropped = 0  # how many records are no longer held
        self._waiting: dict[str, Waiting] = {}
        # Each held record's time, the highest up to it, and the lowest from it on. The last two are
        # sorted even where the clock steps back, so they can be searched.
        self._clock = self._highest = self._lowest = np.zeros(0)
        self._dropped_until = -np.inf

    def note(self, incident: Incident, candidate: Candidate) -> None:
        self._waiting.setdefault(candidate.id, Waiting(incident, candidate)).incident = incident

    def add(self, chunk: HeldRecords, time_of: Callable[[str], float]) -> None:
        """Call this once the chunk's incidents are noted. `time_of` gives a scope's present."""
        self._chunks.append(chunk)
        self._bytes += chunk.records.estimated_size() + chunk.features.nbytes
        for waiting in list(self._waiting.values()):
            if waiting.incident.status != "open":
                now = time_of(waiting.candidate.scope)
                low, high = self._window(waiting.candidate)
                if not low <= self.rule.clock(np.array(now), chunk.numbers[-1]) <= high:
                    self._finish(waiting)
        if self._bytes > 2 * KEPT_BYTES:
            self._drop_oldest()
        elif len(self._chunks) > MOST_CHUNKS:
            self._joined()

    def rest(self, seconds: float) -> None:
        for waiting in list(self._waiting.values()):
            if seconds > self.margin and waiting.incident.status != "open":
                self._finish(waiting)

    def _finish(self, waiting: Waiting) -> None:
        del self._waiting[waiting.candidate.id]
        if self._chunks:  # a storm of error frames may be all that there is
            self._hand_on(waiting)

    def _window(self, candidate: Candidate) -> tuple[float, float]:
        """The span to hand on, on the rule's clock, which counts records where times lack."""
        numbers = [finding.row for finding in candidate.findings.values()]
        numbers.append(candidate.first_record or candidate.latest_record)
        ends = self.rule.clock(
            np.array([candidate.start, candidate.end]),
            np.array([min(numbers), candidate.latest_record]),
        )
        return ends.min() - self.margin, ends.max() + self.margin

    def _hand_on(self, waiting: Waiting) -> None:
        held = self._joined()
        candidate = waiting.candidate
        low, high = self._window(candidate)
        start = max(int(self._highest.searchsorted(low)), (waiting.next or 0) - self._dropped)
        clock = self._clock[start : self._lowest.searchsorted(high, "right")]
        rows = start + np.flatnonzero((low <= clock) & (clock <= high))
        members = np.concatenate([np.zeros(0, int), *(candidate.members or ())])
        # Where the clock starts again, another stretch of the stream has the same times.
        stretches = np.cumsum(np.diff(rows, prepend=rows[:1]) > self.rule.quiet_records)
        anchors = np.isin(held.numbers[rows], np.append(members, candidate.latest_record))
        rows = rows[np.isin(stretches, stretches[anchors])] if anchors.any() else rows
        if not len(rows):
            return
        is_first = waiting.next is None
        flagged = np.isin(held.numbers[rows], members)
        features = held.features[np.isin(held.flagged, held.numbers[rows[flagged]])]
        excerpt = Excerpt(
            incident=waiting.incident,
            candidate=candidate,
            tracker=self.tracker,
            records=held.records[rows],
            numbers=held.numbers[rows],
            flagged=flagged,
            features=features,
            is_first=is_first,
            is_last=candidate.id not in self._waiting,
            lacks_start=is_first and rows[0] == 0 and low <= self._dropped_until,
        )
        waiting.next = self._dropped + int(rows[-1]) + 1
        for listener in self.listeners:
            listener(excerpt)

    def _joined(self) -> HeldRecords:
        if len(self._chunks) > 1 or len(self._clock) != len(self._chunks[0].numbers):
            records, *arrays = zip(*self._chunks, strict=True)
            whole = pl.concat(records, how="diagonal_relaxed", rechunk=True)
            held = HeldRecords._make([whole, *map(np.concatenate, arrays)])
            self._chunks = [held]
            self._clock = self.rule.clock(whole["time"].to_numpy(), held.numbers)
            self._highest = np.maximum.accumulate(self._clock)
            self._lowest = np.minimum.accumulate(self._clock[::-1])[::-1].copy()
        return self._chunks[0]

    def _drop_oldest(self) -> None:
        held = self._joined()
        count = int(len(held.numbers) * (1 - KEPT_BYTES / self._bytes))
        for waiting in self._waiting.values():
            if self._window(waiting.candidate)[0] <= self._highest[count]:
                self._hand_on(waiting)
        kept = np.isin(held.flagged, held.numbers[count:])
        self._chunks = [
            HeldRecords(
                held.records[count:], held.numbers[count:], held.flagged[kept], held.features[kept]
            )
        ]
        self._dropped_until = self._clock[count]
        self._bytes = KEPT_BYTES
        self._dropped += count
