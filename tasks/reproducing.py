from roadsentry.progress import say
from roadsentry.studies import trials
from roadsentry.studies.findings import Section
from roadsentry.studies.planning import StudyPlan, plan_study
from roadsentry.studies.report import track_study, write_study
from roadsentry.studies.request import Request, trials_folder
from tasks import task
from tasks.data import workspace


@task
def declare(request: Request) -> StudyPlan:
    say("Reading the data")
    return plan_study(workspace, request)


@task
def find_unfinished(work: StudyPlan) -> list[list[trials.Line]]:
    batches = trials.unfinished(work.lines, trials_folder(workspace))
    say(f"{sum(map(len, batches))} of {len(work.lines)} rows are still to be measured")
    return batches


@task
def run_trials(batch: list[trials.Line]) -> None:
    trials.run_batch(batch, trials_folder(workspace))


@task
def sum_up(work: StudyPlan) -> list[Section]:
    return work.sections(trials_folder(workspace))


@task
def log_runs(request: Request, sections: list[Section]) -> None:
    track_study(workspace, request.title, sections)


@task
def report(request: Request, work: StudyPlan, sections: list[Section]) -> None:
    write_study(request.folder(workspace), work.study, sections)
