"""SocketCAN in pcap and pcapng, as Wireshark and tcpdump save it."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from roadsentry.reading.packets import COOKED, DAMAGE, read_packets
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import Source

if TYPE_CHECKING:
    from can import Message

_SOCKETCAN = 227  # its link type
_CAN_PROTOCOLS = (b"\0\x0c", b"\0\x0d")


def holds_frames(source: Source) -> bool:
    with suppress(*DAMAGE):
        packets = islice(read_packets(io.BytesIO(source.head)), 1000)
        return any(_frame(link, content) for link, _, _, content in packets)
    return False


def messages(recording: Recording) -> Iterator["Message"]:
    from can import Message

    with recording.source.open() as stream:
        for link, bus, time, content in read_packets(stream):
            if not (frame := _frame(link, content)):
                recording.warn(f"{recording.name} also has packets that are no whole CAN frames.")
                continue
            word, data = frame
            extended, remote, error = (bool(word >> bit & 1) for bit in (31, 30, 29))
            yield Message(time, word, extended, remote, error, bus, data=data)


def _frame(link: int, content: bytes) -> tuple[int, bytes] | None:
    """The id with its flags, and the data. Under Linux's header, the id is in the host's order."""
    if link in COOKED and content.startswith(_CAN_PROTOCOLS, COOKED[link][0]):
        content = content[COOKED[link][1] :]
        word = int.from_bytes(content[:4], "little")
    elif link == _SOCKETCAN:
        word = int.from_bytes(content[:4])
    else:
        return None
    # A longer length is the flag of CAN XL, and a remote frame need not have its bytes.
    length = 0 if word >> 30 & 1 or len(content) < 8 else content[4]
    return (word, content[8 : 8 + length]) if length <= min(len(content) - 8, 64) else None
