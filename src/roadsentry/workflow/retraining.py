"""The steps of a round of retraining, and its schedule."""

from contextlib import AbstractContextManager
from typing import Any

from roadsentry.environment import environment
from roadsentry.operation import retraining, servers
from roadsentry.operation.intake import Arrivals, Intake
from roadsentry.operation.report import write_round
from roadsentry.operation.retraining import Retrained
from roadsentry.storage.layout import Workspace
from roadsentry.workflow.preparing import read_params
from roadsentry.workspace.locking import exclusively
from roadsentry.workspace.stage import RUN_TAG


def deployment_name() -> str:
    """Of the retraining schedule in Prefect."""
    return servers.deployment_name(Workspace.find())


def deployment_settings() -> dict[str, Any]:
    """Its schedule: that of `params.yaml`, or what Prefect's page has made of it since."""
    return servers.deployment_settings(Workspace.find())


def lock_workspace(wait_seconds: float) -> AbstractContextManager[None]:
    """Hold the workspace against other commands that change it."""
    return exclusively(Workspace.find(), wait_seconds)


def intake(name: str) -> Intake:
    """The steps that screen a data set's new files. Each takes `Arrivals` and returns new ones."""
    return Intake(Workspace.find(), read_params(), name)


def retrain(name: str, tag: str) -> Retrained:
    """Run the data set's stale stages, with `tag` on their flow runs. The gate's `decisions`."""
    with environment(**{RUN_TAG: tag}):
        return retraining.retrain(Workspace.find(), name)


def report_retraining(
    name: str, arrivals: Arrivals, retrained: Retrained | None, error: str
) -> str:
    """Return the report in Markdown, and keep it in `reports/` and MLflow if anything happened."""
    return write_round(Workspace.find(), name, arrivals, retrained, error)
