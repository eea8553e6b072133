"""What files hold."""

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
        **{key: ", ".join(dict.fromkeys(f[key] for f in files)) for key in ("domain", "format")},
        **{key: sum(f[key] for f in files) for key in ("records", "skipped", "unlabelled")},
        "labels": dict(labels.most_common()),
        "warnings": [warning for file in files for warning in file["warnings"]],
        "files": files,
    }


def _inspect(recording: Recording) -> dict[str, Any]:
    domain, labels = get_domain(recording.domain), Counter[str | None]()
    problems, skipped, times = list[str](), 0, list[float]()
    understood: dict[str, Any] = {}
    distinct: dict[str, set[str]] = defaultdict(set)
    for chunk in recording.chunks():
        sound = chunk.filter(pl.col("problem").is_null())
        skipped += len(chunk) - len(sound)
        problems += list_problems(recording.name, chunk, PROBLEMS_SHOWN - len(problems))
        if sound.is_empty():
            continue
        if not understood:
            first = json.loads(domain.reader.preview(sound.head(RECORDS_SHOWN)).write_json())
            understood = {"first_records": first, **domain.reader.describe(sound, recording)}
        labels.update(dict(sound["label"].value_counts().iter_rows()))
        times += (
            sound["time"].drop_nulls().sort()[[0, -1]].to_list() if sound["time"].count() else []
        )
        for name, values in domain.reader.tally(sound).items():
            distinct[name].update(values)
    if not (records := labels.total()):
        cause = problems[0] if problems else f"{recording.name} has none"
        raise DataError(
            f"No record could be read ({cause}). Give a recording that holds records, "
            "or say how it is laid out with --format or --column."
        )
    seconds = max(times) - min(times) if times else None
    return {
        "name": recording.name,
        "domain": recording.domain,
        "format": recording.format.name,
        "simulated": recording.simulated,
        "injected": recording.injected,
        "records": records,
        "skipped": skipped,
        "seconds": seconds,
        "per_second": (records - 1) / seconds if seconds else None,
        "unlabelled": labels.pop(None, 0),
        "labels": dict(sorted(labels.items(), key=lambda item: (-item[1], item[0] or ""))),
        "understood": understood
        | {name: sorted(values, key=_by_number) for name, values in distinct.items()},
        "warnings": recording.warnings + problems,
    }


def _by_number(name: str) -> tuple[int, str]:
    return len(name), name
