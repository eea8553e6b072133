"""The files that `detect` writes: verdicts, clips and the page of evidence."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from roadsentry.cli.detect_options import Outputs
from roadsentry.detection.clips import Clips
from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.recorder import Listener
from roadsentry.detection.running import WatchedChunk
from roadsentry.detection.summary import Summary
from roadsentry.detection.verdicts import VerdictFile, with_fields, writing_verdicts
from roadsentry.domains import get_domain


class OutputFiles:
    """`listeners` need the records around each incident."""

    def __init__(self, detector: Detector, outputs: Outputs, warn: Callable[[str], None]) -> None:
        self.detector = detector
        self.domain = get_domain(detector.domain)
        self.outputs = outputs
        self.warn = warn
        self._verdicts: VerdictFile | None = None
        self._clips = None
        self._page = None
        if outputs.clips:
            self._clips = Clips(outputs.clips, self.domain, outputs.clips_limit, warn)
        if outputs.report:
            from roadsentry.reports.incidents import IncidentPage  # a gateway may lack Plotly

            self._page = IncidentPage(detector)
        self.listeners: list[Listener] = list(filter(None, (self._page, self._clips)))

    @contextmanager
    def writing(self, live: bool) -> Iterator[None]:
        """Chunks are added within this."""
        if not self.outputs.verdicts:
            yield
            return
        with writing_verdicts(self.outputs.verdicts, self.detector.labels, live) as self._verdicts:
            yield

    def add(self, chunk: WatchedChunk) -> None:
        if self._page:
            self._page.cover(chunk.recording, chunk.records)
        if not self._verdicts:
            return
        if not self.outputs.fields:
            self._verdicts.write(chunk.verdicts)
            return
        fields = self.domain.reader.preview(chunk.records)
        table = with_fields(chunk.verdicts, fields, chunk.recording.name)
        self._verdicts.write(table)
        if lost := set(table.columns) - set(self._verdicts.columns):
            self.warn(f"--fields leaves out what the first file lacks: {', '.join(sorted(lost))}.")

    def finish(self, incidents: Sequence[Incident], summary: Summary) -> None:
        if self._page and self.outputs.report:
            self._page.write(self.outputs.report, incidents, summary)
        if self._clips:
            summary.notes.append(f"Clips written to {self._clips.folder}: {self._clips.written:,}")
