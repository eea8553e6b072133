"""Captures of a made-up depot: a controller polls four chargers, twice a second."""

import ipaddress
import struct

import numpy as np

START = 1_700_000_000
CONTROLLER, CHARGERS = "10.0.0.1", [f"10.0.0.{n}" for n in range(11, 15)]
SYN, ACK, PSH, FIN = 0x02, 0x10, 0x08, 0x01


def tcp(source, destination, flags, size=0):
    """An IP packet. Its source and its destination are each an address and a port."""
    hosts, ports = zip(source, destination, strict=True)
    segment = struct.pack("!HH8xBBH4x", *ports, 0x50, flags, 8192) + bytes(size)
    addresses = b"".join(ipaddress.ip_address(host).packed for host in hosts)
    if ":" in hosts[0]:
        return struct.pack("!IHBB", 6 << 28, len(segment), 6, 64) + addresses + segment
    return struct.pack("!BxH4xBB2x", 0x45, 20 + len(segment), 64, 6) + addresses + segment


def connection(time, client, server, client_port, *, port=502, size=12, step=0.002):
    caller, callee = (client, client_port), (server, port)
    packets = [
        tcp(caller, callee, SYN),
        tcp(callee, caller, SYN | ACK),
        tcp(caller, callee, PSH | ACK, size=size),
        tcp(callee, caller, PSH | ACK, size=17),
        tcp(caller, callee, FIN | ACK),
        tcp(callee, caller, FIN | ACK),
    ]
    return [(START + time + n * step, packet) for n, packet in enumerate(packets)]


def ordinary(seconds, seed=0):
    rng = np.random.default_rng(seed)
    return [
        packet
        for n in range(2 * seconds)
        for packet in connection(
            time=n / 2,
            client=CONTROLLER,
            server=CHARGERS[n % 4],
            client_port=2000 + n,
            size=int(rng.integers(12, 20)),
            step=rng.uniform(0.001, 0.004),
        )
    ]


def scan(time, source, target, ports=200):
    return [
        (START + time + n / 100, tcp((source, 40000), (target, n + 1), SYN)) for n in range(ports)
    ]


def ethernet(packet, tags=b""):
    return bytes(12) + tags + (b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\0") + packet


def pcap(packets, link=1, frame=ethernet, order="<"):
    pieces = [struct.pack(f"{order}IHH8xII", 0xA1B2C3D4, 2, 4, 65535, link)]
    for time, packet in packets:
        seconds, micros = divmod(round(time * 1e6), 10**6)
        content = frame(packet)
        pieces += [struct.pack(f"{order}4I", seconds, micros, len(content), len(content)), content]
    return b"".join(pieces)


def pcapng(packets):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks.append(block(1, struct.pack("<H2xI", 1, 65535)))
    for time, packet in packets:
        high, low = divmod(round(time * 1e6), 2**32)
        frame = ethernet(packet)
        blocks.append(block(6, struct.pack("<5I", 0, high, low, len(frame), len(frame)) + frame))
    return b"".join(blocks)
