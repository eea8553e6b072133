"""What `detect` reads, prints and writes."""

import json
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

from roadsentry.atomic import check_replaceable
from roadsentry.cli.tables import out, show_incidents, show_json, show_notice, show_summary
from roadsentry.detection import streams
from roadsentry.detection.clips import Clips
from roadsentry.detection.detector import Detector
from roadsentry.detection.files import check_domain, for_detection, watch_recordings
from roadsentry.detection.incidents import Incident
from roadsentry.detection.precompiling import warm_up
from roadsentry.detection.summary import Summary
from roadsentry.detection.verdicts import with_fields, writing_verdicts
from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError, SettingsError
from roadsentry.progress import Progress, say
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording

STANDARD_INPUT = Path("-")


@dataclass(frozen=True)
class Input:
    """Files, or else one live source: a pipe, a file to follow, or CAN interfaces."""

    paths: Sequence[Path]
    follow: bool
    interfaces: Sequence[str]
    bitrates: Sequence[str]
    options: ReadOptions
    name: str | None = None

    def __post_init__(self) -> None:
        if bool(self.paths) == bool(self.interfaces) or (self.follow and not self.paths):
            raise SettingsError("Give one kind of source: files, - for standard input, or --can.")
        if self.bitrates and not self.interfaces:
            raise SettingsError("--bitrate is for the interfaces of --can. Leave it out.")
        if self.interfaces and self.options.given:
            raise SettingsError(
                "--can has no format and no columns. Leave out the options for files."
            )
        if self.is_live and len(self.paths) > 1:
            raise SettingsError("A pipe or a growing file is watched alone. Give one source.")
        if self.follow and not (self.paths[0].is_file() or _is_pipe(self.paths[0])):
            raise DataError(f"{self.paths[0]} is not a file. Give --follow the file that grows.")

    @property
    def is_live(self) -> bool:
        return self.follow or bool(self.interfaces) or any(map(_is_pipe, self.paths))

    def open(self, detector: Detector, stop: Event) -> list[Recording]:
        options = for_detection(detector, self.options)
        if not self.is_live:
            return open_recordings(self.paths, options)
        if self.interfaces:
            from roadsentry.detection.buses import open_buses

            return [open_buses(self.interfaces, stop, self.bitrates)]
        if (path := self.paths[0]) == STANDARD_INPUT:
            return streams.open_stream("standard input", streams.read_pipe(None), stop, options)
        pieces = streams.read_pipe(path) if _is_pipe(path) else streams.follow(path, stop)
        return streams.open_stream(path.as_posix(), pieces, stop, options)


@dataclass(frozen=True)
class Outputs:
    """The files to write, beside what is printed."""

    verdicts: Path | None
    fields: bool
    report: Path | None
    clips: Path | None
    clip_megabytes: float

    def check(self, inputs: Sequence[Path]) -> None:
        if self.fields and not self.verdicts:
            raise SettingsError("--fields adds to the file of verdicts. Give --verdicts too.")
        for path in filter(None, (self.verdicts, self.report)):
            if any(own.resolve() == path.resolve() for own in inputs):
                raise SettingsError(f"{path} is one of the inputs. Name a new file.")
        if self.verdicts:
            check_replaceable(self.verdicts, b"record,label,score")
        if self.report:
            from roadsentry.reports.page import check_page

            check_page(self.report)


@dataclass
class Alerts:
    """Prints incidents as `table`, `lines` or `eve`, and with `json` only keeps them."""

    style: str
    live: bool
    keep: bool = False
    kept: list[Incident] = field(default_factory=list)

    def __call__(self, incident: Incident) -> None:
        closed = incident.status == "closed"
        if closed and (self.keep or self.style in ("table", "json")):
            self.kept.append(incident)
        if self.style == "lines" and (closed or self.live):
            print(json.dumps(incident.as_json()), flush=self.live)
        elif self.style == "eve" and closed != self.live:  # log pipelines count each line
            print(json.dumps(incident.as_eve()), flush=self.live)
        elif self.style == "table" and self.live and not closed:
            who = ", ".join(incident.subjects[:3])
            said = f"{incident.id} {incident.label} {who}: {incident.reason}"
            out.print(said, style="red", soft_wrap=True)


class Stop(Event):
    """Set by Ctrl-C or SIGTERM, so that work ends between two chunks. A second one ends it now."""

    signal_number = 0

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        def handle(number: int, frame: Any) -> None:
            self.signal_number = number
            signal.signal(number, signal.SIG_DFL)
            self.set()

        before = {n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            self.set()


def watch(
    detector: Detector,
    source: Input,
    alerts: Alerts,
    outputs: Outputs,
    mute: Sequence[str],
    names: Path | None,
) -> None:
    """However it ends, all that was read is summed up."""
    summary, stop, failure = Summary(), Stop(), None
    domain, page = get_domain(detector.domain), None

    def warn(warning: str) -> None:
        if source.is_live and warning not in summary.warnings:
            _warn(warning)
        summary.warn(warning)

    outputs.check(source.paths)
    clips = Clips(outputs.clips, domain, outputs.clip_megabytes, warn) if outputs.clips else None
    if outputs.report:
        from roadsentry.reports.incidents import IncidentPage

        page = IncidentPage(detector)
    if source.is_live:
        warm_up(detector)
    try:
        with stop.on_signals(), ExitStack() as stack:
            recordings = source.open(detector, stop)
            for recording in recordings:
                check_domain(detector, recording)
            file = outputs.verdicts and stack.enter_context(
                writing_verdicts(outputs.verdicts, detector.labels, source.is_live)
            )
            at_once: Any = {"warn": _warn, "notify": show_notice} if source.is_live else {}
            chunks = watch_recordings(
                *(detector, recordings, alerts, summary, mute, names),
                **at_once,
                source=source.name,
                opens=source.is_live,
                listeners=[own for own in (page, clips) if own],
            )
            progress = Progress()
            task = progress.add_task("Detecting", total=None)
            # A bar would be drawn over lines that go to the same terminal.
            if not source.is_live and (alerts.style == "table" or not sys.stdout.isatty()):
                stack.enter_context(progress)
            for recording, records, verdicts in stack.enter_context(closing(chunks)):
                progress.update(task, description=f"Detecting: {summary.records:,} records")
                if page:
                    page.cover(recording, records)
                if file and outputs.fields:
                    file.write(
                        verdicts := with_fields(
                            verdicts, domain.reader.preview(records), recording.name
                        )
                    )
                    if lost := set(verdicts.columns) - set(file.columns):
                        listed = ", ".join(sorted(lost))
                        warn(f"--fields leaves out what the first file lacks: {listed}.")
                elif file:
                    file.write(verdicts)
                if stop.is_set() and not source.is_live:
                    raise DataError("Stopped before the end, so these counts are of a part.")
    except DataError as error:
        if not summary.records and not stop.signal_number:
            raise
        failure = error
    if failure and stop.signal_number:
        summary.warnings.append(str(failure))
    if page and outputs.report:
        page.write(outputs.report, alerts.kept, summary)
    if clips:
        summary.notes.append(f"Clips written to {clips.folder}: {clips.written:,}")
    _conclude(detector, summary, alerts)
    if stop.signal_number:
        sys.exit(128 + stop.signal_number)
    if failure:
        raise failure


def _conclude(detector: Detector, summary: Summary, alerts: Alerts) -> None:
    if alerts.style == "json":
        show_json({**vars(summary), "incidents": [incident.as_json() for incident in alerts.kept]})
    elif alerts.style == "table":
        show_incidents(alerts.kept)
    show_summary(summary, detector)


def _is_pipe(path: Path) -> bool:
    return path == STANDARD_INPUT or path.is_fifo()


def _warn(warning: str) -> None:
    say(f"Warning: {warning}", "yellow")
