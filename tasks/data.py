from __future__ import annotations

from roadsentry import workflow
from tasks import log, task


@task(task_run_name="simulation of {name}")
def write_sample(name: str) -> None:
    workflow.write_sample(name)
    log(f"Wrote simulated traffic to data/raw/{name}")


@task(task_run_name="reading of {plan.name}")
def read(plan: workflow.Plan) -> list[workflow.Read]:
    reads = workflow.read_recordings(plan)
    for recording, records, *_ in reads:
        log(f"Read {len(records):,} records from {recording.name}")
    return reads


@task(task_run_name="validation of {plan.name}")
def validate(plan: workflow.Plan, reads: list[workflow.Read]) -> workflow.Checks:
    checks = workflow.validate(plan, reads)
    log(f"The files passed all {len(checks)} checks of Great Expectations")
    return checks


@task(task_run_name="splitting of {plan.name}")
def split(plan: workflow.Plan, reads: list[workflow.Read]) -> workflow.DataSet:
    data = workflow.split(plan, reads)
    sizes = data.records["part"].value_counts().sort("part").rows()
    log("Split the records: " + ", ".join(f"{size:,} {part}" for part, size in sizes))
    for note in data.notes:
        workflow.say(f"  {note}", "dim")
        log(note)
    return data


@task(task_run_name="saving of {plan.name}")
def save(plan: workflow.Plan, data: workflow.DataSet, checks: workflow.Checks) -> None:
    workflow.save_data(plan, data, checks)
    log(f"Wrote data/processed/{plan.name} and its quality report")
