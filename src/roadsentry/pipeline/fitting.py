"""From prepared rows to a detector that is not yet calibrated."""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from roadsentry.detection.detector import Detector
from roadsentry.detection.mutes import spell
from roadsentry.domains.contracts.profile import Profile
from roadsentry.models.contract import STOPPING_ROWS, Model
from roadsentry.models.novelty import NearestNormal
from roadsentry.pipeline.features import Features
from roadsentry.preparation.sample import Sample
from roadsentry.preparation.steps import Prepared
from roadsentry.reading.recordings import NORMAL, UNKNOWN
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.transforms import Indicators, Transform, apply_all
from roadsentry.settings import Plan

FEATURE_SCORES_SHOWN = 25


@dataclass(frozen=True)
class Fitted:
    """A detector, and the `facts` of its making for the report."""

    detector: Detector
    facts: dict[str, Any]
    notes: list[str]


def fit_model(plan: Plan, features: Features, prepared: Prepared, model: Model) -> Fitted:
    rows, started = prepared.sample, perf_counter()
    stopping = features.validation.drawn(STOPPING_ROWS, np.random.default_rng(plan.seed))
    validation = apply_all(prepared.transforms, stopping.features), stopping.labels
    if isinstance(model, NearestNormal):
        model.indicators = indicator_columns(prepared.transforms)
    model.fit(rows.features, rows.labels, rows.weights, validation, rows.units)
    learned = [features.classes[code] for code in model.classes_]
    classes = [NORMAL, UNKNOWN] if model.one_class else learned
    detector = new_detector(plan, features.profile, classes, prepared.transforms, model.scorer_)
    facts = {
        "fit_seconds": perf_counter() - started,
        "features": len(rows.names),
        "balance": {
            "before": _class_sizes(features.train, features.classes),
            "after": dict.fromkeys(features.classes, 0.0)
            | dict(zip(learned, model.class_sizes_.round().tolist(), strict=True)),
        },
        "history": model.history_,
        "feature_scores": _feature_scores(prepared, model),
    }
    return Fitted(detector, facts, [*features.notes, *model.notes_, *_small_classes(features)])


def new_detector(
    plan: Plan, profile: Profile, classes: list[str], transforms: list[Transform], scorer: Scorer
) -> Detector:
    about = {
        "classes": plan.classes,
        "label": plan.data.label,
        "reading": plan.data.reading,
        "options": plan.data.options | profile.options,
        "injected": plan.injects,
        "rules": plan.rules,
    }
    mutes = [spell(mute, profile) for mute in plan.mutes]
    return Detector(
        plan.data.domain, classes, profile, transforms, scorer, about=about, mutes=mutes
    )


def indicator_columns(transforms: list[Transform]) -> int:
    """How many of the prepared columns, at their end, are one-hot."""
    return sum(len(step.columns) for step in transforms[-1:] if isinstance(step, Indicators))


def _class_sizes(sample: Sample, classes: list[str]) -> dict[str, float]:
    sizes = np.bincount(sample.labels, sample.weights, len(classes))
    return dict(zip(classes, sizes.round().tolist(), strict=True))


def _small_classes(features: Features) -> list[str]:
    return [
        f"{name} has {size:.0f} training rows. SMOTE uses as many neighbours as there are, or "
        "copies a single row, and some folds lack the class."
        for name, size in _class_sizes(features.train, features.classes).items()
        if 0 < size <= 5
    ]


def _feature_scores(prepared: Prepared, model: Model) -> dict[str, Any]:
    measure, scores = "information (bits)", prepared.scores
    if not scores and model.importances_ is not None:
        shares = model.importances_ / max(model.importances_.sum(), 1e-12)
        measure, scores = "share of the gain", dict(zip(prepared.sample.names, shares, strict=True))
    best = sorted(scores, key=lambda name: -scores[name])[:FEATURE_SCORES_SHOWN]
    return {"measure": measure, "scores": {name: float(scores[name]) for name in best}}
