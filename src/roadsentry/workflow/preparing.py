"""The steps from raw files to a processed data set."""

from typing import Any

from roadsentry import settings
from roadsentry.pipeline import processed
from roadsentry.pipeline.dataset import DataSet, Read, split_data
from roadsentry.settings import Params, Plan
from roadsentry.storage.layout import Workspace
from roadsentry.workspace import samples

Checks = list[dict[str, Any]]


def read_params() -> Params:
    """`params.yaml`. Its `plan(name)` has all the settings of one data set."""
    return settings.read_params(Workspace.find().params)


def write_sample(name: str) -> None:
    """Simulate the files of one of the `samples`."""
    samples.write_sample(Workspace.find(), name)


def read_recordings(plan: Plan) -> list[Read]:
    """Each raw file's `recording`, and its `records` as a Polars table."""
    return processed.read_folder(plan, Workspace.find().raw(plan.name))


def validate(plan: Plan, reads: list[Read]) -> Checks:
    """Run the suites in `expectations/`. If a check fails, write a report and raise."""
    workspace = Workspace.find()
    report = workspace.failed_checks(plan.name)
    return processed.validate(plan, reads, workspace.suites, report, workspace.check_cache)


def split(plan: Plan, reads: list[Read]) -> DataSet:
    """One table of `records`, each with its class and its part."""
    return split_data(plan, reads)


def save_data(plan: Plan, data: DataSet, checks: Checks) -> None:
    """Write `data/processed/NAME` and its quality report."""
    workspace = Workspace.find()
    folder, report = workspace.processed(plan.name), workspace.quality_report(plan.name)
    processed.save_data(plan, data, checks, folder, report)
