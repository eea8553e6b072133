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
        model = {f"model_{key}": value for key, value in detector.identity.items()}
        rows = [
            own | {key: " ".join(own[key]) for key in ("subjects", "checks")} | model
            for own in scores["attack_results"]
        ]
        columns = [*AttackResult.__annotations__, *model]
        return write_table(pl.LazyFrame(rows, columns, infer_schema_length=None), path)
    from roadsentry.reports.page import write_page

    found = {"lines": headlines(scores), "tables": list(tables(scores)), "scores": scores}
    write_page(path, "evaluation.html", detector=detector, files=files, today=date.today(), **found)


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
    """Of the attacks and the false incidents, the `most` first are listed."""

    def table(title: str, columns: dict[str, list[str]], count: int) -> Table:
        """Without the columns that say nothing."""
        if len(set(columns["<File"])) == 1:
            del columns["<File"]
        columns = {header: cells for header, cells in columns.items() if any(cells)}
        rows = list(zip(*columns.values(), strict=True))
        note = f"These are the first {len(rows)} of {count:,}. --report and --json give all."
        return Table(title, list(columns), rows, note * (len(rows) < count))

    if attacks := scores.get("attack_results", [])[:most]:
        columns = {
            "<Name": [own["name"] or "" for own in attacks],
            "<Attack": [own["attack"] for own in attacks],
            "<File": [own["file"] for own in attacks],
            "<Start": [_when(own["start"], own["line"]) for own in attacks],
            "Lasts": [_seconds(own["seconds"]) for own in attacks],
            "<On": [", ".join(own["subjects"]) for own in attacks],
            "Flagged": [f"{a['flagged']:,}/{a['records']:,}" * bool(a["records"]) for a in attacks],
            "<Result": ["found" if own["found"] else "MISSED" for own in attacks],
            "Delay": [_seconds(own["delay_seconds"]) for own in attacks],
            "<Checks": [", ".join(own["checks"][:3]) for own in attacks],
        }
        yield table("Each attack", columns, len(scores["attack_results"]))
    if false := scores.get("false_incident_list", [])[:most]:
        columns = {
            "<Id": [own["id"] for own in false],
            "<File": [own["file"] for own in false],
            "<Start": [_when(own["start"], own["first_line"]) for own in false],
            "<Class": [own["class"] for own in false],
            "<Why": [own["reason"] for own in false],
        }
        yield table("The false incidents", columns, scores["false_incidents"])
    if scores["attacks"]:
        keys = "recall", "flagged", "precision", "f1"
        rows = [
            [name, f"{row['records']:,}", *(f"{row[key]:.4f}" for key in keys)]
            for name, row in scores["classes"].items()
        ]
        yield Table("Records by class", ["<Class", "Records", *map(str.capitalize, keys)], rows)
        rows = [
            [m, f"{scores[m]:.4f}", "{:.4f} to {:.4f}".format(*scores["intervals"][m])]
            for m in ("accuracy", "two_class_accuracy", "precision", "f1", "macro_f1", "mcc", "auc")
            if scores[m] is not None and m in scores["intervals"]
        ]
        yield Table("All records", ["<Measure", "Value", "95% interval"], rows)


def _when(time: float | None, line: int) -> str:
    return f"line {line:,}" if time is None else clock(time)


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:,.3f} s"
