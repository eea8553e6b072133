from roadsentry.papers import trials
from roadsentry.papers.findings import Section
from roadsentry.papers.report import write_study
from roadsentry.papers.request import Request, trials_folder
from roadsentry.papers.studies import Work, plan_work
from roadsentry.papers.tracking import track_study
from roadsentry.progress import say
from tasks import task
from tasks.data import workspace


@task
def declare(request: Request) -> Work:
    say("Reading the data")
    return plan_work(workspace, request)


@task
def find_unfinished(work: Work) -> list[list[trials.Line]]:
    batches = trials.unfinished(work.lines, trials_folder(workspace))
    say(f"{sum(map(len, batches))} of {len(work.lines)} rows are still to be measured")
    return batches


@task
def run_trials(batch: list[trials.Line]) -> None:
    trials.run_batch(batch, trials_folder(workspace))


@task
def sum_up(work: Work) -> list[Section]:
    return work.sections(trials_folder(workspace))


@task
def log_runs(request: Request, sections: list[Section]) -> None:
    track_study(workspace, request.title, sections)


@task
def report(request: Request, work: Work, sections: list[Section]) -> None:
    write_study(request.folder(workspace), work.study, sections)
