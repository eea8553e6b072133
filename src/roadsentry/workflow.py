"""All that a workspace's `flows/` and `tasks/` import from Roadsentry.

A workspace owns its copies of those, so the names here stay when the library's own change. Each
function acts on the workspace around the current folder, and imports its work when it is called:
a stage then loads only what it uses. For the same reason, the types serve annotations alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadsentry.environment import environment
from roadsentry.errors import RoadsentryError as RoadsentryError
from roadsentry.progress import say as say
from roadsentry.progress import track as track
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.processes import run_in_subprocess
from roadsentry.workspace.stage import RUN_TAG
from roadsentry.workspace.stage import run_stage as run_stage

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from roadsentry.evaluation.scores import Scores as Scores
    from roadsentry.operation.intake import Arrivals as Arrivals
    from roadsentry.operation.intake import Intake
    from roadsentry.operation.retraining import Retrained
    from roadsentry.pipeline.dataset import DataSet, Read
    from roadsentry.pipeline.features import Features
    from roadsentry.pipeline.fitting import Fitted
    from roadsentry.settings import Params, Plan
    from roadsentry.studies.planning import StudyPlan
    from roadsentry.studies.request import Request
    from roadsentry.studies.trials import Line

Checks = list[dict[str, Any]]


def read_params() -> Params:
    """`params.yaml`. Its `plan(name)` has all the settings of one data set."""
    from roadsentry import settings

    return settings.read_params(Workspace.find().params)


# Preparing


def write_sample(name: str) -> None:
    """Simulate the files of one of the `samples`."""
    from roadsentry.workspace import samples

    samples.write_sample(Workspace.find(), name)


def read_recordings(plan: Plan) -> list[Read]:
    """Each raw file's `recording`, and its `records` as a Polars table."""
    from roadsentry.pipeline import processed

    return processed.read_folder(plan, Workspace.find().raw(plan.name))


def validate(plan: Plan, reads: list[Read]) -> Checks:
    """Run the suites in `expectations/`. If a check fails, write a report and raise."""
    from roadsentry.pipeline import processed

    workspace = Workspace.find()
    report = workspace.failed_checks(plan.name)
    return processed.validate(plan, reads, workspace.suites, report, workspace.check_cache)


def split(plan: Plan, reads: list[Read]) -> DataSet:
    """One table of `records`, each with its class and its part."""
    from roadsentry.pipeline.dataset import split_data

    return split_data(plan, reads)


def save_data(plan: Plan, data: DataSet, checks: Checks) -> None:
    """Write `data/processed/NAME` and its quality report."""
    from roadsentry.pipeline import processed

    workspace = Workspace.find()
    folder, report = workspace.processed(plan.name), workspace.quality_report(plan.name)
    processed.save_data(plan, data, checks, folder, report)


# Training


def load_data(plan: Plan) -> DataSet:
    """What `save_data` wrote. Clean data also gets its copies with injected attacks."""
    from roadsentry.pipeline.dataset import with_copies
    from roadsentry.pipeline.processed import load_processed

    data = with_copies(plan, load_processed(Workspace.find().processed(plan.name)))
    for note in data.copy_notes:
        say(note, "dim")
    return data


def cache_folders(plan: Plan) -> dict[str, Path]:
    """Where each recipe's result is, or will be once it is trained."""
    from roadsentry.pipeline.processed import load_facts
    from roadsentry.pipeline.recipes import check_plan
    from roadsentry.workspace.fingerprints import cache_folder

    check_plan(plan)
    workspace = Workspace.find()
    data_hash = load_facts(workspace.processed(plan.name))["hash"]
    return {recipe: cache_folder(workspace, plan, recipe, data_hash) for recipe in plan.recipes}


def extract_features(plan: Plan, data: DataSet, kind: str, fold: int | None) -> Features:
    """The features of one `kind` for a fold, counted from 1, or else for the model that ships."""
    from roadsentry.pipeline import features

    return features.extract_features(plan, data, kind, None if fold is None else fold - 1)


def fit_recipe(plan: Plan, features: Features, recipe: str, run: Callable[..., Any]) -> Fitted:
    """Fit, calibrate, and score the validation part into `facts["validation"]`.

    Each step is called as `run(name, function, *arguments)`, with a name such as "balancing".
    """
    from roadsentry.pipeline import training
    from roadsentry.pipeline.evaluator import score_rows

    fitted = training.fit_recipe(plan, features, recipe, run)
    scores = score_rows(fitted.detector, features.validation, features.classes)
    return replace(fitted, facts=fitted.facts | {"validation": scores})


def describe_step(arguments: Sequence[Any], result: Any) -> str:
    """What one of the steps of `fit_recipe` did, in a line."""
    from roadsentry.preparation.steps import Prepared

    given = next((argument.sample for argument in arguments if type(argument) is Prepared), None)
    if given is None:
        return f"Set the threshold to {result.detector.threshold:.4g} on the validation part"
    size = f"{len(given):,} rows of {given.features.shape[1]:,} features"
    if not isinstance(result, Prepared):
        model = getattr(arguments[-1], "estimator", arguments[-1])  # a user's own is wrapped
        return f"Fitted {type(model).__name__} to {size} in {result.facts['fit_seconds']:.1f} s"
    rows, width = result.sample.features.shape
    return f"{type(arguments[0]).__name__} took {size}, and gave {rows:,} rows of {width:,}"


def score_fold(plan: Plan, features: Features, recipe: str) -> Scores | None:
    """Fit on a fold and score its held-out rows. None if the fold has nothing to learn."""
    from roadsentry.pipeline import training

    return training.score_held_out(plan, features, recipe)


def score_unseen_attacks(plan: Plan, features: Features, recipe: str) -> dict[str, Scores | None]:
    """For each attack, the scores of a model that never saw it."""
    from roadsentry.pipeline import training

    return training.score_unseen_attacks(plan, features, recipe)


def save_result(
    folder: Path,
    plan: Plan,
    recipe: str,
    data: DataSet,
    fitted: Fitted,
    folds: list[Scores | None],
    unseen: dict[str, Scores | None],
) -> None:
    """Write the bundle into its cache folder, read it back, and score what was read."""
    from roadsentry.pipeline import bundling

    bundling.save_result(folder, plan, recipe, data, fitted, folds, unseen)


def collect_results(plan: Plan, folders: dict[str, Path]) -> None:
    """Fill `models/NAME` and `metrics/NAME` from the cache folders."""
    from roadsentry.pipeline import results
    from roadsentry.workspace.metrics import write_metrics

    results.collect_results(Workspace.find(), plan.name, folders)
    write_metrics(Workspace.find(), plan.name)


# Publishing


def trained_datasets() -> list[str]:
    """The names of those that have results."""
    from roadsentry.registry import reporting

    return reporting.trained_datasets(Workspace.find())


def archive_results(name: str) -> None:
    """Bring the registry in line with the archive, then add the latest results to the archive."""
    from roadsentry.registry import archive, promotion
    from roadsentry.registry.store import connect

    workspace = Workspace.find()
    promotion.reconcile(connect(workspace), workspace, name)
    archive.keep_results(workspace, name)


def register(name: str) -> dict[str, ModelVersion]:
    """Each recipe's latest result as a version in MLflow. A bundle is registered only once."""
    from roadsentry.pipeline.processed import load_facts
    from roadsentry.pipeline.results import load_results
    from roadsentry.registry import tracking
    from roadsentry.registry.store import connect

    workspace = Workspace.find()
    client, data_hash = connect(workspace), load_facts(workspace.processed(name))["hash"]
    models = workspace.models(name)
    return {
        recipe: tracking.register(client, workspace, name, models / recipe, data_hash)
        for recipe in load_results(models)
    }


def promote(name: str, versions: dict[str, ModelVersion]) -> list[str]:
    """Put each version before the gate, and the best as champion. Return the decisions in words."""
    from roadsentry.workspace.publishing import promote_versions

    return promote_versions(Workspace.find(), name, versions)


def write_report(names: list[str], experiment: bool) -> Path:
    """Write the comparison of these data sets' models."""
    from roadsentry.registry.reporting import publish_report

    publish_report(workspace := Workspace.find(), names, experiment)
    return workspace.report


# Retraining


def apart(function: Callable[[], Any]) -> Any:
    """Its result, from a subprocess, so that what it imports does not stay in memory."""
    return run_in_subprocess(f"{function.__module__}:{function.__qualname__}")


def deployment_name() -> str:
    """Of the retraining schedule in Prefect."""
    from roadsentry.operation import servers

    return servers.deployment_name(Workspace.find())


def deployment_settings() -> dict[str, Any]:
    """Its schedule: that of `params.yaml`, or what Prefect's page has made of it since."""
    from roadsentry.operation import servers

    return servers.deployment_settings(Workspace.find())


def lock_workspace(wait_seconds: float) -> AbstractContextManager[None]:
    """Hold the workspace against other commands that change it."""
    from roadsentry.workspace.running import exclusively

    return exclusively(Workspace.find(), wait_seconds)


def intake(name: str) -> Intake:
    """The steps that screen a data set's new files. Each takes `Arrivals` and returns new ones."""
    from roadsentry.operation.intake import Intake

    return Intake(Workspace.find(), read_params(), name)


def retrain(name: str, tag: str) -> Retrained:
    """Run the data set's stale stages, with `tag` on their flow runs. The gate's `decisions`."""
    from roadsentry.operation import retraining

    with environment(**{RUN_TAG: tag}):
        return retraining.retrain(Workspace.find(), name)


def report_retraining(
    name: str, arrivals: Arrivals, retrained: Retrained | None, error: str
) -> str:
    """Return the report in Markdown, and keep it in `reports/` and MLflow if anything happened."""
    from roadsentry.operation.report import write_round

    return write_round(Workspace.find(), name, arrivals, *(retrained or ([], [])), error)


# Studies


def read_request(path: str) -> Request:
    """What `reproduce` or `compare` asks for."""
    from roadsentry.studies.request import Request

    return Request.model_validate_json(Path(path).read_bytes())


def plan_study(request: Request) -> tuple[StudyPlan, list[list[Line]]]:
    """Read the study's data. Return the study, and the batches of trials that are still to run."""
    from roadsentry.studies import planning, trials
    from roadsentry.studies.request import trials_folder

    work = planning.plan_study(Workspace.find(), request)
    return work, trials.unfinished(work.lines, trials_folder(Workspace.find()))


def run_trials(batch: list[Line]) -> None:
    """Run one batch, and cache its results."""
    from roadsentry.studies import trials
    from roadsentry.studies.request import trials_folder

    trials.run_batch(batch, trials_folder(Workspace.find()))


def report_study(request: Request, work: StudyPlan) -> None:
    """Log the study's results in MLflow, and write its tables."""
    from roadsentry.studies.report import track_study, write_study
    from roadsentry.studies.request import trials_folder

    workspace = Workspace.find()
    sections = work.sections(trials_folder(workspace))
    track_study(workspace, request.title, sections)
    write_study(request.folder(workspace), work.study, sections)
