"""Requests become verdicts here, in the context that each source has built up."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.mutes import Mute
from roadsentry.detection.summary import Summary
from roadsentry.detection.watch import PROBLEMS_SHOWN, Watch
from roadsentry.domains import get_domain
from roadsentry.errors import RoadsentryError
from roadsentry.reading.recordings import list_problems
from roadsentry.service.bodies import NAME, read_records
from roadsentry.service.champion import Champion

MOST_SOURCES = 256
# Longer than any domain lets an incident stay quiet.
IDLE_SECONDS = 900.0


class TooManySourcesError(RoadsentryError):
    """Every place for a source is taken."""


@dataclass
class Caller:
    """`news` holds the incidents that it has not been told of yet."""

    watch: Watch
    heard: float = field(default_factory=time.monotonic)
    news: list[Incident] = field(default_factory=list)
    noticed: int = 0


class Desk:
    """Used from one thread. `alert` gets every source's incidents."""

    def __init__(
        self,
        champion: Champion,
        alert: Callable[[Incident], None],
        mute: Sequence[Mute] = (),
        most_sources: int = MOST_SOURCES,
    ) -> None:
        self.champion, self.alert, self.mute = champion, alert, mute
        self.most_sources = most_sources
        self.callers: dict[str, Caller] = {}
        self.verdicts, self.incidents = Counter[str](), Counter[str]()

    def score(self, body: bytes, media_type: str, source: str | None) -> dict[str, Any]:
        """Without a source, the request is a whole recording."""
        detector, bundle = self.champion.current
        if source and source not in self.callers and len(self.callers) >= self.most_sources:
            raise TooManySourcesError(
                f"The service watches {self.most_sources:,} sources, which is its limit. "
                "End one with DELETE /sources/NAME, or raise --most-sources."
            )
        records = read_records(body, media_type, get_domain(detector.domain))
        caller = self.callers.get(source or "")
        if caller is None or caller.watch.detector is not detector:
            caller = self._start(detector, source or NAME, caller)
        watch, unreadable = caller.watch, caller.watch.summary.unreadable
        codes, scores = watch.judge(_lines_from(records, watch.summary.records + 1))
        caller.heard = time.monotonic()
        if source:
            self.callers[source] = caller
        else:
            watch.finish()
            caller.news[:] = [news for news in caller.news if news.status == "closed"]
        notices, caller.noticed = (
            watch.summary.notices[caller.noticed :],
            len(watch.summary.notices),
        )
        labels = np.array(detector.labels, object)[codes].tolist()
        self.verdicts.update(labels)
        sound = watch.summary.unreadable == unreadable
        return {
            "bundle": bundle,
            "labels": labels,
            "scores": scores.round(6).tolist(),
            "incidents": _tell(caller),
            "notices": notices,
            "problems": [] if sound else list_problems(NAME, records, PROBLEMS_SHOWN),
            "warnings": watch.warnings,
        }

    def end(self, source: str) -> dict[str, Any]:
        """Forget a source, and return its summary with the incidents that were still open."""
        caller = self.callers.pop(source)
        return {"summary": vars(caller.watch.finish()), "incidents": _tell(caller)}

    def tidy(self) -> None:
        """Close the incidents of sources that are quiet, and forget those that have gone."""
        for source, caller in list(self.callers.items()):
            caller.watch.rest(quiet := time.monotonic() - caller.heard)
            if quiet > IDLE_SECONDS:
                self.end(source)

    def _start(self, detector: Detector, source: str, before: Caller | None) -> Caller:
        """Context belongs to one detector's profile, so a new detector starts afresh."""
        news: list[Incident] = []
        summary = Summary()
        if before:
            news, summary = before.news, before.watch.finish()

        def alert(incident: Incident) -> None:
            news.append(incident)
            self.incidents[incident.label] += incident.status == "open"
            self.alert(incident)

        caller = Caller(Watch(detector, source, alert, self.mute, summary), news=news)
        if before:
            self.callers[source], caller.noticed = caller, before.noticed
        return caller


def _lines_from(records: pl.DataFrame, first: int) -> pl.DataFrame:
    """Lines go on from one request to the next, since a tracker takes a jump for a hole."""
    lines = pl.Series("line", np.arange(first, first + len(records)))
    return records.clone().replace_column(records.get_column_index("line"), lines)


def _tell(caller: Caller) -> list[dict[str, Any]]:
    told = [incident.as_json() for incident in caller.news]
    caller.news.clear()
    return told
