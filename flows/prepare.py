from prefect import flow

from roadsentry import workflow
from tasks.data import read, save, split, validate


@flow(flow_run_name="prepare {name}")
def prepare(name: str) -> None:
    workflow.say(f"Preparing {name}")
    plan = workflow.read_params().plan(name)
    recordings = read(plan)
    checks = validate(plan, recordings)
    data = split(plan, recordings)
    save(plan, data, checks)
