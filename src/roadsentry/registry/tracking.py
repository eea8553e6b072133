"""The one way to log an MLflow run, and a recipe's result as a run and a model version."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from roadsentry import __version__
from roadsentry.detection.bundle import MANIFEST
from roadsentry.environment import environment
from roadsentry.evaluation.scores import Result, Scores
from roadsentry.pipeline.results import BUNDLE, LEARNED, RESULT, load_result
from roadsentry.registry.store import experiment_id, has_model, versions_by_bundle
from roadsentry.reports.figures import recipe_page
from roadsentry.storage.layout import Workspace

# Entries of a score that are tables, and not metrics.
TABLES = ("intervals", "confusion", "curve")


@contextmanager
def logged_run(
    client: MlflowClient,
    workspace: Workspace,
    experiment: str,
    name: str,
    *,
    tags: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    metrics: Mapping[str, Any] | None = None,
) -> Iterator[str]:
    """Log a run, and yield its id while it is MLflow's active one, for artifacts and models.

    Nested keys are joined by dots. Among `metrics`, a list is a series of steps, and whatever is
    not a number is left out, so a score can be given as it is.
    """
    # MLflow sets MLFLOW_TRACKING_URI, which would later pass for the user's choice.
    with environment():
        mlflow.set_tracking_uri(client.tracking_uri)
        mlflow.set_registry_uri(client.tracking_uri)
        with mlflow.start_run(
            experiment_id=experiment_id(client, workspace, experiment),
            run_name=name,
            tags={key: str(value) for key, value in (tags or {}).items()},
        ) as run:
            settings = [
                Param(key, str(value)) for key, value in _flatten(params or {}, (dict, list))
            ]
            client.log_batch(run.info.run_id, list(_metrics(metrics or {})), settings)
            yield run.info.run_id


def summarise(rounds: list[Scores]) -> dict[str, float]:
    """Each measure's mean over folds or seeds, and under `MEASURE_std` its standard deviation.

    They are not a metric's steps, since MLflow's tables show only the last step.
    """
    summary: dict[str, float] = {}
    for key in dict.fromkeys(key for scores in rounds for key in scores):
        values = [scores.get(key) for scores in rounds]
        numbers = [value for value in values if isinstance(value, int | float)]
        if numbers:
            summary[key] = fmean(numbers)
        if len(numbers) > 1:
            summary[f"{key}_std"] = stdev(numbers)
    return summary


def read_result(client: MlflowClient, version: ModelVersion) -> Result:
    with TemporaryDirectory() as scratch, environment(MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false"):
        file = client.download_artifacts(str(version.run_id), RESULT, scratch)
        return load_result(Path(file))


def register(
    client: MlflowClient, workspace: Workspace, name: str, folder: Path, data_hash: str
) -> ModelVersion:
    """The version that holds the bundle of the result in `folder`, made now if there is none."""
    result = load_result(folder / RESULT)
    if version := versions_by_bundle(client, name).get(result["bundle"]):
        return version
    tags = {key: str(result[key]) for key in ("recipe", "bundle", "simulated", "injected")}
    tags |= {"data_hash": data_hash, "workspace": workspace.identity}
    tags |= {f"version.{library}": number for library, number in result["versions"].items()}
    if experiment := os.environ.get("DVC_EXP_NAME"):  # `dvc exp run` sets it
        tags |= {"dvc.experiment": experiment}
    metrics = {
        **{key: result[key] for key in ("test", "selection", "history")},
        **{key: result[key] for key in ("bytes", "features", "fit_seconds", "threshold")},
        "unseen": result["unseen_attacks"],
        "fold": summarise(result["folds"]),
    }
    title = f"{result['recipe']} ({experiment})" if experiment else result["recipe"]
    with logged_run(
        client, workspace, name, title, tags=tags, params=result["settings"], metrics=metrics
    ) as run:
        source = json.dumps({"uri": workspace.raw(name).relative_to(workspace.root).as_posix()})
        data = Dataset(name, data_hash[:16], "local", source)
        client.log_inputs(run, [DatasetInput(data, [InputTag("mlflow.data.context", "training")])])
        client.log_artifact(run, str(folder / RESULT))
        client.log_artifact(run, str(folder.with_name(LEARNED)))
        client.log_text(run, recipe_page(result), "figures/index.html")
        model = mlflow.pyfunc.log_model(name="detector", **as_pyfunc(folder / BUNDLE))
    if not has_model(client, name):
        client.create_registered_model(name)
    return client.create_model_version(name, model.model_uri, run, tags, model_id=model.model_id)


def as_pyfunc(bundle: Path) -> dict[str, Any]:
    """The arguments with which MLflow logs or saves a bundle as a model.

    The inputs are in the metadata. Were they in the signature, MLflow would drop each column that
    is spelt otherwise and refuse integers, before the bundle could match and check them itself.
    """
    outputs = Schema([ColSpec("string", "label"), ColSpec("double", "score", required=False)])
    return {
        "python_model": str(Path(__file__).with_name("pyfunc.py")),
        "artifacts": {"bundle": bundle.absolute().as_uri()},
        "signature": ModelSignature(outputs=outputs),
        "metadata": {"inputs": json.loads((bundle / MANIFEST).read_bytes())["inputs"]},
        "pip_requirements": [f"roadsentry=={__version__}"],
    }


def _metrics(metrics: Mapping[str, Any]) -> Iterator[Metric]:
    now = int(time.time() * 1000)
    for key, values in _flatten(metrics, (dict,)):
        if not set(key.split(".")) & set(TABLES):
            for step, value in enumerate(values if isinstance(values, list) else [values]):
                if isinstance(value, int | float):
                    yield Metric(key, float(value), now, step)


def _flatten(value: Any, nested: tuple[type, ...], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Keys are joined by dots, and cut down to the characters that MLflow takes."""
    for key, item in enumerate(value) if isinstance(value, list) else value.items():
        name = prefix + re.sub(r"[^\w -]", "_", str(key))[:80]
        if isinstance(item, nested):
            yield from _flatten(item, nested, f"{name}.")
        else:
            yield name, item
