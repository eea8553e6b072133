"""A study's folder under `reports/`: the page, and its tables as JSON, CSV and LaTeX."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.papers.design import Study
from roadsentry.papers.figures import figures_of
from roadsentry.papers.findings import Section
from roadsentry.papers.request import FINDINGS, PAGE
from roadsentry.papers.tables import every_measure, tables_of
from roadsentry.reading.delimited import as_text
from roadsentry.reports.page import templates
from roadsentry.reports.svg import printable


def write_study(folder: Path, study: Study, sections: list[Section]) -> None:
    parts: list[dict[str, Any]] = [
        {
            "material": section.material,
            "warnings": section.material.mismatch(study),
            "tables": list(tables_of(section)),
            "measures": every_measure(section),
            "figures": list(figures_of(section)),
        }
        for section in sections
    ]
    rows = [row for section in sections for row in section.rows()]
    tables = [table for part in parts for table in part["tables"]]
    warnings = [f"{p['material'].name}: {warning}" for p in parts for warning in p["warnings"]]
    findings = {"rows": rows, "tables": list(map(asdict, tables)), "notes": study.notes + warnings}
    template = Path(__file__).with_name("study.html").read_text(encoding="utf-8")
    page = templates().from_string(template).render(study=study, parts=parts)
    flat = [{key: _cell(value) for key, value in row.items()} for row in rows]
    with replacing(folder) as draft:
        draft.mkdir()
        (draft / PAGE).write_text(printable(page), encoding="utf-8")
        (draft / FINDINGS).write_text(json.dumps(findings, indent=1, allow_nan=False))
        pl.DataFrame(flat, infer_schema_length=None).write_csv(draft / "results.csv")
        latex = [*(f"% {warning}" for warning in warnings), *(t.as_latex() for t in tables)]
        (draft / "tables.tex").write_text("\n".join(latex), encoding="utf-8")


def _cell(value: Any) -> Any:
    value = "; ".join(value) if isinstance(value, list) else value
    return as_text(value) if isinstance(value, str) else value
