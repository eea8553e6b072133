"""Bringing a workspace up to date, through DVC."""

import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException, ReproductionError
from dvc.repo import Repo
from filelock import FileLock, Timeout

from roadsentry.atomic import put_back
from roadsentry.environment import environment
from roadsentry.errors import WorkspaceError
from roadsentry.pipeline.recipes import check_plan
from roadsentry.pipeline.results import load_results
from roadsentry.progress import say
from roadsentry.settings import read_params
from roadsentry.workspace.layout import Workspace
from roadsentry.workspace.orphans import without_orphans
from roadsentry.workspace.prefect_server import check_users_server, prefect_server
from roadsentry.workspace.recovery import clear_leftovers, remove_torn_records, track_again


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
    """Stages run under this Python, whether or not its environment is activated."""
    logging.getLogger("dvc").setLevel(logging.ERROR)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    with exclusively(workspace), chdir(workspace.root), environment(PATH=path):
        remove_torn_records(workspace)
        try:
            with Repo(str(workspace.root)) as repository:
                track_again(workspace, repository)
                yield repository
        except ReproductionError as error:
            raise WorkspaceError(f"The run stopped: {error.__cause__ or error}") from error
        except DvcException as error:
            raise WorkspaceError(f"DVC: {error}") from error


def run_pipeline(workspace: Workspace, name: str | None = None, force: bool = False) -> None:
    """Run the stages that are stale, for all data sets or for one."""
    params = read_params(workspace.params)
    if not params.datasets:
        raise WorkspaceError("There are no data sets. Add one: roadsentry train FILE --name NAME")
    for dataset in [name] if name else params.datasets:
        check_plan(params.plan(dataset))
    targets = [f"train@{dataset}" for dataset in ([name] if name else params.datasets)]
    with dvc_repository(workspace) as repository:
        stale = repository.status(targets, with_deps=True) or repository.status(["publish"])
        if stale or force or not _is_published(workspace, params.datasets):
            check_users_server()
            clear_leftovers(workspace)
            with without_orphans(), prefect_server(workspace):
                repository.reproduce(targets, force=force)
                repository.reproduce(["publish"], single_item=True, force=True)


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
