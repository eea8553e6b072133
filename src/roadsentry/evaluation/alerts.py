"""False incidents and notices, counted from the alerts that `detect` itself would raise."""

from collections.abc import Iterable

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.watch import Watch
from roadsentry.domains.contract import CHUNK_RECORDS, IncidentRule
from roadsentry.reading.recordings import NORMAL


def is_false(incident: Incident, attacks: pl.DataFrame, rule: IncidentRule) -> bool:
    """Whether none of its recording's `attacks` (by `record` and `time`) is in it or just before.

    A check may only fire once an attack is over, as when a silenced id comes back.
    """
    if incident.start is None or incident.end is None:
        opened = incident.opened_record or 0
        first, last = min(incident.first_record or opened, opened), incident.last_record or opened
        during = pl.col("record").is_between(first - rule.quiet_records, max(last, opened))
    else:
        during = pl.col("time").is_between(incident.start - rule.quiet_seconds, incident.end)
    return attacks.filter(during).is_empty()


def count_false_alerts(
    detector: Detector, recordings: Iterable[pl.DataFrame], scored: pl.Expr
) -> tuple[int, int]:
    """The false incidents that open on `scored` records, and the notices that begin on them."""
    incidents = notices = 0
    for recording in recordings:
        counts = recording.select(scored).to_series()
        if not counts.any():
            continue
        alerts: list[Incident] = []
        watch = Watch(detector, "", alerts.append)
        for chunk in recording.iter_slices(CHUNK_RECORDS):
            watch.judge(chunk)
        summary = watch.finish()
        attacks = recording.select("time", "label").with_row_index("record", 1)
        attacks = attacks.filter(pl.col("label") != NORMAL)
        incidents += sum(
            counts[alert.opened_record - 1] and is_false(alert, attacks, watch.rule)
            for alert in alerts
            if alert.status == "closed" and alert.opened_record
        )
        notices += sum(counts[notice["opened_record"] - 1] for notice in summary.notices)
    return incidents, notices
