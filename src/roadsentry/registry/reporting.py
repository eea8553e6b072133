"""The registry's versions, side by side."""

import json
from typing import Any

from roadsentry.atomic import write_text
from roadsentry.evaluation.scores import COMPARED
from roadsentry.pipeline.processed import load_facts
from roadsentry.pipeline.results import choose_best, load_results
from roadsentry.registry.decisions import read_decisions
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.store import (
    aliases,
    connect,
    has_model,
    model_names,
    versions_by_bundle,
    versions_of,
)
from roadsentry.registry.tracking import read_result
from roadsentry.reports.comparison import write_report
from roadsentry.settings import choose, read_params
from roadsentry.storage.layout import Workspace


def compare_versions(
    workspace: Workspace, name: str | None = None, every: bool = False
) -> list[dict[str, Any]]:
    """Test scores of the versions with an alias and each recipe's newest, or of `every` one."""
    client = connect(workspace)
    if name and not has_model(client, name):
        choose(dict.fromkeys(model_names(client)), name, "models")
    rows = []
    for model in [name] if name else sorted(model_names(client)):
        held = aliases(client, model)
        firsts = versions_by_bundle(client, model).values()
        newest = {version.tags["recipe"]: version.version for version in firsts}
        for version in versions_of(client, model):
            names = sorted(
                alias for alias, number in held.items() if number == str(version.version)
            )
            if every or names or version.version in newest.values():
                row = {"name": model, "version": int(version.version), "aliases": names}
                rows.append(row | _summary(read_result(client, version)))
    return rows


def _summary(result: Any) -> dict[str, Any]:
    return {
        **{key: result[key] for key in ("recipe", "bundle", "simulated", "injected")},
        **{key: result["test"].get(key) for key in COMPARED},
        **{key: result[key] for key in ("bytes", "from_inject", "warnings")},
    }


def publish_report(workspace: Workspace, names: list[str], experiment: bool) -> None:
    """Write the report on these data sets, and a receipt of what it shows."""
    shown = {name: _champion(workspace, name) for name in names}
    write_report(workspace.report, [report_section(workspace, name) for name in names])
    write_text(workspace.receipt, json.dumps({"experiment": experiment, "champions": shown}))


def refresh_report(workspace: Workspace) -> None:
    """Write it again if a champion has changed since."""
    receipt = json.loads(workspace.receipt.read_bytes()) if workspace.receipt.exists() else {}
    names = trained_datasets(workspace)
    if receipt and receipt.get("champions") != {name: _champion(workspace, name) for name in names}:
        publish_report(workspace, names, receipt["experiment"])


def trained_datasets(workspace: Workspace) -> list[str]:
    names = read_params(workspace.params).datasets
    return [
        name
        for name in names
        if workspace.models(name).exists() and workspace.processed(name).exists()
    ]


def _champion(workspace: Workspace, name: str) -> list[Any]:
    return [aliases(connect(workspace), name).get(CHAMPION), len(read_decisions(workspace, name))]


def report_section(workspace: Workspace, name: str) -> dict[str, Any]:
    """What the report shows of one data set.

    `best` is the recipe that won the selection part. `champion` is the registry's, as a row of
    `compare_versions`: it may be an earlier version, or None after a first experiment.
    """
    rows = compare_versions(workspace, name) if has_model(connect(workspace), name) else []
    return {
        "name": name,
        "facts": load_facts(workspace.processed(name)),
        "results": load_results(workspace.models(name)),
        "best": choose_best(workspace.models(name)),
        "champion": next((row for row in rows if CHAMPION in row["aliases"]), None),
        "decisions": read_decisions(workspace, name),
    }
