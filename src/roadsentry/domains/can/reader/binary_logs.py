"""Binary logs: Vector's BLF, ASAM's MF4 and captures of SocketCAN, read as far as any damage."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from roadsentry.domains.can.reader import blf, mf4, pcap
from roadsentry.domains.can.reader.fields import Spelling
from roadsentry.domains.can.reader.frame_sanity import checked
from roadsentry.domains.can.reader.frames import FRAME, from_messages
from roadsentry.domains.can.reader.time_sanity import Clock
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording

CHUNK_MESSAGES = 20_000

ReadFrames = Callable[[Recording], Iterator[pl.DataFrame]]


def _captured(recording: Recording) -> Iterator[pl.DataFrame]:
    messages = []
    try:
        for message in pcap.messages(recording):
            messages.append(message)
            if len(messages) == CHUNK_MESSAGES:
                yield from_messages(messages)
                messages = []
    except Exception:
        yield from_messages(messages)
        raise
    yield from_messages(messages)


def _read(reader: ReadFrames, recording: Recording) -> Iterator[pl.DataFrame]:
    return checked(recording, _until_damage(reader, recording), Clock(), Spelling(padded=True))


def _until_damage(reader: ReadFrames, recording: Recording) -> Iterator[pl.DataFrame]:
    count = 0
    try:
        for chunk in filter(len, reader(recording)):
            lines = pl.int_range(count + 1, count + 1 + len(chunk))
            yield chunk.with_columns(line=lines).select(*FRAME)
            count += len(chunk)
    except (DataError, ModuleNotFoundError):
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
    partial(_read, blf.frames),
)
MF4 = Format(
    "mf4",
    lambda source: source.head.startswith((b"MDF     4", b"UnFinMF 4")),
    partial(_read, mf4.frames),
)
PCAP = Format("socketcan-pcap", pcap.holds_frames, partial(_read, _captured))
