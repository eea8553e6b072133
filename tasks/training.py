from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect.utilities.annotations import opaque

from roadsentry import workflow
from tasks import log, task


@task(task_run_name="cache lookup of {plan.name}")
def find_in_cache(plan: workflow.Plan) -> dict[str, Path]:
    folders = workflow.cache_folders(plan)
    for recipe, folder in folders.items():
        log(f"{recipe} {'comes from the cache' if folder.exists() else 'must be trained'}")
    return folders


@task(task_run_name="loading of {plan.name}")
def load(plan: workflow.Plan) -> workflow.DataSet:
    data = workflow.load_data(plan)
    log(f"Loaded {len(data.records):,} records of the classes {', '.join(data.classes)}")
    return data


def _features_name(parameters: dict[str, Any]) -> str:
    fold = parameters["fold"]
    return f"{parameters['kind']} features" + ("" if fold is None else f" for fold {fold}")


@task(task_run_name=_features_name)
def extract(
    plan: workflow.Plan, data: workflow.DataSet, kind: str, fold: int | None
) -> workflow.Features:
    features = workflow.extract_features(plan, data, kind, fold)
    log(f"Made {len(features.train.names):,} features for {len(features.train):,} training rows")
    return features


@task(task_run_name="recipe {recipe}")
def fit_recipe(plan: workflow.Plan, features: workflow.Features, recipe: str) -> workflow.Fitted:
    """The recipe's steps, its training and its calibration are tasks within this one."""

    def as_task(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
        named = run_step.with_options(name=name, task_run_name=f"{name} of {recipe}")
        return named(step, opaque(arguments))

    fitted = workflow.fit_recipe(plan, features, recipe, as_task)
    log(f"On the validation part, {_in_words(fitted.facts['validation'])}")
    return fitted


@task
def run_step(step: Callable[..., Any], arguments: Any) -> Any:
    result = step(*arguments)
    log(workflow.describe_step(arguments, result))
    return result


@task(task_run_name="fold {fold} of {recipe}")
def cross_validate(
    plan: workflow.Plan, features: workflow.Features, recipe: str, fold: int
) -> workflow.Scores | None:
    scores = workflow.score_fold(plan, features, recipe)
    log(f"Fitted to {len(features.train):,} rows. On the held-out ones, {_in_words(scores)}")
    return scores


@task(task_run_name="unseen attacks of {recipe}")
def leave_attacks_out(
    plan: workflow.Plan, features: workflow.Features, recipe: str
) -> dict[str, workflow.Scores | None]:
    unseen = workflow.score_unseen_attacks(plan, features, recipe)
    for attack, scores in unseen.items():
        log(f"Fitted without {attack}. On that attack, {_in_words(scores)}")
    return unseen


@task(task_run_name="bundling and evaluation of {recipe}")
def bundle_and_evaluate(
    folder: Path,
    plan: workflow.Plan,
    recipe: str,
    data: workflow.DataSet,
    fitted: workflow.Fitted,
    *,
    folds: list[workflow.Scores | None],
    unseen: dict[str, workflow.Scores | None],
) -> None:
    workflow.save_result(folder, plan, recipe, data, fitted, folds, unseen)
    log("Wrote the bundle, read it back, and scored it on the selection and test parts")


@task(task_run_name="results of {plan.name}")
def collect(plan: workflow.Plan, folders: dict[str, Path]) -> None:
    workflow.collect_results(plan, folders)
    log(f"Wrote models/{plan.name} and metrics/{plan.name} for {', '.join(folders)}")


def _in_words(scores: workflow.Scores | None) -> str:
    if not scores:
        return "there is no score, for lack of a class"
    keys = "missed_rate", "false_alarm_rate", "macro_f1"
    return ", ".join(
        f"{key} is {value:.4f}" for key in keys if (value := scores.get(key)) is not None
    )
