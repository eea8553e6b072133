"""What files hold."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from roadsentry.domains import open_recordings
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Recording, list_problems

PROBLEMS_SHOWN = 3


def inspect_files(paths: Iterable[Path | str], label: str | None = None) -> dict[str, Any]:
    """Totals over all recordings, and each one's own under `files`.

    `records` counts those that can be scored, and `skipped` those that cannot.
    """
    files = [_inspect(recording) for recording in open_recordings(paths, label)]
    labels = sum((Counter(file["labels"]) for file in files), Counter[str]())
    return {
        **{key: ", ".join(dict.fromkeys(f[key] for f in files)) for key in ("domain", "format")},
        **{key: sum(f[key] for f in files) for key in ("records", "skipped", "unlabelled")},
        "labels": dict(labels.most_common()),
        "warnings": [warning for file in files for warning in file["warnings"]],
        "files": files,
    }


def _inspect(recording: Recording) -> dict[str, Any]:
    labels: Counter[str | None] = Counter()
    problems: list[str] = []
    skipped, times = 0, []
    for chunk in recording.chunks():
        sound = chunk.select("label", "time").filter(chunk["problem"].is_null())
        labels.update(dict(sound["label"].value_counts().iter_rows()))
        times += (
            sound["time"].drop_nulls().sort()[[0, -1]].to_list() if sound["time"].count() else []
        )
        skipped += len(chunk) - len(sound)
        problems += list_problems(recording.name, chunk, PROBLEMS_SHOWN - len(problems))
    records = labels.total()
    if not records + skipped:
        raise DataError(f"{recording.name} holds no records. Give a whole recording.")
    return {
        "name": recording.name,
        "domain": recording.domain,
        "format": recording.format.name,
        "simulated": recording.simulated,
        "injected": recording.injected,
        "records": records,
        "skipped": skipped,
        "seconds": max(times) - min(times) if times else None,
        "unlabelled": labels.pop(None, 0),
        "labels": dict(sorted(labels.items(), key=lambda item: (-item[1], item[0] or ""))),
        "warnings": recording.warnings + problems,
    }
