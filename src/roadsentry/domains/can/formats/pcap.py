"""SocketCAN in pcap and pcapng, as Wireshark and tcpdump save it."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, TYPE_CHECKING

from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import MAX_LINE_BYTES, Source

if TYPE_CHECKING:
    from can import Message

# The numbers are those of the IETF's drafts on the two formats and their link types.
_TICKS = {0xA1B2C3D4: 10**6, 0xA1B23C4D: 10**9}  # a second, by pcap's magic number
_SECTION, _INTERFACE, _PACKET = b"\n\r\r\n", 1, 6
_NAME, _RESOLUTION = 2, 9
_SOCKETCAN = 227
_COOKED = {113: (14, 16), 276: (0, 20)}  # where Linux's header has the protocol, and its size
_CAN_PROTOCOLS = (b"\0\x0c", b"\0\x0d")

Packet = tuple[int, str | None, float, bytes]  # link type, interface, time and content


def holds_frames(source: Source) -> bool:
    with suppress(ValueError, struct.error):
        packets = islice(_packets(io.BytesIO(source.head)), 1000)
        return any(_frame(link, content) for link, _, _, content in packets)
    return False


def messages(recording: Recording) -> Iterator["Message"]:
    from can import Message

    with recording.source.open() as stream:
        for link, bus, time, content in _packets(stream):
            if not (frame := _frame(link, content)):
                recording.warn(f"{recording.name} also has packets that are no whole CAN frames.")
                continue
            word, data = frame
            extended, remote, error = (bool(word >> bit & 1) for bit in (31, 30, 29))
            yield Message(time, word, extended, remote, error, bus, data=data)


def _frame(link: int, content: bytes) -> tuple[int, bytes] | None:
    """The id with its flags, and the data. Under Linux's header, the id is in the host's order."""
    if link in _COOKED and content.startswith(_CAN_PROTOCOLS, _COOKED[link][0]):
        content = content[_COOKED[link][1] :]
        word = int.from_bytes(content[:4], "little")
    elif link == _SOCKETCAN:
        word = int.from_bytes(content[:4])
    else:
        return None
    # A longer length is the flag of CAN XL, and a remote frame need not have its bytes.
    length = 0 if word >> 30 & 1 or len(content) < 8 else content[4]
    return (word, content[8 : 8 + length]) if length <= min(len(content) - 8, 64) else None


def _packets(stream: IO[bytes]) -> Iterator[Packet]:
    magic = stream.read(4)
    if magic == _SECTION:
        yield from _blocks(stream)
        return
    order = "<" if int.from_bytes(magic, "little") in _TICKS else ">"
    if not (ticks := _TICKS.get(struct.unpack(f"{order}I", magic)[0])):
        raise ValueError("it does not start as a capture")
    link = struct.unpack(f"{order}16xI", stream.read(20))[0] & 0xFFFF
    while header := stream.read(16):
        seconds, fraction, size = struct.unpack(f"{order}III4x", header)
        yield link, None, seconds + fraction / ticks, _exactly(stream, size)


def _blocks(stream: IO[bytes]) -> Iterator[Packet]:
    start, order = _SECTION + stream.read(8), "<"
    interfaces: list[tuple[int, str, int]] = []
    while start:
        if start.startswith(_SECTION):
            order, interfaces = "<" if start[8:9] == b"\x4d" else ">", []
        kind, size = struct.unpack(f"{order}II4x", start)
        body = (start[8:] + _exactly(stream, size - 12))[:-4]
        if kind == _INTERFACE:
            options, at = {}, 8
            while at < len(body):
                code, length = struct.unpack_from(f"{order}HH", body, at)
                options[code], at = body[at + 4 : at + 4 + length], at + 4 + length + -length % 4
            power = (options.get(_RESOLUTION) or b"\6")[0]
            name = options.get(_NAME, b"").rstrip(b"\0").decode(errors="replace")
            ticks = 2 ** (power - 128) if power >= 128 else 10**power
            link = struct.unpack_from(f"{order}H", body)[0]
            interfaces.append((link, name or str(len(interfaces)), ticks))
        elif kind == _PACKET:
            number, high, low, length = struct.unpack_from(f"{order}IIII", body)
            if number >= len(interfaces):
                raise ValueError("a packet has no interface")
            link, name, ticks = interfaces[number]
            yield link, name, (high << 32 | low) / ticks, body[20 : 20 + length]
        start = stream.read(12)


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if not 0 <= size <= MAX_LINE_BYTES or len(content := stream.read(size)) < size:
        raise ValueError("a packet is cut short")
    return content
