"""What `train` and `run` do in their subprocess. Each returns the registry's versions.

The libraries are imported late, so that Prefect's server starts while they load.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from roadsentry.reading.options import ReadOptions
from roadsentry.storage.layout import Workspace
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
    """Prefect's server starts first, since that takes as long as all else before the stages."""
    workspace = Workspace.around(folder) or Workspace(folder.resolve())

    def add_files() -> None:
        from roadsentry.workspace.adding import add_dataset

        add_dataset(folder, name, files, test, entry, dbc=dbc, reading=reading)
        load_libraries(workspace)

    with _tidy_if_refused(workspace), prefect_server(workspace, meanwhile=add_files):
        from roadsentry.registry.reporting import compare_versions
        from roadsentry.workspace.running import run_pipeline

        run_pipeline(workspace, name)
        return compare_versions(workspace, name)


def run(workspace: Workspace, force: bool) -> list[dict[str, Any]]:
    from roadsentry.operation.updating import bring_up_to_date
    from roadsentry.registry.reporting import compare_versions

    bring_up_to_date(workspace, force=force)
    return compare_versions(workspace)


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
