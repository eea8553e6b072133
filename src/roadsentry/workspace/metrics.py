"""`metrics/NAME/`: what `dvc exp show`, `dvc metrics` and `dvc plots` compare.

People choose settings by these, so none is of the test part.
"""

import json
from statistics import fmean
from typing import Any

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.pipeline.results import choose_best, load_results
from roadsentry.storage.layout import Workspace

HEADLINE = ("missed_rate", "false_alarm_rate", "macro_f1")


def write_metrics(workspace: Workspace, name: str) -> None:
    """The best recipe's scores lead, and each recipe's follow under its name."""
    results = load_results(workspace.models(name))
    scores = {recipe: _headline(result) for recipe, result in results.items()}
    best = scores[choose_best(workspace.models(name))]
    with replacing(workspace.metrics(name)) as draft:
        (draft / "curves").mkdir(parents=True)
        (draft / "scores.json").write_text(json.dumps(best | scores, indent=1) + "\n")
        for recipe, result in results.items():
            curve = result["validation_trade_off"] or {"false_alarm_rate": [0], "recall": [0]}
            pl.DataFrame(curve).write_csv(draft / "curves" / f"{recipe}.csv", float_precision=6)


def _headline(result: Any) -> dict[str, Any]:
    scores = {f"validation_{metric}": result["validation"][metric] for metric in HEADLINE}
    if result["folds"]:
        scores["cv_macro_f1"] = fmean(fold["macro_f1"] for fold in result["folds"])
    return {metric: round(value, 6) for metric, value in scores.items() if value is not None}
