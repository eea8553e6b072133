"""Results, as they look in a terminal."""

import json
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from roadsentry.errors import RoadsentryWarning
from roadsentry.progress import say, say_warning
from roadsentry.reading.recordings import caveat

if TYPE_CHECKING:
    import pandas as pd

    from roadsentry.detection.detector import Detector
    from roadsentry.detection.incidents import Incident
    from roadsentry.detection.summary import Summary
    from roadsentry.domains import evidence

INCIDENTS_SHOWN = 50
NAMES_SHOWN = 40
COLUMNS_SHOWN = 8

out = Console(
    markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 140
)


def warnings_left_to_the_result() -> AbstractContextManager[None]:
    """The API raises the warnings that its result holds, and a command shows them with that."""
    return warnings.catch_warnings(action="ignore", category=RoadsentryWarning)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def show_comparison(comparison: "pd.DataFrame", as_json: bool) -> None:
    rows = json.loads(comparison.to_json(orient="records", double_precision=15))
    if as_json:
        return show_json(rows)
    if not rows:
        out.print("No models yet. Make some with `roadsentry run` or `roadsentry train`.")
    for name in dict.fromkeys(row["name"] for row in rows):
        versions = [row for row in rows if row["name"] == name]
        newest = versions[-1]
        if newest["injected"] or not newest["attacks"]:
            _show_clean_time(name, versions)
        headers = ["<Recipe", "Version", "False alarms", "µs", "<Alias"]
        title = "false alarms on the test part, which has no attacks"
        if newest["attacks"]:
            headers[2:3] = "Missed", "False alarms", "Accuracy", "Macro F1"
            what = "verdicts on single records of" if newest["injected"] else "scores on"
            facts = newest | {"injected": newest["injected"] and not newest["recorded_attacks"]}
            title = f"{what} the test part{caveat_in_brackets(facts)}"
        out.print(f"\n{name}: {title}", style="bold")
        cells = map(_version_cells, versions)
        show_table(headers, ([row[header] for header in headers] for row in cells))


def _show_clean_time(name: str, versions: list[dict[str, Any]]) -> None:
    """False incidents and the attacks that are found say nothing without each other."""
    newest = versions[-1]
    where = "in the test files" if newest["from_test_files"] else "on clean time that was held out"
    brackets = caveat_in_brackets({key: newest[key] for key in ("simulated", "from_inject")})
    out.print(f"\n{name}: incidents {where}{brackets}", style="bold")
    if newest["recorded_attacks"]:
        attacks_header = "Attacks found"
    else:
        attacks_header = "Injected attacks found" if newest["injected"] else ""
    headers = ["<Recipe", "Version", "Clean time", "False incidents", attacks_header, "Notices"]
    show_table(headers, map(_clean_time_cells, versions))
    if not newest["from_test_files"]:
        noun = "drives" if newest["injected"] else "files"
        out.print(
            f"That time is of the same {noun}. Try others: roadsentry evaluate {name} FILE --clean"
        )


def _clean_time_cells(row: dict[str, Any]) -> list[str]:
    def count(key: str) -> str:
        return "" if row[key] is None else f"{row[key]:,.0f}"

    hours, attacks = row["clean_hours"], row["episodes"]
    return [
        row["recipe"],
        count("version"),
        f"{3600 * hours:,.0f} s" if hours else "unknown",
        count("false_incidents"),
        f"{count('episodes_found')} of {count('episodes')}" if attacks else "",
        count("notices"),
    ]


def show_contents(contents: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return show_json(contents)
    for file in contents["files"]:
        span = f" over {file['seconds']:,.1f} s" if file["seconds"] else ""
        span += f" ({file['per_second']:,.1f} a second)" if file["per_second"] else ""
        out.print(f"{file['name']}{caveat_in_brackets(file)}", style="bold", soft_wrap=True)
        out.print(
            f"  {file['domain']}, format {file['format']}: {file['records']:,} records{span}, "
            f"{file['skipped']:,} skipped"
        )
        for label, count in [*file["labels"].items(), ("(no label)", file["unlabelled"])]:
            if count:
                out.print(f"{count:>12,}  {label}")
        _show_understood(**file["understood"])
        for warning in file["warnings"]:
            out.print(f"  Warning: {warning}", style="yellow", soft_wrap=True)


def _show_understood(first_records: list[dict[str, Any]], **facts: Any) -> None:
    for key, value in facts.items():
        title = key.replace("_", " ").capitalize()
        if isinstance(value, dict):
            value = [f"{name} ({why})" for name, why in value.items()]
        if not isinstance(value, list):
            out.print(f"  {title}: {'none' if value is None else value}")
        elif any(value):
            more = f" and {len(value) - NAMES_SHOWN:,} more" if len(value) > NAMES_SHOWN else ""
            out.print(f"  {title} ({len(value):,}): {', '.join(value[:NAMES_SHOWN])}{more}")
    filled = [
        key
        for key in first_records[0]
        if any(record[key] not in (None, "") for record in first_records)
    ]
    rows = (
        ["" if record[key] is None else str(record[key]) for key in filled[:COLUMNS_SHOWN]]
        for record in first_records
    )
    show_table([f"<{key.lstrip('@')}" for key in filled[:COLUMNS_SHOWN]], rows)


def show_scores(scores: Mapping[str, Any], as_json: bool) -> None:
    from roadsentry.reports import evaluation

    if as_json:
        return show_json(scores)
    out.print(f"{scores['records']:,} labelled records{caveat_in_brackets(scores)}", style="bold")
    out.print("\n".join(evaluation.headlines(scores)))
    for table in evaluation.tables(scores, INCIDENTS_SHOWN):
        show_titled_table(table)
    for warning in scores["warnings"]:
        say_warning(warning)


def show_incidents(incidents: Sequence["Incident"]) -> None:
    if incidents:
        largest = sorted(incidents, key=lambda incident: -incident.records)[:INCIDENTS_SHOWN]
        largest.sort(key=lambda incident: (incident.source, incident.start or 0))
        headers = "<Id", "<Start", "Lasts", "<Class", "Records", "<Who", "<Why"
        show_table(headers, map(_incident_cells, largest))
    if len(incidents) > INCIDENTS_SHOWN:
        out.print(f"These are the {INCIDENTS_SHOWN} largest. A pipe, or --json, gives all.")


def show_notice(notice: dict[str, Any]) -> None:
    times = f" ({notice['times']:,} times)" if notice["times"] > 1 else ""
    when = _when(notice["start"], notice["opened_record"])
    say(f"Notice: {notice['source']}, {when}: {notice['reason']}{times}")


def show_summary(summary: "Summary", detector: "Detector") -> None:
    for notice in summary.notices[:INCIDENTS_SHOWN]:
        show_notice(notice)
    if idle := [mute for mute, is_used in summary.mutes.items() if not is_used]:
        say(f"These mutes had nothing to mute: {', '.join(idle)}")
    for note in summary.notes + summary.problems:
        say(note, "dim")
    for warning in summary.warnings:
        say_warning(warning)
    if detector.about.get("simulated"):
        say("This detector was trained on simulated traffic.", "dim")
    muted = f", {summary.muted:,} muted" if summary.muted else ""
    notices = f", notices: {len(summary.notices):,}" if summary.notices else ""
    say(
        f"{summary.records:,} records read, {summary.unreadable:,} unreadable, "
        f"{summary.flagged:,} flagged{muted}; incidents: {summary.incidents:,}{notices}"
    )


def caveat_in_brackets(facts: Mapping[str, Any]) -> str:
    words = caveat(facts)
    return f" ({words})" if words else ""


def show_titled_table(table: "evidence.Table") -> None:
    out.print(f"\n{table.title}", style="bold")
    show_table(table.headers, ([str(cell) for cell in row] for row in table.rows))
    if table.note:
        out.print(table.note, style="dim")


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with < is aligned left."""
    columns = (
        Column(
            header.lstrip("<"),
            justify="left" if header.startswith("<") else "right",
            overflow="fold",
            no_wrap=header == "<Id",
        )
        for header in headers
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    out.print(table)


def _version_cells(row: dict[str, Any]) -> dict[str, str]:
    return {
        "<Recipe": row["recipe"],
        "Version": str(row["version"]),
        "Missed": f"{row['missed']:,}/{row['attacks']:,}",
        "False alarms": f"{row['false_alarms']:,}/{row['records'] - row['attacks']:,}",
        "Accuracy": f"{row['accuracy']:.2%}",
        "Macro F1": f"{row['macro_f1']:.3f}",
        "µs": f"{row['microseconds_per_record']:.2f}",
        "<Alias": " ".join(f"@{alias}" for alias in row["aliases"]),
    }


def _when(time: float | None, record: int | None) -> str:
    from roadsentry.detection.incidents import clock  # `train` prints its table without Numba

    return f"record {record:,}" if time is None else clock(time)


def _incident_cells(incident: "Incident") -> list[str]:
    start, end = incident.start, incident.end
    return [
        incident.id,
        _when(start, incident.first_record or incident.opened_record),
        "" if start is None or end is None else f"{abs(end - start):.2f} s",
        incident.label,
        f"{incident.records:,}",
        ", ".join(incident.subjects[:3]) + (" ..." if len(incident.subjects) > 3 else ""),
        incident.reason,
    ]
