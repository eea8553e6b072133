from prefect import flow

from tasks.data import read, read_plan, save, split, validate


@flow(flow_run_name="prepare {name}")
def prepare(name: str) -> None:
    plan = read_plan(name)
    recordings = read(plan)
    checks = validate(plan, recordings)
    data = split(plan, recordings)
    save(plan, data, checks)
