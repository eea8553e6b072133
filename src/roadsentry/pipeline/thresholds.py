"""The threshold that the settings ask for, and whether a detector keeps to them."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.stats import gamma

from roadsentry.detection.detector import Detector
from roadsentry.detection.running import run_detector
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.datasets import recordings_of
from roadsentry.evaluation import calibration
from roadsentry.evaluation.intervals import lower_bound
from roadsentry.evaluation.outcomes import clean_hours, numbered
from roadsentry.evaluation.scores import Scores
from roadsentry.models.novelty import UNUSUAL_SHARE
from roadsentry.pipeline.features import Features
from roadsentry.pipeline.held_out_scores import false_incidents
from roadsentry.settings import Plan

# Of a missed frame among injected ones, since real attacks are rarer and checks raise the alert.
# On the first 107 s of DAGA's Volvo, any weight from 0.15 to 0.3 was as good.
INJECTED_WEIGHT = 0.2
# A threshold that is set right at its limit on one small part passes it on another by chance. With
# this confidence, that is taken for a fault about once in a hundred times.
OVER_BUDGET_CONFIDENCE = 0.999
STRETCHES_NAMED = 5
# A threshold that fewer validation records pass is off by half its budget or more, as a rule.
FEW_ALARMS = 4
# By which a budget may move the checks' limits. At a half, a limit is the highest clean level.
LIMIT_FACTORS = (4.0, 2.8, 2.0, 1.4, 1.0, 0.7, 0.5)


def choose_threshold(
    plan: Plan,
    detector: Detector,
    features: Features,
    scores: np.ndarray,
    *,
    failed: np.ndarray,
    novel: np.ndarray | bool = False,
) -> tuple[float, list[str]]:
    """From the validation part's `scores`, with warnings.

    The records that `failed` a check are flagged at any threshold, so they have no say in it.
    So are the `novel` ones, which use up a part of a budget.
    """
    settings, records = plan.threshold, features.validation_records
    budget, limit = settings.false_alarms, _limit(plan)
    attack = features.validation.labels > 0
    free = ~failed | attack
    normal = ~failed & ~attack
    miss_cost = settings.miss_cost * (1 if detector.model_alerts else INJECTED_WEIGHT)
    if isinstance(budget, float):
        threshold = calibration.within_share(np.maximum(scores, novel)[normal], budget)
    else:
        threshold = calibration.cheapest(scores[free], attack[free], miss_cost, limit)
    is_scant = (
        plan.is_unsupervised and isinstance(budget, float) and budget * normal.sum() < FEW_ALARMS
    )
    if is_scant and limit <= UNUSUAL_SHARE:
        threshold = max(threshold, 0.5)  # which that share of the training rows reach
    if records is None:
        return threshold, []

    # A tight budget is the user's own trade, and says nothing about the labels.
    usual = max(limit, plan.domain.defaults.false_alarm_ceiling)
    warnings = [] if plan.data.clean else _doubtful_labels(records, scores, attack, failed, usual)
    if is_scant:
        warnings.append(
            f"The validation part has {normal.sum():,} records, too few to hold a budget of "
            f"{budget:g}. Add ordinary traffic, and count false alarms with `evaluate --clean`."
        )
    if isinstance(budget, str) and detector.model_alerts:
        hours = clean_hours(records)
        allowed = _per_hour(budget) * hours
        spent = _within_incidents(detector, records.filter(normal), scores[normal], allowed)
        # Where one incident would already break the budget, seeing none proves nothing.
        threshold = spent if allowed >= 1 else max(spent, threshold)
        if allowed < 1:
            warnings.append(_too_few_hours(hours, budget))
    return threshold, warnings


def _too_few_hours(hours: float, budget: str) -> str:
    return (
        f"The validation part has {hours:.3g} clean hours, too few to hold a budget of "
        f"{budget}: expect up to {1 / max(hours, 1e-9):.2g} false incidents an hour. "
        "Add ordinary traffic, or raise split.validation."
    )


def within_budget(plan: Plan, detector: Detector) -> tuple[Detector, list[str]]:
    """With its checks' limits moved to a budget of incidents, if there is one, and warnings.

    Clean time is watched with profiles that neither learned from it nor took limits from it.
    """
    budget, held_out = plan.threshold.false_alarms, detector.profile.held_out()
    if not (isinstance(budget, str) and detector.profile.learns_from_stretches):
        return detector, []
    if not held_out:
        return detector, [
            f"No clean time could be held out to show {budget}. Add ordinary traffic."
        ]
    fold_hours = np.array([clean_hours(numbered(records, plan.domain)) for _, records in held_out])
    incidents = {
        factor: np.array([_incidents_at(factor, detector, fold, plan) for fold in held_out])
        for factor in LIMIT_FACTORS
    }

    def lowest_factor(folds: np.ndarray) -> float:
        counts = {factor: int(by_fold[folds].sum()) for factor, by_fold in incidents.items()}
        return calibration.lowest_factor(counts, _per_hour(budget) * fold_hours[folds].sum())

    # A fold is scored at the factor that the other folds choose.
    folds = np.arange(len(held_out))
    factor = lowest_factor(folds)
    of_folds = [lowest_factor(folds[folds != fold]) for fold in folds]
    hours = float(fold_hours.sum())
    detector = replace(detector, profile=detector.profile.with_limit_factor(factor, of_folds))
    count, allowed = int(incidents[factor].sum()), _per_hour(budget) * hours
    outcome = (
        f"With their limits at {factor:g} times the calibrated ones, the checks raise "
        f"{count} false incidents in {hours:.3g} clean hours that they did not learn from."
    )
    if allowed < 1:
        needed = f"A budget of {budget} takes {1 / _per_hour(budget):.3g} hours to show"
        return detector, [f"{outcome} {needed}, so it may not hold. Add ordinary traffic."]
    if count + 1 > allowed:
        return detector, [f"{outcome} That may pass the budget of {budget}. Mark or mute those."]
    return detector, []


def _incidents_at(
    factor: float, detector: Detector, fold: tuple[Profile, pl.DataFrame], plan: Plan
) -> int:
    profile, records = fold
    moved = profile.with_limit_factor(factor), records
    return false_incidents(detector, [moved], plan.domain)["false_incidents"]


def over_budget(plan: Plan, scores: Scores, alarms: np.ndarray, normals: np.ndarray) -> str | None:
    """How held-out scores pass the ceiling or the budget beyond noise. Counts are by unit."""
    budget, hours = plan.threshold.false_alarms, scores["clean_hours"]
    if isinstance(budget, str):
        count = scores["false_incidents"]
        if not (count and hours):
            return None
        if gamma.ppf(1 - OVER_BUDGET_CONFIDENCE, count) > _per_hour(budget) * hours:
            return (
                f"it raises {count / hours:.3g} false incidents an hour, and the budget is {budget}"
            )
    elif flags_too_many(plan, alarms, normals):
        limit = f"{'ceiling' if budget is None else 'budget'} is {_limit(plan):.2%}"
        return f"it flags {scores['false_alarm_rate']:.2%} of normal records, and the {limit}"
    return None


def flags_too_many(plan: Plan, alarms: np.ndarray, normals: np.ndarray) -> bool:
    return lower_bound(alarms, normals, OVER_BUDGET_CONFIDENCE) > _limit(plan)


def _limit(plan: Plan) -> float:
    """The share of normal records that the settings let a detector flag."""
    budget = plan.threshold.false_alarms
    ceiling = plan.threshold.ceiling or plan.domain.defaults.false_alarm_ceiling
    return budget if isinstance(budget, float) else ceiling


def _per_hour(budget: float | str) -> float:
    return float(str(budget).removesuffix("/h"))


def _within_incidents(
    detector: Detector, normal: pl.DataFrame, scores: np.ndarray, allowed: float
) -> float:
    genuine = normal.filter(~pl.col("injected"))

    def count(threshold: float) -> int:
        moved = replace(detector, threshold=threshold)
        return sum(
            len(run_detector(moved, recording).incidents) for _, recording in recordings_of(genuine)
        )

    return calibration.within_incidents(scores, count, allowed)


def _doubtful_labels(
    records: pl.DataFrame, scores: np.ndarray, attack: np.ndarray, failed: np.ndarray, limit: float
) -> list[str]:
    """Normal records that look like attacks, if they clearly pass the limit on false alarms."""
    doubtful = ~attack & (failed | (scores >= 0.5))
    if lower_bound(doubtful, ~attack) <= limit:
        return []
    lines = records.filter(doubtful).select("recording", "line").sort("recording", "line")
    name = str(lines["recording"].mode().min())
    numbers = lines.filter(recording=name)["line"].to_numpy()
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    spelt = [f"{span[0]}" if len(span) == 1 else f"{span[0]} to {span[-1]}" for span in stretches]
    more = f", and others up to {numbers[-1]}" if len(spelt) > STRETCHES_NAMED else ""
    return [
        f"{len(lines):,} of {(~attack).sum():,} validation records that are labelled normal look "
        "like attacks. Keeping to the limit on false alarms therefore lets attacks pass. "
        f"Check their labels: {name}, lines {', '.join(spelt[:STRETCHES_NAMED])}{more}."
    ]
