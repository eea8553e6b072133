import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner
from prefect.utilities.annotations import opaque

from roadsentry.pipeline import bundling, results, training
from roadsentry.pipeline.dataset import DataSet
from roadsentry.pipeline.features import Features, extract_features
from roadsentry.pipeline.fitting import Fitted
from roadsentry.pipeline.preparing import load_facts
from roadsentry.pipeline.recipes import check_plan
from roadsentry.settings import Plan, read_params
from tasks import task
from tasks.data import workspace

Scores = dict[str, float] | None


def task_runner() -> TaskRunner:
    compute = read_params(workspace.params).compute
    if compute.scheduler:
        from prefect_dask import DaskTaskRunner

        return DaskTaskRunner(address=compute.scheduler)
    return ThreadPoolTaskRunner(max_workers=compute.workers or os.cpu_count())


@task
def find_in_cache(plan: Plan) -> dict[str, Path]:
    """Where each recipe's result is, or will be."""
    check_plan(plan)
    data_hash = load_facts(workspace.processed(plan.name))["hash"]
    return {r: results.cache_folder(workspace, plan, r, data_hash) for r in plan.recipes}


@task
def extract(plan: Plan, data: DataSet, kind: str, fold: int | None) -> Features:
    return extract_features(plan, data, kind, fold)


@task(task_run_name="train {recipe}")
def train_recipe(plan: Plan, features: Features, recipe: str) -> Fitted:
    return training.fit_recipe(plan, features, recipe, run=_as_task)


@task(task_run_name="cross-validate {recipe}, fold {fold}")
def cross_validate(plan: Plan, features: Features, recipe: str, fold: int) -> Scores:
    return training.score_held_out(plan, features, recipe)


@task(task_run_name="leave attacks out of {recipe}")
def leave_out(plan: Plan, features: Features, recipe: str) -> dict[str, Scores]:
    wanted = plan.training.leave_one_attack_out or isinstance(plan.threshold.false_alarms, float)
    return training.score_unseen_attacks(plan, features, recipe) if wanted else {}


@task(task_run_name="bundle and evaluate {recipe}")
def bundle_and_evaluate(
    folder: Path,
    plan: Plan,
    recipe: str,
    data: DataSet,
    fitted: Fitted,
    folds: list[Scores],
    unseen: dict[str, Scores],
) -> None:
    bundling.save_result(folder, plan, recipe, data, fitted, folds, unseen)


@task
def collect(plan: Plan, folders: dict[str, Path]) -> None:
    results.collect_results(workspace, plan.name, folders)


def _as_task(name: str, step: Callable[..., Any], *arguments: Any) -> Any:
    """Run one of a recipe's steps as a task of its own."""
    return task(lambda given: step(*given), name=name)(opaque(arguments))
