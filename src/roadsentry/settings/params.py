"""`params.yaml` as a whole, and how each data set's plan comes out of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from roadsentry.domains import get_domain
from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.options import Options
from roadsentry.errors import SettingsError
from roadsentry.settings.checking import check, choose
from roadsentry.settings.estimators import import_paths
from roadsentry.settings.plan import Plan
from roadsentry.settings.sections import (
    Compute,
    DataSet,
    Gate,
    Recipe,
    Retraining,
    SharedSplit,
    SharedTraining,
    Simulation,
    Threshold,
)
from roadsentry.settings.values import Name, Seed
from roadsentry.storage.upgrade import upgrade_recipes


class Params(Options):
    """The whole file.

    Parameters
    ----------
    seed
        The seed of splits, samples of rows and models.
    """

    seed: Seed
    split: SharedSplit
    training: SharedTraining
    threshold: Threshold
    gate: Gate = Gate()
    retraining: Retraining = Retraining()
    compute: Compute = Compute()
    recipes: dict[Name, Recipe]
    samples: dict[Name, Simulation]
    datasets: dict[Name, DataSet]

    @property
    def import_paths(self) -> list[str]:
        """The classes that any recipe names."""
        recipes = [recipe.model_dump() for recipe in self.recipes.values()]
        return list(
            import_paths([*recipes, *(dataset.overrides for dataset in self.datasets.values())])
        )

    def plan(self, name: str) -> Plan:
        dataset = choose(self.datasets, name, "datasets")
        domain = get_domain(dataset.data.domain)
        changes: dict[Any, Any] = {**dataset.overrides, "split": dataset.data.split}
        fields = merge(self._shared(dataset.data.clean, domain), changes)
        if dataset.data.clean and not domain.injector:
            fields["recipes"] = upgrade_recipes(fields["recipes"])
            threshold = fields["threshold"]
            if threshold.get("false_alarms") is None:
                usual = domain.without_attacks().defaults.false_alarm_ceiling
                threshold["false_alarms"] = threshold.get("ceiling") or usual
        names = dataset.recipes or _usual_recipes(fields["recipes"], dataset.data.clean, domain)
        fields["recipes"] = {
            recipe: choose(fields["recipes"], recipe, f"datasets.{name}.recipes")
            for recipe in names
        }
        fields |= {"rules": dataset.rules, "mutes": dataset.mute}
        return check(Plan, {"name": name, "data": dataset.data, **fields}, f"datasets.{name}")

    def _shared(self, is_clean: bool, domain: Domain) -> dict[str, Any]:
        """The settings of all data sets, with what differs for a clean one."""
        shared = self.model_dump(include={"seed", "split", "training", "threshold", "recipes"})
        if_clean = {key: shared[key].pop("clean") for key in ("split", "training")}
        for recipe in shared["recipes"].values():
            smaller = recipe.pop("verdicts_only")
            if is_clean and domain.profiles["default"].learns_from_stretches:
                recipe["model"] |= smaller
        return merge(shared, if_clean) if is_clean else shared


def _usual_recipes(recipes: Mapping[str, Any], is_clean: bool, domain: Domain) -> list[str]:
    """The domain's, of those that `params.yaml` has."""
    if is_clean:
        for_clean = domain.without_attacks().defaults.recipes
        if usual := [name for name in for_clean if name in recipes]:
            return usual
    return [name for name in domain.defaults.recipes if name in recipes]


def read_document(path: Path) -> Any:
    """The file as it is written, comments included, for editing."""
    try:
        return YAML().load(path)
    except (YAMLError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path.name} is not valid YAML. Mend it here:\n{error}") from error


def read_params(path: Path) -> Params:
    if (document := read_document(path)) is None:
        raise SettingsError(f"{path.name} is empty. Restore it with `git restore {path.name}`.")
    return check(Params, document)


def merge(base: Mapping[Any, Any], changes: Mapping[Any, Any]) -> dict[Any, Any]:
    """`base` with `changes`, mapping by mapping."""
    merged = dict(base)
    for key, change in changes.items():
        nested = isinstance(change, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], change) if nested else change
    return merged
