"""A recipe's settings as steps and a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from roadsentry.errors import SettingsError
from roadsentry.models import MODELS
from roadsentry.models.boosted import Boosted
from roadsentry.models.contract import Model
from roadsentry.preparation import STEPS
from roadsentry.preparation.contract import Balancer, Step
from roadsentry.preparation.encoding import Impute
from roadsentry.settings import Plan, check, choose

T = TypeVar("T")

# With attack types held out of NSL-KDD's training file, a budget of 1% caught 74% of them with
# boosting alone, and 82% with this forest beside it.
BUDGET_FOREST_TREES = 100


def build_recipe(plan: Plan, name: str) -> tuple[list[Step], Model]:
    recipe, place = plan.recipes[name], f"recipes.{name}"
    choose(plan.domain.profiles, recipe.features, f"{place}.features for {plan.name}")
    steps = [_build(STEPS, step, f"{place}.steps.{i}") for i, step in enumerate(recipe.steps)]
    if recipe.model.get("name") == "estimator":
        raise SettingsError(
            f"{place} is an estimator, which no bundle can hold. Leave it out of this data set's "
            "recipes, and score it with `roadsentry compare`."
        )
    model = _build(MODELS, recipe.model, f"{place}.model")
    model = replace(model, random_state=plan.seed)
    if isinstance(model, Boosted) and plan.threshold.false_alarms is not None:
        model.forest_trees = recipe.model.get("forest_trees", BUDGET_FOREST_TREES)
    if not steps or not isinstance(steps[0], Impute):
        steps.insert(0, Impute())
    # A model with folds of its own balances inside them.
    while "balancers" in model.get_params() and isinstance(steps[-1], Balancer):
        model.set_params(balancers=(steps.pop(), *model.get_params()["balancers"]))
    return steps, model


def check_plan(plan: Plan) -> None:
    """Find every misspelt setting before any work starts."""
    _ = plan.options
    for name in plan.recipes:
        build_recipe(plan, name)


def _build(choices: Mapping[str, type[T]], settings: dict[str, Any], place: str) -> T:
    settings = dict(settings)
    return check(choose(choices, settings.pop("name", None), f"{place}.name"), settings, place)
