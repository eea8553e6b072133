"""The steps from results to the registry, the gate and the report."""

from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from roadsentry.pipeline.processed import load_facts
from roadsentry.pipeline.results import choose_best, load_results
from roadsentry.progress import say
from roadsentry.registry import archive, reporting, tracking
from roadsentry.registry.decisions import describe
from roadsentry.registry.gate import run_gate
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.registry import Registry, reconcile
from roadsentry.registry.store import connect
from roadsentry.settings import read_params
from roadsentry.storage.layout import Workspace


def trained_datasets() -> list[str]:
    """The names of those that have results."""
    return reporting.trained_datasets(Workspace.find())


def archive_results(name: str) -> None:
    """Bring the registry in line with the archive, then add the latest results to the archive."""
    workspace = Workspace.find()
    reconcile(workspace, name)
    archive.keep_results(workspace, name)


def register(name: str) -> dict[str, ModelVersion]:
    """Each recipe's latest result as a version in MLflow. A bundle is registered only once."""
    workspace = Workspace.find()
    client = connect(workspace)
    data_hash = load_facts(workspace.processed(name))["hash"]
    models = workspace.models(name)
    return {
        recipe: tracking.register(client, workspace, name, models / recipe, data_hash)
        for recipe in load_results(models)
    }


def promote(name: str, versions: dict[str, ModelVersion]) -> list[str]:
    """Put each version before the gate, and the best as champion. Return the decisions in words."""
    workspace = Workspace.find()
    registry, params = Registry(workspace, name), read_params(workspace.params)
    candidates = versions | {CHAMPION: versions[choose_best(workspace.models(name))]}
    sentences = []
    for alias, candidate in candidates.items():
        if decision := run_gate(registry, params, alias, candidate):
            sentences.append(describe(name, decision))
            if alias == CHAMPION:
                say(sentences[-1], None if decision["promoted"] else "yellow")
    return sentences


def write_report(names: list[str], experiment: bool) -> Path:
    """Write the comparison of these data sets' models."""
    workspace = Workspace.find()
    reporting.publish_report(workspace, names, experiment)
    return workspace.report
