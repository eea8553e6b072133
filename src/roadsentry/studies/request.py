"""What a user asks of the `reproduce` flow, and how that flow is started."""

import json
from pathlib import Path
from typing import Any

from roadsentry.atomic import write_text
from roadsentry.domains.options import Options
from roadsentry.errors import WorkspaceError
from roadsentry.storage.layout import Workspace
from roadsentry.studies.design import Effort
from roadsentry.workspace.processes import run_flow

PAGE, FINDINGS = "index.html", "findings.json"


class Request(Options):
    """A paper's `name` with its `files`, or with `compare`, a data set's with its methods."""

    name: str
    files: tuple[Path, ...] = ()
    label: str | None = None
    effort: Effort = "usual"
    compare: bool = False
    seeds: int = 5
    recipes: tuple[str, ...] = ()
    predictions: tuple[Path, ...] = ()
    against: str | None = None

    @property
    def title(self) -> str:
        """The name of its folder and its MLflow experiment. No data set's name has a dot."""
        return f"{'methods' if self.compare else 'paper'}.{self.name}"

    def folder(self, workspace: Workspace) -> Path:
        return workspace.report.with_name(self.title)


def trials_folder(workspace: Workspace) -> Path:
    return workspace.cache / "trials"


def run_request(workspace: Workspace, request: Request) -> dict[str, Any]:
    """Run the workspace's own flow, and return the `rows`, `tables` and `notes` that it wrote."""
    from roadsentry.workspace.locking import exclusively

    with exclusively(workspace):
        path = workspace.cache / "request.json"
        write_text(path, request.model_dump_json())
        if run_flow(workspace, "reproduce", str(path)):
            raise WorkspaceError("The study stopped. Run it again, and it goes on from there.")
        return json.loads((request.folder(workspace) / FINDINGS).read_bytes())
