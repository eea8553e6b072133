"""A study's findings as a page, as JSON, CSV and LaTeX, and as MLflow runs."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.reading.writing import write_table
from roadsentry.registry.store import connect, experiment_id
from roadsentry.registry.tracking import logged_run, summarise
from roadsentry.reports.page import write_page
from roadsentry.storage.layout import Workspace
from roadsentry.studies.design import Study
from roadsentry.studies.figures import figures_of
from roadsentry.studies.request import FINDINGS, PAGE
from roadsentry.studies.results import Section
from roadsentry.studies.tables import every_measure, tables_of

TAGS = ("dataset", "experiment", "model", "protocol", "simulated", "injected")


def write_study(folder: Path, study: Study, sections: list[Section]) -> None:
    parts: list[dict[str, Any]] = [
        {
            "data": section.data,
            "warnings": section.data.mismatch(study),
            "tables": list(tables_of(section)),
            "measures": every_measure(section),
            "figures": list(figures_of(section)),
        }
        for section in sections
    ]
    rows = [row for section in sections for row in section.rows()]
    tables = [table for part in parts for table in part["tables"]]
    warnings = [f"{p['data'].name}: {warning}" for p in parts for warning in p["warnings"]]
    findings = {"rows": rows, "tables": list(map(asdict, tables)), "notes": study.notes + warnings}
    flat = [{key: _cell(value) for key, value in row.items()} for row in rows]
    with replacing(folder) as draft:
        draft.mkdir()
        write_page(draft / PAGE, "study.html", study=study, parts=parts)
        (draft / FINDINGS).write_text(json.dumps(findings, indent=1, allow_nan=False))
        write_table(pl.LazyFrame(flat, infer_schema_length=None), draft / "results.csv")
        latex = [*(f"% {warning}" for warning in warnings), *(t.as_latex() for t in tables)]
        (draft / "tables.tex").write_text("\n".join(latex), encoding="utf-8")


def track_study(workspace: Workspace, name: str, sections: list[Section]) -> None:
    """Each row is a run, with no model to register. One that is logged already is skipped."""
    client = connect(workspace)
    experiment = experiment_id(client, workspace, name)
    finished = client.search_runs([experiment], "status = 'FINISHED'", max_results=50_000)
    logged = {run.data.tags.get("row") for run in finished}
    for section in sections:
        for finding, row in zip(section.results, section.rows(), strict=True):
            if (digest := hashlib.sha256(json.dumps(row).encode()).hexdigest()) in logged:
                continue
            with logged_run(
                *(client, workspace, name, "{experiment}: {model} ({protocol})".format(**row)),
                tags={key: row[key] for key in TAGS}
                | {"row": digest, "data_hash": section.data.digest},
                params=finding.line.entry.recipe.model_dump()
                | {key: row[key] for key in ("leaks", "notes")},
                metrics=row | {"round": summarise(finding.rounds)},
            ):
                pass


def _cell(value: Any) -> Any:
    return "; ".join(value) if isinstance(value, list) else value
