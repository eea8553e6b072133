from prefect import flow

from tasks.data import write_sample


@flow(flow_run_name="simulate {name}")
def simulate(name: str) -> None:
    write_sample(name)
