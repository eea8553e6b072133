"""What a round of retraining did, for Prefect's page, MLflow's page and the workspace."""

import re
from datetime import UTC, datetime

from roadsentry.atomic import write_text
from roadsentry.operation.intake import DEFERRED, REJECTED, TAKEN, WAITING, Arrival, Arrivals
from roadsentry.operation.retraining import Retrained
from roadsentry.registry.decisions import Decision, describe
from roadsentry.registry.store import connect
from roadsentry.registry.tracking import logged_run
from roadsentry.storage.layout import Workspace

FEATURES_SHOWN = 3


def write_round(
    workspace: Workspace, name: str, arrivals: Arrivals, retrained: Retrained | None, error: str
) -> str:
    """Return the report, in Markdown. A round in which nothing happened is not kept."""
    decisions, changes = retrained or Retrained(decisions=[], changes=[])
    lines = [f"# Retraining {_text(name)}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC", ""]
    if arrivals:
        lines += ["| New file | Records | Drift | Outcome | Why |", "|---|---:|---|---|---|"]
        lines += map(_row, arrivals)
    else:
        lines.append("No new files.")
    if drifted := ", ".join(_text(arrival.path.name) for arrival in arrivals if arrival.drifted):
        lines += [
            "",
            f"**Normal traffic has drifted** past `retraining.drift` in {drifted}. If the older "
            f"files no longer show it, retire them with `roadsentry restrict {name}`.",
        ]
    if waiting := sorted(workspace.waiting(name).glob("[!.]*")):
        names = ", ".join(_text(path.name) for path in waiting)
        lines += ["", f"Waiting for `roadsentry accept {name}`: {names}"]
    lines += ["", "## The gate", ""]
    lines += [f"- {_text(describe(name, made))}" for made in decisions] or ["The champion stays."]
    if changes:
        lines += ["", "## Changes in the profile", "", *(f"- {_text(line)}" for line in changes)]
    if error:
        lines += ["", "## The run failed", "", _text(error)]
        lines += ["", "A stage's own message is on the terminal, or in `.prefect/scheduler.log`."]
    report = "\n".join(lines) + "\n"
    if arrivals or decisions or error:
        write_text(workspace.retraining_report(name), report)
        _log(workspace, name, _metrics(arrivals, decisions), report, has_failed=bool(error))
    return report


def _metrics(arrivals: Arrivals, decisions: list[Decision]) -> dict[str, float]:
    metrics: dict[str, float] = {
        f"files {status}": sum(arrival.status == status for arrival in arrivals)
        for status in (TAKEN, DEFERRED, WAITING, REJECTED)
    }
    metrics["promoted"] = any(decision["promoted"] for decision in decisions)
    if drifts := [arrival.most_drift for arrival in arrivals if arrival.most_drift is not None]:
        metrics["drift"] = max(drifts)
    return metrics


def _log(
    workspace: Workspace, name: str, metrics: dict[str, float], report: str, has_failed: bool
) -> None:
    """In an experiment of its own, so that the data set's holds only models."""
    client = connect(workspace)
    tags = {"mlflow.note.content": report[:5000]}
    experiment = f"{name}.retraining"
    with logged_run(client, workspace, experiment, "retraining", tags=tags, metrics=metrics) as run:
        client.log_text(run, report, "report.md")
    if has_failed:
        client.set_terminated(run, "FAILED")


def _row(arrival: Arrival) -> str:
    worst = list(arrival.drift.items())[:FEATURES_SHOWN]
    drift = ", ".join(f"{feature} {index:.2f}" for feature, index in worst)
    cells = arrival.path.name, f"{arrival.records:,}", drift, arrival.status, arrival.reason
    return f"| {' | '.join(map(_text, cells))} |"


def _text(words: str) -> str:
    """File names and labels stay text."""
    return re.sub(r"([\\`*\[\]<>|&~]|\b_|_\b)", r"\\\1", " ".join(words.split()))
