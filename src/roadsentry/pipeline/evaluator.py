"""The evaluator: a detector's scores on rows of features, or on a part of a data set."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import thread_time

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector, attack_scores
from roadsentry.domains import get_domain
from roadsentry.domains.contract import Domain, Profile, recordings_of
from roadsentry.evaluation.alerts import count_false_alerts
from roadsentry.evaluation.metrics import costs, encode, score_verdicts, trade_off
from roadsentry.evaluation.outcomes import hourly, make_outcomes, score_outcomes
from roadsentry.evaluation.scores import Scores
from roadsentry.pipeline.dataset import usable
from roadsentry.preparation.sample import Sample
from roadsentry.reading.recordings import UNKNOWN

# An early stop or a first stage blurs the scores far from the threshold, so curves come from the
# whole model, on this many records at the most.
CURVE_ROWS = 100_000


@dataclass(frozen=True)
class ScoredPart:
    """`costs` has what each verdict cost, for comparing two detectors record by record."""

    scores: Scores
    costs: np.ndarray
    units: np.ndarray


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


def score_part(
    detector: Detector, records: pl.DataFrame, part: str, miss_cost: float
) -> ScoredPart:
    """Run the detector over whole recordings, and score the usable records of one part."""
    domain = get_domain(detector.domain)
    scored, features = features_of_part(detector.profile, records, part)
    verdicts, scores, microseconds = _predict(detector, features, domain.victims(scored))
    outcomes = make_outcomes(scored, verdicts, scores, domain)
    true, called, _ = encode(scored["label"], verdicts, detector.classes)
    spent = costs(true, called, miss_cost, detector.about.get("budget", 0))
    rows = np.random.default_rng(0).permutation(len(true))[:CURVE_ROWS]
    result: Scores = {
        **score_outcomes(outcomes, detector.classes, domain.incident_rule),
        "cost": float(spent.mean()),
        "microseconds_per_record": microseconds,
        "curve": trade_off(true[rows] > 0, attack_scores(detector.probabilities(features[rows]))),
    }
    if detector.profile.checks:
        # Injected copies add neither incidents nor hours.
        originals = (own for own in _with_context(records, part) if not own["injected"].any())
        incidents, result["notices"] = count_false_alerts(detector, originals, usable(part))
        result = {**result, **hourly(incidents, result["clean_hours"])}
    return ScoredPart(result, spent.astype(np.float32), outcomes["unit"].to_numpy())


def rows_of_part(
    profile: Profile, domain: Domain, records: pl.DataFrame, part: str, classes: list[str]
) -> Sample:
    """A part as `score_rows` takes it, for several detectors that share a profile."""
    scored, features = features_of_part(profile, records, part)
    codes = scored["label"].replace_strict(classes, range(len(classes)), default=len(classes))
    units = scored["unit"].to_numpy()
    return Sample(features, codes.to_numpy(), units=units, victims=domain.victims(scored))


def features_of_part(
    profile: Profile, records: pl.DataFrame, part: str
) -> tuple[pl.DataFrame, np.ndarray]:
    """A part's usable records and their features."""
    scored = records.with_row_index("record").filter(usable(part))
    features, filled = np.empty((len(scored), len(profile.names)), np.float32), 0
    for recording in _with_context(records, part):
        if count := (keep := recording.select(usable(part)).to_series().to_numpy()).sum():
            features[filled : filled + count] = profile.extract(recording, keep)
            filled += count
    return scored, features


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
