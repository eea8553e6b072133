from typing import Any

from prefect import serve
from prefect.types.entrypoint import EntrypointType

from roadsentry import workflow


def schedule() -> None:
    """Register the retraining deployment, and start its runs one at a time."""
    serve(
        workflow.apart(deployment), limit=1, pause_on_shutdown=False, print_starting_message=False
    )


def deployment() -> Any:
    from flows.retrain import retrain

    return retrain.to_deployment(
        workflow.deployment_name(),
        entrypoint_type=EntrypointType.MODULE_PATH,
        **workflow.deployment_settings(),
    )
