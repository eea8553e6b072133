"""What `evaluate` found, for the terminal and as a test report."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.atomic import check_replaceable
from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import clock
from roadsentry.domains.evidence import Table
from roadsentry.errors import SettingsError
from roadsentry.evaluation.scores import AttackResult
from roadsentry.reading.writing import write_table


def check_report(path: Path) -> None:
    if path.suffix.lower() == ".csv":
        return check_replaceable(path, b"name,attack,file")
    if path.suffix.lower() != ".html":
        raise SettingsError(f"--report writes a page or a table. End {path} in .html or .csv.")
    from roadsentry.reports.page import check_page

    check_page(path)


def write_test_report(
    path: Path, detector: Detector, files: Sequence[Path], scores: Mapping[str, Any]
) -> None:
    if path.suffix.lower() == ".csv":
        return write_table(_attack_rows(detector, scores["attack_results"]), path)
    from roadsentry.reports.page import write_page

    write_page(
        path,
        "evaluation.html",
        detector=detector,
        files=files,
        today=date.today(),
        scores=scores,
        lines=headlines(scores),
        tables=list(tables(scores)),
    )


def _attack_rows(detector: Detector, attacks: Sequence[AttackResult]) -> pl.LazyFrame:
    model = {f"model_{key}": value for key, value in detector.identity.items()}
    rows = [
        {
            **attack,
            "subjects": " ".join(attack["subjects"]),
            "checks": " ".join(attack["checks"]),
            **model,
        }
        for attack in attacks
    ]
    return pl.LazyFrame(rows, [*AttackResult.__annotations__, *model], infer_schema_length=None)


def headlines(scores: Mapping[str, Any]) -> list[str]:
    lines = []
    if scores["attacks"]:
        lines.append(f"Attacks passed as normal: {scores['missed']:,} of {scores['attacks']:,}")
    if scores["episodes"]:
        lines.append(
            f"Attack episodes with an alert: {scores['episodes_found']:,} of {scores['episodes']:,}"
        )
    if scores["median_delay_seconds"] is not None:
        lines.append(f"Delay to the first alert: {scores['median_delay_seconds']:.3f} s (median)")
    if normals := scores["records"] - scores["attacks"]:
        lines.append(
            f"False alarms: {scores['false_alarms']:,} of {normals:,} normal records "
            f"(under {scores['false_alarm_rate_bound']:.3%}, with 95% confidence)"
        )
    if scores["clean_hours"]:
        lines.append(
            f"False incidents: {scores['false_incidents']:,} in {scores['clean_hours']:.3g} clean "
            f"hours (under {scores['false_incidents_per_hour_bound']:,.2f} an hour)"
        )
    if not scores["attacks"] and not scores["episodes"]:
        lines.reverse()
    if scores.get("notices") or scores.get("muted"):
        lines.append(f"Notices: {scores['notices']:,}; muted: {scores['muted']:,}")
    return lines


def tables(scores: Mapping[str, Any], most: int | None = None) -> Iterator[Table]:
    """Only the first `most` attacks and false incidents are listed."""
    if attacks := scores.get("attack_results", [])[:most]:
        rows = list(map(_attack_cells, attacks))
        yield _listing("Each attack", rows, total=len(scores["attack_results"]))
    if incidents := scores.get("false_incident_list", [])[:most]:
        rows = list(map(_incident_cells, incidents))
        yield _listing("The false incidents", rows, total=scores["false_incidents"])
    if scores["attacks"]:
        yield _by_class(scores["classes"])
        yield _overall(scores)


def _attack_cells(attack: AttackResult) -> dict[str, str]:
    return {
        "<Name": attack["name"] or "",
        "<Attack": attack["attack"],
        "<File": attack["file"],
        "<Start": _when(attack["start"], attack["line"]),
        "Lasts": _seconds(attack["seconds"]),
        "<On": ", ".join(attack["subjects"]),
        "Flagged": f"{attack['flagged']:,}/{attack['records']:,}" if attack["records"] else "",
        "<Result": "found" if attack["found"] else "MISSED",
        "Delay": _seconds(attack["delay_seconds"]),
        "<Checks": ", ".join(attack["checks"][:3]),
    }


def _incident_cells(incident: Mapping[str, Any]) -> dict[str, str]:
    return {
        "<Id": incident["id"],
        "<File": incident["file"],
        "<Start": _when(incident["start"], incident["first_line"]),
        "<Class": incident["class"],
        "<Why": incident["reason"],
    }


def _listing(title: str, rows: list[dict[str, str]], total: int) -> Table:
    """Empty columns are left out, and so is the file if all rows have the same one."""
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    if len({row["<File"] for row in rows}) == 1:
        headers = [header for header in headers if header != "<File"]
    note = ""
    if len(rows) < total:
        note = f"These are the first {len(rows)} of {total:,}. --report and --json give all."
    return Table(title, headers, [[row[header] for header in headers] for row in rows], note)


def _by_class(classes: Mapping[str, Any]) -> Table:
    measures = "recall", "flagged", "precision", "f1"
    rows = [
        [name, f"{scores['records']:,}", *(f"{scores[measure]:.4f}" for measure in measures)]
        for name, scores in classes.items()
    ]
    return Table("Records by class", ["<Class", "Records", *map(str.capitalize, measures)], rows)


def _overall(scores: Mapping[str, Any]) -> Table:
    rows = []
    for measure in "accuracy", "two_class_accuracy", "precision", "f1", "macro_f1", "mcc", "auc":
        if scores[measure] is not None and measure in scores["intervals"]:
            low, high = scores["intervals"][measure]
            rows.append([measure, f"{scores[measure]:.4f}", f"{low:.4f} to {high:.4f}"])
    return Table("All records", ["<Measure", "Value", "95% interval"], rows)


def _when(time: float | None, line: int) -> str:
    return f"line {line:,}" if time is None else clock(time)


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:,.3f} s"
