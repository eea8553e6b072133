from __future__ import annotations

import re

from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterTags
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runtime import flow_run

from roadsentry import workflow
from tasks import log, task


@task(task_run_name="find new files of {intake.name}")
def find_new_files(intake: workflow.Intake) -> workflow.Arrivals:
    return _logged(intake.find())


@task(task_run_name="validation of new files of {intake.name}")
def validate(intake: workflow.Intake, files: workflow.Arrivals) -> workflow.Arrivals:
    return _logged(intake.validate(files))


@task(task_run_name="score with the champion of {intake.name}")
def screen(intake: workflow.Intake, files: workflow.Arrivals) -> workflow.Arrivals:
    return _logged(intake.screen(files))


@task(task_run_name="measure drift of {intake.name}")
def measure_drift(intake: workflow.Intake, files: workflow.Arrivals) -> workflow.Arrivals:
    return _logged(intake.measure_drift(files))


@task(task_run_name="try new files with {intake.name}")
def check_fit(intake: workflow.Intake, files: workflow.Arrivals) -> workflow.Arrivals:
    return _logged(intake.check_fit(files))


@task(task_run_name="take new files into {intake.name}")
def take_in(intake: workflow.Intake, files: workflow.Arrivals) -> workflow.Arrivals:
    return _logged(intake.take_in(files))


@task(task_run_name="retrain {name} through DVC")
def run_pipeline(name: str) -> workflow.Retrained:
    retrained = workflow.retrain(name, tag=_tag(name))
    log(f"DVC ran these flows: {', '.join(_stage_runs(name)) or 'none, as all was up to date'}")
    return retrained


@task(task_run_name="withdraw contradicting files of {intake.name}")
def withdraw(intake: workflow.Intake, files: workflow.Arrivals) -> workflow.Arrivals:
    return _logged(intake.withdraw(files))


@task(task_run_name="report on {name}")
def report(
    name: str, files: workflow.Arrivals, retrained: workflow.Retrained | None, error: str = ""
) -> None:
    for file in files:
        workflow.say(f"{name}: {file}")
    if not files:
        workflow.say(f"{name}: no new files in data/incoming/{name}")
    markdown = workflow.report_retraining(name, files, retrained, error)
    if links := [f"- [{run}]({address})" for run, address in _stage_runs(name).items()]:
        markdown += "\n".join(["", "## Runs", "", *links, ""])
    create_markdown_artifact(markdown, "retraining-" + re.sub("[^a-z0-9]", "-", name.lower()))


def _logged(files: workflow.Arrivals) -> workflow.Arrivals:
    log("\n".join(map(str, files)) or "No new files")
    return files


def _tag(name: str) -> str:
    return f"retraining {name} {flow_run.id}"


def _stage_runs(name: str) -> dict[str, str]:
    """The flow runs that DVC started for this retraining, each with its place on Prefect's page."""
    tagged = FlowRunFilter(tags=FlowRunFilterTags(all_=[_tag(name)]))
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(flow_run_filter=tagged, sort=FlowRunSort.START_TIME_ASC)
    return {run.name: f"/runs/flow-run/{run.id}" for run in runs}
