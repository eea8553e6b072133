from prefect import flow
from prefect.futures import as_completed

from roadsentry import workflow
from tasks import task_runner
from tasks.reproducing import plan_study, report, run_trials


@flow(task_runner=task_runner())
def reproduce(path: str) -> None:
    """A paper's experiments, or a comparison of methods. `path` holds the request."""
    request = workflow.read_request(path)
    work, batches = plan_study(request)
    running = [run_trials.submit(batch) for batch in batches]
    for batch in workflow.track(as_completed(running), f"Running {request.title}", len(running)):
        batch.result()
    report(request, work)
