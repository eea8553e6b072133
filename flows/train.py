from __future__ import annotations

from itertools import chain
from pathlib import Path

from prefect import flow
from prefect.futures import as_completed

from roadsentry import workflow
from tasks import task_runner
from tasks.training import (
    bundle_and_evaluate,
    collect,
    cross_validate,
    extract,
    find_in_cache,
    fit_recipe,
    leave_attacks_out,
    load,
)


@flow(flow_run_name="train {name}", task_runner=task_runner())
def train(name: str) -> None:
    plan = workflow.read_params().plan(name)
    folders = find_in_cache(plan)
    if recipes := {recipe: folder for recipe, folder in folders.items() if not folder.exists()}:
        workflow.say(f"Training {', '.join(recipes)} on {name}")
        train_recipes(plan, recipes)
    collect(plan, folders)


def train_recipes(plan: workflow.Plan, recipes: dict[str, Path]) -> None:
    """Tasks are submitted step by step, not recipe by recipe, so that few wait on others."""
    data = load.submit(plan)
    folds = range(1, plan.training.folds + 1)
    kinds = {recipe: plan.recipes[recipe].features for recipe in recipes}
    features = {
        (kind, fold): extract.submit(plan, data, kind, fold)
        for fold in (None, *folds)
        for kind in dict.fromkeys(kinds.values())
    }
    fitted = {
        recipe: fit_recipe.submit(plan, features[kind, None], recipe)
        for recipe, kind in kinds.items()
    }
    scores = {
        recipe: [cross_validate.submit(plan, features[kind, fold], recipe, fold) for fold in folds]
        for recipe, kind in kinds.items()
    }
    unseen = {}
    # A budget of false alarms is spent on unseen attacks, so they then count in the choice.
    if plan.training.leave_one_attack_out or isinstance(plan.threshold.false_alarms, float):
        unseen = {
            recipe: leave_attacks_out.submit(plan, features[kind, None], recipe)
            for recipe, kind in kinds.items()
        }
    saved = [
        bundle_and_evaluate.submit(
            folder,
            plan,
            recipe,
            data,
            fitted[recipe],
            folds=scores[recipe],
            unseen=unseen.get(recipe, {}),
        )
        for recipe, folder in recipes.items()
    ]

    work = [*features.values(), *fitted.values(), *chain.from_iterable(scores.values()), *saved]
    for future in workflow.track(as_completed(work), f"Training on {plan.name}", len(work)):
        future.result()
