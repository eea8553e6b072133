"""The record of who held each alias and why. It is a text file, and outlives the registry.

Each line of `decisions/NAME.jsonl` has these keys, and the gate's have its evidence too:

    time, alias   when, and about which alias
    bundle        the hash of the version that was considered, with its `version` and `recipe`
    by            gate, promote, rollback, or mlflow for a move that was made on MLflow's page
    outcome       promoted; or else waiting for @champion, and refused for another alias
    promoted      true for the first of those
    holder        the bundle that held the alias until then, if any
    reason        in plain words
"""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock, FileLock

from roadsentry.atomic import write_text
from roadsentry.errors import WorkspaceError
from roadsentry.storage.layout import Workspace
from roadsentry.storage.upgrade import upgrade_decision

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

Decision = dict[str, Any]
PROMOTED, REFUSED, WAITING = "promoted", "refused", "waiting"
GATE, PROMOTE, ROLLBACK, MLFLOW = "gate", "promote", "rollback", "mlflow"


def deciding(workspace: Workspace) -> BaseFileLock:
    """One decision at a time. This is not the run's lock, so a rollback need not wait for one."""
    return FileLock(workspace.cache / "decisions.lock", is_singleton=True)


def read_decisions(workspace: Workspace, name: str) -> list[Decision]:
    path = workspace.decisions(name)
    if not path.exists():
        return []
    decisions = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            decisions.append(upgrade_decision(json.loads(line)))
        except (ValueError, TypeError) as error:
            raise WorkspaceError(
                f"{path}, line {number} is not a decision. Mend the line, or delete it."
            ) from error
    return decisions


def new_decision(
    alias: str, version: "ModelVersion", *, holder: str | None, by: str, outcome: str, reason: str
) -> Decision:
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "alias": alias,
        "version": int(version.version),
        "recipe": version.tags["recipe"],
        "bundle": version.tags["bundle"],
        "by": by,
        "outcome": outcome,
        "promoted": outcome == PROMOTED,
        "holder": holder,
        "reason": reason,
    }


def record_decision(workspace: Workspace, name: str, decision: Decision) -> None:
    lines = map(json.dumps, [*read_decisions(workspace, name), decision])
    write_text(workspace.decisions(name), "\n".join(lines) + "\n")


def succession(decisions: list[Decision], alias: str) -> list[str]:
    """The bundles that have held an alias and were not rolled back. The last one holds it now."""
    holders: list[str] = []
    for decision in promotions(decisions, alias):
        bundle = decision["bundle"]
        if decision["by"] == ROLLBACK and bundle in holders:
            del holders[holders.index(bundle) :]
        holders = [*(earlier for earlier in holders if earlier != bundle), bundle]
    return holders


def last_holder(decisions: list[Decision], alias: str) -> str | None:
    """The bundle that holds an alias, as far as the record knows."""
    holders = succession(decisions, alias)
    return holders[-1] if holders else None


def demoted(decisions: list[Decision], alias: str) -> set[str]:
    """The bundles that a person took the alias from. Only a person gives it back."""
    bundles = set()
    for decision in promotions(decisions, alias):
        if decision["by"] != GATE:
            bundles.add(decision["holder"])
        bundles.discard(decision["bundle"])
    return bundles


def describe(name: str, decision: Decision) -> str:
    alias = f"@{decision['alias']}"
    what = {PROMOTED: f"is now {alias}", REFUSED: f"is refused as {alias}"}.get(
        decision["outcome"], f"waits for `roadsentry promote {name}@{decision['version']}`"
    )
    return (
        f"{name}: version {decision['version']} ({decision['recipe']}) {what}: "
        f"{decision['reason']}."
    )


def promotions(decisions: list[Decision], alias: str) -> list[Decision]:
    return [made for made in decisions if made["alias"] == alias and made["promoted"]]
