"""Moving the champion by hand."""

from mlflow.entities.model_registry import ModelVersion

from roadsentry.errors import WorkspaceError
from roadsentry.progress import say
from roadsentry.registry.decisions import (
    MLFLOW,
    PROMOTE,
    PROMOTED,
    ROLLBACK,
    WAITING,
    Decision,
    deciding,
    last_holder,
    new_decision,
    promotions,
    succession,
)
from roadsentry.registry.gate import broken_marks
from roadsentry.registry.lookup import CHAMPION, find_version
from roadsentry.registry.registry import Registry
from roadsentry.registry.reporting import refresh_report
from roadsentry.settings import choose, read_params
from roadsentry.storage.layout import Workspace


def promote(workspace: Workspace, model: str, reason: str | None = None) -> Decision:
    """Make `NAME@VERSION` or `NAME@ALIAS` the champion; or for `NAME`, the version that waits."""
    name, _, which = model.partition("@")
    choose(read_params(workspace.params).datasets, name, "datasets")
    with deciding(workspace):
        registry = Registry(workspace, name)
        version = find_version(workspace, model) if which else waiting_version(registry)
        if version is None:
            raise WorkspaceError(
                f"No version of {name} has passed the gate and waits for approval. Name one, as in "
                f"`roadsentry promote {name}@VERSION`; `roadsentry models {name} --all` lists them."
            )
        if registry.aliases().get(CHAMPION) == str(version.version):
            raise WorkspaceError(f"Version {version.version} of {name} is the champion already.")
        return _set_champion(registry, version, PROMOTE, reason or "promoted by hand")


def rollback(workspace: Workspace, name: str, reason: str | None = None) -> Decision:
    """Give the alias back to the champion before this one."""
    choose(read_params(workspace.params).datasets, name, "datasets")
    with deciding(workspace):
        registry = Registry(workspace, name)
        if not (earlier := earlier_champions(registry)):
            raise WorkspaceError(
                f"{name} has no earlier champion to go back to. `roadsentry models {name} --all` "
                f"lists its versions, and `roadsentry promote {name}@VERSION` takes any of them."
            )
        last_move = promotions(registry.decisions(), CHAMPION)[-1]
        if last_move["by"] == MLFLOW and not last_move.get("watched"):
            say(
                "Warning: @champion was last moved in MLflow while `roadsentry up` was not running."
                " If it was moved several times then, the versions in between are not on record.",
                "yellow",
            )
        return _set_champion(registry, earlier[0], ROLLBACK, reason or "rolled back by hand")


def earlier_champions(registry: Registry) -> list[ModelVersion]:
    """Where one rollback after another would lead."""
    versions = registry.versions_by_bundle()
    earlier = succession(registry.decisions(), CHAMPION)[:-1]
    return [versions[bundle] for bundle in reversed(earlier) if bundle in versions]


def waiting_version(registry: Registry) -> ModelVersion | None:
    """The latest challenger of the present champion that lacks only a person's approval."""
    versions = registry.versions_by_bundle()
    for decision in reversed(registry.decisions()):
        if decision["alias"] != CHAMPION:
            continue
        if decision["promoted"]:
            break
        waits = decision["outcome"] == WAITING and decision.get("passed", True)
        if waits and decision["bundle"] in versions:
            return versions[decision["bundle"]]
    return None


def _set_champion(registry: Registry, version: ModelVersion, by: str, reason: str) -> Decision:
    registry.detector(version)  # one that does not load never goes live
    for breach in broken_marks(registry, version):
        say(f"Warning: {breach}.", "yellow")
    holder = last_holder(registry.decisions(), CHAMPION)
    decision = registry.record(
        new_decision(CHAMPION, version, holder=holder, by=by, outcome=PROMOTED, reason=reason)
    )
    refresh_report(registry.workspace)
    return decision
