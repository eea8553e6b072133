from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect.utilities.annotations import opaque

from roadsentry import workflow
from tasks import task


@task
def find_in_cache(plan: workflow.Plan) -> dict[str, Path]:
    return workflow.cache_folders(plan)


@task
def load(plan: workflow.Plan) -> workflow.DataSet:
    return workflow.load_data(plan)


@task
def extract(
    plan: workflow.Plan, data: workflow.DataSet, kind: str, fold: int | None
) -> workflow.Features:
    return workflow.extract_features(plan, data, kind, fold)


@task(task_run_name="train {recipe}")
def train_recipe(plan: workflow.Plan, features: workflow.Features, recipe: str) -> workflow.Fitted:
    return workflow.fit_recipe(plan, features, recipe, run=_as_task)


@task(task_run_name="cross-validate {recipe}, fold {fold}")
def cross_validate(
    plan: workflow.Plan, features: workflow.Features, recipe: str, fold: int
) -> workflow.Scores | None:
    return workflow.score_fold(plan, features, recipe)


@task(task_run_name="leave attacks out of {recipe}")
def leave_out(
    plan: workflow.Plan, features: workflow.Features, recipe: str
) -> dict[str, workflow.Scores | None]:
    wanted = plan.training.leave_one_attack_out or isinstance(plan.threshold.false_alarms, float)
    return workflow.score_unseen_attacks(plan, features, recipe) if wanted else {}


@task(task_run_name="bundle and evaluate {recipe}")
def bundle_and_evaluate(
    folder: Path,
    plan: workflow.Plan,
    recipe: str,
    data: workflow.DataSet,
    fitted: workflow.Fitted,
    folds: list[workflow.Scores | None],
    unseen: dict[str, workflow.Scores | None],
) -> None:
    workflow.save_result(folder, plan, recipe, data, fitted, folds, unseen)


@task
def collect(plan: workflow.Plan, folders: dict[str, Path]) -> None:
    workflow.collect_results(plan, folders)


def _as_task(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
    """Run one of a recipe's steps as a task of its own."""
    return task(lambda given: step(*given), name=name)(opaque(arguments))
