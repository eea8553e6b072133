"""A study's rows as MLflow runs. They hold no model, so there is nothing to register."""

import hashlib
import json
import time

from mlflow.entities import Metric, Param

from roadsentry.papers.findings import Section
from roadsentry.registry.store import connect, experiment_id
from roadsentry.workspace.layout import Workspace

TAGS = ("dataset", "experiment", "model", "protocol", "simulated", "injected")


def track_study(workspace: Workspace, name: str, sections: list[Section]) -> None:
    """A row that an earlier run logged is not logged again."""
    client = connect(workspace)
    experiment = experiment_id(client, workspace, name)
    finished = client.search_runs([experiment], "status = 'FINISHED'", max_results=50_000)
    logged = {run.data.tags.get("row") for run in finished}
    for section in sections:
        for finding, row in zip(section.findings, section.rows(), strict=True):
            digest = hashlib.sha256(json.dumps(row).encode()).hexdigest()
            if digest in logged:
                continue
            tags = {key: str(row[key]) for key in TAGS}
            tags |= {"row": digest, "data_hash": section.material.digest}
            title = f"{row['experiment']}: {row['model']} ({row['protocol']})"
            run = client.create_run(experiment, tags=tags, run_name=title).info.run_id
            series = {key: [value] for key, value in row.items() if type(value) in (int, float)}
            for key in ("accuracy", "macro_f1"):
                series[f"round.{key}"] = [result[key] for result in finding.results]
            now, entry = int(time.time() * 1000), finding.line.entry
            settings = {**entry.recipe.model_dump(), "leaks": row["leaks"], "notes": row["notes"]}
            client.log_batch(
                run,
                [
                    Metric(k, v, now, i)
                    for k, values in series.items()
                    for i, v in enumerate(values)
                ],
                [Param(key, json.dumps(value)) for key, value in settings.items()],
            )
            client.set_terminated(run)
