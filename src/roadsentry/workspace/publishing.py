"""Which of a data set's latest results go before the gate, and for which alias."""

from mlflow.entities.model_registry import ModelVersion

from roadsentry.pipeline.results import choose_best
from roadsentry.progress import say
from roadsentry.registry import gate
from roadsentry.registry.decisions import describe
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.store import connect
from roadsentry.settings import read_params
from roadsentry.storage.layout import Workspace


def promote_versions(
    workspace: Workspace, name: str, versions: dict[str, ModelVersion]
) -> list[str]:
    """Return the decisions in words. The one on the champion is also said on the terminal."""
    client, params, made = connect(workspace), read_params(workspace.params), []
    candidates = versions | {CHAMPION: versions[choose_best(workspace.models(name))]}
    for alias, candidate in candidates.items():
        if not (decision := gate.run_gate(client, workspace, params, alias, candidate)):
            continue
        made.append(describe(name, decision))
        if alias == CHAMPION:
            say(made[-1], None if decision["promoted"] else "yellow")
    return made
