"""The latest records of a stream, from which those around each incident are handed on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.incidents import Incident
from roadsentry.detection.runs import Run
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
    run: Run
    tracker: Tracker
    records: pl.DataFrame
    numbers: np.ndarray
    flagged: np.ndarray
    features: np.ndarray
    is_first: bool
    is_last: bool
    lacks_start: bool


Listener = Callable[[Excerpt], None]


class Held(NamedTuple):
    """`features` has a row for each of the numbers in `flagged`."""

    records: pl.DataFrame
    numbers: np.ndarray
    flagged: np.ndarray
    features: np.ndarray


@dataclass
class Waiting:
    """An incident whose records are still to come. `next` counts records of the whole stream."""

    incident: Incident
    run: Run
    next: int | None = None


class Recorder:
    tracker: Tracker  # that of the watch which it is given to

    def __init__(
        self, rule: IncidentRule, listeners: Sequence[Listener], margin: float = MARGIN_SECONDS
    ) -> None:
        self.rule, self.listeners, self.margin = rule, listeners, margin
        self._chunks: list[Held] = []
        self._bytes, self._dropped = 0.0, 0
        self._waiting: dict[str, Waiting] = {}
        self._clock = self._highest = self._lowest = np.zeros(0)
        self._dropped_until = -np.inf

    def note(self, incident: Incident, run: Run) -> None:
        self._waiting.setdefault(run.id, Waiting(incident, run)).incident = incident

    def add(self, chunk: Held, time_of: Callable[[str], float]) -> None:
        """After the incidents among its records have been noted. `time_of` gives a scope's now."""
        self._chunks.append(chunk)
        self._bytes += chunk.records.estimated_size() + chunk.features.nbytes
        for waiting in list(self._waiting.values()):
            if waiting.incident.status != "open":
                now = time_of(waiting.run.scope)
                low, high = self._window(waiting.run)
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
        del self._waiting[waiting.run.id]
        if self._chunks:  # a storm of error frames may be all that there is
            self._hand_on(waiting)

    def _window(self, run: Run) -> tuple[float, float]:
        """On the rule's clock, which counts records where there are no times."""
        numbers = [f.row for f in run.findings.values()] + [run.first_record or run.latest_record]
        ends = self.rule.clock(
            np.array([run.start, run.end]), np.array([min(numbers), run.latest_record])
        )
        return ends.min() - self.margin, ends.max() + self.margin

    def _hand_on(self, waiting: Waiting) -> None:
        held, run, (low, high) = self._joined(), waiting.run, self._window(waiting.run)
        start = max(int(self._highest.searchsorted(low)), (waiting.next or 0) - self._dropped)
        clock = self._clock[start : self._lowest.searchsorted(high, "right")]
        rows = start + np.flatnonzero((low <= clock) & (clock <= high))
        own = np.concatenate([np.zeros(0, int), *(run.members or ())])
        # Where the clock starts again, another stretch of the stream has the same times.
        stretches = np.cumsum(np.diff(rows, prepend=rows[:1]) > self.rule.quiet_records)
        anchors = np.isin(held.numbers[rows], np.append(own, run.latest_record))
        rows = rows[np.isin(stretches, stretches[anchors])] if anchors.any() else rows
        if not len(rows):
            return
        flagged, is_first = np.isin(held.numbers[rows], own), waiting.next is None
        features = held.features[np.isin(held.flagged, held.numbers[rows[flagged]])]
        excerpt = Excerpt(
            incident=waiting.incident,
            run=run,
            tracker=self.tracker,
            records=held.records[rows],
            numbers=held.numbers[rows],
            flagged=flagged,
            features=features,
            is_first=is_first,
            is_last=run.id not in self._waiting,
            lacks_start=is_first and rows[0] == 0 and low <= self._dropped_until,
        )
        waiting.next = self._dropped + int(rows[-1]) + 1
        for listener in self.listeners:
            listener(excerpt)

    def _joined(self) -> Held:
        if len(self._chunks) > 1 or len(self._clock) != len(self._chunks[0].numbers):
            records, *arrays = zip(*self._chunks, strict=True)
            whole = pl.concat(records, how="diagonal_relaxed", rechunk=True)
            self._chunks = [held := Held(whole, *map(np.concatenate, arrays))]
            self._clock = self.rule.clock(whole["time"].to_numpy(), held.numbers)
            self._highest = np.maximum.accumulate(self._clock)
            self._lowest = np.minimum.accumulate(self._clock[::-1])[::-1].copy()
        return self._chunks[0]

    def _drop_oldest(self) -> None:
        held = self._joined()
        count = int(len(held.numbers) * (1 - KEPT_BYTES / self._bytes))
        for waiting in self._waiting.values():
            if self._window(waiting.run)[0] <= self._highest[count]:
                self._hand_on(waiting)
        kept = np.isin(held.flagged, held.numbers[count:])
        self._chunks = [
            Held(
                held.records[count:], held.numbers[count:], held.flagged[kept], held.features[kept]
            )
        ]
        self._dropped_until = self._clock[count]
        self._bytes, self._dropped = KEPT_BYTES, self._dropped + count
