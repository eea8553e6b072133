"""Settings written out with their defaults, since `dvc exp run -S` changes only keys that exist."""

import inspect
from collections.abc import Callable
from typing import Any

from roadsentry.domains import get_domain
from roadsentry.models import MODELS
from roadsentry.preparation import STEPS
from roadsentry.settings import DataSet, Recipe, check

# Roadsentry chooses these where a recipe does not, so to write a value would change the results.
CHOSEN = ("balancers", "n_jobs", "random_state", "forest_trees", "indicators")


def spell_out_recipes(document: Any) -> None:
    for recipe in document["recipes"].values():
        for key in "features", "first_stage":
            recipe.setdefault(key, Recipe.model_fields[key].default)
        for step in recipe.get("steps", []):
            _add_defaults(step, STEPS[step["name"]])
        _add_defaults(recipe["model"], MODELS[recipe["model"]["name"]])
        recipe["model"].fa.set_block_style()


def spell_out_dataset(entry: Any) -> dict[str, Any]:
    """With no YAML anchors: DVC loses a change to a value that several places share."""
    whole = check(DataSet, entry).model_dump(mode="json")
    options = (
        get_domain(whole["data"]["domain"]).options().model_dump(mode="json", exclude={"rules"})
    )
    whole["data"]["options"] = options | whole["data"]["options"]
    return whole


def _add_defaults(settings: Any, kind: Callable[..., Any]) -> None:
    for name, parameter in inspect.signature(kind).parameters.items():
        if name not in CHOSEN:
            default = parameter.default
            settings.setdefault(name, list(default) if isinstance(default, tuple) else default)
