"""The packets of a pcap or pcapng file, as Wireshark and tcpdump save it.

The numbers are those of the IETF's drafts on the two formats and their link types.
"""

import re
import struct
from collections.abc import Iterator
from typing import IO

from roadsentry.reading.sources import MAX_LINE_BYTES

_TICKS = {0xA1B2C3D4: 10**6, 0xA1B23C4D: 10**9}  # a second, by pcap's magic number
_START = rb"(?s)[\xd4\x4d][\xc3\x3c]\xb2\xa1|\xa1\xb2[\xc3\x3c][\xd4\x4d]|\n\r\r\n.{4}[\x4d\x1a]"
_SECTION, _INTERFACE, _SIMPLE_PACKET = b"\n\r\r\n", 1, 3
_PACKET_FIELDS = {6: "IIII", 2: "H2xIII"}  # of the usual block, and of its forerunner
_NAME, _RESOLUTION = 2, 9
COOKED = {113: (14, 16), 276: (0, 20)}  # where Linux's header has the protocol, and its size

Packet = tuple[int, str | None, float, bytes]  # link type, interface, time and content
# What `read_packets` raises where a capture is cut short or damaged.
DAMAGE = (ValueError, struct.error)


def is_capture(head: bytes) -> bool:
    return bool(re.match(_START, head))


def read_packets(stream: IO[bytes]) -> Iterator[Packet]:
    magic = stream.read(4)
    if magic == _SECTION:
        yield from _blocks(stream)
        return
    order = "<" if int.from_bytes(magic, "little") in _TICKS else ">"
    if not (ticks := _TICKS.get(struct.unpack(f"{order}I", magic)[0])):
        raise ValueError("it does not start as a capture")
    version, link = struct.unpack(f"{order}4s12xI", _exactly(stream, 20))
    unpack, start = struct.Struct(f"{order}III4x").unpack, magic + version
    while header := stream.read(16):
        if len(header) < 16:
            raise ValueError("a packet is cut short")
        if header.startswith(start):  # of another file, as `cat` joins them
            (link,) = struct.unpack(f"{order}4xI", _exactly(stream, 8))
            continue
        seconds, fraction, size = unpack(header)
        yield link & 0xFFFF, None, seconds + fraction / ticks, _exactly(stream, size)


def _blocks(stream: IO[bytes]) -> Iterator[Packet]:
    start, order, time = _SECTION + stream.read(8), "<", 0.0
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
        elif fields := _PACKET_FIELDS.get(kind):
            number, high, low, length = struct.unpack_from(order + fields, body)
            if number >= len(interfaces):
                raise ValueError("a packet has no interface")
            link, name, ticks = interfaces[number]
            yield link, name, (time := (high << 32 | low) / ticks), body[20 : 20 + length]
        elif kind == _SIMPLE_PACKET and interfaces:  # which has no time of its own
            yield *interfaces[0][:2], time, body[4:]
        start = stream.read(12)


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if not 0 <= size <= MAX_LINE_BYTES or len(content := stream.read(size)) < size:
        raise ValueError("a packet is cut short")
    return content
