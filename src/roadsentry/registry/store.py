"""The workspace's MLflow store, or the one that `MLFLOW_TRACKING_URI` names."""

import os
import sqlite3
from contextlib import closing

from mlflow import MlflowClient

from roadsentry.workspace.layout import Workspace

# MLflow keeps the absolute address of artifacts in these columns.
ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def connect(workspace: Workspace) -> MlflowClient:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return MlflowClient(uri, uri)
    workspace.mlruns.mkdir(exist_ok=True)
    uri = f"sqlite:///{workspace.database.as_posix()}"
    client = MlflowClient(uri, uri)
    _follow_move(workspace)
    return client


def experiment_id(client: MlflowClient, workspace: Workspace, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id
    local = client.tracking_uri.startswith("sqlite:")
    return client.create_experiment(name, f"{_artifacts(workspace)}/{name}" if local else None)


def aliases(client: MlflowClient, name: str) -> dict[str, str]:
    """Each alias of a data set's model, with the version that it names."""
    models = client.search_registered_models(f"name = '{name}'")
    found = client.get_registered_model(name).aliases if models else {}
    return {alias: str(version) for alias, version in found.items()}


def _artifacts(workspace: Workspace) -> str:
    return (workspace.mlruns / "artifacts").as_uri()


def _follow_move(workspace: Workspace) -> None:
    """Point the database at the artifacts beside it, wherever the workspace was before."""
    here = _artifacts(workspace)
    with closing(sqlite3.connect(workspace.database, timeout=60)) as database, database:
        places = database.execute("SELECT artifact_location FROM experiments").fetchall()
        roots = {place.rpartition("/")[0] for (place,) in places}
        for old in {root for root in roots if root.endswith("/mlruns/artifacts")} - {here}:
            for table, column in ADDRESSES:
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, here)
                )
