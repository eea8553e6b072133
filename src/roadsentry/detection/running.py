"""Running a detector over recordings, whether they are on disk, in memory or still arriving."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.judging import JudgedChunk
from roadsentry.detection.mutes import Mute
from roadsentry.detection.options import DEFAULT_OPTIONS, WatchOptions
from roadsentry.detection.prefetching import prefetch
from roadsentry.detection.summary import Summary
from roadsentry.detection.watch import Watch
from roadsentry.domains.contracts.profile import CHUNK_RECORDS
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import RECORD, Format, Recording

# A live source is called silent after this many times the quiet that closes an incident.
SILENT_QUIETS = 2


class WatchedChunk(NamedTuple):
    """Where a reader sorts its file, a verdict's `record` still has its place in the file."""

    recording: Recording
    records: pl.DataFrame
    verdicts: pl.DataFrame


class Outcome(NamedTuple):
    """The `incidents` are closed, and list their `members`. The notices are in the `summary`."""

    verdicts: pl.DataFrame
    incidents: list[Incident]
    summary: Summary


def watch_recordings(
    detector: Detector,
    recordings: Sequence[Recording],
    alert: Callable[[Incident], None],
    summary: Summary,
    options: WatchOptions = DEFAULT_OPTIONS,
    *,
    warn: Callable[[str], None] = lambda warning: None,
    notify: Callable[[dict[str, Any]], None] = lambda notice: None,
) -> Generator[WatchedChunk, None, None]:
    """Yield each chunk of records with its verdicts. `summary` is whole once all are taken.

    `alert`, `warn` and `notify` get each incident, warning and notice when it arises.
    """
    for recording in recordings:
        watch = Watch(detector, recording.name, alert, options, summary)
        announcer = _Announcer(recording, watch, warn, notify)
        try:
            yield from _watch_recording(recording, watch, announcer)
        finally:
            watch.finish()
            summary.warnings += recording.warnings
    if summary.records == summary.unreadable:
        cause = summary.problems[0] if summary.problems else f"{recordings[0].name} has none"
        raise DataError(f"No record could be read ({cause}). Give a recording that holds records.")


def run_detector(
    detector: Detector, records: pl.DataFrame, name: str = "", mute: Sequence[Mute] = ()
) -> Outcome:
    """Watch one recording that is in memory, by the path that `detect` takes.

    Its records count from 1, unless they have their numbers in `record`. Those that are
    `UNJUDGED` go through the checks, and the model does not judge them.
    """
    in_memory = Format("memory", lambda _: False, lambda _: records.iter_slices(CHUNK_RECORDS))
    recording = Recording(name, detector.domain, in_memory, [], ReadOptions())
    incidents: list[Incident] = []
    summary = Summary()
    options = WatchOptions(mute=mute, closed_only=True, list_members=True)
    chunks = watch_recordings(detector, [recording], incidents.append, summary, options)
    return Outcome(pl.concat(chunk.verdicts for chunk in chunks), incidents, summary)


class _Announcer:
    """Passes on each of a recording's notices and warnings once."""

    def __init__(
        self,
        recording: Recording,
        watch: Watch,
        warn: Callable[[str], None],
        notify: Callable[[dict[str, Any]], None],
    ) -> None:
        self.recording = recording
        self.watch = watch
        self.warn = warn
        self.notify = notify
        self._notices_sent = len(watch.summary.notices)
        self._warnings_sent = 0
        self._mismatch_sent = False
        self.silence_sent = False

    def announce_new(self) -> None:
        for notice in self.watch.summary.notices[self._notices_sent :]:
            self.notify(notice)
            self._notices_sent += 1
        for warning in self.recording.warnings[self._warnings_sent :]:
            self.warn(warning)
            self._warnings_sent += 1
        if not self._mismatch_sent and self.watch.mismatch_warning:
            self.warn(self.watch.mismatch_warning)
            self._mismatch_sent = True

    def announce_silence(self, seconds: float) -> None:
        if seconds > SILENT_QUIETS * self.watch.rule.quiet_seconds and not self.silence_sent:
            self.warn(f"Nothing has come from {self.recording.name} for {seconds:.0f} s.")
            self.silence_sent = True


def _watch_recording(
    recording: Recording, watch: Watch, announcer: _Announcer
) -> Generator[WatchedChunk, None, None]:
    """While a live source sends nothing, its incidents close by the wall clock."""
    is_live = all(source.live for source in recording.sources)
    records_before = watch.summary.records
    last_arrival = time.monotonic()
    judged_chunks = _judge_chunks(recording, watch)
    if not is_live:
        judged_chunks = prefetch(judged_chunks)
    with closing(judged_chunks):
        for chunk in judged_chunks:
            if chunk:
                records = chunk.records
                numbers = records[RECORD].to_numpy() + records_before if RECORD in records else None
                yield WatchedChunk(recording, records, watch.process_as_table(chunk, numbers))
                last_arrival = time.monotonic()
                announcer.silence_sent = False
            elif is_live:
                quiet_seconds = time.monotonic() - last_arrival
                watch.rest(quiet_seconds)
                announcer.announce_silence(quiet_seconds)
            announcer.announce_new()


def _judge_chunks(recording: Recording, watch: Watch) -> Generator[JudgedChunk | None, None, None]:
    """None means that no record has come for a moment."""
    chunks: Iterable[pl.DataFrame | None] = recording.format.read(recording)
    # A bus has no bytes to parse and never blocks, and frames that wait in line would be late.
    if recording.sources:
        chunks = prefetch(chunks)
    for records in chunks:
        yield None if records is None or records.is_empty() else watch.judge(records)
