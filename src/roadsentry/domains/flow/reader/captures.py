"""Captures of packets, as the flows that NFStream makes of them, in the order in which they end."""

import zlib
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import closing
from importlib import metadata

import polars as pl

from roadsentry.domains.flow.columns import ASIDE, listed
from roadsentry.domains.flow.reader import packet_labels
from roadsentry.domains.flow.reader.metering import Metering
from roadsentry.domains.flow.reader.rewriter import MOST_OPEN, STEP_MS, PacketRewriter
from roadsentry.errors import DataError
from roadsentry.reading.packets import DAMAGE, is_capture
from roadsentry.reading.recordings import Format, Recording

# In seconds, as NetFlow exporters are commonly set. Their sum bounds the delay of an alert.
TIMEOUTS = {"idle_timeout": 15, "active_timeout": 60}
METER = f"{ASIDE}meter"
# The few packets that the capture's start or end, or a time-out, has left of a TCP connection.
PARTIAL = f"{ASIDE}partial"
PARTIAL_PACKETS = 20

_TCP = 6
_SIDES = ("src2dst", "dst2src")
# Under NFStream's names: `ps` is the packets' size, and `piat` the time between them.
_FEATURES = [
    "dst_port",
    "protocol",
    "bidirectional_duration_ms",
    *(f"{side}_{count}" for side in _SIDES for count in ("packets", "bytes", "duration_ms")),
    *(
        f"{side}_{statistic}_{quantity}"
        for side in _SIDES
        for quantity in ("ps", "piat_ms")
        for statistic in ("min", "mean", "stddev", "max")
    ),
    *(
        f"{side}_{flag}_packets"
        for side in _SIDES
        for flag in ("syn", "ack", "psh", "rst", "fin", "urg")
    ),
]
_IDENTIFIERS = ("src_ip", "src_port", "dst_ip", "vlan_id")
_SCHEMA = pl.Schema(
    dict.fromkeys(["src_mac", "dst_mac", *_IDENTIFIERS], pl.String)
    | dict.fromkeys(_FEATURES, pl.Float32)
)


def meter_settings(description: str) -> dict[str, int]:
    """The time-outs in a record's `METER`."""
    numbers = [int(word) for word in description.split() if word.isdigit()]
    return dict(zip(TIMEOUTS, numbers, strict=True))


def _read(recording: Recording) -> Iterator[pl.DataFrame]:
    labeller = packet_labels.find_labeller(recording, lambda numbers: _flows(recording, numbers))
    for flows in _flows(recording):
        yield flows.with_columns(label=labeller.labels(flows)) if labeller else flows
    if labeller:
        labeller.warn_of_unused_rules()


def _flows(recording: Recording, only: Container[int] | None = None) -> Iterator[pl.DataFrame]:
    """The flows of all packets, with warnings, or `only` of the packets with the given numbers."""
    idle, active = (recording.options.meter.get(key, usual) for key, usual in TIMEOUTS.items())
    meter = f"NFStream {_version(recording)} with time-outs of {idle} s idle and {active} s active"
    metering = Metering(recording, idle, active, only)
    packets_in_flows = 0
    with closing(metering.csv_chunks(_SCHEMA)) as chunks:
        for text in chunks:
            if len(flows := _records(text, meter)):
                counts = flows.select(pl.col("src2dst_packets", "dst2src_packets").cast(int).sum())
                packets_in_flows += sum(counts.row(0))
                yield flows
    if only is None:
        if metering.error:
            _report_damage(recording, metering.rewriter, metering.error)
        _report_left_out(recording, metering.rewriter, packets_in_flows)
        _report_early_ends(recording, metering.rewriter)


def _version(recording: Recording) -> str:
    try:
        return metadata.version("nfstream")
    except metadata.PackageNotFoundError as error:
        raise DataError(
            f"{recording.name} is a capture, and it takes NFStream to make flows of it. "
            "Install it with `pip install nfstream`."
        ) from error


def _records(text: bytes, meter: str) -> pl.DataFrame:
    rows = pl.read_csv(text, has_header=False, schema=_SCHEMA) if text else _SCHEMA.to_frame()
    # The rewriter has put these in the MAC addresses. Its own filler packets have the number 0.
    first_packet, start_ms = _mac_as_number("src_mac"), _mac_as_number("dst_mac")
    has_end = pl.sum_horizontal(pl.col(r"^.*_(fin|rst)_packets$")) > 0
    is_whole = has_end & (pl.col("src2dst_syn_packets") > 0)
    is_short = pl.col("src2dst_packets") + pl.col("dst2src_packets") <= PARTIAL_PACKETS
    return rows.filter(first_packet > 0).select(
        first_packet.alias("line"),
        pl.lit(None, pl.String).alias("problem"),
        pl.lit(None, pl.String).alias("label"),
        (start_ms / 1000).alias("time"),
        *(pl.col(name).alias(ASIDE + name) for name in _IDENTIFIERS),
        pl.lit(meter).alias(METER),
        ((pl.col("protocol") == _TCP) & ~is_whole & is_short).alias(PARTIAL),
        *_FEATURES,
    )


def _mac_as_number(column: str) -> pl.Expr:
    return pl.col(column).str.replace_all(":", "", literal=True).str.to_integer(base=16)


def _report_damage(recording: Recording, rewriter: PacketRewriter, error: BaseException) -> None:
    # An archive that is cut short says so with its cause.
    cause = error.__cause__ or error
    if not isinstance(cause, (*DAMAGE, EOFError, zlib.error)):
        raise error
    name = recording.name
    if not rewriter.passed:
        raise DataError(f"{name} is cut short or damaged ({cause}). Capture it again.")
    recording.warn(
        f"{name} is damaged after packet {rewriter.read:,} ({cause}). The rest was not read."
    )


def _report_left_out(recording: Recording, rewriter: PacketRewriter, packets_in_flows: int) -> None:
    name = recording.name
    left_out = rewriter.left_out + Counter(malformed=rewriter.passed - packets_in_flows)
    kinds = listed(f"{kind} ({count:,})" for kind, count in left_out.most_common())
    if rewriter.read and left_out.total() == rewriter.read:
        raise DataError(
            f"No packet of {name} makes a flow: {kinds}. Give a capture of IP traffic or SocketCAN."
        )
    if left_out:
        recording.warn(
            f"{left_out.total():,} of the {rewriter.read:,} packets of {name} make no flow, and "
            f"are not watched: {kinds}."
        )


def _report_early_ends(recording: Recording, rewriter: PacketRewriter) -> None:
    name = recording.name
    if rewriter.clock_steps:
        recording.warn(
            f"The clock of {name} jumps by a day or steps back by {STEP_MS / 1000:g} s or more "
            f"(times: {rewriter.clock_steps:,}). All flows end there."
        )
    if rewriter.floods:
        recording.warn(
            f"{name} has over {MOST_OPEN:,} flows at once (times: {rewriter.floods:,}). All flows "
            "end there, so that memory stays bounded."
        )


CAPTURE = Format(
    "pcap", lambda source: is_capture(source.head), _read, label_files=packet_labels.file_names
)
