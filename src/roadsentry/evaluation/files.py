"""Scores of a detector on recordings, through the path that `detect` takes."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.files import open_for, watch_recordings
from roadsentry.detection.incidents import Incident
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.labels import MAX_CLASSES, to_classes
from roadsentry.errors import DataError
from roadsentry.evaluation.alerts import is_false
from roadsentry.evaluation.metrics import GROUPS
from roadsentry.evaluation.outcomes import (
    count_false_incidents,
    hourly,
    make_outcomes,
    score_outcomes,
)
from roadsentry.evaluation.scores import Evaluation
from roadsentry.reading.recordings import NORMAL, is_simulated


def evaluate_files(
    detector: Detector, paths: Iterable[Path | str], clean: bool = False, label: str | None = None
) -> Evaluation:
    """With `clean`, unlabelled records are normal. Otherwise they are counted and left out."""
    domain, summary = get_domain(detector.domain), Summary()
    recordings = open_for(detector, paths, label or detector.about.get("label"))
    options = domain.options(**detector.about.get("options", {}))
    chunks, alerts = [], list[Incident]()
    for recording, records, verdicts in watch_recordings(
        detector, recordings, alerts.append, summary
    ):
        labels = domain.relabel(records["label"], options)
        labels = labels.fill_null(NORMAL) if clean else labels
        if clean and (labels != NORMAL).any():
            raise DataError(f"{recording.name} has labelled attacks. Leave out --clean.")
        kept = labels.is_not_null() & records["problem"].is_null()
        records = records.with_columns(
            label=to_classes(labels, domain, detector.about["classes"], detector.classes),
            recording=pl.lit(recording.name, pl.Categorical),
            record=verdicts["record"],
            unit=pl.lit(0),
            injected=False,
        ).filter(kept)
        verdicts = verdicts.filter(kept)
        outcomes = make_outcomes(records, verdicts["label"], verdicts["score"].to_numpy(), domain)
        muted = pl.lit(False)
        if detector.mutes and len(records):
            muted = pl.lit(domain.subjects(records).is_in(detector.mutes).fill_null(False))
        chunks.append(outcomes.with_columns(muted=muted))
    # Stretches of the input stand in for units in the intervals.
    outcomes = pl.concat(chunks).with_columns(unit=pl.int_range(pl.len()) * GROUPS // pl.len())
    if outcomes.is_empty():
        raise DataError(
            f"{recordings[0].name} has no labels. Name their column with --label, "
            "or add --clean to count false alarms on ordinary traffic."
            + "".join(f"\n{warning}" for warning in summary.warnings)
        )
    if (count := outcomes["truth"].n_unique()) > MAX_CLASSES:
        raise DataError(
            f"{recordings[0].name} has {count:,} classes, and the limit is {MAX_CLASSES}. "
            "Name the right label column with --label."
        )
    scores = score_outcomes(outcomes, detector.classes, domain.incident_rule)
    false_incidents = summary.incidents if clean else _count_false(detector, outcomes, alerts)
    return {
        **scores,
        **hourly(false_incidents, scores["clean_hours"]),
        "incidents": summary.incidents,
        "notices": len(summary.notices),
        "muted": summary.muted,
        "unwatched": summary.unwatched,
        "unreadable": summary.unreadable,
        "unlabelled": summary.records - summary.unreadable - len(outcomes),
        "simulated": any(is_simulated(recording.name) for recording in recordings),
        "warnings": summary.warnings + summary.problems,
    }


def _count_false(detector: Detector, outcomes: pl.DataFrame, alerts: list[Incident]) -> int:
    rule = get_domain(detector.domain).incident_rule
    if not detector.profile.checks:
        return count_false_incidents(outcomes.filter(~pl.col("muted")), rule)
    attacks = outcomes.filter(pl.col("truth") != NORMAL)
    return sum(
        is_false(alert, attacks.filter(pl.col("recording") == alert.source), rule)
        for alert in alerts
        if alert.status == "closed"
    )
