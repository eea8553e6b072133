"""What `detect` prints and writes."""

import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.cli.tables import show_incidents, show_json, show_summary
from roadsentry.detection.detector import Detector
from roadsentry.detection.files import watch_recordings
from roadsentry.detection.incidents import Incident
from roadsentry.detection.watch import Summary
from roadsentry.errors import SettingsError
from roadsentry.progress import bar
from roadsentry.reading.recordings import Recording
from roadsentry.workspace.layout import Workspace


def watch(
    detector: Detector,
    recordings: list[Recording],
    verdicts_path: Path | None,
    report_path: Path | None,
    mute: Sequence[str],
    as_json: bool,
) -> None:
    for path in filter(None, (verdicts_path, report_path)):
        _check_output(path, recordings)
    summary, streaming = Summary(), not as_json and not sys.stdout.isatty()
    incidents: list[Incident] = []

    def alert(incident: Incident) -> None:
        if incident.status == "closed" and streaming:
            print(json.dumps(incident.as_json()), flush=True)
        if incident.status == "closed" and (report_path or not streaming):
            incidents.append(incident)

    muted = [*mute, *_muted_in_settings(detector)]
    with ExitStack() as stack:
        progress = stack.enter_context(bar())
        task = progress.add_task("Detecting", total=None)
        if verdicts_path:
            file = stack.enter_context(stack.enter_context(replacing(verdicts_path)).open("wb"))
            file.write(b"record,label,score\n")
        for *_, verdicts in watch_recordings(detector, recordings, alert, summary, muted):
            progress.update(task, description=f"Detecting: {summary.records:,} records")
            if verdicts_path:
                _as_text(verdicts, detector).write_csv(
                    file, include_header=False, float_precision=6
                )
    if report_path:
        from roadsentry.reports import write_timeline

        write_timeline(report_path, detector.about, incidents, summary)
    if as_json:
        show_json({**vars(summary), "incidents": [incident.as_json() for incident in incidents]})
    elif not streaming:
        show_incidents(incidents)
    show_summary(summary, detector)


def _check_output(path: Path, recordings: list[Recording]) -> None:
    inputs = (Path(source.name).resolve() for r in recordings for source in r.sources)
    if path.is_dir() or any(file.is_relative_to(path.resolve()) for file in inputs):
        raise SettingsError(f"{path} is a folder, or one of the inputs. Name a new file.")


def _muted_in_settings(detector: Detector) -> list[str | int]:
    if not (workspace := Workspace.around()):
        return []
    from roadsentry.settings import read_params

    dataset = read_params(workspace.params).datasets.get(detector.about.get("dataset", ""))
    return dataset.mute if dataset else []


def _as_text(verdicts: pl.DataFrame, detector: Detector) -> pl.DataFrame:
    """A spreadsheet would run a label that starts as a formula does."""
    risky = {label: f"'{label}" for label in detector.labels if label.startswith(tuple("=+-@\t\r"))}
    return (
        verdicts.with_columns(pl.col("label").cast(pl.String).replace(risky)) if risky else verdicts
    )
