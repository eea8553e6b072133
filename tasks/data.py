from typing import Any

from roadsentry.atomic import replacing
from roadsentry.domains import get_domain
from roadsentry.pipeline import preparing
from roadsentry.pipeline.dataset import DataSet, Read, split_data
from roadsentry.progress import say
from roadsentry.settings import Plan, read_params
from roadsentry.workspace.layout import FILES, Workspace
from tasks import task

workspace = Workspace.find()


def read_plan(name: str) -> Plan:
    return read_params(workspace.params).plan(name)


@task
def write_sample(name: str) -> None:
    say(f"Simulating {name}")
    sample = read_params(workspace.params).samples[name]
    with replacing(workspace.raw(name)) as draft:
        (draft / FILES).mkdir(parents=True)
        get_domain(sample.domain).simulate(draft / FILES, sample.seed, sample.scale)


@task
def read(plan: Plan) -> list[Read]:
    say(f"Preparing {plan.name}")
    return preparing.read_folder(plan, workspace.raw(plan.name))


@task
def validate(plan: Plan, reads: list[Read]) -> list[dict[str, Any]]:
    return preparing.validate(plan, reads, workspace.suites, workspace.failed_checks(plan.name))


@task
def split(plan: Plan, reads: list[Read]) -> DataSet:
    data = split_data(plan, reads)
    for note in data.notes:
        say(f"  {note}", "dim")
    return data


@task
def save(plan: Plan, data: DataSet, checks: list[dict[str, Any]]) -> None:
    folder, report = workspace.processed(plan.name), workspace.quality_report(plan.name)
    preparing.save_data(plan, data, checks, folder, report)


@task
def load(plan: Plan) -> DataSet:
    return preparing.load_processed(workspace.processed(plan.name))
