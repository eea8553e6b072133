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
class Session:
    """One source. `pending_alerts` are the incidents that no answer has carried yet."""

    watch: Watch
    last_request: float = field(default_factory=time.monotonic)
    pending_alerts: list[Incident] = field(default_factory=list)
    notices_sent: int = 0


class Sessions:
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
        self.by_source: dict[str, Session] = {}
        self.verdicts, self.incidents = Counter[str](), Counter[str]()

    def score(self, body: bytes, media_type: str, source: str | None) -> dict[str, Any]:
        """Without a source, the request is a whole recording."""
        detector, bundle = self.champion.current
        if source and source not in self.by_source and len(self.by_source) >= self.most_sources:
            raise TooManySourcesError(
                f"The service watches {self.most_sources:,} sources, which is its limit. "
                "End one with DELETE /sources/NAME, or raise --most-sources."
            )
        records = read_records(body, media_type, detector)
        session = self.by_source.get(source or "")
        if session is None or session.watch.detector is not detector:
            session = self._start(detector, source or NAME, session)
        watch, unreadable = session.watch, session.watch.summary.unreadable
        codes, scores = watch.take(watch.judge(_lines_from(records, watch.summary.records + 1)))
        session.last_request = time.monotonic()
        if source:
            self.by_source[source] = session
        else:
            watch.finish()
            session.pending_alerts[:] = [i for i in session.pending_alerts if i.status == "closed"]
        notices, session.notices_sent = (
            watch.summary.notices[session.notices_sent :],
            len(watch.summary.notices),
        )
        labels = np.array(detector.labels, object)[codes].tolist()
        self.verdicts.update(labels)
        sound = watch.summary.unreadable == unreadable
        return {
            "bundle": bundle,
            "labels": labels,
            "scores": scores.round(6).tolist(),
            "incidents": _take_alerts(session),
            "notices": notices,
            "problems": [] if sound else list_problems(NAME, records, PROBLEMS_SHOWN),
            "warnings": watch.warnings,
        }

    def end(self, source: str) -> dict[str, Any]:
        """Forget a source, and return its summary with the incidents that were still open."""
        session = self.by_source.pop(source)
        return {"summary": vars(session.watch.finish()), "incidents": _take_alerts(session)}

    def expire(self) -> None:
        """Close the incidents of sources that are quiet, and forget those that have gone."""
        for source, session in list(self.by_source.items()):
            session.watch.rest(quiet := time.monotonic() - session.last_request)
            if quiet > IDLE_SECONDS:
                self.end(source)

    def _start(self, detector: Detector, source: str, before: Session | None) -> Session:
        """Context belongs to one detector's profile, so a new detector starts afresh."""
        pending_alerts: list[Incident] = []
        summary = Summary()
        if before:
            pending_alerts, summary = before.pending_alerts, before.watch.finish()

        def alert(incident: Incident) -> None:
            pending_alerts.append(incident)
            self.incidents[incident.label] += incident.status == "open" and not incident.is_repeated
            self.alert(incident)

        session = Session(
            Watch(detector, source, alert, self.mute, summary), pending_alerts=pending_alerts
        )
        if before:
            self.by_source[source], session.notices_sent = session, before.notices_sent
        return session


def _lines_from(records: pl.DataFrame, first: int) -> pl.DataFrame:
    """Lines go on from one request to the next, since a tracker takes a jump for a hole."""
    lines = pl.Series("line", np.arange(first, first + len(records)))
    return records.clone().replace_column(records.get_column_index("line"), lines)


def _take_alerts(session: Session) -> list[dict[str, Any]]:
    alerts = [incident.as_json() for incident in session.pending_alerts]
    session.pending_alerts.clear()
    return alerts
