from __future__ import annotations

from roadsentry import workflow
from tasks import task


@task
def plan_study(request: workflow.Request) -> tuple[workflow.StudyPlan, list[list[workflow.Line]]]:
    workflow.say("Reading the data")
    work, batches = workflow.plan_study(request)
    workflow.say(f"{sum(map(len, batches))} of {len(work.lines)} rows are still to be measured")
    return work, batches


@task
def run_trials(batch: list[workflow.Line]) -> None:
    workflow.run_trials(batch)


@task
def report(request: workflow.Request, work: workflow.StudyPlan) -> None:
    workflow.report_study(request, work)
