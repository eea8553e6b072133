"""Scores of a detector on recordings, through the path that `detect` takes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.files import open_for
from roadsentry.detection.incidents import Incident
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.running import WatchedChunk, watch_recordings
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
    reading: ReadOptions | None = None,
) -> Evaluation:
    """With `clean`, unlabelled records are normal. Otherwise they are counted and left out."""
    domain = get_domain(detector.domain)
    summary = Summary()
    alerts: list[Incident] = []
    recordings = open_for(detector, paths, detector.reading(reading))
    options = WatchOptions(closed_only=True, list_members=True)
    chunks = watch_recordings(detector, recordings, alerts.append, summary, options)
    tally = _tally(chunks, detector, clean)
    _check_labels(tally.labels, recordings[0].name, summary)
    rule = domain.grouping.rule
    attacks = number_episodes(tally.attacks, rule)
    matched = match(
        alerts, attacks, rule, lambda numbers: ~numbers.is_in(tally.unlabelled.implode())
    )
    described = _describe_episodes(attacks, domain)
    episodes = matched.episodes.join(described, "episode", maintain_order="left")
    named = {recording.name: recording.named_attacks for recording in recordings}
    return {
        **tally.scores(detector.classes),
        **matched.scores(tally.clean_seconds / 3600),
        "attack_results": [_result(row, alerts, named) for row in episodes.iter_rows(named=True)],
        "false_incident_list": [alert.as_json() for alert in matched.false],
        "model": detector.identity,
        "incidents": summary.incidents,
        "notices": len(summary.notices),
        "muted": summary.muted,
        "unwatched": summary.unwatched,
        "unreadable": summary.unreadable,
        "unreadable_attacks": tally.unreadable_attacks,
        "unlabelled": len(tally.unlabelled),
        "simulated": any(recording.simulated for recording in recordings),
        "injected": any(recording.injected for recording in recordings),
        "warnings": [*summary.warnings, *_left_out(summary, tally), *summary.problems],
    }


def _tally(chunks: Iterable[WatchedChunk], detector: Detector, clean: bool) -> Tally:
    domain = get_domain(detector.domain)
    options = domain.options(**detector.about.get("options", {}))
    tally = Tally(domain)
    for recording, records, verdicts in chunks:
        labels = domain.reader.relabel(records["label"], options)
        sound = records["problem"].is_null()
        if clean:
            labels = labels.fill_null(NORMAL)
            if (labels.filter(sound) != NORMAL).any():
                raise DataError(f"{recording.name} has labelled attacks. Leave out --clean.")
        tally.unreadable_attacks += int((labels.filter(~sound) != NORMAL).sum())
        records = records.drop(RECORD, strict=False).with_columns(
            label=to_classes(labels, domain, detector.about["classes"], detector.classes),
            recording=pl.lit(recording.name, pl.Categorical),
        )
        if sound.any():
            silent = labels.filter(sound).is_in(domain.reader.silences)
            tally.add(records.filter(sound), verdicts.filter(sound), silent)
    return tally


def _describe_episodes(attacks: pl.DataFrame, domain: Domain) -> pl.DataFrame:
    """The records that carry the label of a silence are genuine, so they are not counted."""
    is_forged = ~pl.col("label").is_in(domain.reader.silences)
    count = pl.col("count")
    subjects = pl.col("subject").filter(is_forged).drop_nulls().value_counts(sort=True)
    return attacks.group_by("episode").agg(
        pl.first("recording"),
        pl.min("line"),
        pl.col("label").unique(maintain_order=True),
        end=pl.max("time"),
        subjects=subjects.struct.field("subject").head(SUBJECTS_NAMED),
        records=count.filter(is_forged).sum(),
        flagged=count.filter(is_forged & (pl.col("verdict_") != NORMAL)).sum(),
    )


def _result(
    episode: dict[str, Any],
    alerts: list[Incident],
    named: dict[str, list[tuple[str, float, float]]],
) -> AttackResult:
    start, end = episode["time"], episode["end"]
    alert = None if episode["alert"] is None else alerts[episode["alert"]]
    names = [
        name
        for name, begins, ends in named[episode["recording"]]
        if start is not None and begins <= end and start <= ends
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


def _left_out(summary: Summary, tally: Tally) -> Iterator[str]:
    if summary.unreadable:
        yield (
            f"The scores leave out {summary.unreadable:,} unreadable records, "
            f"at least {tally.unreadable_attacks:,} of them attacks."
        )
    if len(tally.unlabelled):
        yield f"The scores leave out {len(tally.unlabelled):,} records without a label."
