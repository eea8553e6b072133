"""The one fit, which the flows, the folds, the studies and federation all use."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from roadsentry.detection.detector import Detector
from roadsentry.domains import open_recordings
from roadsentry.evaluation.scores import Scores
from roadsentry.models.boosted import Boosted
from roadsentry.pipeline.calibrating import calibrate
from roadsentry.pipeline.dataset import DataSet, read_files, split_data, with_copies
from roadsentry.pipeline.evaluator import brier_score, score_rows
from roadsentry.pipeline.features import Features, extract_features
from roadsentry.pipeline.fitting import Fitted, fit_model, new_detector
from roadsentry.pipeline.recipes import as_model, build_recipe
from roadsentry.preparation.steps import Prepared, fit_step, purpose
from roadsentry.reading.options import ReadOptions
from roadsentry.settings import Params, Plan, check, merge, read_document
from roadsentry.storage.layout import TEMPLATE

Paths = Iterable[Path | str]


def call_step(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
    return step(*arguments)


def fit_recipe(
    plan: Plan, features: Features, name: str, run: Callable[..., Any] = call_step
) -> Fitted:
    """Prepare, fit and calibrate. Each step is called through `run`, which may make it a task."""
    fitted = fit_uncalibrated(plan, features, name, run)
    return run("calibration", _calibrate, plan, features, fitted, name)


def fit_uncalibrated(
    plan: Plan, features: Features, name: str, run: Callable[..., Any] = call_step
) -> Fitted:
    *steps, model = build_recipe(plan, name).named_steps.values()
    rng = np.random.default_rng(plan.seed)
    prepared = Prepared(features.train)
    for step in steps:
        prepared = run(purpose(step), fit_step, step, prepared, rng)
    return run("training", fit_model, plan, features, prepared, as_model(model))


def recalibrate(plan: Plan, features: Features, trained: Fitted, name: str) -> Fitted:
    """A trained model, with the profile, rules and mutes that `plan` and `features` have."""
    model = trained.detector
    detector = new_detector(plan, features.profile, model.classes, model.transforms, model.scorer)
    notes = [note for note in trained.notes if note not in trained.facts["warnings"]]
    return _calibrate(plan, features, Fitted(detector, trained.facts, notes), name)


def with_validation_scores(fitted: Fitted, features: Features) -> Fitted:
    scores = score_rows(fitted.detector, features.validation, features.classes)
    return replace(fitted, facts=fitted.facts | {"validation": scores})


def _calibrate(plan: Plan, features: Features, fitted: Fitted, name: str) -> Fitted:
    novelty = isinstance(build_recipe(plan, name)[-1], Boosted)  # the papers' models get none
    return calibrate(plan, features, fitted, plan.recipes[name].first_stage, novelty)


def score_held_out(plan: Plan, features: Features, name: str) -> Scores | None:
    """Fit a recipe and score it on the held-out rows; None if they leave nothing to learn."""
    labels = features.train.labels
    if not len(features.held_out) or labels.all() or not (labels.any() or plan.is_unsupervised):
        return None
    detector = fit_recipe(plan, features, name).detector
    scores = score_rows(detector, features.held_out, features.classes)
    return {**scores, "brier_score": brier_score(detector, features.held_out, features.classes)}


def score_unseen_attacks(plan: Plan, features: Features, name: str) -> dict[str, Scores | None]:
    """For each attack, the scores on its selection records of a model that never saw it."""
    rng = np.random.default_rng(plan.seed)
    return {
        attack: score_held_out(plan, features.without(code, plan.training.fold_rows, rng), name)
        for code, attack in enumerate(features.classes)
        if code and code in features.held_out.labels
    }


def load_data(
    paths: Paths, test: Paths = (), settings: dict[str, Any] | None = None, **data: Any
) -> tuple[Plan, DataSet]:
    """Read and split files under the default settings, changed by `settings`.

    `data` is as under `datasets.NAME.data`: `clean`, `label`, `classes`, `reading`, and so on.
    """
    paths = list(paths)
    document = read_document(TEMPLATE / "params.yaml")
    dataset = {
        "data": {"domain": open_recordings(paths, ReadOptions.remembered(data))[0].domain, **data}
    }
    document = merge({**document, "datasets": {"data": dataset}}, settings or {})
    plan = check(Params, document).plan("data")
    reads = read_files(plan, paths) + read_files(plan, list(test), held_out=True)
    return plan, with_copies(plan, split_data(plan, reads))


def train_detector(
    paths: Paths,
    recipe: str = "boosted",
    test: Paths = (),
    settings: dict[str, Any] | None = None,
    **data: Any,
) -> Detector:
    """One recipe's detector. The other arguments are those of `load_data`."""
    settings = merge(settings or {}, {"datasets": {"data": {"recipes": [recipe]}}})
    plan, dataset = load_data(paths, test, settings, **data)
    features = extract_features(plan, dataset, plan.recipes[recipe].features)
    return fit_recipe(plan, features, recipe).detector
