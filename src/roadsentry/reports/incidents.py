"""The analyst's page: the incidents of one run of `detect`, each with its evidence."""

import html
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from plotly.offline import get_plotlyjs

from roadsentry.detection.detector import Detector
from roadsentry.detection.explaining import explain
from roadsentry.detection.incidents import DATES, Incident, clock, strongest_first
from roadsentry.detection.recorder import Excerpt
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.evidence import IncidentContext, Plot, Series, Table, spread
from roadsentry.reading.recordings import Recording, caveat
from roadsentry.reports.page import write_page

# The first so many incidents and notices get so many points in a series, and rows in a table.
DETAIL = ((50, 1200, 18), (2000, 80, 6))
LISTED = DETAIL[-1][0]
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
        """So that a timeline spans its whole recording."""
        if recording.name not in self.spans:
            facts = {"simulated": recording.simulated, "injected": recording.injected}
            self.origin |= {key: True for key, holds in facts.items() if holds}
        times = records["time"].drop_nulls().to_numpy()
        ends = self.spans.setdefault(recording.name, []) + (
            [times.min(), times.max()] if len(times) else []
        )
        self.spans[recording.name] = [min(ends), max(ends)] if ends else []

    def __call__(self, excerpt: Excerpt) -> None:
        detail = next((own for own in DETAIL if len(self.evidence) < own[0]), None)
        if not (excerpt.is_first and detail):
            return
        case = self._case(excerpt, rows=detail[2])
        exhibits = excerpt.tracker.show(case)
        plots = [self._plot(own, case, detail[1]) for own in exhibits if isinstance(own, Plot)]
        self.evidence[excerpt.incident.file, excerpt.incident.id] = {
            "plots": plots,
            "tables": [own for own in exhibits if isinstance(own, Table)],
            "flagged": int(case.flagged.sum()),
        }

    def write(self, path: Path, incidents: Sequence[Incident], summary: Summary) -> None:
        alerts = [incident.as_json() for incident in incidents]
        entries = sorted([*alerts[:LISTED], *summary.notices], key=_order)
        by_file: dict[str, list[dict[str, Any]]] = {}
        for number, entry in enumerate(entries):
            by_file.setdefault(entry["file"], []).append(entry | {"number": number})
        busiest = sorted(by_file, key=lambda file: -len(by_file[file]))[:SOURCES_DRAWN]
        write_page(
            *(path, "incidents.html"),
            detector=self.detector,
            noun=get_domain(self.detector.domain).noun,
            summary=summary,
            caveat=caveat(self.origin),
            total=len(incidents),
            listed=min(len(incidents), LISTED),
            files=len(by_file),
            classes=Counter(incident.label for incident in incidents).most_common(),
            timelines=[self._timeline(file, by_file[file]) for file in sorted(busiest)],
            entries=[(own, self.evidence.get((own["file"], own["id"]))) for own in entries],
            maps=self.maps,
            plotly=get_plotlyjs(),
            clock=clock,
        )

    def _case(self, excerpt: Excerpt, rows: int) -> IncidentContext:
        incident, records, run = excerpt.incident, excerpt.records, excerpt.run
        if timed := incident.start is not None and not records["time"].has_nulls():
            x = records["time"].to_numpy() - run.start
            span = 0.0, abs(run.end - run.start)
        else:
            x = records["line"].to_numpy().astype(float)
            span = run.first_line or 0, run.last_line or 0
        findings = [finding for finding in strongest_first(run) if finding.cause]
        given = records, excerpt.flagged, excerpt.features, findings
        return IncidentContext(*given, x, timed, span, partial(explain, self.detector), rows)

    def _plot(self, plot: Plot, case: IncidentContext, points: int) -> dict[str, Any]:
        series = []
        for own in filter(lambda own: len(own.x), plot.series):
            if own.style == "map":
                self.maps[own.name] = self.maps.get(own.name) or _as_json(
                    own, np.arange(len(own.x))
                )
                series.append({"map": own.name})
            else:
                every = np.arange(len(own.x))
                series.append(
                    _as_json(own, spread(every, points) if plot.is_map else _outline(own, points))
                )
        return {
            "title": plot.title,
            "x": "metres" if plot.is_map else "Seconds since it began" if case.timed else "Line",
            "y": escape(plot.unit),
            "series": series,
            "band": plot.band,
            "span": None if plot.is_map else case.span,
        }

    def _timeline(self, file: str, entries: list[dict[str, Any]]) -> dict[str, Any]:
        """Along time where every incident has one, and else along the file's lines."""
        title, origin, unit, keys, span = "Line", 0.0, 1, ("first_line", "last_line"), []
        if all(entry["start"] is not None for entry in entries):
            keys, span = ("start", "end"), self.spans.get(file) or [e["start"] for e in entries]
            origin = min(span) // 1 if DATES[0] < min(span) < DATES[1] else 0
            units = ("Hours", 3600), ("Minutes", 60)
            title, unit = next((u for u in units if np.ptp(span) > 10 * u[1]), ("Seconds", 1))
            title += f" after {clock(origin)}" if origin else " on the recording's clock"
        lanes: dict[str, list[Any]] = {}
        for entry in entries:
            start = entry[keys[0]] or 0
            ends = [round((end - origin) / unit, 6) for end in (start, entry[keys[1]] or start)]
            lane = "notices" if entry["status"] == "notice" else escape(entry["class"])
            lanes.setdefault(lane, []).append(
                [*ends, entry["number"], escape(entry["reason"][:90])]
            )
        span = [(end - origin) / unit for end in span]
        return {"title": file, "x": title, "lanes": list(lanes.items()), "span": span}


def escape(text: str) -> str:
    """Plotly reads tags in its texts, and formulas between dollar signs."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _order(entry: dict[str, Any]) -> tuple[str, float, int]:
    return entry["file"], entry["start"] or 0, entry["first_line"] or 0


def _outline(series: Series, points: int) -> np.ndarray:
    """The rows of the lowest and the highest value in each stretch, so that no spike is lost."""
    if (count := len(series.y)) <= points:
        return np.arange(count)
    size = -(-count // (points // 2))
    values = np.pad(np.nan_to_num(series.y), (0, -count % size), "edge").reshape(-1, size)
    starts = np.arange(len(values)) * size
    return np.unique(
        np.r_[0, starts + values.argmin(axis=1), starts + values.argmax(axis=1), count - 1]
    )


def _as_json(series: Series, rows: np.ndarray) -> dict[str, Any]:
    x, y = (
        [value if math.isfinite(value) else None for value in own[rows].round(digits).tolist()]
        for own, digits in ((series.x, 5), (series.y, 3))
    )
    return {"name": escape(series.name), "style": series.style, "x": x, "y": y}
