"""A recipe's result as an MLflow run and a version of its data set's model."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from roadsentry import __version__
from roadsentry.detection.bundle import MANIFEST
from roadsentry.pipeline.results import BUNDLE, LEARNED, RESULT
from roadsentry.registry.store import experiment_id
from roadsentry.reports import recipe_figures
from roadsentry.workspace.layout import Workspace

FACTS = ("bytes", "features", "fit_seconds", "threshold")


def register(
    client: MlflowClient, workspace: Workspace, name: str, result: dict[str, Any], data_hash: str
) -> ModelVersion:
    """The version that holds the result's bundle, logged and registered now if there is none."""
    same = f"name = '{name}' and tags.bundle = '{result['bundle']}'"
    if versions := client.search_model_versions(same):
        return versions[0]
    folder = workspace.models(name) / result["recipe"]
    tags = {key: str(result[key]) for key in ("recipe", "bundle", "simulated", "injected")}
    tags |= {"data_hash": data_hash, **{f"version.{k}": v for k, v in result["versions"].items()}}
    mlflow.set_tracking_uri(client.tracking_uri)
    mlflow.set_registry_uri(client.tracking_uri)
    experiment = experiment_id(client, workspace, name)
    with mlflow.start_run(experiment_id=experiment, run_name=result["recipe"], tags=tags) as run:
        settings = [Param(key, str(value)) for key, value in _flatten(result["settings"])]
        client.log_batch(run.info.run_id, list(_metrics(result)), settings)
        mlflow.log_artifact(str(folder / RESULT))
        mlflow.log_artifact(str(folder.with_name(LEARNED)))
        for title, figure in recipe_figures(result).items():
            mlflow.log_text(figure, f"figures/{title}.svg")
        model = mlflow.pyfunc.log_model(name="detector", **as_pyfunc(folder / BUNDLE))
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    return client.create_model_version(
        name, model.model_uri, run.info.run_id, tags, model_id=model.model_id
    )


def as_pyfunc(bundle: Path) -> dict[str, Any]:
    """The arguments with which MLflow logs or saves a bundle as a model.

    The inputs are in the metadata. Were they in the signature, MLflow would drop each column that
    is spelt otherwise and refuse integers, before the bundle could match and check them itself.
    """
    outputs = Schema([ColSpec("string", "label"), ColSpec("double", "score", required=False)])
    return {
        "python_model": str(Path(__file__).with_name("pyfunc.py")),
        "artifacts": {"bundle": str(bundle)},
        "signature": ModelSignature(outputs=outputs),
        "metadata": {"inputs": json.loads((bundle / MANIFEST).read_bytes())["inputs"]},
        "pip_requirements": [f"roadsentry=={__version__}"],
    }


def _metrics(result: dict[str, Any]) -> Iterator[Metric]:
    once = {part: {**result[part], "curve": None} for part in ("test", "selection")}
    once |= {"unseen": result["unseen_attacks"], **{fact: result[fact] for fact in FACTS}}
    series = {f"history.{title}": values for title, values in result["history"].items()}
    for fold in result["folds"]:
        for metric, value in fold.items():
            series.setdefault(f"fold.{metric}", []).append(value)
    series |= {key: [value] for key, value in _flatten(once) if isinstance(value, int | float)}
    now = int(time.time() * 1000)
    for key, values in series.items():
        if ".intervals." not in key and ".confusion." not in key:
            yield from (Metric(key, value, now, step) for step, value in enumerate(values))


def _flatten(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Keys are joined by dots, and cut down to the characters that MLflow takes."""
    if not isinstance(value, dict | list):
        yield prefix, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        part = re.sub(r"[^\w -]", "_", str(key))[:80]
        yield from _flatten(item, f"{prefix}.{part}" if prefix else part)
