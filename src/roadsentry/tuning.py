"""A search of one recipe's settings with Optuna. It never sees the selection or the test part."""

import copy
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from io import StringIO
from time import monotonic
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from ruamel.yaml import YAML, YAMLError

from roadsentry.atomic import write_text
from roadsentry.errors import DataError, SettingsError, WorkspaceError
from roadsentry.pipeline.dataset import DataSet, with_copies
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.processed import load_processed
from roadsentry.pipeline.recipes import build_recipe
from roadsentry.pipeline.results import choose_best
from roadsentry.pipeline.training import score_held_out
from roadsentry.progress import say
from roadsentry.registry.store import connect
from roadsentry.registry.tracking import logged_run
from roadsentry.settings import Plan, Recipe, Training, choose, merge, read_document, read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.locking import exclusively

NETWORK = {
    "learning_rate": FloatDistribution(3e-4, 1e-2, log=True),
    "batch_rows": CategoricalDistribution([128, 256, 512]),
}
# By the name of a step or a model. Each range spans the default, by a factor of about three to ten.
RANGES: dict[str, dict[str, BaseDistribution]] = {
    "pca": {"components": IntDistribution(10, 80, log=True)},
    "correlation": {"limit": FloatDistribution(0.85, 1)},
    "information_gain": {"least": IntDistribution(10, 80, log=True)},
    "mutual_information": {"keep": IntDistribution(8, 60, log=True)},
    "boosted": {
        "learning_rate": FloatDistribution(0.04, 0.25, log=True),
        "leaves": IntDistribution(15, 127, log=True),
        "leaf_rows": IntDistribution(2, 50, log=True),
        "bins": CategoricalDistribution([255, 1023, 4095]),
        "feature_share": FloatDistribution(0.2, 0.9),
        "l2": FloatDistribution(0.05, 5, log=True),
    },
    "forest": {
        "trees": IntDistribution(10, 200, log=True),
        "extra": CategoricalDistribution([False, True]),
    },
    "dfsenet": {
        "trees": IntDistribution(10, 60, log=True),
        "rounds": IntDistribution(20, 120, log=True),
    },
    **dict.fromkeys(["cascade", "cnn", "lstm", "cnn-lstm"], NETWORK),
}
# Trials are costly, so Optuna's sampler starts to learn after these, and not after its usual ten.
RANDOM_TRIALS = 5
# A search that has proposed this many settings a second time has run out of new ones.
MOST_REPEATS = 100


@dataclass(frozen=True)
class Trial:
    """`settings` are changes to the recipe, by keys such as `model.leaves` or `steps.3.keep`."""

    number: int
    settings: dict[str, Any]
    brier_score: float
    errors: int
    records: int


@dataclass(frozen=True)
class Search:
    """The first of the `trials` is the recipe as it stands. `changes` lead from it to the best."""

    recipe: str
    trials: list[Trial]
    changes: dict[str, Any]

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.brier_score)


def tune(
    workspace: Workspace,
    name: str,
    recipe: str | None = None,
    minutes: float = 10,
    ranges: Mapping[str, str] | None = None,
) -> Search:
    """Search a recipe of a trained data set, by default its best one, and log each trial."""
    plan = read_params(workspace.params).plan(name)
    if plan.is_unsupervised:
        raise SettingsError(
            f"{name} has no attacks, so no trial could be better than another. Compare settings "
            f"with `roadsentry evaluate {name} FILE` on a capture with labelled attacks."
        )
    if not (workspace.processed(name).exists() and workspace.models(name).exists()):
        raise WorkspaceError(f"{name} has not been trained. Run `roadsentry run` first.")
    recipe = recipe or choose_best(workspace.models(name))
    choose(plan.recipes, recipe, f"the recipes of {name}")
    build_recipe(plan, recipe, workspace.root)
    client = connect(workspace)

    def log(trial: Trial) -> None:
        say(f"Trial {trial.number}: Brier score {trial.brier_score:.5f}, {trial.errors:,} errors")
        with logged_run(
            client,
            workspace,
            f"{name} tuning",
            f"{recipe} {trial.number}",
            tags={"recipe": recipe},
            params=_changed(plan.recipes[recipe], trial.settings).model_dump(),
            metrics={"validation": {"brier_score": trial.brier_score, "errors": trial.errors}},
        ):
            pass

    data = with_copies(plan, load_processed(workspace.processed(name)))
    return search(plan, data, recipe, minutes, ranges, log=log)


def search(
    plan: Plan,
    data: DataSet,
    recipe: str,
    minutes: float,
    ranges: Mapping[str, str] | None = None,
    *,
    log: Callable[[Trial], None] = lambda trial: None,
) -> Search:
    """No trial starts after `minutes`. `ranges` replace `RANGES`: `1..30`, or `a,b,c`, by key.

    A fifth of the training part validates, since early stopping and the threshold have used the
    validation part. Its Brier score counts, which varies far less than a count of a few errors.
    """
    deadline = monotonic() + minutes * 60
    original = plan.recipes[recipe]
    if ranges:
        space = {key: _parse_range(key, text) for key, text in ranges.items()}
    else:
        space = _default_space(original)
    rows = plan.training.most_rows
    plan = plan.model_copy(update={"training": Training(folds=5, most_rows=rows, fold_rows=rows)})
    features = extract_features(plan, data, original.features, fold=0)
    if not (len(features.held_out) and features.train.labels.any()):
        raise DataError(f"{plan.name} is too small to hold out a part for tuning. Add data.")

    def attempt(number: int, settings: dict[str, Any]) -> Trial:
        changed = plan.model_copy(update={"recipes": {recipe: _changed(original, settings)}})
        scores = score_held_out(changed, features, recipe)
        assert scores
        trial = Trial(number, settings, scores["brier_score"], scores["errors"], scores["records"])
        log(trial)
        return trial

    trials = _run_trials(attempt, space, deadline, plan.seed)
    best = min(trials, key=lambda trial: trial.brier_score)
    return Search(recipe, trials, _difference(original, _changed(original, best.settings)))


def _run_trials(
    attempt: Callable[[int, dict[str, Any]], Trial],
    space: dict[str, BaseDistribution],
    deadline: float,
    seed: int,
) -> list[Trial]:
    """Try the recipe as it stands, then what Optuna proposes. No settings are fitted twice."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(sampler=sampler)
    trials = [attempt(0, {})]
    repeats = 0
    while monotonic() < deadline and repeats <= MOST_REPEATS:
        proposal = study.ask(space)
        trial = next((known for known in trials if known.settings == proposal.params), None)
        if trial:
            repeats += 1
        else:
            trial = attempt(len(trials), proposal.params)
            trials.append(trial)
        study.tell(proposal, trial.brier_score)
    return trials


def as_yaml(name: str, result: Search) -> str:
    """The winner, as it would stand in `params.yaml`."""
    overrides = {"overrides": {"recipes": {result.recipe: result.changes}}}
    return _dump({"datasets": {name: overrides}})


def apply_winner(workspace: Workspace, name: str, result: Search) -> None:
    """Write the winner among the data set's overrides, so that others keep their settings."""
    with exclusively(workspace):
        document = read_document(workspace.params)
        dataset = document["datasets"][name]
        changes = {"recipes": {result.recipe: result.changes}}
        dataset["overrides"] = merge(dataset.get("overrides", {}), changes)
        write_text(workspace.params, _dump(document))


def _dump(document: dict[str, Any]) -> str:
    text = StringIO()
    YAML().dump(document, text)
    return text.getvalue()


def _default_space(recipe: Recipe) -> dict[str, BaseDistribution]:
    space = {
        f"{place}.{setting}": distribution
        for place, settings in _places(recipe).items()
        for setting, distribution in RANGES.get(settings["name"], {}).items()
    }
    if not space:
        raise SettingsError(
            f"No ranges are known for {recipe.model['name']}. Give some, as in "
            "--range model.n_neighbors=1..30 or --range model.weights=uniform,distance."
        )
    return space


def _parse_range(key: str, text: str) -> BaseDistribution:
    """A range over a factor of ten or more is searched by its logarithm."""
    try:
        values = [YAML(typ="safe").load(value) for value in re.split(r"\.\.|,", text)]
        if ".." not in text and text:
            return CategoricalDistribution(list(dict.fromkeys(values)))
        low, high = values
        kind = (
            IntDistribution if isinstance(low, int) and isinstance(high, int) else FloatDistribution
        )
        return kind(low, high, log=0 < low <= high / 10)
    except (TypeError, ValueError, YAMLError) as error:
        raise SettingsError(
            f"{key}={text} is not a range. Write one as model.leaves=15..127, or list the "
            "choices as in model.extra=true,false."
        ) from error


def _places(recipe: Recipe) -> dict[str, dict[str, Any]]:
    return {f"steps.{i}": step for i, step in enumerate(recipe.steps)} | {"model": recipe.model}


def _changed(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    recipe = copy.deepcopy(recipe)
    for key, value in settings.items():
        place, _, setting = key.rpartition(".")
        rounded = float(f"{value:.3g}") if isinstance(value, float) else value
        choose(_places(recipe), place, f"--range {key}")[setting] = rounded
    return recipe


def _difference(original: Recipe, best: Recipe) -> dict[str, Any]:
    """An override replaces a list whole, so one changed step brings the others along."""
    model = dict(item for item in best.model.items() if item not in original.model.items())
    changes: dict[str, Any] = {}
    if best.steps != original.steps:
        changes["steps"] = best.steps
    if model:
        changes["model"] = model
    return changes
