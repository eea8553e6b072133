"""Running the DVC stages, and what a stage does around its flow."""

import gc
import logging
import os
import shutil
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from roadsentry.environment import environment, set_training_defaults
from roadsentry.errors import FULL_DISK, WorkspaceError, explain
from roadsentry.progress import say
from roadsentry.storage.layout import Workspace
from roadsentry.workspace import worker
from roadsentry.workspace.migration import migrate
from roadsentry.workspace.prefect_server import check_users_server, prefect_server
from roadsentry.workspace.processes import INTERRUPTED
from roadsentry.workspace.recovery import keeping_drafts

# The variable through which a retraining tags the flow runs that DVC starts for it.
RUN_TAG = "ROADSENTRY_RUN_TAG"
STAGE_MODULES = (
    "prefect.flow_engine",
    "dvc.repo",
    "roadsentry.pipeline.training",
    "roadsentry.registry.gate",
    "roadsentry.registry.reporting",
)


@contextmanager
def open_repository(workspace: Workspace) -> Iterator[Any]:
    """DVC, quiet and with short errors."""
    from dvc.exceptions import DvcException, ReproductionError
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with chdir(workspace.root), Repo(str(workspace.root)) as repository:
            yield repository
    except ReproductionError as error:
        raise WorkspaceError(f"The run stopped: {error.__cause__ or error}") from error
    except DvcException as error:
        raise WorkspaceError(f"DVC: {error}") from error


def drive_dvc(workspace: Workspace, targets: list[str], force: bool) -> None:
    """Run the stages under this Python, activated or not. This is for a process of its own."""
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    sys.path.insert(0, str(workspace.root))
    check_users_server()

    def drive() -> None:
        with open_repository(workspace) as repository:
            repository.reproduce(targets, force=force)
            repository.reproduce(["publish"], single_item=True, force=True)

    with (
        chdir(workspace.root),
        environment(PATH=path),
        prefect_server(workspace, meanwhile=partial(load_libraries, workspace)),
    ):
        worker.serve(drive, _run_flow)


def run_stage(flow: str, arguments: Sequence[str]) -> None:
    """Run the flow named `module:function`, with a Prefect server and short errors.

    Workspaces that are not yet migrated call this by its module and name, so those must stay.
    """
    try:
        if (code := worker.hand_over(flow, arguments)) is None:
            set_training_defaults()
            code = _run_flow(flow, arguments)
    except (KeyboardInterrupt, EOFError):  # the worker has ended, and its command says why
        code = INTERRUPTED
    if code:
        sys.exit(code)


def load_libraries(workspace: Workspace) -> None:
    """What the stages will need, for while Prefect's server starts on another core."""
    from roadsentry.registry.store import connect

    for module in STAGE_MODULES:
        import_module(module)
    with suppress(Exception):  # the stage that needs the registry says what is wrong with it
        connect(workspace)
    gc.freeze()  # or each collection would go through all of the libraries' objects


def _run_flow(flow: str, arguments: Sequence[str]) -> int:
    try:
        workspace = Workspace.find()
        if migrate(workspace):
            raise WorkspaceError("DVC had read the old dvc.yaml. Give the same command again.")
        with (
            keeping_drafts(workspace),
            prefect_server(workspace, meanwhile=partial(resolve_name, flow)),
        ):
            from prefect import tags  # Prefect reads its settings when it is imported

            with tags(*filter(None, [os.environ.get(RUN_TAG)])):
                resolve_name(flow)(*arguments)
    except Exception as error:
        # Prefect's server answers with a bare 500 when it cannot write.
        if message := explain(error) or (shutil.disk_usage(".").free < 1e6 and FULL_DISK):
            say(f"Error: {message}", "red")
        else:
            traceback.print_exc()
        return 1
    return 0
