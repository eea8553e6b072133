from typing import Any

from prefect import serve
from prefect.types.entrypoint import EntrypointType

from roadsentry.operation.servers import deployment_name
from roadsentry.settings import read_params
from roadsentry.workspace.layout import Workspace
from roadsentry.workspace.processes import apart


def schedule() -> None:
    """Register the retraining deployment, and start its runs one at a time."""
    serve(apart(deployment), limit=1, print_starting_message=False)


def deployment() -> Any:
    from flows.retrain import retrain

    workspace = Workspace.find()
    return retrain.to_deployment(
        deployment_name(workspace),
        cron=read_params(workspace.params).retraining.schedule,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
