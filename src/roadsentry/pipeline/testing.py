"""A finished detector on the parts that it never saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import thread_time
from typing import Any

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector, attack_scores
from roadsentry.domains import get_domain
from roadsentry.domains.contract import recordings_of
from roadsentry.evaluation.alerts import count_false_alerts
from roadsentry.evaluation.metrics import costs, trade_off
from roadsentry.evaluation.outcomes import assess, encode, hourly, make_outcomes
from roadsentry.pipeline.dataset import usable

# An early stop or a first stage blurs the scores far from the threshold, so curves come from the
# whole model, on this many records at the most.
CURVE_ROWS = 100_000


@dataclass(frozen=True)
class Trial:
    """`costs` has what each verdict cost, for comparing two detectors record by record."""

    scores: dict[str, Any]
    costs: np.ndarray
    units: np.ndarray


def try_on_part(detector: Detector, records: pl.DataFrame, part: str, miss_cost: float) -> Trial:
    """Run the detector over whole recordings, and score the usable records of one part."""
    domain = get_domain(detector.domain)
    scored, features = features_of_part(detector, records, part)
    detector.judge(features[:1])  # so that loading compiled code is not timed
    started = thread_time()
    codes, scores = detector.judge(features, domain.victims(scored))
    seconds = thread_time() - started
    outcomes = make_outcomes(scored, detector.name(codes), scores, domain)
    truth, verdicts, _ = encode(outcomes, detector.classes)
    spent = costs(truth, verdicts, miss_cost, detector.about.get("budget", 0))
    rows = np.random.default_rng(0).permutation(len(truth))[:CURVE_ROWS]
    result = {
        **assess(outcomes, detector.classes, domain.incident_rule),
        "cost": float(spent.mean()),
        "microseconds_per_record": seconds / len(features) * 1e6,
        "curve": trade_off(truth[rows] > 0, attack_scores(detector.probabilities(features[rows]))),
    }
    if detector.profile.checks:
        # Injected copies add neither incidents nor hours.
        originals = (own for own in _with_context(records, part) if not own["injected"].any())
        incidents, result["notices"] = count_false_alerts(detector, originals, usable(part))
        result |= hourly(incidents, result["clean_hours"])
    return Trial(result, spent.astype(np.float32), outcomes["unit"].to_numpy())


def features_of_part(
    detector: Detector, records: pl.DataFrame, part: str
) -> tuple[pl.DataFrame, np.ndarray]:
    """A part's usable records and their features."""
    scored = records.with_row_index("record").filter(usable(part))
    features, filled = np.empty((len(scored), len(detector.profile.names)), np.float32), 0
    for recording in _with_context(records, part):
        if count := (keep := recording.select(usable(part)).to_series().to_numpy()).sum():
            features[filled : filled + count] = detector.profile.extract(recording, keep)
            filled += count
    return scored, features


def _with_context(records: pl.DataFrame, part: str) -> Iterator[pl.DataFrame]:
    """Each recording. Test records give context only to their own."""
    for _, recording in recordings_of(records):
        yield recording if part == "test" else recording.filter(pl.col("part") != "test")
