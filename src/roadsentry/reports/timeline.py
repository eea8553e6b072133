"""The report of one run of `detect`: its incidents along the time of each recording."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadsentry.detection.incidents import DATES, Incident
from roadsentry.reading.recordings import caveat, is_simulated
from roadsentry.reports import axes, charts
from roadsentry.reports.page import write_page
from roadsentry.reports.svg import Chart

if TYPE_CHECKING:
    from roadsentry.detection.summary import Summary

INCIDENTS_LISTED, SOURCES_DRAWN = 500, 30
WIDTH = 1120


def write_timeline(
    path: Path, about: Mapping[str, Any], incidents: Sequence[Incident], summary: "Summary"
) -> None:
    """`about` is the detector's."""
    by_source: dict[str, list[Incident]] = {}
    for incident in sorted(incidents, key=_order):
        by_source.setdefault(incident.source, []).append(incident)
    busiest = sorted(by_source, key=lambda source: -len(by_source[source]))[:SOURCES_DRAWN]
    largest = sorted(incidents, key=lambda incident: -incident.records)[:INCIDENTS_LISTED]
    write_page(
        path,
        "timeline.html",
        about=about,
        summary=summary,
        caveat=caveat({"simulated": any(map(is_simulated, by_source))}),
        total=len(incidents),
        sources=len(by_source),
        classes=Counter(incident.label for incident in incidents).most_common(),
        timelines=[_draw(source, by_source[source]) for source in sorted(busiest)],
        listed=sorted(largest, key=_order),
        clock=_clock,
    )


def _order(incident: Incident) -> tuple[str, float, int]:
    return incident.source, incident.start or 0, incident.first_record or 0


def _clock(time: float) -> str:
    if DATES[0] < time < DATES[1]:
        return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3] + " UTC"
    return f"{time:,.3f} s"


def _draw(source: str, incidents: list[Incident]) -> Chart:
    """Along time where every incident has one, and else along the records."""
    times = [
        (i.start, i.start if i.end is None else i.end) for i in incidents if i.start is not None
    ]
    if len(times) == len(incidents):
        first, last = min(map(min, times)), max(map(max, times))
        origin = first // 1 if DATES[0] < first < DATES[1] else 0
        units = ("Hours", 3600), ("Minutes", 60)
        title, unit = next((u for u in units if last - first > 10 * u[1]), ("Seconds", 1))
        title += f" after {_clock(origin)}" if origin else " on the recording's clock"
        ends = [((start - origin) / unit, (end - origin) / unit) for start, end in times]
    else:
        title, ends = (
            "Record",
            [
                (i.first_record or i.opened_record or 0, i.last_record or i.opened_record or 0)
                for i in incidents
            ],
        )
    lanes: dict[str, list[charts.Span]] = {}
    for incident, pair in zip(incidents, ends, strict=True):
        lanes.setdefault(incident.label, []).append((min(pair), max(pair), incident.reason))
    places = [end for pair in ends for end in pair]
    x = axes.linear(title, places, least_step=1 if title == "Record" else 0.01, most_ticks=14)
    return charts.spans(source, lanes, x, WIDTH)
