"""Bringing a workspace up to date, through DVC."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout

from roadsentry.atomic import put_back
from roadsentry.errors import WorkspaceError
from roadsentry.pipeline.recipes import check_plan
from roadsentry.pipeline.results import load_results
from roadsentry.progress import say
from roadsentry.settings import read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace import fingerprints
from roadsentry.workspace.migration import migrate
from roadsentry.workspace.recovery import clear_leftovers, remove_torn_records, track_again
from roadsentry.workspace.stage import open_repository, reproduce


@contextmanager
def exclusively(workspace: Workspace, wait_seconds: float = 0) -> Iterator[None]:
    """Hold the workspace against other commands that change it. The same thread may nest this."""
    lock = FileLock(workspace.cache / "run.lock", is_singleton=True)
    busy = f"Another run is at work in {workspace.root}."
    try:
        held = lock.acquire(0)
    except Timeout:
        if wait_seconds:
            say(f"{busy} Waiting for it to end.")
        try:
            held = lock.acquire(wait_seconds)
        except Timeout as error:
            raise WorkspaceError(f"{busy} Wait for it to end, then try again.") from error
    with held:
        put_back(workspace.root / "data" / "raw")
        yield


@contextmanager
def dvc_repository(workspace: Workspace) -> Iterator[Any]:
    with exclusively(workspace):
        remove_torn_records(workspace)
        with open_repository(workspace) as repository:
            track_again(workspace, repository)
            yield repository


def run_pipeline(workspace: Workspace, name: str | None = None, force: bool = False) -> None:
    """Run the stages that are stale, for all data sets or for one.

    The stages share this process's group, and their libraries stay in its memory. So the API calls
    this in a subprocess.
    """
    migrate(workspace)
    params = read_params(workspace.params)
    if not params.datasets:
        raise WorkspaceError("There are no data sets. Add one: roadsentry train FILE --name NAME")
    names = [name] if name else list(params.datasets)
    for dataset in names:
        check_plan(params.plan(dataset), workspace.root)
    targets = [f"train@{dataset}" for dataset in names]
    with dvc_repository(workspace) as repository:
        fingerprints.write_fingerprints(workspace)
        changed = repository.status(targets, with_deps=True) | repository.status(["publish"])
        stale = changed.keys() - {fingerprints.STAGE}  # which DVC always calls changed
        if stale or force or not _is_published(workspace, params.datasets):
            clear_leftovers(workspace)
            reproduce(workspace, targets, force)
        else:
            _follow_registry(workspace)


def _follow_registry(workspace: Workspace) -> None:
    """Record the aliases that were moved in MLflow, and have the report name each champion."""
    from roadsentry.registry.registry import Registry
    from roadsentry.registry.reporting import refresh_report

    for name in read_params(workspace.params).datasets:
        Registry(workspace, name)
    refresh_report(workspace)


def _is_published(workspace: Workspace, names: Iterable[str]) -> bool:
    """DVC cannot see the registry, nor that an experiment's results were held back from it."""
    from roadsentry.registry.store import aliases, connect, versions_by_bundle

    if not workspace.receipt.exists() or json.loads(workspace.receipt.read_bytes())["experiment"]:
        return False
    client = connect(workspace)
    for name in names:
        registered, held = versions_by_bundle(client, name), aliases(client, name)
        for recipe, result in load_results(workspace.models(name)).items():
            if result["bundle"] not in registered or recipe not in held:
                return False
    return True
