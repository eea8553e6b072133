"""Rewrites packets as the one kind of capture that NFStream is given: pcap of Ethernet frames.

NFStream tells neither a flow nor a plugin the number of a packet, and its clock cannot go back. It
does keep the MAC addresses of a flow's first packet, which are of no other use. So the source
address carries the packet's number, and the destination address its true time in milliseconds.

NFStream cannot be told to end its open flows either. It therefore goes by a clock of its own, which
starts at 0 and jumps ahead wherever all flows are to end.
"""

import struct
from collections import Counter
from collections.abc import Callable, Iterable

from roadsentry.domains.flow.reader.link_layers import ETHERNET, IPV4, NoFlow, ip_packet
from roadsentry.reading.packets import Packet

PCAP_HEADER = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 1 << 18, ETHERNET)
# A capture's clock has been set back if it is this late. Packets of two queues differ by less.
STEP_MS = 1000
DAY_MS = 24 * 3600 * 1000
# An open flow takes NFStream 3 kB. If so many pairs of ports send while it may hold them, as in
# a flood, all flows are ended early.
MOST_OPEN = 20_000

# NFStream ends up to 1,000 idle flows for a packet, once in 10 ms.
_SWEEP_MS = 10
_SWEEPS = 2 * MOST_OPEN // 1000 + 1
_FILLER = bytes(12) + IPV4 + b"\x45\0\0\x14".ljust(40, b"\0")  # packet 0, of no protocol
_MAC_BITS = 48
_MAC_MASK = (1 << _MAC_BITS) - 1
_SHORTEST_FRAME = 42  # the headers of Ethernet, IPv4 and UDP
_record_header = struct.Struct("<IIII").pack


class PacketRewriter:
    def __init__(self, idle_seconds: int, active_seconds: int) -> None:
        self.idle_ms = idle_seconds * 1000
        # NFStream ends idle flows in the order of their start, so one long flow holds up the rest.
        self.held_ms = (idle_seconds + active_seconds) * 1000
        self.read = 0  # the number of the latest packet
        self.passed = 0
        self.left_out = Counter[str]()  # the packets that can make no flow, by their kind
        self.clock_steps = 0
        self.floods = 0

    def rewrite(
        self, packets: Iterable[tuple[int, Packet]], write: Callable[[bytes], object]
    ) -> None:
        """Write a record of pcap for each of the numbered packets that can make a flow."""
        latest = 0  # the capture's time, in ms
        offset = 0  # from that to NFStream's clock
        open_flows = set[bytes]()  # their addresses and ports, in each direction
        counted_until = 0
        for self.read, (link, _, seconds, content) in packets:
            try:
                ether_type, packet, flow_key = ip_packet(link, content)
            except NoFlow as kind:
                self.left_out[str(kind)] += 1
                continue
            time = int(seconds * 1000 + 1e-3) & _MAC_MASK
            if not self.passed:
                latest, offset = time, -time
            has_stepped = not -STEP_MS < time - latest < DAY_MS
            if has_stepped or len(open_flows) > MOST_OPEN:
                if has_stepped:
                    self.clock_steps += 1
                else:
                    self.floods += 1
                clock = self._end_all_flows(latest + offset, write)
                latest, offset = time, clock - time
                counted_until = 0
            elif time > latest:
                latest = time
            clock = latest + offset
            if clock >= counted_until:
                open_flows = set()
                counted_until = clock + self.held_ms
            open_flows.add(flow_key)
            self.passed += 1
            mac_addresses = (latest << _MAC_BITS | self.read).to_bytes(12)
            frame = mac_addresses + ether_type + packet
            write(_record(clock, frame.ljust(_SHORTEST_FRAME, b"\0")))

    def _end_all_flows(self, clock: int, write: Callable[[bytes], object]) -> int:
        """Let the idle time-out pass, and return NFStream's clock after it."""
        clock += self.idle_ms
        for _ in range(_SWEEPS):
            clock += _SWEEP_MS
            write(_record(clock, _FILLER))
        return clock


def _record(clock: int, frame: bytes) -> bytes:
    size = len(frame)
    return _record_header(clock // 1000, clock % 1000 * 1000, size, size) + frame
