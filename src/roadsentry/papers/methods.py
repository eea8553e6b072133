"""A researcher's method beside the papers' recipes, on the splits of a workspace's data set."""

from collections import Counter
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.evaluation.metrics import trade_off
from roadsentry.evaluation.outcomes import score_outcomes
from roadsentry.papers.design import AsPipeline, Entry, Experiment, Study
from roadsentry.papers.findings import Finding
from roadsentry.papers.material import Material
from roadsentry.papers.predictions import judge_seed, read_predictions
from roadsentry.papers.protocols import pipeline_split
from roadsentry.papers.request import Request
from roadsentry.papers.trials import Line
from roadsentry.pipeline.dataset import usable
from roadsentry.pipeline.preparing import read_folder
from roadsentry.reading.recordings import NORMAL
from roadsentry.settings import Params, Plan, Recipe, choose, import_path, read_params
from roadsentry.workspace.layout import Workspace

NOTES = [
    "Every method gives its likeliest class, with no tuned threshold, so a recipe's figures differ "
    "a little from those of its registered detector."
]
FIXED_TEST = (
    "The test files are the same under every seed, so the intervals show how training varies, and "
    "not what other test data might give."
)


def load_material(workspace: Workspace, name: str) -> Material:
    params = read_params(workspace.params)
    plan = _plan(params, name)
    if name in params.samples and not workspace.raw(name).exists():
        raise WorkspaceError(f"{name} has not been simulated yet. Run `roadsentry run` first.")
    return Material.of(plan, read_folder(plan, workspace.raw(name)))


def comparison(params: Params, request: Request) -> Study:
    """The domain's recipes and every estimator in `params.yaml`, unless the request names some."""
    name, domain = request.name, _plan(params, request.name).domain
    estimators = [
        key
        for key, recipe in params.recipes.items()
        if import_path(recipe.model) and recipe.features in domain.profiles
    ]
    usual = [*estimators, *(key for key in domain.recipes if key in params.recipes)]
    dataset = params.datasets[name].model_copy(update={"recipes": list(request.recipes) or usual})
    plan = params.model_copy(update={"datasets": {name: dataset}}).plan(name)
    entries = [Entry(key, recipe, rounds=request.seeds) for key, recipe in plan.recipes.items()]
    names = Counter([*(path.stem for path in request.predictions), *plan.recipes])
    if repeated := [key for key, count in names.items() if count > 1]:
        raise SettingsError(f"Two methods are called {repeated[0]}. Rename a file of predictions.")
    reference = request.against or next(iter(names))
    choose(names, reference, "--against")
    return Study(
        name,
        "Each method learns from the same training part and is scored on the same test part.",
        [Experiment("methods", AsPipeline(), plan.classes, entries)],
        notes=NOTES,
        reference=reference,
    )


def predicted(study: Study, material: Material, path: Path) -> Finding:
    """The finding of a method that ran elsewhere."""
    experiment, table = study.experiments[0], read_predictions(path)
    results = []
    for number in range(experiment.entries[0].rounds):
        data = pipeline_split(material, number)
        outcomes = judge_seed(path, table, material, number, data)
        sizes = data.records.select(usable("train").sum()).item(), len(outcomes)
        attack = (outcomes["truth"] != NORMAL).to_numpy()
        results.append(
            score_outcomes(outcomes, data.classes, material.plan.domain.incident_rule)
            | {"curve": trade_off(attack, outcomes["score"].to_numpy()), "notes": []}
            | {"test_to_train": sizes[1] / sizes[0]}
        )
    entry = Entry(path.stem, Recipe(model={"predictions": path.name}), rounds=len(results))
    return Finding(Line(material, experiment, entry, ()), results)


def evaluate_predictions(material: Material, paths: list[Path]) -> dict[str, Any]:
    """The scores that `evaluate` gives, over all the seeds that the files hold."""
    judged: list[pl.DataFrame] = []
    classes: dict[str, None] = {}
    for path in paths:
        table = read_predictions(path)
        for seed in table["seed"].unique().sort():
            data = pipeline_split(material, seed)
            outcomes = judge_seed(path, table, material, seed, data)
            copy = pl.format("{} ({})", "recording", pl.lit(len(judged)))
            judged.append(outcomes.with_columns(recording=copy))
            classes |= dict.fromkeys(data.classes)
    together = [f"These are the test parts of {len(judged)} seeds together."] * (len(judged) > 1)
    rule = material.plan.domain.incident_rule
    # Seeds share test records, so together they support no tighter a bound than each does.
    each: list[Any] = [score_outcomes(outcomes, list(classes), rule) for outcomes in judged]
    bounds = {
        key: max((scores[key] for scores in each if scores[key]), default=None)
        for key in each[0]
        if key.endswith("_bound")
    }
    return {
        **score_outcomes(pl.concat(judged), list(classes), rule),
        **bounds,
        "simulated": material.data.simulated,
        "injected": material.plan.data.clean,
        "warnings": together,
    }


def _plan(params: Params, name: str) -> Plan:
    if not params.datasets:
        raise WorkspaceError("There are no data sets. Add one with `roadsentry train` or `fetch`.")
    return params.plan(name)
