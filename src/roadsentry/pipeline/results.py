"""A recipe's result on disk: `bundle/`, `result.json`, and what each selection record cost."""

import hashlib
import json
import shutil
from functools import cache
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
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
HEADLINE = ("missed_rate", "false_alarm_rate", "accuracy", "macro_f1", "mcc", "auc")

# Recipes within this many standard errors of the best are tied with it.
TIE = 1.0


def cache_folder(workspace: Workspace, plan: Plan, recipe: str, data_hash: str) -> Path:
    """Named by all that the result depends on, so that one changed setting retrains one recipe."""
    key = json.dumps([settings_of(plan, recipe), plan.name, recipe, data_hash, _code_hash()])
    return workspace.cache / "recipes" / hashlib.sha256(key.encode()).hexdigest()[:24]


def settings_of(plan: Plan, recipe: str) -> dict[str, Any]:
    return plan.model_dump(exclude={"name", "recipes"}) | plan.recipes[recipe].model_dump()


def collect_results(workspace: Workspace, name: str, cached: dict[str, Path]) -> None:
    """Fill the folders that DVC versions: the models, and their scores and curves."""
    with replacing(workspace.models(name)) as draft:
        for recipe, folder in cached.items():
            shutil.copytree(folder, draft / recipe)
        save_learned_units(workspace.processed(name), draft)
    results = load_results(workspace.models(name))
    with replacing(workspace.metrics(name)) as draft:
        (draft / "curves").mkdir(parents=True)
        scores = {recipe: _headline(result) for recipe, result in results.items()}
        (draft / "scores.json").write_text(json.dumps(scores, indent=1) + "\n")
        for recipe, result in results.items():
            curve = result["test"]["curve"] or {"false_alarm_rate": [0], "recall": [0]}
            pl.DataFrame(curve).write_csv(draft / "curves" / f"{recipe}.csv", float_precision=6)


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
    """
    results = load_results(models)
    false = {r: own["selection"]["false_incidents"] * own["injected"] for r, own in results.items()}
    results = {r: own for r, own in results.items() if false[r] == min(false.values())}
    costs = {recipe: np.load(models / recipe / COSTS)["costs"] for recipe in results}
    least = min(costs.values(), key=np.sum)
    tied = [recipe for recipe in results if advantage(least, costs[recipe]) < TIE]
    return min(tied, key=lambda recipe: (-_unseen_recall(results[recipe]), results[recipe]["work"]))


def _unseen_recall(result: dict[str, Any]) -> float:
    recalls = [scores["recall"] for scores in result["unseen_attacks"].values()]
    budget = result["settings"]["threshold"]["false_alarms"]
    return round(fmean(recalls), 2) if recalls and budget is not None else 0


def _headline(result: dict[str, Any]) -> dict[str, float]:
    scores = {metric: result["test"][metric] for metric in HEADLINE}
    if result["injected"]:
        scores = {"false_incidents": result["test"]["false_incidents"], **scores}
    if result["folds"]:
        scores["cv_macro_f1"] = fmean(fold["macro_f1"] for fold in result["folds"])
    return {metric: round(value, 6) for metric, value in scores.items() if value is not None}


@cache
def _code_hash() -> str:
    digest = hashlib.sha256(" ".join(map(version, LIBRARIES)).encode())
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()
