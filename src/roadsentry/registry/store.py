"""The workspace's MLflow store, or the one that `MLFLOW_TRACKING_URI` names."""

import atexit
import json
import os
import re
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import ViewType
from mlflow.entities.model_registry import ModelVersion
from sqlalchemy.exc import SQLAlchemyError

from roadsentry.atomic import first_use, write_text
from roadsentry.errors import WorkspaceError
from roadsentry.registry.lookup import cached_aliases, database_state
from roadsentry.storage.layout import Workspace, sqlite_address

# MLflow keeps the absolute address of artifacts in these columns, and has no call that changes one.
# This is why pyproject.toml allows one minor release of it.
ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def connect(workspace: Workspace) -> MlflowClient:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return _connect_elsewhere(uri)
    uri = sqlite_address(workspace.database)
    if workspace.database.exists() and not os.access(workspace.database, os.W_OK):
        return MlflowClient(uri, uri)
    with FileLock(workspace.cache / "registry.lock"), first_use(workspace.database):
        client = MlflowClient(uri, uri)
    _follow_move(client, workspace)
    _cache_aliases_at_exit(workspace, uri)
    return client


def is_served(client: MlflowClient) -> bool:
    """Whether the store is a server, which places artifacts itself, and not a bare database."""
    return client.tracking_uri.startswith(("http:", "https:", "databricks"))


def experiment_id(client: MlflowClient, workspace: Workspace, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id
    place = None if is_served(client) else f"{_artifacts(workspace)}/{name}"
    return client.create_experiment(name, place)


def model_names(client: MlflowClient) -> list[str]:
    return [model.name for model in _every(client.search_registered_models)]


def has_model(client: MlflowClient, name: str) -> bool:
    return bool(client.search_registered_models(_named(name)))


def aliases(client: MlflowClient, name: str) -> dict[str, str]:
    """Each alias of a data set's model, with the version that it names."""
    found = client.get_registered_model(name).aliases if has_model(client, name) else {}
    return {alias: str(version) for alias, version in found.items()}


def versions_of(client: MlflowClient, name: str | None) -> list[ModelVersion]:
    """Those that hold a bundle, oldest first. Without a name, those of every model."""
    versions = _every(partial(client.search_model_versions, _named(name) if name else None))
    ours = [version for version in versions if "bundle" in version.tags]
    return sorted(ours, key=lambda version: int(version.version))


def versions_by_bundle(client: MlflowClient, name: str) -> dict[str, ModelVersion]:
    """Each bundle's first version. "Promote model" on MLflow's page makes further ones."""
    firsts: dict[str, ModelVersion] = {}
    for version in versions_of(client, name):
        firsts.setdefault(version.tags["bundle"], version)
    return firsts


def cache_aliases(client: MlflowClient, workspace: Workspace) -> dict[str, str]:
    """The bundle of each `NAME@ALIAS` and `NAME@VERSION`, kept while the database is unchanged."""
    state = database_state(workspace)
    if (bundles := cached_aliases(workspace, state)) is not None:
        return bundles
    # Two writes within one tick of the file system's clock leave the same time, so the tick of the
    # last one must be over before the aliases are read. Some file systems count in two seconds.
    written = workspace.database.stat().st_mtime
    tick = 2 if written.is_integer() else 0.02
    time.sleep(min(max(written + tick - time.time(), 0), tick))
    bundles = {}
    for name in model_names(client):
        numbered = {
            str(version.version): version.tags["bundle"] for version in versions_of(client, name)
        }
        named = {
            alias: numbered[number]
            for alias, number in aliases(client, name).items()
            if number in numbered
        }
        bundles |= {f"{name}@{key}": bundle for key, bundle in (numbered | named).items()}
    with suppress(OSError):  # the workspace may be read-only
        write_text(workspace.alias_cache, json.dumps({"state": state, "bundles": bundles}))
    return bundles


def _every(search: Callable[..., Any]) -> Iterator[Any]:
    """MLflow answers a search one page at a time."""
    page = search()
    yield from page
    while page.token:
        page = search(page_token=page.token)
        yield from page


def _named(name: str) -> str:
    return f'name = "{name}"' if "'" in name else f"name = '{name}'"


def _connect_elsewhere(uri: str) -> MlflowClient:
    # MLflow would try a dead server again for four minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # --json needs it
    try:
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
    except (MlflowException, SQLAlchemyError, ImportError) as error:
        cause = re.sub(r"//[^/@\s]+@", "//", str(error).partition("\n")[0])  # without a password
        raise WorkspaceError(
            f"The store that MLFLOW_TRACKING_URI names cannot be used: {cause:.300}\n"
            "Start it or install its driver, or unset the variable to use the workspace's own."
        ) from error
    return client


def _artifacts(workspace: Workspace) -> str:
    return (workspace.mlruns / "artifacts").as_uri()


@cache
def _cache_aliases_at_exit(workspace: Workspace, uri: str) -> None:
    """This process may change the registry, and has MLflow loaded: it spares `detect` the wait."""
    opened = workspace.database.stat()

    @atexit.register
    def refresh() -> None:
        with suppress(Exception):  # `detect` then asks for itself
            # MLflow would go on reading a database that has since been deleted or replaced.
            if os.path.samestat(opened, workspace.database.stat()):
                cache_aliases(MlflowClient(uri, uri), workspace)


def _follow_move(client: MlflowClient, workspace: Workspace) -> None:
    """Point the database at the artifacts beside it, wherever the workspace was before."""
    here = _artifacts(workspace)
    experiments = _every(partial(client.search_experiments, ViewType.ALL))
    roots = {experiment.artifact_location.rpartition("/")[0] for experiment in experiments}
    for old in {root for root in roots if root.endswith("/mlruns/artifacts")} - {here}:
        with closing(sqlite3.connect(workspace.database, timeout=60)) as database, database:
            for table, column in ADDRESSES:
                database.execute(
                    f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, here)
                )


if __name__ == "__main__":  # for `lookup`
    _workspace = Workspace(Path(sys.argv[1]))
    print(json.dumps(cache_aliases(connect(_workspace), _workspace)))
