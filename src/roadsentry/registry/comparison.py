"""The registry's versions, side by side."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from roadsentry.environment import environment
from roadsentry.evaluation.scores import Result
from roadsentry.pipeline.preparing import load_facts
from roadsentry.pipeline.results import RESULT, choose_best, load_results
from roadsentry.registry.decisions import read_decisions
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.store import aliases, connect, versions_by_bundle
from roadsentry.settings import choose
from roadsentry.workspace.layout import Workspace

SCORES = (
    *("records", "attacks", "missed", "false_alarms", "missed_rate", "false_alarm_rate"),
    *("false_alarm_rate_bound", "accuracy", "macro_f1", "mcc", "auc", "microseconds_per_record"),
    *("false_incidents", "notices", "clean_hours", "false_incidents_per_hour_bound"),
)


def compare_versions(
    workspace: Workspace, name: str | None = None, every: bool = False
) -> list[dict[str, Any]]:
    """Test scores of the versions with an alias and each recipe's newest, or of `every` one."""
    client = connect(workspace)
    names = {model.name: model.name for model in client.search_registered_models()}
    rows = []
    for model in [choose(names, name, "models")] if name else sorted(names):
        held = aliases(client, model)
        versions = versions_by_bundle(client, model).values()
        newest = {version.tags["recipe"]: version for version in versions}
        for version in versions:
            names_of = sorted(
                alias for alias, number in held.items() if number == str(version.version)
            )
            if every or names_of or version is newest[version.tags["recipe"]]:
                quietly = environment(MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false")
                with TemporaryDirectory() as scratch, quietly:
                    file = client.download_artifacts(str(version.run_id), RESULT, scratch)
                    result: Result = json.loads(Path(file).read_bytes())
                rows.append(
                    {"name": model, "version": int(version.version), "aliases": names_of}
                    | {key: result[key] for key in ("recipe", "bundle", "simulated", "injected")}
                    | {key: result["test"].get(key) for key in SCORES}
                    | {"bytes": result["bytes"]}
                )
    return rows


def report_section(workspace: Workspace, name: str) -> dict[str, Any]:
    """What the report shows of one data set.

    `best` is the recipe that won the selection part. `champion` is the registry's, as a row of
    `compare_versions`: it may be an earlier version, or None after a first experiment.
    """
    rows = compare_versions(workspace, name)
    return {
        "name": name,
        "facts": load_facts(workspace.processed(name)),
        "results": load_results(workspace.models(name)),
        "best": choose_best(workspace.models(name)),
        "champion": next((row for row in rows if CHAMPION in row["aliases"]), None),
        "decisions": read_decisions(workspace, name),
    }
