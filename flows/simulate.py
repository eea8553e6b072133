from prefect import flow

from roadsentry import workflow
from tasks.data import write_sample


@flow(flow_run_name="simulate {name}")
def simulate(name: str) -> None:
    workflow.say(f"Simulating {name}")
    write_sample(name)
