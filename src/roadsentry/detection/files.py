"""Detection over recordings, on disk or still arriving."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.inbox import Inbox
from roadsentry.detection.incidents import Incident
from roadsentry.detection.judging import Judgement
from roadsentry.detection.mutes import Mute
from roadsentry.detection.recorder import MARGIN_SECONDS, Listener, Recorder
from roadsentry.detection.summary import Summary
from roadsentry.detection.watch import Watch
from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import RECORD, Recording

T = TypeVar("T")

# A live source is called silent after this many times the quiet that closes an incident.
SILENT_QUIETS = 2


def for_detection(detector: Detector, given: ReadOptions | None = None) -> ReadOptions:
    """Detection needs no labels, so its input may lack their column."""
    return replace(detector.reading(given), label=None)


def open_for(
    detector: Detector, paths: Iterable[Path | str], options: ReadOptions | None = None
) -> list[Recording]:
    recordings = open_recordings(paths, options or for_detection(detector))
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
    recordings: Sequence[Recording],
    alert: Callable[[Incident], None],
    summary: Summary,
    mute: Sequence[Mute] = (),
    names: Path | None = None,
    warn: Callable[[str], None] = lambda warning: None,
    notify: Callable[[dict[str, Any]], None] = lambda notice: None,
    list_members: bool = False,
    source: str | None = None,
    listeners: Sequence[Listener] = (),
    margin: float = MARGIN_SECONDS,
    opens: bool = False,
) -> Generator[tuple[Recording, pl.DataFrame, pl.DataFrame], None, None]:
    """Each chunk of records with its verdicts. `summary` is whole once all are taken.

    Where a reader sorts its file, a verdict's `record` still has its place in the file.
    `names` is a file of names for the reasons. `warn` and `notify` hear of each warning and
    notice when it arises. `source` names the vehicle. `listeners` get the records around each
    incident, with a `margin` of so many seconds. With `opens`, `alert` also gets each incident
    as it opens.
    """
    for recording in recordings:
        recorder = Recorder(detector.incident_rule, listeners, margin) if listeners else None
        watch = Watch(
            detector, recording.name, alert, mute, summary, list_members, source, recorder, opens
        )
        if names:
            watch.tracker.name_with(names)
        chunks, before = _arrivals(recording, watch, warn, notify), summary.records
        try:
            for judgement in chunks:
                records = judgement.records
                numbers = records[RECORD].to_numpy() + before if RECORD in records else None
                yield recording, records, watch.take_as_table(judgement, numbers)
        finally:
            chunks.close()
            watch.finish()
            summary.warnings += recording.warnings
    if summary.records == summary.unreadable:
        cause = summary.problems[0] if summary.problems else f"{recordings[0].name} has none"
        raise DataError(f"No record could be read ({cause}). Give a recording that holds records.")


def _arrivals(
    recording: Recording,
    watch: Watch,
    warn: Callable[[str], None],
    notify: Callable[[dict[str, Any]], None],
) -> Generator[Judgement, None, None]:
    """Each chunk that holds records. Between them, quiet closes incidents and warnings go out."""
    warned, mismatched, heard = 0, False, time.monotonic()
    noticed, is_silent = len(watch.summary.notices), False
    is_live = all(source.live for source in recording.sources)
    chunks = recording.format.read(recording)
    # A bus has no bytes to parse and never blocks, and frames that wait in line would be late.
    arrived = _ahead(chunks) if recording.sources else chunks
    judgements = (
        watch.judge(chunk) if chunk is not None and len(chunk) else None for chunk in arrived
    )
    for judgement in judgements if is_live else _ahead(judgements):
        if judgement:
            yield judgement
            heard, is_silent = time.monotonic(), False
        elif is_live:
            watch.rest(quiet := time.monotonic() - heard)
            if quiet > SILENT_QUIETS * watch.rule.quiet_seconds and not is_silent:
                warn(f"Nothing has come from {recording.name} for {quiet:.0f} s.")
                is_silent = True
        for notice in watch.summary.notices[noticed:]:
            notify(notice)
            noticed += 1
        for warning in recording.warnings[warned:]:
            warn(warning)
            warned += 1
        if not mismatched and watch.warning:
            warn(watch.warning)
            mismatched = True


def _ahead(items: Iterable[T]) -> Iterator[T | None]:
    """Make the next item on another core while this one is used. None means a wait."""
    inbox = Inbox(items, room=1)
    try:
        while not inbox.ended:
            if arrived := inbox.take(1):
                yield from arrived
            else:
                yield None
    finally:
        # A thread that is inside Polars when Python exits can abort the process.
        inbox.close(wait_seconds=1)
