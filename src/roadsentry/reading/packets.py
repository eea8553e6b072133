"""The packets of a pcap or pcapng file, as Wireshark and tcpdump save it.

The numbers are those of the IETF's drafts on the two formats and their link types.
"""

import re
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

from roadsentry.reading.sources import MAX_LINE_BYTES

_TICKS = {0xA1B2C3D4: 10**6, 0xA1B23C4D: 10**9}  # in a second, by pcap's magic number
# Those magic numbers in either byte order, or pcapng's section header.
_START = rb"(?s)[\xd4\x4d][\xc3\x3c]\xb2\xa1|\xa1\xb2[\xc3\x3c][\xd4\x4d]|\n\r\r\n.{4}[\x4d\x1a]"
_SECTION_BLOCK, _INTERFACE_BLOCK, _SIMPLE_PACKET_BLOCK = b"\n\r\r\n", 1, 3
_PACKET_FIELDS = {6: "IIII", 2: "H2xIII"}  # of the enhanced packet block, and of its forerunner
_NAME_OPTION, _RESOLUTION_OPTION = 2, 9
# For the link types of Linux's cooked headers: where the protocol is, and the header's size.
COOKED = {113: (14, 16), 276: (0, 20)}

Packet = tuple[int, str | None, float, bytes]  # link type, interface, time and content
# What `read_packets` raises where a capture is cut short or damaged.
DAMAGE = (ValueError, struct.error)


class _Interface(NamedTuple):
    link: int
    name: str
    ticks: int  # in a second


def is_capture(head: bytes) -> bool:
    return bool(re.match(_START, head))


def read_packets(stream: IO[bytes]) -> Iterator[Packet]:
    magic = stream.read(4)
    if magic == _SECTION_BLOCK:
        yield from _read_pcapng(stream)
    else:
        yield from _read_pcap(stream, magic)


def _read_pcap(stream: IO[bytes], magic: bytes) -> Iterator[Packet]:
    order = "<" if int.from_bytes(magic, "little") in _TICKS else ">"
    if not (ticks := _TICKS.get(struct.unpack(f"{order}I", magic)[0])):
        raise ValueError("it does not start as a capture")
    version, link = struct.unpack(f"{order}4s12xI", _exactly(stream, 20))
    unpack = struct.Struct(f"{order}III4x").unpack
    file_start = magic + version
    while header := stream.read(16):
        if len(header) < 16:
            raise ValueError("a packet is cut short")
        if header.startswith(file_start):  # another file follows, as `cat` joins them
            (link,) = struct.unpack(f"{order}4xI", _exactly(stream, 8))
            continue
        seconds, fraction, size = unpack(header)
        yield link & 0xFFFF, None, seconds + fraction / ticks, _exactly(stream, size)


def _read_pcapng(stream: IO[bytes]) -> Iterator[Packet]:
    # A block's first 12 bytes hold its type and size, and in a section header the byte order.
    head = _SECTION_BLOCK + stream.read(8)
    order = "<"
    time = 0.0
    interfaces: list[_Interface] = []
    while head:
        if head.startswith(_SECTION_BLOCK):
            order = "<" if head[8:9] == b"\x4d" else ">"
            interfaces = []
        kind, size = struct.unpack(f"{order}II4x", head)
        body = (head[8:] + _exactly(stream, size - 12))[:-4]
        if kind == _INTERFACE_BLOCK:
            interfaces.append(_read_interface(body, order, number=len(interfaces)))
        elif fields := _PACKET_FIELDS.get(kind):
            number, high, low, length = struct.unpack_from(order + fields, body)
            if number >= len(interfaces):
                raise ValueError("a packet has no interface")
            link, name, ticks = interfaces[number]
            time = (high << 32 | low) / ticks
            yield link, name, time, body[20 : 20 + length]
        elif kind == _SIMPLE_PACKET_BLOCK and interfaces:  # it has no time, so it takes the last
            yield interfaces[0].link, interfaces[0].name, time, body[4:]
        head = stream.read(12)


def _read_interface(body: bytes, order: str, number: int) -> _Interface:
    options = {}
    place = 8
    while place < len(body):
        code, length = struct.unpack_from(f"{order}HH", body, place)
        options[code] = body[place + 4 : place + 4 + length]
        padding = -length % 4
        place += 4 + length + padding
    # The resolution is a negative power of ten, or of two if its highest bit is set.
    power = (options.get(_RESOLUTION_OPTION) or b"\6")[0]
    ticks = 2 ** (power - 128) if power >= 128 else 10**power
    name = options.get(_NAME_OPTION, b"").rstrip(b"\0").decode(errors="replace")
    (link,) = struct.unpack_from(f"{order}H", body)
    return _Interface(link, name or str(number), ticks)


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if not 0 <= size <= MAX_LINE_BYTES or len(content := stream.read(size)) < size:
        raise ValueError("a packet is cut short")
    return content
