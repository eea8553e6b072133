"""Who talks to whom in a flow, whichever tool wrote it."""

import re
from ipaddress import IPv4Address
from typing import NamedTuple

import polars as pl

from roadsentry.domains.flow.columns import ASIDE, translate
from roadsentry.domains.flow.reader.records import category

_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6", "-": ""}
# The packets that came back, as NFStream, Zeek, CICFlowMeter, Argus, Suricata and NetFlow say.
_REPLIES = (
    *("dst2src_packets", "dst_pkts", "total_backward_packets", "dpkts", "dstpkts"),
    *("pkts_toclient", "out_pkts"),
)
# Under EVE's names.
COLUMNS = {
    "src_ip": ("src_ip",),
    "dest_ip": ("dst_ip", "dstip", "dstaddr", "daddr", "ipv4_dst_addr", "ip_dst", "ip_dst_host"),
    "proto": ("protocol", "proto", "protocol_type"),
    "src_port": ("src_port", "sport", "l4_src_port"),
    "dest_port": ("dst_port", "dport", "dsport", "l4_dst_port"),
}
_MULTICAST = re.compile(r"(22[4-9]|23\d)\..*|255\.255\.255\.255|ff\w\w:.*")


class Ends(NamedTuple):
    """Each is empty where the table does not have it."""

    source: str
    destination: str
    protocol: str
    source_port: str
    port: str

    @property
    def service(self) -> str:
        return "/".join(filter(None, [self.protocol, self.port.lstrip("0")]))

    @property
    def is_to_group(self) -> bool:
        """Multicast, or the broadcast of the source's own network. TCP reaches neither."""
        if self.protocol == "tcp":
            return False
        return bool(_MULTICAST.fullmatch(self.destination)) or _is_broadcast(self)


def _is_broadcast(ends: Ends) -> bool:
    """In a network of 24 bits or fewer, with all of the source's host bits set."""
    if not ends.destination.endswith(".255") or ends.protocol not in ("udp", ""):
        return False
    try:
        source, destination = int(IPv4Address(ends.source)), int(IPv4Address(ends.destination))
    except ValueError:
        return False
    return any(source | (1 << bits) - 1 == destination for bits in range(8, 25))


def has_addresses(records: pl.DataFrame) -> bool:
    return {"src_ip", "dest_ip"} <= end_columns(records).keys()


def end_columns(records: pl.DataFrame) -> dict[str, pl.Series]:
    """Those that the table has."""
    return {key: own for key, names in COLUMNS.items() if (own := _column(records, names)).name}


def endpoints(records: pl.DataFrame, row: int = 0) -> dict[str, str | int]:
    """Those of one flow, as EVE spells them."""
    found: dict[str, str | int] = {}
    for key, column in end_columns(records).items():
        text = str(column[row] if column[row] is not None else "").removesuffix(".0")
        if key == "proto":
            found[key] = _PROTOCOLS.get(text, text).upper()
        elif text.isdecimal() or not key.endswith("port"):
            found[key] = int(text) if key.endswith("port") else text
    return {key: value for key, value in found.items() if value != ""}


def ends_of(records: pl.DataFrame) -> list[Ends]:
    source, destination, protocol, *ports = (_column(records, names) for names in COLUMNS.values())
    columns = (
        *(address.cast(pl.String).fill_null("") for address in (source, destination)),
        translate(protocol, lambda text: _PROTOCOLS.get(category(text), category(text)), pl.String),
        *(port.cast(pl.String).str.strip_suffix(".0").fill_null("") for port in ports),
    )
    return list(map(Ends._make, zip(*(column.to_list() for column in columns), strict=True)))


def replies_of(records: pl.DataFrame) -> list[float | None]:
    return _column(records, _REPLIES).cast(pl.Float64, strict=False).to_list()


def route(ends: list[Ends]) -> str:
    """`10.0.0.9 to 10.0.0.1 (tcp/502)`, with a count wherever the flows differ."""

    def some(values: list[str], noun: str) -> str:
        first, *others = dict.fromkeys(values)
        return first + f" and {len(others)} more {noun}{'s' * (len(others) > 1)}" * bool(others)

    services = some([own.service for own in ends], "service")
    hosts = (some([own[side] for own in ends], "host") for side in (0, 1))
    return " to ".join(hosts) + f" ({services})" * bool(services)


def _column(records: pl.DataFrame, names: tuple[str, ...]) -> pl.Series:
    for name in (mark + own for own in names for mark in (ASIDE, "")):
        if name in records:
            return records[name]
    return pl.Series(dtype=pl.String).clear(len(records))
