"""Bytes that are still arriving: standard input, a pipe, or a file that grows."""

import io
import os
import sys
import tempfile
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Event

import polars as pl

from roadsentry.detection.prefetching import TICK_SECONDS, Prefetcher
from roadsentry.domains import check_options, get_domain, open_recordings, open_source
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.packets import DAMAGE, is_capture, read_packets
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import BLOCK_BYTES, HEAD_BYTES, Source

PIECE_BYTES = 1 << 20
PIECES_AHEAD = 16
HEAD_SECONDS = 0.25  # spent on the first lines, before the format is told from what there is
HEAD_LINES = 200  # after which a format that is not recognised never will be
POLL_SECONDS = 0.02
# Where this share of the first records is over a second late, they are listed, not arriving.
LISTED_SHARE = 0.1


class Stream(Source):
    """A source that is read once. It ends early when `stop` is set.

    `live` tells a reader that would sort a whole file to pass records on as they come.
    """

    live = True

    def __init__(self, name: str, pieces: Iterable[bytes], stop: Event) -> None:
        super().__init__(name, lambda: io.BytesIO(self.start))
        self.prefetcher = Prefetcher(pieces, room=PIECES_AHEAD)
        self.stop = stop
        self.early = b""  # all that has been taken from the prefetcher before reading begins

    @property
    def ended(self) -> bool:
        return self.stop.is_set() or self.prefetcher.ended

    @property
    def start(self) -> bytes:
        """What has come so far, without a line that is still being written."""
        if self.ended or len(self.early) >= HEAD_BYTES:
            return self.early[:HEAD_BYTES]
        return self.early[: self.early.rfind(b"\n") + 1 or self.early.rfind(b"\r") + 1]

    def wait(self) -> None:
        """Wait for more bytes, and then for a moment longer."""
        known = len(self.early)
        deadline = float("inf")
        while not self.ended and len(self.early) < HEAD_BYTES and time.monotonic() < deadline:
            self.early += b"".join(self.prefetcher.take(PIECES_AHEAD))
            if len(self.early) > known:
                deadline = min(deadline, time.monotonic() + HEAD_SECONDS)

    def pieces(self) -> Iterator[bytes]:
        """All that is waiting comes as one piece, so a quick source is read in large blocks."""
        try:
            yield self.early
            while not self.ended:
                yield self._waiting()
            yield b"".join(self.prefetcher.take(PIECES_AHEAD, seconds=0))
        finally:
            self.prefetcher.close()

    def _waiting(self) -> bytes:
        pieces = self.prefetcher.take(1)
        while 0 < sum(map(len, pieces)) < BLOCK_BYTES:
            if not (more := self.prefetcher.take(1, seconds=0)):
                break
            pieces += more
        return b"".join(pieces)


def open_stream(
    name: str, pieces: Iterable[bytes], stop: Event, options: ReadOptions | None = None
) -> list[Recording]:
    """The recordings in a stream, as soon as it has shown its format and a record."""
    stream = Stream(name, pieces, stop)
    options = options or ReadOptions()
    while True:
        stream.wait()
        if is_capture(stream.early):
            return _open_capture(stream, options)
        if b"\0" in stream.early[:HEAD_BYTES]:
            return _open_spooled(stream, options)
        is_full = len(stream.early) >= HEAD_BYTES
        is_final = is_full or stream.ended or stream.early.count(b"\n") >= HEAD_LINES
        try:
            trial = Source(name, stream.opener)
            recording = replace(open_source(trial, options), name=name)
            first = next(filter(len, recording.chunks()), None)
        except DataError:
            if is_final:
                stream.prefetcher.close()
                raise
            continue
        if is_final or (first is not None and first["problem"].has_nulls()):
            break
    if is_full and first is not None and _is_listed(first):
        recordings = _open_spooled(stream, options)
        recordings[0].warn(
            f"{name} is not in time order, so all of it is read before it is scored."
        )
        return recordings
    check_options([recording], options)
    # The stream may end while it is read, and its first lines must stay as they were recognised.
    stream.head = trial.head
    stream.live = not stream.ended
    return [replace(open_source(trial, options), name=name, sources=[stream])]


def read_pipe(path: Path | None) -> Iterator[bytes]:
    """A named pipe's bytes, or without a path, those of standard input."""
    with open(path or sys.stdin.fileno(), "rb", buffering=0, closefd=bool(path)) as pipe:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIECE_BYTES)
        while piece := pipe.read(PIECE_BYTES):
            yield piece


def follow(path: Path, stop: Event) -> Iterator[bytes]:
    """A file from its start, as it grows, and then each file that takes its name."""
    while not stop.is_set():
        last = b"\n"
        with path.open("rb", buffering=0) as file:
            while not stop.is_set():
                # Asked before the read, so that nothing written before a rotation is lost.
                replaced = _is_replaced(path, file)
                if piece := file.read(PIECE_BYTES):
                    last = piece
                    yield piece
                elif replaced:
                    break
                else:
                    stop.wait(POLL_SECONDS)
        if not stop.is_set() and not last.endswith((b"\n", b"\r")):
            # The question mark keeps a torn line from passing for a whole one that is shorter.
            yield b"?\n"
        while not path.exists() and not stop.wait(TICK_SECONDS):
            pass


def _is_replaced(path: Path, file: io.FileIO) -> bool:
    try:
        named = path.stat()
    except FileNotFoundError:
        return False
    return not os.path.samestat(named, os.fstat(file.fileno())) or named.st_size < file.tell()


def _is_listed(first: pl.DataFrame) -> bool:
    """Whether the reader sorts these records, and they are further out of order than by chance."""
    if first["line"].is_sorted():
        return False
    times = first.sort("line")["time"]
    return (times.cum_max() - times > 1).sum() > LISTED_SHARE * len(first)


def _open_capture(stream: Stream, options: ReadOptions) -> list[Recording]:
    """A capture is told by its first packet. Not every reader can take one as it comes."""
    while not (stream.ended or len(stream.early) >= HEAD_BYTES or _has_a_packet(stream.early)):
        stream.wait()
    stream.head = stream.early[:HEAD_BYTES]
    recording = open_source(stream, options)
    if not get_domain(recording.domain).reader.streams_captures:
        return _open_spooled(stream, options)
    check_options([recording], options)
    return [recording]


def _has_a_packet(start: bytes) -> bool:
    with suppress(*DAMAGE):
        return any(read_packets(io.BytesIO(start)))
    return False


def _open_spooled(stream: Stream, options: ReadOptions) -> list[Recording]:
    """What cannot be read from start to end in one go waits in a temporary file."""
    with tempfile.NamedTemporaryFile(prefix="roadsentry-", delete=False) as file:
        weakref.finalize(stream, os.unlink, file.name)
        file.writelines(stream.pieces())
    try:
        recordings = open_recordings([file.name], options)
    except DataError as error:
        raise DataError(str(error).replace(file.name, stream.name)) from error
    for recording in recordings:
        recording.name = recording.name.replace(file.name, stream.name)
        # This also keeps the file for as long as it can be read.
        recording.source.neighbours.append(stream)
    return recordings
