"""Bringing a workspace up to date, through DVC."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from roadsentry.errors import WorkspaceError
from roadsentry.pipeline.recipes import check_plan
from roadsentry.pipeline.results import load_results
from roadsentry.settings import read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace import fingerprints, stage
from roadsentry.workspace.locking import exclusively
from roadsentry.workspace.migration import migrate
from roadsentry.workspace.processes import run_in_subprocess
from roadsentry.workspace.recovery import clear_leftovers, remove_torn_records, track_again


@contextmanager
def dvc_repository(workspace: Workspace) -> Iterator[Any]:
    with exclusively(workspace):
        remove_torn_records(workspace)
        with stage.open_repository(workspace) as repository:
            track_again(workspace, repository)
            yield repository


def run_pipeline(
    workspace: Workspace, name: str | None = None, force: bool = False, *, in_place: bool = False
) -> None:
    """Run the stages that are stale, for all data sets or for one.

    They run in a subprocess, so that their memory and their crashes stay there. Pass `in_place`
    if the caller is such a subprocess already.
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
        if not stale and not force and _is_published(workspace, params.datasets):
            _follow_registry(workspace)
            return
        clear_leftovers(workspace)
        if in_place:
            stage.drive_dvc(workspace, targets, force)
        else:
            run_in_subprocess(f"{stage.__name__}:drive_dvc", workspace, targets, force)


def _follow_registry(workspace: Workspace) -> None:
    """Record the aliases that were moved in MLflow, and have the report name each champion."""
    from roadsentry.registry.registry import reconcile
    from roadsentry.registry.reporting import refresh_report

    for name in read_params(workspace.params).datasets:
        reconcile(workspace, name)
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
