"""The work of `detect`: open the sources, watch them to their end, and sum up."""

import sys
from collections.abc import Generator
from contextlib import closing, nullcontext
from functools import partial
from threading import Event

from roadsentry.cli.alerts import AlertPrinter
from roadsentry.cli.detect_options import STANDARD_INPUT, Alerting, Inputs, Outputs, is_pipe
from roadsentry.cli.output_files import OutputFiles
from roadsentry.cli.stopping import Stop
from roadsentry.cli.tables import show_notice, show_summary
from roadsentry.detection import streams
from roadsentry.detection.detector import Detector
from roadsentry.detection.files import check_domain, for_detection, open_for
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.precompiling import warm_up
from roadsentry.detection.running import WatchedChunk, watch_recordings
from roadsentry.detection.summary import Summary
from roadsentry.errors import DataError
from roadsentry.progress import Progress, say_warning
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording


class DetectCommand:
    def __init__(
        self, detector: Detector, inputs: Inputs, outputs: Outputs, alerting: Alerting
    ) -> None:
        self.detector = detector
        self.inputs = inputs
        self.summary = Summary()
        self.stop = Stop()
        self.printer = AlertPrinter(alerting.style, live=inputs.is_live, keep=bool(outputs.report))
        self.files = OutputFiles(detector, outputs, self._warn)
        self.options = WatchOptions(
            mute=alerting.mute or (),
            source=alerting.source,
            dbc=alerting.dbc,
            closed_only=not inputs.is_live,
            listeners=self.files.listeners,
        )

    def run(self, reading: ReadOptions) -> None:
        """However it ends, all that was read is summed up."""
        if self.inputs.is_live:
            warm_up(self.detector)
        try:
            with self.stop.on_signals():
                self._watch(_open(self.detector, self.inputs, reading, self.stop))
        except DataError as error:
            if not self.stop.signal_number:
                if self.summary.records:
                    self._sum_up()
                raise
            self.summary.warnings.append(str(error))
        self._sum_up()
        if self.stop.signal_number:
            sys.exit(128 + self.stop.signal_number)

    def _watch(self, recordings: list[Recording]) -> None:
        is_live = self.inputs.is_live
        progress = Progress()
        task = progress.add_task("Detecting", total=None)
        # A bar would be drawn over lines that go to the same terminal.
        has_bar = not is_live and (self.printer.style == "table" or not sys.stdout.isatty())
        with (
            self.files.writing(is_live),
            progress if has_bar else nullcontext(),
            closing(self._chunks(recordings)) as chunks,
        ):
            for chunk in chunks:
                progress.update(task, description=f"Detecting: {self.summary.records:,} records")
                self.files.add(chunk)
                if self.stop.is_set() and not is_live:
                    raise DataError("Stopped before the end, so these counts are of a part.")

    def _chunks(self, recordings: list[Recording]) -> Generator[WatchedChunk, None, None]:
        """The warnings and notices of files wait for the summary. A live source's cannot."""
        start = partial(
            watch_recordings, self.detector, recordings, self.printer, self.summary, self.options
        )
        return start(warn=say_warning, notify=show_notice) if self.inputs.is_live else start()

    def _warn(self, warning: str) -> None:
        if self.inputs.is_live and warning not in self.summary.warnings:
            say_warning(warning)
        self.summary.warn(warning)

    def _sum_up(self) -> None:
        self.files.finish(self.printer.kept, self.summary)
        self.printer.finish(self.summary)
        show_summary(self.summary, self.detector)


def _open(detector: Detector, inputs: Inputs, reading: ReadOptions, stop: Event) -> list[Recording]:
    options = for_detection(detector, reading)
    if not inputs.is_live:
        return open_for(detector, inputs.paths, options)
    recordings = _open_live(inputs, options, stop)
    for recording in recordings:
        check_domain(detector, recording)
    return recordings


def _open_live(inputs: Inputs, options: ReadOptions, stop: Event) -> list[Recording]:
    if inputs.can:
        from roadsentry.detection.can_interfaces import open_buses

        return [open_buses(inputs.can, stop, inputs.bitrate or ())]
    path = inputs.paths[0]
    if path == STANDARD_INPUT:
        return streams.open_stream("standard input", streams.read_pipe(path=None), stop, options)
    pieces = streams.read_pipe(path) if is_pipe(path) else streams.follow(path, stop)
    return streams.open_stream(path.as_posix(), pieces, stop, options)
