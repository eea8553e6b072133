"""Binary logs: Vector's BLF and ASAM's MF4 through python-can, and captures of SocketCAN."""

import gc
import io
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import polars as pl

from roadsentry.domains.can.fields import Spelling
from roadsentry.domains.can.formats import pcap
from roadsentry.domains.can.formats.sense import Clock, checked
from roadsentry.domains.can.frames import from_messages
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording

if TYPE_CHECKING:
    from can import Message, MF4Reader

CHUNK_MESSAGES = 20_000

# Without a handler, python-can prints a line for each object of a kind that it does not know.
logging.getLogger("can").addHandler(logging.NullHandler())
logging.getLogger("asammdf").disabled = True  # it has a handler of its own


def _blf_messages(recording: Recording) -> Iterator["Message"]:
    from can import BLFReader

    with recording.source.open() as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        reader = BLFReader(cast(BinaryIO, stream))
        if size < reader.file_size:
            recording.warn(f"{recording.name} is cut short, so its last frames are missing.")
        for message in reader:
            message.channel = cast(int, message.channel) + 1  # as the file counts
            yield message


def _open_mf4(path: Path) -> "MF4Reader":
    """asammdf prints tracebacks for a damaged file, the last as its object is collected."""
    from can import MF4Reader

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        try:
            return MF4Reader(path)
        except Exception as error:
            cause = str(error)
        gc.collect()
    raise ValueError(cause)


def _mf4_messages(recording: Recording) -> Iterator["Message"]:
    # asammdf mends an unfinished file as it opens it, so it gets a copy.
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "log.mf4")
        with recording.source.open() as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        with _open_mf4(copy) as reader:
            yield from reader


def _read(
    open_messages: Callable[[Recording], Iterator["Message"]], recording: Recording
) -> Iterator[pl.DataFrame]:
    messages = _until_damage(open_messages(recording), recording)
    lists = iter(lambda: list(islice(messages, CHUNK_MESSAGES)), [])
    chunks = (from_messages(chunk, n * CHUNK_MESSAGES + 1) for n, chunk in enumerate(lists))
    return checked(recording, chunks, Clock(), Spelling(padded=True))


def _until_damage(messages: Iterator["Message"], recording: Recording) -> Iterator["Message"]:
    count = 0
    try:
        for message in messages:
            count += 1
            yield message
    except DataError:
        raise
    except Exception as error:  # the libraries raise whatever the damage leads them to
        cause = str(error) or type(error).__name__
        if not count:
            raise DataError(
                f"{recording.name} is cut short or damaged, or is no {recording.format.name} file "
                f"({cause}). Copy or export it again."
            ) from error
        recording.warn(
            f"{recording.name} is damaged after frame {count:,} ({cause}). The rest was not read."
        )
    if not count:
        raise DataError(f"{recording.name} holds no CAN frames. Give a log of the raw bus.")


BLF = Format(
    "blf",
    lambda source: source.head.startswith(b"LOGG") and b"\0" in source.head[:8],
    partial(_read, _blf_messages),
)
MF4 = Format(
    "mf4",
    lambda source: source.head.startswith((b"MDF     4", b"UnFinMF 4")),
    partial(_read, _mf4_messages),
)
PCAP = Format("socketcan-pcap", pcap.holds_frames, partial(_read, pcap.messages))
