"""Recording a person's judgement of an incident in its data set."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.detection.bundle import load_bundle
from roadsentry.detection.detector import Detector
from roadsentry.detection.files import for_detection, open_for
from roadsentry.detection.incidents import MODEL_DIGITS, Incident
from roadsentry.detection.marks import Mark
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.recorder import MARGIN_SECONDS, Excerpt
from roadsentry.detection.running import watch_recordings
from roadsentry.detection.summary import Summary
from roadsentry.errors import DataError, SettingsError
from roadsentry.operation import folders
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import NORMAL, UNKNOWN, UNREADABLE
from roadsentry.registry.lookup import find_bundle
from roadsentry.settings import choose, read_params
from roadsentry.storage.layout import MARKS, Workspace
from roadsentry.workspace.configured_mutes import with_stated_mutes
from roadsentry.workspace.locking import exclusively

# Seconds of context to try, until the incident is raised on the mark's own records. Checks mostly
# need little. A model's features may look back as far as the last.
MARGINS = (MARGIN_SECONDS, 60.0, 300.0)
MOST_RECORDS = 500_000


@dataclass(frozen=True)
class RaisedIncident:
    """An incident's `id`, and what `detect` was given when it raised it."""

    id: str
    file: Path
    mute: Sequence[str | int] = ()
    reading: ReadOptions | None = None


def add_mark(
    workspace: Workspace, name: str, raised: RaisedIncident, attack: str | None, note: str = ""
) -> Mark:
    """Without the class of an `attack`, the incident was false. It replaces an earlier mark."""
    marks = marks_folder(workspace, name)
    raised = replace(raised, id=_checked_id(raised.id))
    if attack is not None and attack.strip().casefold() in ("", NORMAL, UNKNOWN, UNREADABLE):
        raise SettingsError(f"{attack!r} is no class of attack. Give a name such as spoofing.")
    label = attack.strip() if attack else NORMAL
    detector = _raiser(workspace, name, raised.id)
    by_checks = detector.profile.learns_from_stretches
    for margin in MARGINS if by_checks else MARGINS[-1:]:
        incident, others, excerpts = _raise_again(detector, raised, margin)
        mark = Mark(
            id=raised.id,
            label=label,
            file=raised.file.name,
            time=datetime.now().astimezone().isoformat(timespec="seconds"),
            subjects=incident.subjects,
            reason=incident.reason,
            note=note,
        )
        records = _labelled(label, incident, others, excerpts, by_checks)
        if len(records) and mark.is_raised(detector, records):
            break
    else:
        raise DataError(
            f"Incident {raised.id} does not show in the records around it, so no version could be "
            f"held to it. If all of {raised.file} is ordinary, put it in "
            f"{workspace.incoming(name)}."
        )
    with exclusively(workspace):
        mark.save(marks, records)
        folders.record_files(workspace, name)
    return mark


def remove_mark(workspace: Workspace, name: str, incident: str) -> Mark:
    marks = marks_folder(workspace, name)
    with exclusively(workspace):
        if not (known := {mark.id: mark for mark in Mark.load_all(marks)}):
            raise SettingsError(f"{name} has no marks to undo.")
        mark = choose(known, _checked_id(incident), f"marks of {name}")
        shutil.rmtree(marks / mark.id)
        folders.record_files(workspace, name)
    return mark


def marks_folder(workspace: Workspace, name: str) -> Path:
    choose(read_params(workspace.params).datasets, name, "datasets")
    return workspace.raw(name) / MARKS


def _checked_id(text: str) -> str:
    text = text.strip().lower()
    if not re.fullmatch(f"[0-9a-f]{{{MODEL_DIGITS}}}-[0-9a-f]+", text):
        raise SettingsError(f"{text!r} is no incident's id. `detect` prints them: 3fa9-1c27be04d1.")
    return text


def _raiser(workspace: Workspace, name: str, incident: str) -> Detector:
    """The version that raised it, which may no longer be the champion."""
    pattern = f"versions/*-{incident[:MODEL_DIGITS]}*/*/bundle"
    bundle = max(workspace.archive(name).glob(pattern), default=None)
    detector = load_bundle(bundle or find_bundle(name, workspace.root).path)
    return with_stated_mutes(detector, workspace.root)


def _raise_again(
    detector: Detector, raised: RaisedIncident, margin: float
) -> tuple[Incident, list[Incident], list[Excerpt]]:
    """The incident, the others of its recording, and the records around it."""
    alerts, excerpts = list[Incident](), list[Excerpt]()

    def keep(excerpt: Excerpt) -> None:
        is_same = not excerpts or excerpt.candidate is excerpts[0].candidate
        has_room = sum(len(kept.records) for kept in excerpts) < MOST_RECORDS
        if excerpt.incident.id[MODEL_DIGITS:] == raised.id[MODEL_DIGITS:] and is_same and has_room:
            excerpts.append(excerpt)

    recordings = open_for(detector, [raised.file], for_detection(detector, raised.reading))
    options = WatchOptions(mute=raised.mute, listeners=[keep], margin=margin)
    for _ in watch_recordings(detector, recordings, alerts.append, Summary(), options):
        pass
    closed = [alert for alert in alerts if alert.status == "closed"]
    if not excerpts:
        ids = ", ".join(alert.id for alert in closed[:10]) or "none"
        raise DataError(
            f"{raised.file} has no incident {raised.id}. Its incidents are: {ids}. Give the file "
            "that `detect` read, with the same --mute."
        )
    incident = excerpts[-1].incident
    if incident.status == "notice":
        raise DataError(f"{raised.id} is a notice, and only an incident can be marked.")
    others = [alert for alert in closed if alert.file == incident.file and alert.id != incident.id]
    return incident, others, excerpts


def _labelled(
    label: str, incident: Incident, others: list[Incident], excerpts: list[Excerpt], by_checks: bool
) -> pl.DataFrame:
    """The mark's records. Only what the person has judged gets the label."""
    records = pl.concat((excerpt.records for excerpt in excerpts), how="diagonal_relaxed")
    numbers = np.concatenate([excerpt.numbers for excerpt in excerpts])
    kept = judged = np.concatenate([excerpt.flagged for excerpt in excerpts])
    if by_checks or incident.subjects:  # flows without addresses have no context
        kept = np.ones(len(records), bool)
    if by_checks and label == NORMAL:
        # Checks learn from unbroken stretches. This one ends where another incident lies.
        start, end = _ends(incident)
        timed = incident.start is not None
        place = records["time" if timed else "line"].to_numpy()
        for other in others:
            low, high = _ends(other)
            if high < start:
                kept &= place > high
            elif low > end:
                kept &= place < low
            kept &= ~np.isin(numbers, np.concatenate([numbers[:0], *(other.members or ())]))
        judged = ((start - MARGIN_SECONDS <= place) & (place <= end + MARGIN_SECONDS)) | (not timed)
    labels = pl.when(pl.Series(judged)).then(pl.lit(label))
    return records.with_columns(label=labels).filter(kept).head(MOST_RECORDS)


def _ends(incident: Incident) -> list[float]:
    timed = incident.start is not None
    ends = (incident.start, incident.end) if timed else (incident.first_line, incident.last_line)
    return sorted(end or 0 for end in ends)
