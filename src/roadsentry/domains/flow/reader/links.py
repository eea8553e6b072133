"""Packets of any link, as the one kind of capture that the meter is given.

That is pcap of Ethernet frames. NFStream keeps a flow's first addresses of that layer, which are of
no other use, so they carry the number of the packet and its true time.
"""

import struct
from collections import Counter
from collections.abc import Callable, Iterable

from roadsentry.reading.packets import COOKED, Packet

PCAP_HEADER = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 1 << 18, 1)
_IPV4, _IPV6, _VLAN = b"\x08\0", b"\x86\xdd", b"\x81\0"
_TAGS = (_VLAN, b"\x88\xa8", b"\x91\0")
_BY_VERSION = {4: _IPV4, 6: _IPV6}
_ETHERNET, _MPLS, _PPPOE = 1, b"\x88\x47", b"\x88\x64"
# Where each link type has its EtherType and its payload. BSD's loopback and raw IP have no type.
_TYPED = {_ETHERNET: (12, 14), **COOKED}
_BARE = {0: 4, 108: 4, **dict.fromkeys([12, 14, 101, 228, 229], 0)}
_NAMES = {
    **{0x0806: "ARP", 0x88CC: "LLDP", 0x88F7: "PTP", 0x888E: "EAPOL", 0x88E5: "MACsec"},
    **{0x88E1: "HomePlug", 0x22F0: "AVTP", 0x8947: "GeoNetworking", 0x88DC: "WSMP"},
    **{0x8892: "PROFINET", 0x88A4: "EtherCAT", 0x88B8: "GOOSE", 0x0C: "CAN", 0x0D: "CAN"},
}
HEADER_BYTES = 128  # the longest headers of IPv4 and TCP fit
# A capture's clock has been set back if it is this late. Packets of two queues differ by less.
STEP_MS = 1000
# An open flow takes the meter 3 kB. If so many pairs of ports send while it may hold them, as in
# a flood, all flows are ended early.
MOST_OPEN = 20_000
# The meter ends up to 1,000 idle flows for a packet, once in 10 ms.
_SWEEP_MS, _SWEEPS = 10, 2 * MOST_OPEN // 1000 + 1
_FILLER = bytes(12) + _IPV4 + b"\x45\0\0\x14".ljust(40, b"\0")  # packet 0, of no protocol
_record = struct.Struct("<IIII").pack


class Relay:
    """`left_out` counts the packets that can make no flow, by their kind."""

    def __init__(self, idle_seconds: int, active_seconds: int) -> None:
        # The meter ends idle flows in the order of their start, so one long flow holds up the rest.
        self.idle, self.held = idle_seconds * 1000, (idle_seconds + active_seconds) * 1000
        self.read = self.passed = self.steps = self.floods = 0
        self.first = self.last = 0  # the capture's times, in ms
        self.left_out = Counter[str]()

    def run(self, packets: Iterable[tuple[int, Packet]], write: Callable[[bytes], object]) -> None:
        """The meter's clock starts at 0, and jumps ahead wherever all flows are to end."""
        shift, senders, counted_until = 0, set[bytes](), 0
        kind: bytes | str
        for self.read, (link, _, seconds, content) in packets:
            if link == _ETHERNET and content[12:14] == _IPV4:
                kind, packet = _IPV4, content[14 : 14 + HEADER_BYTES]
            else:
                kind, packet = _unwrap(link, content)
            if isinstance(kind, str) or len(packet) < 20:
                self.left_out[kind if isinstance(kind, str) else "too short"] += 1
                continue
            if packet[0] >> 4 == 6:
                # The meter drops an IPv6 packet that the snapshot length has cut.
                packet, sender = (
                    packet.ljust(40 + (packet[4] << 8 | packet[5]), b"\0"),
                    packet[8:44],
                )
            elif packet[6] & 0x1F or packet[7]:
                self.left_out["later fragments"] += 1
                continue
            else:
                sender = packet[12:24]
            time = int(seconds * 1000 + 1e-3) & (1 << 48) - 1
            if not self.passed:
                self.first, self.last, shift = time, time, -time
            stepped = not -STEP_MS < time - self.last < 24 * 3600_000
            if stepped or len(senders) > MOST_OPEN:
                self.steps, self.floods = self.steps + stepped, self.floods + (not stepped)
                clock = self.last + shift + self.idle
                for _ in range(_SWEEPS):
                    write(_framed(clock := clock + _SWEEP_MS, _FILLER))
                self.last, shift, counted_until = time, clock - time, 0
            elif time > self.last:
                self.last = time
            if (clock := self.last + shift) >= counted_until:
                senders, counted_until = set(), clock + self.held
            senders.add(sender)
            self.passed += 1
            frame = (self.last << 48 | self.read).to_bytes(12) + kind + packet
            write(_framed(clock, frame.ljust(42, b"\0")))


def _framed(clock: int, frame: bytes) -> bytes:
    return _record(clock // 1000, clock % 1000 * 1000, len(frame), len(frame)) + frame


def _unwrap(link: int, content: bytes) -> tuple[bytes | str, bytes]:
    """The EtherType behind the innermost VLAN tag, and the IP packet. Or the kind of another."""
    if link in _BARE:
        kind, start, tag = _IPV4, _BARE[link], b""
    elif link in _TYPED:
        (place, start), tag = _TYPED[link], b""
        kind = content[place : place + 2]
    else:
        return f"link type {link}", b""
    while kind in _TAGS:
        tag, kind = _VLAN + content[start : start + 2], content[start + 2 : start + 4]
        start += 4
    while kind == _MPLS and len(content) > start + 4:
        kind, start = _IPV4 if content[start + 2] & 1 else _MPLS, start + 4
    if kind == _PPPOE and content[start + 6 : start + 8] in (b"\0\x21", b"\0\x57"):
        kind, start = _IPV4, start + 8
    if len(content) <= start:
        return "too short", b""
    if kind not in (_IPV4, _IPV6):
        number = int.from_bytes(kind)
        return _NAMES.get(number) or (f"type 0x{number:04X}" if number > 1500 else "LLC"), b""
    version = _BY_VERSION.get(content[start] >> 4)
    return tag + version if version else "malformed", content[start:]
