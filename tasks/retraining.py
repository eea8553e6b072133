import re
from contextlib import AbstractContextManager
from dataclasses import replace

from prefect.artifacts import create_markdown_artifact

from roadsentry.operation import folders, retraining
from roadsentry.operation.intake import Arrival, Intake
from roadsentry.operation.report import write_round
from roadsentry.operation.retraining import Retrained
from roadsentry.progress import say
from roadsentry.settings import read_params
from roadsentry.workspace.running import exclusively
from tasks import task
from tasks.data import read_plan, workspace

# How long a scheduled run waits for one that a person started.
PATIENCE_SECONDS = 3600

# Each step returns a copy of the intake, since Prefect draws its graph from which task made which
# object.


def holding_the_workspace() -> AbstractContextManager[None]:
    return exclusively(workspace, PATIENCE_SECONDS)


def names_of(name: str | None) -> list[str]:
    return [name] if name else list(read_params(workspace.params).datasets)


@task(task_run_name="find new files of {name}")
def find_new_files(name: str) -> Intake:
    plan = read_plan(name)
    return Intake(workspace, plan, [*map(Arrival, folders.find_arrivals(workspace, name))])


@task(task_run_name="validate")
def validate(intake: Intake) -> Intake:
    intake.validate()
    return replace(intake)


@task(task_run_name="score with the champion")
def screen(intake: Intake) -> Intake:
    intake.screen(read_params(workspace.params).datasets[intake.plan.name].mute)
    return replace(intake)


@task(task_run_name="measure drift")
def measure_drift(intake: Intake) -> Intake:
    intake.measure_drift()
    return replace(intake)


@task(task_run_name="try with the data set")
def check_fit(intake: Intake) -> Intake:
    intake.check_fit()
    return replace(intake)


@task(task_run_name="take in")
def take_in(intake: Intake) -> Intake:
    intake.take_in(read_params(workspace.params).retraining)
    return replace(intake)


@task(task_run_name="retrain through DVC")
def run_pipeline(intake: Intake) -> Retrained:
    return retraining.retrain(workspace, intake.plan.name)


@task(task_run_name="withdraw contradicting files")
def withdraw_if_contradicting(intake: Intake, retrained: Retrained) -> Intake:
    if any(decision["contradicts"] for decision in retrained.decisions):
        intake.withdraw("a model that learned from it fails on the champion's data")
    return replace(intake)


@task(task_run_name="report")
def report(intake: Intake, retrained: Retrained, error: str = "") -> None:
    name = intake.plan.name
    for arrival in intake.arrivals:
        say(f"{name}: {arrival.path.name} is {arrival.status}: {arrival.reason}")
    if not intake.arrivals:
        say(f"{name}: no new files in {workspace.incoming(name)}")
    markdown = write_round(intake, *retrained, error)
    create_markdown_artifact(markdown, "retraining-" + re.sub("[^a-z0-9]", "-", name.lower()))
