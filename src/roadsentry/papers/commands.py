"""What the commands do before the flow starts, so that a mistake is found at once."""

from pathlib import Path

from roadsentry.papers.material import gather, open_for_study
from roadsentry.papers.methods import comparison
from roadsentry.papers.request import Request
from roadsentry.papers.studies import paper
from roadsentry.progress import say
from roadsentry.settings import Params, check, read_params
from roadsentry.workspace.creation import create_workspace, fresh_params
from roadsentry.workspace.layout import Workspace


def workspace_for(request: Request, folder: Path = Path()) -> Workspace:
    """Outside a workspace, a paper lays one out in `folder`, unless its files are of no use."""
    workspace = Workspace.find(folder) if request.compare else Workspace.around(folder)
    params = read_params(workspace.params) if workspace else check(Params, fresh_params(False))
    if request.compare:
        comparison(params, request)
    else:
        study = paper(params, request.name, request.effort)
        if not request.files:
            say("No files were given, so this runs on the simulated sample.")
        elif (recordings := open_for_study(study, request.files, request.label)) and not workspace:
            gather(params, recordings)
    return workspace or create_workspace(folder, samples=False)
