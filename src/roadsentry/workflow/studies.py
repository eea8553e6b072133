"""The steps of `reproduce` and `compare`."""

from pathlib import Path

from roadsentry.storage.layout import Workspace
from roadsentry.studies import planning, trials
from roadsentry.studies.planning import StudyPlan
from roadsentry.studies.report import track_study, write_study
from roadsentry.studies.request import Request, trials_folder
from roadsentry.studies.trials import Line


def read_request(path: str) -> Request:
    """What `reproduce` or `compare` asks for."""
    return Request.model_validate_json(Path(path).read_bytes())


def plan_study(request: Request) -> tuple[StudyPlan, list[list[Line]]]:
    """Read the study's data. Return the study, and the batches of trials that are still to run."""
    work = planning.plan_study(Workspace.find(), request)
    return work, trials.unfinished(work.lines, trials_folder(Workspace.find()))


def run_trials(batch: list[Line]) -> None:
    """Run one batch, and cache its results."""
    trials.run_batch(batch, trials_folder(Workspace.find()))


def report_study(request: Request, work: StudyPlan) -> None:
    """Log the study's results in MLflow, and write its tables."""
    workspace = Workspace.find()
    sections = work.sections(trials_folder(workspace))
    track_study(workspace, request.title, sections)
    write_study(request.folder(workspace), work.study, sections)
