"""The steps from a processed data set to each recipe's result.

Recipes are trained and cached without the data set's rules and mutes, so that a change to those
retrains nothing. `collect_results` applies them.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from roadsentry.evaluation.scores import Scores
from roadsentry.pipeline import bundling, features, results, training
from roadsentry.pipeline.applying_rules import rebundle_with_rules
from roadsentry.pipeline.dataset import DataSet, with_copies
from roadsentry.pipeline.features import Features
from roadsentry.pipeline.fitting import Fitted
from roadsentry.pipeline.processed import load_facts, load_processed
from roadsentry.pipeline.recipes import check_plan
from roadsentry.preparation.steps import Prepared
from roadsentry.progress import say
from roadsentry.settings import Plan
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.fingerprints import cache_folder
from roadsentry.workspace.metrics import write_metrics


def load_data(plan: Plan) -> DataSet:
    """What `save_data` wrote. Clean data also gets its copies with injected attacks."""
    data = with_copies(plan, load_processed(Workspace.find().processed(plan.name)))
    for note in data.copy_notes:
        say(note, "dim")
    return data


def cache_folders(plan: Plan) -> dict[str, Path]:
    """Where each recipe's result is, or will be once it is trained."""
    check_plan(plan)
    return _cache_folders(plan.without_rules())


def extract_features(plan: Plan, data: DataSet, kind: str, fold: int | None) -> Features:
    """The features of one `kind` for a fold, counted from 1, or else for the model that ships."""
    return features.extract_features(
        plan.without_rules(), data, kind, None if fold is None else fold - 1
    )


def fit_recipe(plan: Plan, features: Features, recipe: str, run: Callable[..., Any]) -> Fitted:
    """Fit, calibrate, and score the validation part into `facts["validation"]`.

    Each step is called as `run(name, function, *arguments)`, with a name such as "balancing".
    """
    fitted = training.fit_recipe(plan.without_rules(), features, recipe, run)
    return training.with_validation_scores(fitted, features)


def describe_step(arguments: Sequence[Any], result: Any) -> str:
    """What one of the steps of `fit_recipe` did, in a line."""
    before = next((argument.sample for argument in arguments if type(argument) is Prepared), None)
    if before is None:
        return f"Set the threshold to {result.detector.threshold:.4g} on the validation part"
    size = f"{len(before):,} rows of {before.features.shape[1]:,} features"
    if not isinstance(result, Prepared):
        model = getattr(arguments[-1], "estimator", arguments[-1])  # a user's own is wrapped
        return f"Fitted {type(model).__name__} to {size} in {result.facts['fit_seconds']:.1f} s"
    rows, width = result.sample.features.shape
    return f"{type(arguments[0]).__name__} took {size}, and gave {rows:,} rows of {width:,}"


def score_fold(plan: Plan, features: Features, recipe: str) -> Scores | None:
    """Fit on a fold and score its held-out rows. None if the fold has nothing to learn."""
    return training.score_held_out(plan.without_rules(), features, recipe)


def score_unseen_attacks(plan: Plan, features: Features, recipe: str) -> dict[str, Scores | None]:
    """For each attack, the scores of a model that never saw it."""
    return training.score_unseen_attacks(plan.without_rules(), features, recipe)


def save_result(  # noqa: PLR0917 - released workspaces pass all of these by position
    folder: Path,
    plan: Plan,
    recipe: str,
    data: DataSet,
    fitted: Fitted,
    folds: list[Scores | None],
    unseen: dict[str, Scores | None],
) -> None:
    """Write the bundle into its cache folder, read it back, and score what was read."""
    bundling.save_result(
        folder, plan.without_rules(), recipe, data, fitted, folds=folds, unseen=unseen
    )


def collect_results(plan: Plan, folders: dict[str, Path]) -> None:
    """Fill `models/NAME` and `metrics/NAME` from the cache folders, under the rules and mutes."""
    workspace = Workspace.find()
    final = _cache_folders(plan) if plan.rules or plan.mutes else folders
    if missing := {recipe: final[recipe] for recipe in folders if not final[recipe].exists()}:
        say(f"Applying the rules and mutes of {plan.name}")
        data = with_copies(plan, load_processed(workspace.processed(plan.name)))
        rebundle_with_rules(plan, data, folders, missing)
    results.collect_results(workspace, plan.name, {recipe: final[recipe] for recipe in folders})
    write_metrics(workspace, plan.name)


def _cache_folders(plan: Plan) -> dict[str, Path]:
    workspace = Workspace.find()
    data_hash = load_facts(workspace.processed(plan.name))["hash"]
    return {recipe: cache_folder(workspace, plan, recipe, data_hash) for recipe in plan.recipes}
