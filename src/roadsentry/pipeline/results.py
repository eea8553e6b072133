"""A recipe's result on disk: `bundle/`, `result.json`, and what each selection unit cost."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from roadsentry.atomic import replacing
from roadsentry.evaluation.metrics import advantage
from roadsentry.pipeline.processed import scan_records
from roadsentry.settings import Plan
from roadsentry.storage.layout import Workspace
from roadsentry.storage.upgrade import upgrade_result

BUNDLE, RESULT, COSTS, LEARNED = "bundle", "result.json", "selection-costs.npz", "learned.npy"
LIBRARIES = (
    "roadsentry",
    "numpy",
    "polars",
    "scikit-learn",
    "imbalanced-learn",
    "lightgbm",
    "keras",
)

# Recipes within this many standard errors of the best are tied with it: 95%, one-sided.
TIE = 1.645


def settings_of(plan: Plan, recipe: str) -> dict[str, Any]:
    return plan.model_dump(exclude={"name", "recipes"}) | plan.recipes[recipe].model_dump()


def collect_results(workspace: Workspace, name: str, cached: dict[str, Path]) -> None:
    """Fill the folder of models that DVC versions."""
    with replacing(workspace.models(name)) as draft:
        for recipe, folder in cached.items():
            shutil.copytree(folder, draft / recipe)
        save_learned_units(workspace.processed(name), draft)


def save_learned_units(processed: Path, models: Path) -> None:
    records = scan_records(processed)
    units = records.filter(pl.col("part").is_in(["train", "validation"])).select("unit").unique()
    np.save(models / LEARNED, units.collect()["unit"].sort().to_numpy())


def load_result(file: Path) -> Any:
    return upgrade_result(json.loads(file.read_bytes()))


def load_results(models: Path) -> dict[str, Any]:
    """By recipe."""
    return {file.parent.name: load_result(file) for file in sorted(models.glob(f"*/{RESULT}"))}


def choose_best(models: Path) -> str:
    """The recipe that costs least on the selection part, or a faster one that ties with it.

    A small part leaves many tied. The Brier score then tells them apart, in the folds and on that
    part, before speed does.
    """
    results = load_results(models)
    selection = {recipe: dict(np.load(models / recipe / COSTS)) for recipe in results}
    tied = list(results)

    def keep_least(rank: Callable[[dict[str, Any]], Any]) -> None:
        least = min(rank(results[recipe]) for recipe in tied)
        tied[:] = [recipe for recipe in tied if rank(results[recipe]) == least]

    def keep_tied(losses: Callable[[str], Any]) -> None:
        least = np.array(min(map(losses, tied), key=np.sum))
        tied[:] = [recipe for recipe in tied if advantage(least, np.array(losses(recipe))) < TIE]

    keep_least(lambda result: len(result["selection"].get("broken_marks", ())))
    keep_least(lambda result: bool(result["selection"].get("over_budget")))
    keep_least(lambda result: result["selection"]["false_incidents"] if result["injected"] else 0)
    keep_tied(lambda recipe: selection[recipe]["costs"])
    keep_least(lambda result: -_unseen_recall(result))
    keep_tied(lambda recipe: [fold.get("brier_score", 0) for fold in results[recipe]["folds"]])
    keep_tied(lambda recipe: selection[recipe].get("briers", []))
    return min(tied, key=lambda recipe: results[recipe]["work"])


def _unseen_recall(result: dict[str, Any]) -> float:
    """A budget of false alarms is spent to catch attacks that nobody labelled."""
    recalls = [scores["recall"] for scores in result["unseen_attacks"].values()]
    budget = result["settings"]["threshold"]["false_alarms"]
    return round(fmean(recalls), 2) if recalls and budget is not None else 0
