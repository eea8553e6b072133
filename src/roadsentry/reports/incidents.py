"""The analyst's page: the incidents of one run of `detect`, each with its evidence."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.explaining import explain
from roadsentry.detection.incidents import DATES, Incident, clock, strongest_first
from roadsentry.detection.recorder import Excerpt
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.evidence import IncidentContext, Plot, Series, Table, spread
from roadsentry.reading.recordings import Recording, caveat
from roadsentry.reports.charts import escape
from roadsentry.reports.page import write_page


class Detail(NamedTuple):
    """The `first` so many incidents and notices get so many `points` in a series, and `rows`."""

    first: int
    points: int
    rows: int


# Later incidents get less, so that a page with thousands stays small.
DETAILS = (Detail(first=50, points=1200, rows=18), Detail(first=2000, points=80, rows=6))
LISTED = DETAILS[-1].first
SOURCES_DRAWN = 30


@dataclass
class IncidentPage:
    """It gathers evidence while recordings are watched, as a listener of their recorder."""

    detector: Detector
    evidence: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    maps: dict[str, dict[str, Any]] = field(default_factory=dict)
    spans: dict[str, list[float]] = field(default_factory=dict)
    origin: dict[str, bool] = field(default_factory=dict)

    def cover(self, recording: Recording, records: pl.DataFrame) -> None:
        """Note the times of these records, so that a timeline spans its whole recording."""
        if recording.name not in self.spans:
            self.spans[recording.name] = []
            if recording.simulated:
                self.origin["simulated"] = True
            if recording.injected:
                self.origin["injected"] = True
        times = records["time"].drop_nulls().to_numpy()
        if len(times):
            ends = [*self.spans[recording.name], times.min(), times.max()]
            self.spans[recording.name] = [min(ends), max(ends)]

    def __call__(self, excerpt: Excerpt) -> None:
        if not excerpt.is_first or len(self.evidence) >= LISTED:
            return
        detail = next(detail for detail in DETAILS if len(self.evidence) < detail.first)
        context = self._context(excerpt, detail.rows)
        figures = excerpt.tracker.show(context)
        plots = [figure for figure in figures if isinstance(figure, Plot)]
        self.evidence[excerpt.incident.file, excerpt.incident.id] = {
            "plots": [self._plot(plot, context, detail.points) for plot in plots],
            "tables": [figure for figure in figures if isinstance(figure, Table)],
            "flagged": int(context.flagged.sum()),
        }

    def write(self, path: Path, incidents: Sequence[Incident], summary: Summary) -> None:
        alerts = [incident.as_json() for incident in incidents]
        entries = sorted([*alerts[:LISTED], *summary.notices], key=_order)
        by_file: dict[str, list[dict[str, Any]]] = {}
        for number, entry in enumerate(entries):
            by_file.setdefault(entry["file"], []).append(entry | {"number": number})
        busiest = sorted(by_file, key=lambda file: -len(by_file[file]))[:SOURCES_DRAWN]
        write_page(
            path,
            "incidents.html",
            detector=self.detector,
            noun=get_domain(self.detector.domain).noun,
            summary=summary,
            caveat=caveat(self.origin),
            total=len(incidents),
            listed=min(len(incidents), LISTED),
            files=len(by_file),
            classes=Counter(incident.label for incident in incidents).most_common(),
            timelines=[
                _timeline(file, by_file[file], self.spans.get(file, [])) for file in sorted(busiest)
            ],
            entries=[(entry, self.evidence.get((entry["file"], entry["id"]))) for entry in entries],
            maps=self.maps,
            clock=clock,
        )

    def _context(self, excerpt: Excerpt, rows: int) -> IncidentContext:
        records, opened = excerpt.records, excerpt.candidate
        timed = excerpt.incident.start is not None and not records["time"].has_nulls()
        if timed:
            x = records["time"].to_numpy() - opened.start
            span = 0.0, abs(opened.end - opened.start)
        else:
            x = records["line"].to_numpy().astype(float)
            span = opened.first_line or 0, opened.last_line or 0
        return IncidentContext(
            records=records,
            flagged=excerpt.flagged,
            features=excerpt.features,
            findings=[finding for finding in strongest_first(opened) if finding.cause],
            x=x,
            timed=timed,
            span=span,
            explain=partial(explain, self.detector),
            rows=rows,
        )

    def _plot(self, plot: Plot, context: IncidentContext, points: int) -> dict[str, Any]:
        along = "Seconds since it began" if context.timed else "Line"
        return {
            "title": plot.title,
            "x": "metres" if plot.is_map else along,
            "y": escape(plot.unit),
            "series": [
                self._series(series, plot, points) for series in plot.series if len(series.x)
            ],
            "band": plot.band,
            "span": None if plot.is_map else context.span,
        }

    def _series(self, series: Series, plot: Plot, points: int) -> dict[str, Any]:
        """A map is the same for every incident, so the page holds it once and plots name it."""
        every_row = np.arange(len(series.x))
        if series.style == "map":
            if series.name not in self.maps:
                self.maps[series.name] = _as_json(series, every_row)
            return {"map": series.name}
        rows = spread(every_row, points) if plot.is_map else _outline(series, points)
        return _as_json(series, rows)


class TimelineAxis(NamedTuple):
    """It counts from `origin`, in steps of `unit`."""

    title: str
    origin: float = 0
    unit: float = 1

    def position(self, value: float) -> float:
        return round((value - self.origin) / self.unit, 6)


def _timeline(file: str, entries: list[dict[str, Any]], span: list[float]) -> dict[str, Any]:
    """It runs along time where every incident has one, and else along the file's lines."""
    if all(entry["start"] is not None for entry in entries):
        start_key, end_key = "start", "end"
        span = span or [entry["start"] for entry in entries]
        axis = _time_axis(span)
    else:
        start_key, end_key = "first_line", "last_line"
        span = []
        axis = TimelineAxis("Line")
    lanes: dict[str, list[dict[str, Any]]] = {}
    for entry in entries:
        start = entry[start_key] or 0
        lane = "notices" if entry["status"] == "notice" else escape(entry["class"])
        lanes.setdefault(lane, []).append(
            {
                "start": axis.position(start),
                "end": axis.position(entry[end_key] or start),
                "number": entry["number"],
                "reason": escape(entry["reason"][:90]),
            }
        )
    span = list(map(axis.position, span))
    return {"title": file, "x": axis.title, "lanes": list(lanes.items()), "span": span}


def _time_axis(times: list[float]) -> TimelineAxis:
    origin = min(times) // 1 if DATES[0] < min(times) < DATES[1] else 0
    since = f"after {clock(origin)}" if origin else "on the recording's clock"
    for name, seconds in ("Hours", 3600), ("Minutes", 60):
        if np.ptp(times) > 10 * seconds:
            return TimelineAxis(f"{name} {since}", origin, seconds)
    return TimelineAxis(f"Seconds {since}", origin)


def _order(entry: dict[str, Any]) -> tuple[str, float, int]:
    return entry["file"], entry["start"] or 0, entry["first_line"] or 0


def _outline(series: Series, points: int) -> np.ndarray:
    """The rows of the lowest and the highest value in each stretch, so that no spike is lost."""
    count = len(series.y)
    if count <= points:
        return np.arange(count)
    size = math.ceil(count / (points // 2))
    values = np.pad(np.nan_to_num(series.y), (0, -count % size), "edge").reshape(-1, size)
    starts = np.arange(len(values)) * size
    return np.unique(
        np.r_[0, starts + values.argmin(axis=1), starts + values.argmax(axis=1), count - 1]
    )


def _as_json(series: Series, rows: np.ndarray) -> dict[str, Any]:
    return {
        "name": escape(series.name),
        "style": series.style,
        "x": _finite(series.x[rows].round(5)),
        "y": _finite(series.y[rows].round(3)),
    }


def _finite(values: np.ndarray) -> list[float | None]:
    """JSON has no NaN, and null breaks a line in Plotly."""
    return [value if math.isfinite(value) else None for value in values.tolist()]
