"""`metrics/NAME/`: what `dvc exp show`, `dvc metrics` and `dvc plots` compare."""

import json
from statistics import fmean
from typing import Any

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.pipeline.results import load_results
from roadsentry.workspace.layout import Workspace

HEADLINE = ("missed_rate", "false_alarm_rate", "accuracy", "macro_f1", "mcc", "auc")


def write_metrics(workspace: Workspace, name: str) -> None:
    results = load_results(workspace.models(name))
    with replacing(workspace.metrics(name)) as draft:
        (draft / "curves").mkdir(parents=True)
        scores = {recipe: _headline(result) for recipe, result in results.items()}
        (draft / "scores.json").write_text(json.dumps(scores, indent=1) + "\n")
        for recipe, result in results.items():
            curve = result["test"]["curve"] or {"false_alarm_rate": [0], "recall": [0]}
            pl.DataFrame(curve).write_csv(draft / "curves" / f"{recipe}.csv", float_precision=6)


def _headline(result: dict[str, Any]) -> dict[str, float]:
    scores = {metric: result["test"][metric] for metric in HEADLINE}
    if result["injected"]:
        scores = {"false_incidents": result["test"]["false_incidents"], **scores}
    if result["folds"]:
        scores["cv_macro_f1"] = fmean(fold["macro_f1"] for fold in result["folds"])
    return {metric: round(value, 6) for metric, value in scores.items() if value is not None}
