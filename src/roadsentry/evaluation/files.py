"""Scores of a detector on recordings, through the path that `detect` takes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.files import open_for, watch_recordings
from roadsentry.detection.incidents import Incident
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain
from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.labels import MAX_CLASSES, to_classes
from roadsentry.errors import DataError
from roadsentry.evaluation.alerts import match, number_episodes
from roadsentry.evaluation.scores import AttackResult, Evaluation
from roadsentry.evaluation.tally import Tally
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import NORMAL, RECORD

SUBJECTS_NAMED = 3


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
    tally, unreadable_attacks = Tally(domain), 0
    for recording, records, verdicts in watch_recordings(
        detector, recordings, alerts.append, summary, list_members=True
    ):
        labels = domain.reader.relabel(records["label"], options)
        labels = labels.fill_null(NORMAL) if clean else labels
        sound, silent = records["problem"].is_null(), labels.is_in(domain.reader.silences)
        if clean and (labels.filter(sound) != NORMAL).any():
            raise DataError(f"{recording.name} has labelled attacks. Leave out --clean.")
        unreadable_attacks += int((labels.filter(~sound) != NORMAL).sum())
        records = records.drop(RECORD, strict=False).with_columns(
            label=to_classes(labels, domain, detector.about["classes"], detector.classes),
            recording=pl.lit(recording.name, pl.Categorical),
        )
        if sound.any():
            tally.add(records.filter(sound), verdicts.filter(sound), silent.filter(sound))
    _check_labels(tally.labels, recordings[0].name, summary)
    closed, rule = [alert for alert in alerts if alert.status == "closed"], domain.grouping.rule
    attacks, unlabelled = number_episodes(tally.attacks, rule), len(tally.unlabelled)
    matched = match(
        closed, attacks, rule, lambda numbers: ~numbers.is_in(tally.unlabelled.implode())
    )
    episodes = matched.episodes.join(
        _describe_episodes(attacks, domain), "episode", maintain_order="left"
    )
    named = {recording.name: recording.named_attacks for recording in recordings}
    return {
        **tally.scores(detector.classes),
        **matched.scores(tally.clean_seconds / 3600),
        "attack_results": [_result(own, closed, named) for own in episodes.iter_rows(named=True)],
        "false_incident_list": [alert.as_json() for alert in matched.false],
        "model": detector.identity,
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


def _describe_episodes(attacks: pl.DataFrame, domain: Domain) -> pl.DataFrame:
    """The records that carry the label of a silence are genuine, so they are not counted."""
    own, count = ~pl.col("label").is_in(domain.reader.silences), pl.col("count")
    subjects = pl.col("subject").filter(own).drop_nulls().value_counts(sort=True)
    return attacks.group_by("episode").agg(
        *(pl.first("recording"), pl.min("line"), pl.col("label").unique(maintain_order=True)),
        end=pl.max("time"),
        subjects=subjects.struct.field("subject").head(SUBJECTS_NAMED),
        records=count.filter(own).sum(),
        flagged=count.filter(own & (pl.col("verdict_") != NORMAL)).sum(),
    )


def _result(
    episode: dict[str, Any],
    alerts: list[Incident],
    named: dict[str, list[tuple[str, float, float]]],
) -> AttackResult:
    start, end = episode["time"], episode["end"]
    alert = None if episode["alert"] is None else alerts[episode["alert"]]
    names = [
        n
        for n, a, b in named[episode["recording"]]
        if start is not None and a <= end and start <= b
    ]
    return {
        "name": " and ".join(names) or None,
        "attack": ", ".join(episode["label"]),
        "file": episode["recording"],
        "line": episode["line"],
        "start": start,
        "seconds": None if start is None else end - start,
        "subjects": episode["subjects"],
        "records": episode["records"],
        "flagged": episode["flagged"],
        "found": alert is not None,
        "delay_seconds": episode["delay"],
        "incident": alert.id if alert else None,
        "called": alert.label if alert else None,
        "checks": alert.checks if alert else [],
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
