"""Moving the champion by hand, and keeping the registry and the record of decisions in step."""

from itertools import takewhile

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from roadsentry.detection.bundle import load_bundle
from roadsentry.errors import WorkspaceError
from roadsentry.progress import say
from roadsentry.registry import archive
from roadsentry.registry.decisions import (
    MLFLOW,
    PROMOTE,
    PROMOTED,
    ROLLBACK,
    WAITING,
    Decision,
    deciding,
    read_decisions,
    record,
    succession,
)
from roadsentry.registry.gate import broken_marks
from roadsentry.registry.lookup import CHAMPION, fetch_bundle, find_version
from roadsentry.registry.reporting import refresh_report
from roadsentry.registry.store import aliases, connect, versions_by_bundle, versions_of
from roadsentry.settings import choose, read_params
from roadsentry.storage.layout import Workspace


def reconcile(client: MlflowClient, workspace: Workspace, name: str, watched: bool = False) -> bool:
    """Give the registry back what it has lost, and record the moves that were made in it.

    MLflow keeps no history of an alias. Unless it was `watched`, only its last move shows.
    Returns whether there was one.
    """
    with deciding(workspace):
        archive.check_out(workspace, name)
        held, decisions = aliases(client, name), read_decisions(workspace, name)
        if decisions and not held:
            say(f"Rebuilding the registry of {name}")
            archive.register_archived(client, workspace, name)
        versions = versions_by_bundle(client, name)
        numbered = {str(version.version): version for version in versions_of(client, name)}
        for alias in dict.fromkeys([*held, *(decision["alias"] for decision in decisions)]):
            line = succession(decisions, alias)
            recorded = line[-1] if line else None
            if alias not in held:
                if recorded in versions:
                    client.set_registered_model_alias(name, alias, versions[recorded].version)
            elif (holder := numbered.get(held[alias])) and holder.tags["bundle"] != recorded:
                reason = "the alias was moved in MLflow"
                record(
                    workspace, alias, holder, recorded, MLFLOW, PROMOTED, reason, watched=watched
                )
        return len(read_decisions(workspace, name)) > len(decisions)


def promote(workspace: Workspace, model: str, reason: str | None = None) -> Decision:
    """Make `NAME@VERSION` or `NAME@ALIAS` the champion; or for `NAME`, the version that waits."""
    name, _, which = model.partition("@")
    with deciding(workspace):
        client = _in_step(workspace, name)
        version = (
            find_version(workspace, model) if which else waiting_version(client, workspace, name)
        )
        if version is None:
            raise WorkspaceError(
                f"No version of {name} has passed the gate and waits for approval. Name one, as in "
                f"`roadsentry promote {name}@VERSION`; `roadsentry models {name} --all` lists them."
            )
        if aliases(client, name).get(CHAMPION) == str(version.version):
            raise WorkspaceError(f"Version {version.version} of {name} is the champion already.")
        return _set_champion(client, workspace, version, PROMOTE, reason or "promoted by hand")


def rollback(workspace: Workspace, name: str, reason: str | None = None) -> Decision:
    """Give the alias back to the champion before this one."""
    with deciding(workspace):
        client = _in_step(workspace, name)
        if not (earlier := earlier_champions(client, workspace, name)):
            raise WorkspaceError(
                f"{name} has no earlier champion to go back to. `roadsentry models {name} --all` "
                f"lists its versions, and `roadsentry promote {name}@VERSION` takes any of them."
            )
        moves = [
            d for d in read_decisions(workspace, name) if d["alias"] == CHAMPION and d["promoted"]
        ]
        if moves[-1]["by"] == MLFLOW and not moves[-1].get("watched"):
            say(
                "Warning: @champion was last moved in MLflow while `roadsentry up` was not running."
                " If it was moved several times then, the versions in between are not on record.",
                "yellow",
            )
        return _set_champion(
            client, workspace, earlier[0], ROLLBACK, reason or "rolled back by hand"
        )


def earlier_champions(client: MlflowClient, workspace: Workspace, name: str) -> list[ModelVersion]:
    """Where one rollback after another would lead."""
    versions = versions_by_bundle(client, name)
    line = succession(read_decisions(workspace, name), CHAMPION)[:-1]
    return [versions[bundle] for bundle in reversed(line) if bundle in versions]


def waiting_version(client: MlflowClient, workspace: Workspace, name: str) -> ModelVersion | None:
    """The latest challenger of the present champion that lacks only a person's approval."""
    versions = versions_by_bundle(client, name)
    decisions = [d for d in read_decisions(workspace, name) if d["alias"] == CHAMPION]
    for decision in takewhile(lambda d: not d["promoted"], reversed(decisions)):
        waits = decision["outcome"] == WAITING and decision.get("passed", True)
        if waits and decision["bundle"] in versions:
            return versions[decision["bundle"]]
    return None


def _in_step(workspace: Workspace, name: str) -> MlflowClient:
    choose(read_params(workspace.params).datasets, name, "datasets")
    client = connect(workspace)
    reconcile(client, workspace, name)
    return client


def _set_champion(
    client: MlflowClient, workspace: Workspace, version: ModelVersion, by: str, reason: str
) -> Decision:
    load_bundle(fetch_bundle(workspace, version))  # one that does not load never goes live
    for breach in broken_marks(workspace, version):
        say(f"Warning: {breach}.", "yellow")
    line = succession(read_decisions(workspace, version.name), CHAMPION)
    client.set_registered_model_alias(version.name, CHAMPION, version.version)
    decision = record(
        workspace, CHAMPION, version, line[-1] if line else None, by, PROMOTED, reason
    )
    refresh_report(workspace)
    return decision
