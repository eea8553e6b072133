"""Vector's BLF: a header, then containers, whose contents join into one run of objects.

python-can would make a Python object of each frame, which takes ten times as long.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import IO

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from roadsentry.domains.can.compiling import cached
from roadsentry.domains.can.reader.frames import ID_BITS, Payloads, from_arrays
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import BLOCK_BYTES

# Vector publishes no specification. The numbers and places are those of python-can's reader.
_SIGNATURE = b"LOBJ"
_L, _O, _B, _J = _SIGNATURE
_FILE_HEADER = struct.Struct("<4xL8xQ16x2H2x5H16x")  # its size, the file's, and the start's date
_CONTAINER, _STORED, _DEFLATED = 10, 0, 2
_ERROR, _FD_64 = 73, 101
_BASE = [("signature", "V4"), ("header", "<u2"), ("version", "<u2"), ("size", "<u4")]
_HEADER = np.dtype([*_BASE, ("kind", "<u4"), ("unit", "<u4"), ("other", "V4"), ("ticks", "<u8")])
_BODY_AT = np.array([0, 32, 40])  # by the header's version
# By kind of object, where its body has the id, the length and the data; how many bytes of data it
# can hold; and the byte and the bit that mark a remote frame.
_BODIES = {
    1: (4, 3, 8, 8, 2, 0x80),
    86: (4, 3, 8, 8, 2, 0x80),
    100: (4, 14, 20, 64, 2, 0x80),
    _FD_64: (4, 2, 40, 64, 12, 0x10),
    _ERROR: (16, 10, 24, 8, 0, 0),
}
_PLACES = np.array([_BODIES.get(kind, (0,) * 6) for kind in range(max(_BODIES) + 1)])
_EXTENSION_AT = 35  # in an _FD_64: where the data ends, if more follows
MAX_OBJECT_BYTES = 1 << 26  # containers hold 128 kB as a rule


def frames(recording: Recording) -> Iterator[pl.DataFrame]:
    with recording.source.open() as stream:
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)
        header_size, stated_size, *date = _FILE_HEADER.unpack(stream.read(_FILE_HEADER.size))
        stream.seek(header_size)
        if size < stated_size:
            recording.warn(f"{recording.name} is cut short, so its last frames are missing.")
        rest = b""
        for piece in _contents(stream):
            content = rest + piece
            padded = np.frombuffer(content + bytes(256), np.uint8)  # to read past the last object
            starts = np.empty(len(content) // 16, np.int64)
            count, end, is_damaged = find_objects(padded, len(content), starts)
            yield _frames(padded, starts[:count], _start_time(date))
            if is_damaged:
                raise ValueError("the next object cannot be found")
            rest = content[end:]


def _start_time(date: list[int]) -> float:
    year, month, day, hour, minute, second, ms = date
    try:
        return datetime(year, month, day, hour, minute, second, 1000 * ms, UTC).timestamp()
    except ValueError:  # a logger without a clock writes zeros
        return 0.0


def _contents(stream: IO[bytes]) -> Iterator[bytearray]:
    """Many containers at a time, and before any error all that came before it."""
    content = bytearray()
    try:
        while base := stream.read(16):
            signature, size, kind = struct.unpack("<4s4xLL", base)
            if signature != _SIGNATURE or not 16 <= size <= MAX_OBJECT_BYTES:
                raise ValueError("the next container cannot be found")
            body = stream.read(size - 16 + size % 4)[: size - 16]
            if kind == _CONTAINER:
                content += _unpacked(body)
            if len(content) >= BLOCK_BYTES // 2:
                yield content
                content = bytearray()
    except Exception:
        yield content
        raise
    yield content


def _unpacked(container: bytes) -> bytes:
    (method,) = struct.unpack_from("<H14x", container)
    if method == _STORED:
        return container[16:]
    if method != _DEFLATED:
        raise ValueError(f"a container is packed by the unknown method {method}")
    content = zlib.decompressobj().decompress(container[16:], MAX_OBJECT_BYTES)
    if len(content) == MAX_OBJECT_BYTES:
        raise ValueError(f"a container unpacks to over {MAX_OBJECT_BYTES >> 20} MB")
    return content


@cached
def find_objects(content: np.ndarray, end: int, starts: np.ndarray) -> tuple[int, int, bool]:
    """Note where each whole object starts. Gives their count, their end, and if damage follows."""
    count = done = at = 0
    while at + 16 <= end:
        word = content[at], content[at + 1], content[at + 2], content[at + 3]
        if word != (_L, _O, _B, _J):
            at += 1
            if at > done + 4:  # the most padding between two objects
                return count, done, True
            continue
        size = 0
        for place in range(4):
            size += content[at + 8 + place] * 256**place
        if not 16 <= size <= MAX_OBJECT_BYTES:
            return count, done, True
        if at + size > end:
            break
        starts[count] = at
        count += 1
        done = at = at + size
    return count, done, False


def _frames(content: np.ndarray, starts: np.ndarray, start_time: float) -> pl.DataFrame:
    def read(places: np.ndarray, dtype: np.dtype | str) -> np.ndarray:
        return sliding_window_view(content, np.dtype(dtype).itemsize)[places].view(dtype)[:, 0]

    headers = read(starts, _HEADER)
    is_frame = np.isin(headers["kind"], list(_BODIES)) & np.isin(headers["version"], (1, 2))
    headers, starts = headers[is_frame], starts[is_frame]
    bodies = starts + _BODY_AT[headers["version"]]
    is_64 = headers["kind"] == _FD_64
    id_at, length_at, data_at, room, remote_at, remote_bit = _PLACES[headers["kind"]].T
    ids = read(bodies + id_at, "<u4")
    lengths = np.minimum(content[bodies + length_at], room)
    payloads = sliding_window_view(content, lengths.max(initial=8))[bodies + data_at]
    if is_64.any():  # it may state more bytes than it holds, and CANoe shows zeros for those
        extension = content[bodies + _EXTENSION_AT]
        held = np.where(extension, extension, headers["size"]) - data_at - headers["header"]
        payloads *= np.arange(payloads.shape[1]) < np.where(is_64, held, room)[:, None]
    return from_arrays(
        times=headers["ticks"] / np.where(headers["unit"] == 1, 1e5, 1e9) + start_time,
        buses=np.where(is_64, content[bodies], read(bodies, "<u2")),
        ids=ids & ID_BITS,
        extended=ids >> 31 > 0,
        remote=content[bodies + remote_at] & remote_bit > 0,
        error=headers["kind"] == _ERROR,
        payloads=Payloads(payloads, lengths),
    )
