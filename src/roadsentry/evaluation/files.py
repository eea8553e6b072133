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
from roadsentry.evaluation.alerts import attack_records, number_episodes, score_alerts
from roadsentry.evaluation.metrics import score_verdicts
from roadsentry.evaluation.outcomes import clean_hours, numbered
from roadsentry.evaluation.scores import Evaluation
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import NORMAL


def evaluate_files(
    detector: Detector,
    paths: Iterable[Path | str],
    clean: bool = False,
    given: ReadOptions | None = None,
) -> Evaluation:
    """With `clean`, unlabelled records are normal. Otherwise they are counted and left out."""
    domain, summary, alerts = get_domain(detector.domain), Summary(), list[Incident]()
    recordings = open_for(detector, paths, detector.reading(given))
    options = domain.options(**detector.about.get("options", {}))
    chunks, numbers, attacks, unreadable_attacks = [], [], [], 0
    for recording, records, verdicts in watch_recordings(
        detector, recordings, alerts.append, summary, list_members=True
    ):
        labels = domain.relabel(records["label"], options)
        labels = labels.fill_null(NORMAL) if clean else labels
        sound, silent = records["problem"].is_null(), labels.is_in(domain.silences)
        if clean and (labels.filter(sound) != NORMAL).any():
            raise DataError(f"{recording.name} has labelled attacks. Leave out --clean.")
        unreadable_attacks += int((labels.filter(~sound) != NORMAL).sum())
        if not sound.any():
            continue
        records = records.with_columns(
            label=to_classes(labels, domain, detector.about["classes"], detector.classes),
            recording=pl.lit(recording.name, pl.Categorical),
            record=verdicts["record"],
        ).filter(sound)
        numbers.append(records["record"])
        attacks.append(attack_records(records, domain))
        chunks.append(
            records.select("recording", "time", "label").with_columns(
                *verdicts.filter(sound).select("score", verdict="label"),
                silent=silent.filter(sound),
                unit=domain.units(records.drop("record"), domain.options()),
            )
        )
    outcomes = numbered(pl.concat(chunks), domain).with_columns(record=pl.concat(numbers))
    scored = outcomes.filter(pl.col("label").is_not_null(), ~pl.col("silent"))
    _check_labels(scored["label"], recordings[0].name, summary)
    # Every file counts in full here, as its incidents do, whatever it shares with another.
    hours = clean_hours(scored.with_columns(injected=False, unit="recording"))
    judged = (
        scored["label"],
        scored["verdict"],
        scored["score"].to_numpy(),
        scored["unit"].to_numpy(),
    )
    closed, rule = [alert for alert in alerts if alert.status == "closed"], domain.incident_rule
    unlabelled = outcomes["label"].null_count()
    labelled = outcomes.drop_nulls("label")["record"] if unlabelled else None
    return {
        **score_verdicts(*judged, detector.classes),
        **score_alerts(closed, number_episodes(pl.concat(attacks), rule), rule, hours, labelled),
        "incidents": summary.incidents,
        "notices": len(summary.notices),
        "muted": summary.muted,
        "unwatched": summary.unwatched,
        "unreadable": summary.unreadable,
        "unreadable_attacks": unreadable_attacks,
        "unlabelled": unlabelled,
        "simulated": any(recording.simulated for recording in recordings),
        "injected": any(recording.injected for recording in recordings),
        "warnings": [
            *summary.warnings,
            *_left_out(summary.unreadable, unreadable_attacks, unlabelled),
            *summary.problems,
        ],
    }


def _check_labels(labels: pl.Series, name: str, summary: Summary) -> None:
    if labels.is_empty():
        raise DataError(
            f"{name} has no labels. Name their column with --label, "
            "or add --clean to count false alarms on ordinary traffic."
            + "".join(f"\n{warning}" for warning in summary.warnings)
        )
    if (count := labels.n_unique()) > MAX_CLASSES:
        raise DataError(
            f"{name} has {count:,} classes, and the limit is {MAX_CLASSES}. "
            "Name the right label column with --label."
        )


def _left_out(unreadable: int, attacks: int, unlabelled: int) -> list[str]:
    said = {
        f"{unreadable:,} unreadable records, at least {attacks:,} of them attacks": unreadable,
        f"{unlabelled:,} records without a label": unlabelled,
    }
    return [f"The scores leave out {what}." for what, count in said.items() if count]
