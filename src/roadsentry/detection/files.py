"""Opening a user's files as a detector's input."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording


def for_detection(detector: Detector, reading: ReadOptions | None = None) -> ReadOptions:
    """Detection needs no labels, so its input may lack their column."""
    return replace(detector.reading(reading), label=None)


def open_for(
    detector: Detector, paths: Iterable[Path | str], options: ReadOptions | None = None
) -> list[Recording]:
    recordings = open_recordings(paths, options or for_detection(detector))
    for recording in recordings:
        check_domain(detector, recording)
    return recordings


def check_domain(detector: Detector, recording: Recording) -> None:
    if recording.domain != detector.domain:
        has, wants = get_domain(recording.domain).noun, get_domain(detector.domain).noun
        raise DataError(
            f"{recording.name} holds {has}s ({recording.domain}), and this model is for {wants}s "
            f"({detector.domain}). Choose a model that was trained on {has}s."
        )
