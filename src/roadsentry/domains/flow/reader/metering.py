"""Pipes a capture through the program `meter.py`, while a thread feeds it the packets."""

import io
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Container, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import IO, Any

from roadsentry.domains.flow.reader.rewriter import PCAP_HEADER, PacketRewriter
from roadsentry.errors import DataError
from roadsentry.reading.packets import read_packets
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import Source

CHUNK_BYTES = 1 << 19
LIVE_SECONDS = 0.1  # the longest that a live source's flows wait for others

_PROGRAM = str(Path(__file__).with_name("meter.py"))
_BUFFER_BYTES = 1 << 16


class Metering:
    """One pass of a capture through NFStream: of all packets, or `only` those of some numbers."""

    def __init__(
        self, recording: Recording, idle: int, active: int, only: Container[int] | None
    ) -> None:
        self.recording = recording
        self.timeouts = [str(idle), str(active)]
        self.only = only
        self.rewriter = PacketRewriter(idle, active)
        self.error: BaseException | None = None  # what ended the reading of packets early

    def csv_chunks(self, attributes: Iterable[str]) -> Generator[bytes, None, None]:
        """Each line holds these attributes of one of NFStream's flows."""
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="roadsentry-")))
            (folder / "-").touch()  # `meter.py` says why
            log = folder / "log"
            process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM, *self.timeouts, *attributes],
                bufsize=_BUFFER_BYTES,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(log.open("wb")),
                cwd=folder,
                start_new_session=True,  # so that after Ctrl-C it still ends its open flows
            )
            assert process.stdout
            stack.enter_context(process.stdout)
            stack.callback(_stop, process)
            feeder = Thread(target=self._feed, args=[process.stdin], daemon=True)
            feeder.start()
            yield from _whole_lines(process.stdout.fileno(), live=self.recording.source.live)
            if process.wait():
                cause = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise DataError(
                    f"NFStream failed near packet {self.rewriter.read:,} of {self.recording.name} "
                    f"({cause}). Install its pinned version, or cut the capture there."
                )
            feeder.join()

    def _feed(self, pipe: IO[bytes]) -> None:
        try:
            with suppress(BrokenPipeError), pipe:
                pipe.write(PCAP_HEADER)
                pieces = _PiecesAsFile(_pieces(self.recording.source), before_waiting=pipe.flush)
                numbered = enumerate(read_packets(io.BufferedReader(pieces, _BUFFER_BYTES)), 1)
                if self.only is None:
                    self.rewriter.rewrite(numbered, pipe.write)
                else:
                    chosen = ((n, packet) for n, packet in numbered if n in self.only)
                    self.rewriter.rewrite(chosen, pipe.write)
        except BaseException as error:
            self.error = error


def _pieces(source: Source) -> Iterator[bytes]:
    """A file is read in small pieces, since a packed one that is cut short loses its last piece."""
    if source.live:
        yield from source.pieces()
        return
    with source.open() as stream:
        yield from iter(lambda: stream.read(_BUFFER_BYTES), b"")


class _PiecesAsFile(io.RawIOBase):
    """It calls `before_waiting` each time that it needs another piece."""

    def __init__(self, pieces: Iterator[bytes], before_waiting: Callable[[], None]) -> None:
        self.pieces = pieces
        self.before_waiting = before_waiting
        self.piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self.piece.readinto(buffer)):
            self.before_waiting()
            if (piece := next(self.pieces, None)) is None:
                break
            self.piece = io.BytesIO(piece)
        return count


def _whole_lines(pipe: int, *, live: bool) -> Iterator[bytes]:
    """Many lines at once: a chunk of them, or all that a live source gives in `LIVE_SECONDS`."""
    text = bytearray()
    deadline = 0.0
    while piece := os.read(pipe, CHUNK_BYTES):
        if not text:
            deadline = time.monotonic() + LIVE_SECONDS
        text += piece
        if len(piece) < 1 << 14:
            time.sleep(0.002)  # rather than wake for each line
        if len(text) > CHUNK_BYTES or (live and not _has_more_by(deadline, pipe)):
            end = text.rfind(b"\n") + 1
            yield bytes(text[:end])
            del text[:end]
    yield bytes(text[: text.rfind(b"\n") + 1])


def _has_more_by(deadline: float, pipe: int) -> bool:
    wait = deadline - time.monotonic()
    return wait > 0 and bool(select.select([pipe], [], [], wait)[0])


def _stop(process: subprocess.Popen[bytes]) -> None:
    """The whole group is killed, since NFStream has a child of its own."""
    if process.poll() != 0:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
