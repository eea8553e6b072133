"""What `train` and `run` do in their subprocess. Each returns the registry's versions.

The libraries are imported late, so that Prefect's server starts while they load.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from roadsentry.reading.options import ReadOptions
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.locking import exclusively
from roadsentry.workspace.prefect_server import prefect_server
from roadsentry.workspace.stage import load_libraries


def train(
    folder: Path,
    name: str,
    files: list[Path],
    test: list[Path],
    entry: dict[str, Any],
    *,
    dbc: Path | None,
    reading: ReadOptions,
) -> list[dict[str, Any]]:
    """Add the files as a data set, and run its stages. For a new one, the server starts first."""

    def add_files() -> None:
        from roadsentry.workspace.adding import add_dataset

        add_dataset(folder, name, files, test, entry, dbc=dbc, reading=reading)

    def add_files_and_load_libraries() -> None:
        add_files()
        load_libraries(workspace)

    existing = Workspace.around(folder)
    workspace = existing or Workspace(folder.resolve())
    with ExitStack() as stack:
        stack.enter_context(exclusively(workspace) if existing else _tidy_if_refused(workspace))
        may_need_no_stage = workspace.raw(name).exists()
        # No server opens the user's own `.prefect` for files that may yet be refused.
        has_foreign_database = not existing and workspace.servers.exists()
        if may_need_no_stage or has_foreign_database:
            add_files()
        else:
            stack.enter_context(prefect_server(workspace, meanwhile=add_files_and_load_libraries))
        from roadsentry.workspace.running import run_pipeline

        run_pipeline(workspace, name, in_place=True)
    return _versions(workspace, name)


def run(workspace: Workspace, force: bool) -> list[dict[str, Any]]:
    from roadsentry.operation.updating import bring_up_to_date

    bring_up_to_date(workspace, force=force, in_place=True)
    return _versions(workspace, name=None)


def _versions(workspace: Workspace, name: str | None) -> list[dict[str, Any]]:
    from roadsentry.registry.reporting import compare_versions

    return compare_versions(workspace, name)


@contextmanager
def _tidy_if_refused(workspace: Workspace) -> Iterator[None]:
    """A folder that did not become a workspace keeps none of the server's files."""
    new = [path for path in (workspace.servers, workspace.cache) if not path.exists()]
    try:
        yield
    finally:
        if not Workspace.around(workspace.root):
            for path in new:
                shutil.rmtree(path, ignore_errors=True)
