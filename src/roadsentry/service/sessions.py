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
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.summary import Summary
from roadsentry.detection.watch import PROBLEMS_SHOWN, Watch
from roadsentry.errors import RoadsentryError
from roadsentry.reading.recordings import list_problems
from roadsentry.service.bodies import NAME, BodyReader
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
    reader: BodyReader
    last_request: float = field(default_factory=time.monotonic)
    pending_alerts: list[Incident] = field(default_factory=list)
    notices_sent: int = 0

    def take_alerts(self) -> list[dict[str, Any]]:
        alerts = [incident.as_json() for incident in self.pending_alerts]
        self.pending_alerts.clear()
        return alerts

    def take_notices(self) -> list[dict[str, Any]]:
        notices = self.watch.summary.notices[self.notices_sent :]
        self.notices_sent += len(notices)
        return notices


class Sessions:
    """Used from one thread. `alert` gets every source's incidents."""

    def __init__(
        self,
        champion: Champion,
        alert: Callable[[Incident], None],
        mute: Sequence[Mute] = (),
        most_sources: int = MOST_SOURCES,
    ) -> None:
        self.champion = champion
        self.alert = alert
        self.options = WatchOptions(mute=mute)
        self.most_sources = most_sources
        self.by_source: dict[str, Session] = {}
        self.verdicts = Counter[str]()
        self.incidents = Counter[str]()

    def score(self, body: bytes, media_type: str, source: str | None) -> dict[str, Any]:
        """Without a source, the request is a whole recording."""
        detector, bundle = self.champion.current
        session = self.by_source.get(source or "")
        if source and not session and len(self.by_source) >= self.most_sources:
            raise TooManySourcesError(
                f"The service watches {self.most_sources:,} sources, which is its limit. "
                "End one with DELETE /sources/NAME, or raise --most-sources."
            )
        reader = session.reader if session else BodyReader()
        records = reader.read(body, media_type, detector)
        if session is None or session.watch.detector is not detector:
            session = self._start(detector, source or NAME, reader, before=session)
        watch = session.watch
        codes, scores = watch.process(watch.judge(_lines_from(records, watch.summary.records + 1)))
        session.last_request = time.monotonic()
        if source:
            self.by_source[source] = session
        else:
            watch.finish()
            alerts = session.pending_alerts
            alerts[:] = [incident for incident in alerts if incident.status == "closed"]
        labels = np.array(detector.labels, object)[codes].tolist()
        self.verdicts.update(labels)
        sound = records.get_column("problem").null_count() == len(records)
        return {
            "bundle": bundle,
            "labels": labels,
            "scores": scores.round(6).tolist(),
            "incidents": session.take_alerts(),
            "notices": session.take_notices(),
            "problems": [] if sound else list_problems(NAME, records, PROBLEMS_SHOWN),
            "warnings": watch.warnings,
        }

    def end(self, source: str) -> dict[str, Any]:
        """Forget a source, and return its summary with the incidents that were still open."""
        session = self.by_source.pop(source)
        return {"summary": vars(session.watch.finish()), "incidents": session.take_alerts()}

    def expire(self) -> None:
        """Close the incidents of sources that are quiet, and forget those that have gone."""
        for source, session in list(self.by_source.items()):
            quiet = time.monotonic() - session.last_request
            session.watch.rest(quiet)
            if quiet > IDLE_SECONDS:
                self.end(source)

    def _start(
        self, detector: Detector, source: str, reader: BodyReader, before: Session | None
    ) -> Session:
        """Context belongs to one detector's profile, so a new detector starts afresh."""
        pending_alerts: list[Incident] = []
        summary = Summary()
        if before:
            pending_alerts, summary = before.pending_alerts, before.watch.finish()

        def alert(incident: Incident) -> None:
            pending_alerts.append(incident)
            is_new = incident.status == "open" and not incident.is_repeated
            self.incidents[incident.label] += int(is_new)
            self.alert(incident)

        watch = Watch(detector, source, alert, self.options, summary)
        session = Session(watch, reader, pending_alerts=pending_alerts)
        if before:
            session.notices_sent = before.notices_sent
            self.by_source[source] = session
        return session


def _lines_from(records: pl.DataFrame, first: int) -> pl.DataFrame:
    """Lines go on from one request to the next, since a tracker takes a jump for a hole."""
    lines = pl.Series("line", np.arange(first, first + len(records)))
    return records.clone().replace_column(records.get_column_index("line"), lines)
