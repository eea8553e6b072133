"""A recipe's result on disk: `bundle/`, `result.json`, and what each selection record cost."""

import json
import shutil
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import polars as pl

from roadsentry.atomic import replacing
from roadsentry.evaluation.metrics import advantage
from roadsentry.pipeline.preparing import RECORDS
from roadsentry.settings import Plan
from roadsentry.workspace.layout import Workspace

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

# Recipes within this many standard errors of the best are tied with it.
TIE = 1.0
# The same for the mean over folds: Student's t for 95%, one-sided, with five of them.
TIE_IN_FOLDS = 2.13


def settings_of(plan: Plan, recipe: str) -> dict[str, Any]:
    return plan.model_dump(exclude={"name", "recipes"}) | plan.recipes[recipe].model_dump()


def collect_results(workspace: Workspace, name: str, cached: dict[str, Path]) -> None:
    """Fill the folder of models that DVC versions."""
    with replacing(workspace.models(name)) as draft:
        for recipe, folder in cached.items():
            shutil.copytree(folder, draft / recipe)
        save_learned_units(workspace.processed(name), draft)


def save_learned_units(processed: Path, models: Path) -> None:
    records = pl.scan_parquet(processed / RECORDS)
    units = records.filter(pl.col("part").is_in(["train", "validation"])).select("unit").unique()
    np.save(models / LEARNED, units.collect()["unit"].sort().to_numpy())


def load_results(models: Path) -> dict[str, dict[str, Any]]:
    return {f.parent.name: json.loads(f.read_bytes()) for f in sorted(models.glob(f"*/{RESULT}"))}


def choose_best(models: Path) -> str:
    """The recipe that costs least on the selection part, or a faster one that ties with it.

    After training on clean traffic, only those with the fewest false incidents there compete.
    Under a false-alarm budget, a tie goes first to the one that catches more unseen attacks.
    Otherwise the folds have a say first, since they hold out many more records.
    """
    results = load_results(models)
    false = {r: own["selection"]["false_incidents"] * own["injected"] for r, own in results.items()}
    results = {r: own for r, own in results.items() if false[r] == min(false.values())}
    costs = {recipe: np.load(models / recipe / COSTS)["costs"] for recipe in results}
    least = min(costs.values(), key=np.sum)
    tied = [recipe for recipe in results if advantage(least, costs[recipe]) < TIE]
    beaten = {r: any(_beats_in_folds(results[other], results[r]) for other in tied) for r in tied}
    return min(tied, key=lambda r: (-_unseen_recall(results[r]), beaten[r], results[r]["work"]))


def _beats_in_folds(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """After training on clean traffic, folds hold only injected attacks, and decide nothing."""
    if ours["injected"] or len(ours["folds"]) < 2 or len(ours["folds"]) != len(theirs["folds"]):
        return False
    pairs = zip(ours["folds"], theirs["folds"], strict=True)
    gains = [own["accuracy"] - other["accuracy"] for own, other in pairs]
    return fmean(gains) > TIE_IN_FOLDS * stdev(gains) / len(gains) ** 0.5


def _unseen_recall(result: dict[str, Any]) -> float:
    recalls = [scores["recall"] for scores in result["unseen_attacks"].values()]
    budget = result["settings"]["threshold"]["false_alarms"]
    return round(fmean(recalls), 2) if recalls and budget is not None else 0
