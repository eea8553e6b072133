"""A fitted detector's threshold, the bounds of its known attacks, and its further stages."""

from dataclasses import replace
from typing import cast

import numpy as np

from roadsentry.detection.detector import Detector, FirstStage, NoveltyStage, attack_scores
from roadsentry.domains.labels import ATTACK
from roadsentry.evaluation import calibration
from roadsentry.evaluation.metrics import trade_off
from roadsentry.models.boosted import Boosted
from roadsentry.models.novelty import NearestNormal
from roadsentry.pipeline.features import Features
from roadsentry.pipeline.fitting import Fitted, indicator_columns
from roadsentry.pipeline.thresholds import choose_threshold, within_budget
from roadsentry.preparation.sample import Sample
from roadsentry.reading.recordings import UNKNOWN
from roadsentry.scoring.novelty import Novelty
from roadsentry.scoring.transforms import apply_all
from roadsentry.settings import Plan

FIRST_STAGE_ROWS = 100_000
# Below this share of all records cleared, a first stage costs about as much as it saves.
LEAST_CLEARED_SHARE = 0.2


def calibrate(
    plan: Plan, features: Features, fitted: Fitted, first_stage: bool, novelty: bool = False
) -> Fitted:
    """Set the threshold, the bounds of each known attack, and the stages that are asked for."""
    detector, warnings_on_checks = within_budget(plan, fitted.detector)
    train, validation = (
        recode(sample, features.classes, detector.classes)
        for sample in (features.train, features.validation)
    )
    scores = attack_scores(detector.probabilities(validation.features))
    failed = detector.failed_checks(validation.features)
    budget, novel = plan.threshold.false_alarms, np.zeros(len(scores), bool)
    if novelty and isinstance(budget, float):
        detector, novel = _with_novelty(detector, train, validation, budget, plan)
    threshold, warnings = choose_threshold(
        plan, detector, features, scores, failed=failed, novel=novel
    )
    warnings += warnings_on_checks
    about = detector.about | ({"budget": budget} if isinstance(budget, float) else {})
    detector = replace(detector, threshold=threshold, about=about)
    if detector.classes[1:] not in ([ATTACK], [UNKNOWN]):
        known = calibration.learn_known_attacks(train, validation, len(detector.classes))
        detector = replace(detector, known_attacks=known)
    # Injected attacks pick their victims at random.
    if train.victims is not None and len(detector.classes) > 2 and not plan.data.clean:
        victims = calibration.learn_victims(train.victims, train.labels, len(detector.classes))
        detector = replace(detector, victims=victims)
    # A first stage knows only the labelled attacks, and a budget is spent to catch the others.
    if first_stage and budget is None:
        stage = _first_stage(detector, train, validation.features, scores, plan.seed)
        detector = replace(detector, first_stage=stage)
    facts = {
        "threshold": threshold,
        "validation_trade_off": trade_off(validation.labels > 0, scores),
        "first_stage_clears": detector.first_stage.cleared_share if detector.first_stage else None,
        "warnings": warnings,
    }
    return Fitted(detector, fitted.facts | facts, fitted.notes + warnings)


def recode(sample: Sample, classes: list[str], known: list[str]) -> Sample:
    """Labels that index `classes` as indexes of `known`, with one past its last for the rest."""
    codes = np.array(
        [known.index(name) if name in known else len(known) for name in [*classes, None]]
    )
    return replace(sample, labels=codes[sample.labels])


def _with_novelty(
    detector: Detector, train: Sample, validation: Sample, budget: float, plan: Plan
) -> tuple[Detector, np.ndarray]:
    """Give novelty its share of the budget. Also returns the validation rows that it flags."""
    share, normal = budget * plan.domain.defaults.novelty_share, validation.labels == 0
    if share * normal.sum() < 1:
        return detector, np.zeros(len(validation), bool)
    rows = train.take(train.labels == 0)
    model = NearestNormal(indicators=indicator_columns(detector.transforms), random_state=plan.seed)
    model.fit(apply_all(detector.transforms, rows.features), rows.labels)
    scores = attack_scores(
        model.scorer_.probabilities(apply_all(detector.transforms, validation.features))
    )
    stage = NoveltyStage(
        cast(Novelty, model.scorer_), calibration.within_share(scores[normal], share)
    )
    return replace(detector, novelty=stage), scores >= stage.cut


def _first_stage(
    detector: Detector, train: Sample, validation: np.ndarray, scores: np.ndarray, seed: int
) -> FirstStage | None:
    """Small trees learn what the whole model flags, and clear nothing near what it flagged."""
    rows = train.capped(FIRST_STAGE_ROWS, np.random.default_rng(seed))
    flagged = attack_scores(detector.probabilities(rows.features)) >= detector.threshold
    if flagged.all() or not flagged.any() or not (scores >= detector.threshold).any():
        return None
    trees = Boosted(
        rounds=24, learning_rate=0.4, leaves=16, feature_share=0.8, l2=1, random_state=seed
    )
    # The engine sends a missing value left, as it does the lowest one.
    filled = np.nan_to_num(rows.features, nan=float(np.finfo(np.float32).min))
    scorer = trees.fit(filled, flagged, np.where(flagged, 4.0, 1.0)).scorer_
    doubt = scorer.probabilities(validation)[:, 1]
    cut = float(min(doubt[scores >= detector.threshold].min(), 0.1) / 2)
    cleared = float((doubt < cut).mean())
    return FirstStage(scorer, cut, cleared) if cleared >= LEAST_CLEARED_SHARE else None
