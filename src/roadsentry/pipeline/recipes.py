"""A recipe's settings as an imbalanced-learn Pipeline."""

import re
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from imblearn.pipeline import Pipeline

from roadsentry.errors import SettingsError
from roadsentry.models import MODELS
from roadsentry.models.contract import Model
from roadsentry.models.external import External
from roadsentry.preparation import STEPS
from roadsentry.preparation.balancing import Weights, is_balancer
from roadsentry.preparation.encoding import impute, is_one_hot
from roadsentry.preparation.steps import is_imputer
from roadsentry.scoring.stored import trust
from roadsentry.settings import Plan, Recipe, check, choose, import_path, import_paths, read_params
from roadsentry.storage.layout import TEMPLATE, Workspace

# With attack types held out of NSL-KDD's training file, a budget of 1% caught 74% of them with
# boosting alone, and 82% with this forest beside it.
BUDGET_FOREST_TREES = 100
# MLflow keeps `latest` and `v2` for itself, and NAME@2 is a version.
RESERVED_ALIASES = r"(?i)latest|v?\d+|champion|federated"


def make_estimator(recipe: str | Mapping[str, Any] = "boosted", seed: int = 0) -> Pipeline:
    """A recipe as an unfitted imbalanced-learn Pipeline, for `GridSearchCV` and its like.

    Each step has its name from `params.yaml`, and the last one is `model`. It takes an array or a
    DataFrame, whose text columns need a `one_hot` step. Normal traffic must have the first label
    in sort order, such as 0. It predicts the likeliest class, with no threshold.

    Parameters
    ----------
    recipe
        The name of one in the workspace's `params.yaml`, or outside a workspace in the default
        one. Or a mapping with `steps` and a `model`, as that file has them.
    seed
        The `random_state` of each step that sets none.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> search = GridSearchCV(make_estimator("fscb"), {"mutual_information__keep": [10, 15]})
    """
    if isinstance(recipe, str):
        workspace = Workspace.around() or Workspace(TEMPLATE)
        chosen = choose(read_params(workspace.params).recipes, recipe, "recipes")
        pipeline = build_pipeline(chosen, seed, f"recipes.{recipe}")
    else:
        pipeline = build_pipeline(check(Recipe, recipe, "recipe"), seed, "recipe")
    # A profile has made numbers of text before a recipe starts. Here nothing has.
    if is_one_hot(pipeline[1]):
        pipeline.steps[:2] = pipeline.steps[1::-1]
    return pipeline


def build_recipe(plan: Plan, name: str, root: Path | None = None) -> Pipeline:
    recipe, place = plan.recipes[name], f"recipes.{name}"
    choose(plan.domain.profiles, recipe.features, f"{place}.features for {plan.name}")
    if recipe.model.get("name") == "boosted" and plan.threshold.false_alarms is not None:
        model = {"forest_trees": BUDGET_FOREST_TREES, **recipe.model}
        recipe = recipe.model_copy(update={"model": model})
    pipeline = build_pipeline(recipe, plan.seed, place, root)
    if plan.is_unsupervised and not getattr(pipeline[-1], "one_class", False):
        raise SettingsError(
            f"{place} learns from attacks, and {plan.name} is clean. Give --recipe novelty, or "
            "--no-clean and labelled attacks."
        )
    return pipeline


def build_pipeline(recipe: Recipe, seed: int, place: str, root: Path | None = None) -> Pipeline:
    """`place` names the recipe in messages. A user's modules are in the workspace's `root`."""
    root = root or (Workspace.around() or Workspace(Path.cwd())).root
    trust(import_paths(recipe.model_dump()), root)
    steps: dict[str, Any] = {}
    for i, settings in enumerate(recipe.steps):
        step = _build(STEPS, settings, seed, f"{place}.steps.{i}")
        if not (is_balancer(step) or hasattr(step, "transform")):
            raise SettingsError(
                f"{place}.steps.{i} lacks `transform` and `fit_resample`. Name a scikit-learn "
                "transformer or an imbalanced-learn sampler."
            )
        if not steps and not is_imputer(step):
            steps["impute"] = impute()
        name = type(step).__name__.lower() if import_path(settings) else settings["name"]
        steps[f"{name}_{i}" if name in (*steps, "model") else name] = step
    model = _build(MODELS, recipe.model, seed, f"{place}.model")
    if not hasattr(model, "predict"):
        raise SettingsError(f"{place}.model lacks `predict`. Name a scikit-learn classifier.")
    if inside := [steps.pop(name) for name in _inside_model(steps, model)]:
        model = as_model(model).set_params(balancers=tuple(inside))
    return Pipeline([*(steps or {"impute": impute()}).items(), ("model", model)])


def as_model(classifier: Any) -> Model:
    return classifier if isinstance(classifier, Model) else External(estimator=classifier)


def check_plan(plan: Plan, root: Path | None = None) -> None:
    """Find every misspelt setting before any work starts."""
    _ = plan.options
    for name in plan.recipes:
        if re.fullmatch(RESERVED_ALIASES, name):
            raise SettingsError(
                f"recipes.{name}: a recipe's name becomes an alias in the registry, where this one "
                f"means something else. Rename it in params.yaml, such as to recipe-{name}."
            )
        build_recipe(plan, name, root)


def _inside_model(steps: dict[str, Any], model: Any) -> list[str]:
    """The steps that the model runs: weights, and the last samplers if it has folds of its own."""
    names, end = list(steps), len(steps)
    while getattr(model, "balances_in_folds", False) and end and is_balancer(steps[names[end - 1]]):
        end -= 1
    return [name for i, name in enumerate(names) if i >= end or isinstance(steps[name], Weights)]


def _build(ours: Mapping[str, Any], settings: dict[str, Any], seed: int, place: str) -> Any:
    arguments = {key: value for key, value in settings.items() if key != "name"}
    if path := import_path(settings):
        estimator = _import_and_build(path, arguments, seed, place)
    else:
        estimator = check(choose(ours, settings.get("name"), f"{place}.name"), arguments, place)
    if "random_state" not in arguments and "random_state" in estimator.get_params(deep=False):
        estimator.set_params(random_state=seed)
    return estimator


def _import_and_build(path: str, arguments: dict[str, Any], seed: int, place: str) -> Any:
    """An argument that has an import path of its own is built likewise."""
    try:
        kind = resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise SettingsError(
            f"{place}: {path} cannot be imported ({error}). Give a path such as sklearn.svm.SVC, "
            "or my_file.MyModel for a file in the workspace's root."
        ) from error
    if not (isinstance(kind, type) and hasattr(kind, "get_params")):
        raise SettingsError(
            f"{place}: {path} is not a class of estimator. Name one that derives from "
            "sklearn.base.BaseEstimator."
        )
    built = {
        key: _build({}, value, seed, f"{place}.{key}") if import_path(value) else value
        for key, value in arguments.items()
        if (key, value) != ("path", path)
    }
    try:
        return kind(**built)
    except TypeError as error:
        raise SettingsError(f"{place}: {error}. Correct its settings in params.yaml.") from error
