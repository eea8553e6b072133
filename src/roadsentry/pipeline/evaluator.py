"""The evaluator: a detector's scores on rows of features, or on a part of a data set."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import thread_time

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.judging import UNJUDGED
from roadsentry.detection.running import run_detector
from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.datasets import recordings_of
from roadsentry.domains.held_out import extract_held_out
from roadsentry.evaluation.alerts import (
    attack_records,
    number_episodes,
    score_alerts,
)
from roadsentry.evaluation.metrics import brier_scores, costs, encode, score_verdicts, trade_off
from roadsentry.evaluation.outcomes import clean_hours, numbered
from roadsentry.evaluation.scores import IncidentScores, Scores
from roadsentry.pipeline.calibrating import recode
from roadsentry.pipeline.dataset import usable
from roadsentry.pipeline.held_out_scores import Unseen
from roadsentry.pipeline.thresholds import over_budget
from roadsentry.preparation.sample import Sample
from roadsentry.reading.recordings import NORMAL, UNKNOWN
from roadsentry.settings import Plan


@dataclass(frozen=True)
class ScoredPart:
    """`costs` and `briers` have each unit's losses, for comparing two detectors unit by unit."""

    scores: Scores
    costs: np.ndarray
    briers: np.ndarray


def score_rows(
    detector: Detector, rows: Sample, classes: list[str], with_curve: bool = False
) -> Scores:
    """The labels of `rows` index `classes`. One past the last is a class that training lacks."""
    verdicts, scores, microseconds = _predict(detector, rows.features, rows.victims)
    truth = pl.Series([*classes, UNKNOWN]).gather(rows.labels)
    units = np.arange(len(rows)) if rows.units is None else rows.units
    return {
        **score_verdicts(truth, verdicts, scores, units, detector.classes),
        "microseconds_per_record": microseconds,
        "curve": trade_off(rows.labels > 0, scores) if with_curve else {},
    }


def brier_score(detector: Detector, rows: Sample, classes: list[str]) -> float:
    truth = recode(rows, classes, detector.classes).labels
    return float(brier_scores(truth, detector.probabilities(rows.features)).mean())


def score_part(
    detector: Detector, records: pl.DataFrame, part: str, plan: Plan, unseen: Unseen | None = None
) -> ScoredPart:
    """Run the detector over whole recordings, and score the usable records of one part.

    For a profile that has learned from that part, `unseen` has those that stand in for it.
    """
    domain, records = plan.domain, numbered(records, plan.domain)
    if unseen:
        keep = records.select(usable(part)).to_series().to_numpy()
        features = extract_held_out(detector.profile, unseen.held_out, records, keep)
        scored, incidents = records.filter(keep), unseen.scores
    else:
        scored, features = features_of_part(detector.profile, records, part)
        incidents = _score_incidents(detector, records, scored, part, domain)
    verdicts, scores, microseconds = _predict(detector, features, domain.grouping.victims(scored))
    true, called, _ = encode(scored["label"], verdicts, detector.classes)
    spent = costs(true, called, plan.threshold.miss_cost, detector.about.get("budget", 0))
    briers = brier_scores(true, detector.probabilities(features))
    units = np.unique(scored["unit"], return_inverse=True)[1]
    result: Scores = {
        **score_verdicts(scored["label"], verdicts, scores, units, detector.classes),
        **incidents,
        "cost": float(spent.mean()),
        "brier_score": float(briers.mean()),
        "microseconds_per_record": microseconds,
        "curve": trade_off(true > 0, scores),
    }
    alarms, normals = (np.bincount(units, (true == 0) & rows) for rows in (called > 0, True))
    result["over_budget"] = over_budget(plan, result, alarms, normals)
    result["ordinary"] = plan.is_unsupervised
    return ScoredPart(result, np.bincount(units, spent), np.bincount(units, briers))


def rows_of_part(
    profile: Profile, domain: Domain, records: pl.DataFrame, part: str, classes: list[str]
) -> Sample:
    """A part as `score_rows` takes it, for several detectors that share a profile."""
    scored, features = features_of_part(profile, records, part)
    codes = scored["label"].replace_strict(classes, range(len(classes)), default=len(classes))
    units = scored["unit"].to_numpy()
    return Sample(features, codes.to_numpy(), units=units, victims=domain.grouping.victims(scored))


def features_of_part(
    profile: Profile, records: pl.DataFrame, part: str
) -> tuple[pl.DataFrame, np.ndarray]:
    """A part's usable records and their features."""
    scored = records.filter(usable(part))
    features, filled = np.empty((len(scored), len(profile.names)), np.float32), 0
    for recording in _with_context(records, part):
        keep = recording.select(usable(part)).to_series().to_numpy()
        if count := keep.sum():
            features[filled : filled + count] = profile.extract(recording, keep)
            filled += count
    return scored, features


def _score_incidents(
    detector: Detector, records: pl.DataFrame, scored: pl.DataFrame, part: str, domain: Domain
) -> IncidentScores:
    """The detector watches whole recordings, and its model judges the part's records alone."""
    attacked = scored
    if detector.profile.learns_from_stretches:
        # Such checks find an attack wherever it lies, and in copies they come too densely to time.
        attacked = records = records.filter(~pl.col("injected"))
    rule = domain.grouping.rule
    alerts, notices = list[Incident](), list[int]()
    for recording in _with_context(records.with_columns((~usable(part)).alias(UNJUDGED)), part):
        if not recording[UNJUDGED].all():
            outcome = run_detector(detector, recording, recording["recording"][0])
            alerts += outcome.incidents
            notices += (notice["opened_record"] for notice in outcome.summary.notices)
    attacks = number_episodes(attack_records(attacked, domain), rule)
    # False incidents in injected copies do not count, as those add no hours.
    counted = scored.filter(~pl.col("injected") | (pl.col("label") != NORMAL))["record"]
    scores = score_alerts(alerts, attacks, rule, clean_hours(scored), counted)
    if detector.profile.checks:
        scores["notices"] = int(np.isin(notices, scored["record"]).sum())
    return scores


def _predict(
    detector: Detector, features: np.ndarray, victims: np.ndarray | None
) -> tuple[pl.Series, np.ndarray, float]:
    """The verdicts, their scores, and the CPU microseconds that each took."""
    detector.judge(features[:1])  # so that loading compiled code is not timed
    started = thread_time()
    codes, scores = detector.judge(features, victims)
    seconds = thread_time() - started
    return detector.name(codes), scores, seconds / len(features) * 1e6


def _with_context(records: pl.DataFrame, part: str) -> Iterator[pl.DataFrame]:
    """Each recording. Test records give context only to their own."""
    for _, recording in recordings_of(records):
        yield recording if part == "test" else recording.filter(pl.col("part") != "test")
