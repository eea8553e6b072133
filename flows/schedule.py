from prefect import serve
from prefect.types.entrypoint import EntrypointType

from flows.retrain import retrain
from roadsentry.operation.servers import deployment_name
from roadsentry.settings import read_params
from tasks.data import workspace


def schedule() -> None:
    """Register the retraining deployment, and start its runs one at a time."""
    deployment = retrain.to_deployment(
        deployment_name(workspace),
        cron=read_params(workspace.params).retraining.schedule,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    serve(deployment, limit=1, print_starting_message=False)  # type: ignore[arg-type]
