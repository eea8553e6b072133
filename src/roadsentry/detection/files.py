"""Detection over recordings on disk."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.watch import Summary, Watch
from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Recording


def open_for(
    detector: Detector, paths: Iterable[Path | str], label: str | None = None
) -> list[Recording]:
    recordings = open_recordings(paths, label)
    for recording in recordings:
        check_domain(detector, recording)
    return recordings


def check_domain(detector: Detector, recording: Recording) -> None:
    if recording.domain != detector.domain:
        has, wants = (get_domain(d).noun for d in (recording.domain, detector.domain))
        raise DataError(
            f"{recording.name} holds {has}s ({recording.domain}), and this model is for {wants}s "
            f"({detector.domain}). Choose a model that was trained on {has}s."
        )


def watch_recordings(
    detector: Detector,
    recordings: Iterable[Recording],
    alert: Callable[[Incident], None],
    summary: Summary,
    mute: Sequence[str | int] = (),
) -> Iterator[tuple[Recording, pl.DataFrame, pl.DataFrame]]:
    """Each chunk of records with its verdicts. `summary` is whole once all are taken."""
    for recording in recordings:
        watch = Watch(detector, recording.name, alert, mute, summary)
        try:
            for records in _read_ahead(recording.chunks()):
                yield recording, records, watch.feed(records)
        finally:
            watch.finish()
            summary.warnings += recording.warnings
    if summary.records == summary.unreadable:
        cause = f" ({summary.problems[0]})" if summary.problems else ""
        raise DataError(f"No record could be read{cause}. Give a recording that holds records.")


def _read_ahead(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Read the next chunk on another core while this one is scored."""
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, chunks, None)
        while (chunk := pending.result()) is not None:
            pending = reader.submit(next, chunks, None)
            yield chunk
