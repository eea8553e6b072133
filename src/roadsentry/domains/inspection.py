"""What files hold, as `inspect` reports it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording, list_problems

PROBLEMS_SHOWN = RECORDS_SHOWN = 3


def inspect_files(
    paths: Iterable[Path | str], options: ReadOptions | None = None
) -> dict[str, Any]:
    """Totals over all recordings, and each one's own under `files`.

    `records` counts those that can be scored, and `skipped` those that cannot.
    """
    files = [_inspect(recording) for recording in open_recordings(paths, options)]
    labels = sum((Counter(file["labels"]) for file in files), Counter[str]())
    return {
        "domain": ", ".join(dict.fromkeys(file["domain"] for file in files)),
        "format": ", ".join(dict.fromkeys(file["format"] for file in files)),
        "records": sum(file["records"] for file in files),
        "skipped": sum(file["skipped"] for file in files),
        "unlabelled": sum(file["unlabelled"] for file in files),
        "labels": dict(labels.most_common()),
        "warnings": [warning for file in files for warning in file["warnings"]],
        "files": files,
    }


class _Contents:
    """What a recording's chunks have held so far."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.reader = get_domain(recording.domain).reader
        self.skipped = 0
        self.problems: list[str] = []
        self.labels = Counter[str | None]()
        self.extreme_times: list[float] = []
        self.understood: dict[str, Any] = {}
        self.distinct: dict[str, set[str]] = defaultdict(set)

    def add(self, chunk: pl.DataFrame) -> None:
        sound = chunk.filter(pl.col("problem").is_null())
        self.skipped += len(chunk) - len(sound)
        room = PROBLEMS_SHOWN - len(self.problems)
        self.problems += list_problems(self.recording.name, chunk, room)
        if sound.is_empty():
            return
        if not self.understood:
            first = json.loads(self.reader.preview(sound.head(RECORDS_SHOWN)).write_json())
            description = self.reader.describe(sound, self.recording)
            self.understood = {"first_records": first, **description}
        self.labels.update(dict(sound["label"].value_counts().iter_rows()))
        if sound["time"].count():
            self.extreme_times += sound["time"].drop_nulls().sort()[[0, -1]].to_list()
        for name, values in self.reader.tally(sound).items():
            self.distinct[name].update(values)


def _inspect(recording: Recording) -> dict[str, Any]:
    contents = _Contents(recording)
    for chunk in recording.chunks():
        contents.add(chunk)
    labels, times = contents.labels, contents.extreme_times
    if not (records := labels.total()):
        cause = contents.problems[0] if contents.problems else f"{recording.name} has none"
        raise DataError(
            f"No record could be read ({cause}). Give a recording that holds records, "
            "or say how it is laid out with --format or --column."
        )
    seconds = max(times) - min(times) if times else None
    distinct = {name: sorted(values, key=_by_number) for name, values in contents.distinct.items()}
    return {
        "name": recording.name,
        "domain": recording.domain,
        "format": recording.format.name,
        "simulated": recording.simulated,
        "injected": recording.injected,
        "records": records,
        "skipped": contents.skipped,
        "seconds": seconds,
        "per_second": (records - 1) / seconds if seconds else None,
        "unlabelled": labels.pop(None, 0),
        "labels": dict(sorted(labels.items(), key=lambda item: (-item[1], item[0] or ""))),
        "understood": contents.understood | distinct,
        "warnings": recording.warnings + contents.problems,
    }


def _by_number(name: str) -> tuple[int, str]:
    return len(name), name
