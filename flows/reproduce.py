from pathlib import Path

from prefect import flow
from prefect.futures import as_completed

from roadsentry.progress import track
from roadsentry.studies.request import Request
from tasks.reproducing import declare, find_unfinished, log_runs, report, run_trials, sum_up
from tasks.training import task_runner


@flow(task_runner=task_runner())
def reproduce(path: str) -> None:
    """A paper's experiments, or a comparison of methods. `path` holds the request."""
    request = Request.model_validate_json(Path(path).read_bytes())
    work = declare(request)
    batches = [run_trials.submit(batch) for batch in find_unfinished(work)]
    for batch in track(as_completed(batches), f"Running {request.title}", len(batches)):
        batch.result()
    sections = sum_up(work)
    log_runs(request, sections)
    report(request, work, sections)
