"""Captures of a made-up depot: a controller polls four chargers, twice a second."""

import ipaddress
import struct

import numpy as np

START = 1_700_000_000
CONTROLLER, CHARGERS = "10.0.0.1", [f"10.0.0.{n}" for n in range(11, 15)]
SYN, ACK, PSH, FIN, RST = 0x02, 0x10, 0x08, 0x01, 0x04


def tcp(source, destination, source_port, port, flags, size=0):
    """An IP packet."""
    segment = struct.pack("!HH8xBBH4x", source_port, port, 0x50, flags, 8192) + bytes(size)
    ends = b"".join(ipaddress.ip_address(end).packed for end in (source, destination))
    if ":" in source:
        return struct.pack("!IHBB", 6 << 28, len(segment), 6, 64) + ends + segment
    return struct.pack("!BxH4xBB2x", 0x45, 20 + len(segment), 64, 6) + ends + segment


def connection(time, client, server, client_port, port=502, size=12, step=0.002):
    there, back = (client, server, client_port, port), (server, client, port, client_port)
    talk = [(*there, SYN), (*back, SYN | ACK), (*there, PSH | ACK, size), (*back, PSH | ACK, 17)]
    talk += [(*there, FIN | ACK), (*back, FIN | ACK)]
    return [(START + time + n * step, tcp(*packet)) for n, packet in enumerate(talk)]


def ordinary(seconds, seed=0):
    rng = np.random.default_rng(seed)
    return [
        packet
        for n in range(2 * seconds)
        for packet in connection(
            *(n / 2, CONTROLLER, CHARGERS[n % 4], 2000 + n),
            size=int(rng.integers(12, 20)),
            step=rng.uniform(0.001, 0.004),
        )
    ]


def scan(time, source, target, ports=200):
    return [(START + time + n / 100, tcp(source, target, 40000, n + 1, SYN)) for n in range(ports)]


def ethernet(packet, tags=b""):
    return bytes(12) + tags + (b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\0") + packet


def pcap(packets, link=1, frame=ethernet, order="<"):
    return struct.pack(f"{order}IHH8xII", 0xA1B2C3D4, 2, 4, 65535, link) + b"".join(
        struct.pack(f"{order}4I", *divmod(round(time * 1e6), 10**6), len(own), len(own)) + own
        for time, own in ((time, frame(packet)) for time, packet in packets)
    )


def pcapng(packets):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks.append(block(1, struct.pack("<H2xI", 1, 65535)))
    for time, packet in packets:
        stamp, own = divmod(round(time * 1e6), 2**32), ethernet(packet)
        blocks.append(block(6, struct.pack("<5I", 0, *stamp, len(own), len(own)) + own))
    return b"".join(blocks)
