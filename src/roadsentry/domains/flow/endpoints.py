"""Who talks to whom in a flow, whichever tool wrote it."""

import re
from ipaddress import IPv4Address
from typing import NamedTuple

import polars as pl

from roadsentry.domains.flow.columns import ASIDE
from roadsentry.domains.flow.reader.records import category
from roadsentry.reading.columns import translate

_PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp", "58": "icmpv6", "-": ""}
# The packets that came back, as NFStream, Zeek, CICFlowMeter, Argus, Suricata and NetFlow say.
_REPLIES = (
    "dst2src_packets", "dst_pkts", "total_backward_packets", "dpkts", "dstpkts", "pkts_toclient",
    "out_pkts",
)  # fmt: skip
# For each field of Suricata's EVE format, the columns that may hold it.
COLUMNS = {
    "src_ip": ("src_ip",),
    "dest_ip": ("dst_ip", "dstip", "dstaddr", "daddr", "ipv4_dst_addr", "ip_dst", "ip_dst_host"),
    "proto": ("protocol", "proto", "protocol_type"),
    "src_port": ("src_port", "sport", "l4_src_port"),
    "dest_port": ("dst_port", "dport", "dsport", "l4_dst_port"),
}
_MULTICAST = re.compile(r"(22[4-9]|23\d)\..*|255\.255\.255\.255|ff\w\w:.*")


class Endpoints(NamedTuple):
    """A field is empty where the table does not have it."""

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


def _is_broadcast(flow: Endpoints) -> bool:
    """Whether the destination is the source with all host bits set, in a network of /24 to /8."""
    if not flow.destination.endswith(".255") or flow.protocol not in ("udp", ""):
        return False
    try:
        source, destination = int(IPv4Address(flow.source)), int(IPv4Address(flow.destination))
    except ValueError:
        return False
    return any(source | (1 << bits) - 1 == destination for bits in range(8, 25))


def has_addresses(records: pl.DataFrame) -> bool:
    return {"src_ip", "dest_ip"} <= endpoint_columns(records).keys()


def endpoint_columns(records: pl.DataFrame) -> dict[str, pl.Series]:
    """Those of the `COLUMNS` that the table has."""
    columns = {key: _column(records, names) for key, names in COLUMNS.items()}
    return {key: column for key, column in columns.items() if column.name}


def eve_fields(records: pl.DataFrame, row: int = 0) -> dict[str, str | int]:
    """The endpoints of one flow, as EVE spells them."""
    fields: dict[str, str | int] = {}
    for key, column in endpoint_columns(records).items():
        text = "" if column[row] is None else str(column[row]).removesuffix(".0")
        if key == "proto":
            fields[key] = _PROTOCOLS.get(text, text).upper()
        elif not key.endswith("port"):
            fields[key] = text
        elif text.isdecimal():
            fields[key] = int(text)
    return {key: value for key, value in fields.items() if value != ""}


def endpoints_of(records: pl.DataFrame) -> list[Endpoints]:
    source, destination, protocol, source_port, port = (
        _column(records, names) for names in COLUMNS.values()
    )
    columns = (
        source.cast(pl.String).fill_null(""),
        destination.cast(pl.String).fill_null(""),
        translate(protocol, lambda text: _PROTOCOLS.get(category(text), category(text)), pl.String),
        source_port.cast(pl.String).str.strip_suffix(".0").fill_null(""),
        port.cast(pl.String).str.strip_suffix(".0").fill_null(""),
    )
    return list(map(Endpoints._make, zip(*(column.to_list() for column in columns), strict=True)))


def replies_of(records: pl.DataFrame) -> list[float | None]:
    return _column(records, _REPLIES).cast(pl.Float64, strict=False).to_list()


def route(flows: list[Endpoints]) -> str:
    """`10.0.0.9 to 10.0.0.1 (tcp/502)`, with a count wherever the flows differ."""
    sources = _first_and_count([flow.source for flow in flows], "host")
    destinations = _first_and_count([flow.destination for flow in flows], "host")
    services = _first_and_count([flow.service for flow in flows], "service")
    hosts = f"{sources} to {destinations}"
    return f"{hosts} ({services})" if services else hosts


def _first_and_count(values: list[str], noun: str) -> str:
    first, *others = dict.fromkeys(values)
    if not others:
        return first
    plural = "s" if len(others) > 1 else ""
    return f"{first} and {len(others)} more {noun}{plural}"


def _column(records: pl.DataFrame, names: tuple[str, ...]) -> pl.Series:
    """The first of these that the table has, or else a column of nulls without a name."""
    for name in names:
        for spelling in ASIDE + name, name:
            if spelling in records:
                return records[spelling]
    return pl.Series(dtype=pl.String).clear(len(records))
