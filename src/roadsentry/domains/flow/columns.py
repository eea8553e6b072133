"""One name for each column, however a file spells it, and which columns may be features.

A record keeps a column that must not be learned from under its name with `ASIDE` before it.
"""

import re
from collections.abc import Collection, Iterable

import polars as pl

from roadsentry.domains.flow.editions import CICIDS_HEADER
from roadsentry.reading.columns import plain_name
from roadsentry.reading.recordings import COMMON, RECORD

ASIDE = "@"
RESERVED = frozenset(
    [
        *COMMON,
        RECORD,
        "recording",
        "injected",
        "unit",
        "part",
        "context_only",
        "spare",
        "fields",
        "flaw",
    ]
)

# The words that CICFlowMeter's editions shorten or swap.
_SYNONYMS = {
    "packets": "packet", "pkts": "packet", "pkt": "packet", "byts": "bytes",
    "tot": "total", "totlen": "total length", "len": "length", "of": "",
    "forward": "fwd", "backward": "bwd", "average": "avg", "cnt": "count", "var": "variance",
    "seg": "segment", "b": "bulk", "blk": "bulk", "cwr": "cwe", "pt": "port",
    "source": "src", "destination": "dst", "dest": "dst", "address": "", "addr": "",
}  # fmt: skip
_ALIASES = {
    # Zeek's names, as ToN-IoT has them.
    "id_orig_h": "src_ip",
    "id_orig_p": "src_port",
    "id_resp_h": "dst_ip",
    "id_resp_p": "dst_port",
    "orig_bytes": "src_bytes",
    "resp_bytes": "dst_bytes",
    "orig_pkts": "src_pkts",
    "resp_pkts": "dst_pkts",
    "orig_ip_bytes": "src_ip_bytes",
    "resp_ip_bytes": "dst_ip_bytes",
    **dict.fromkeys(
        ["srcip", "srcaddr", "saddr", "ipv4_src_addr", "ip_src", "ip_src_host"], "src_ip"
    ),
    # What pandas and Polars call CICIDS2017's repeated column.
    **dict.fromkeys(["fwd_header_length_1", "fwd_header_length_duplicated_0"], "fwd_header_length"),
}

# The columns that may give a flow its time, the likeliest first.
TIMES = (
    "ts", "timestamp", "time_stamp", "time", "datetime", "date_time", "start_time", "stime",
    "starttime", "flow_start", "flow_start_milliseconds", "flow_start_seconds", "first_seen",
    "bidirectional_first_seen_ms", "date_first_seen", "frame_time_epoch", "frame_time",
)  # fmt: skip
_IDENTIFIER = re.compile(
    r"""
    (.*_)?(ip|ipv[46]|mac|oui|addr|address|uid|uuid|guid|timestamp|date|datetime|pseudonym|hostname)
    | (src|dst|source|dest|destination|client|server|s|d)_?(ip|mac|addr|host)
    | (ip|eth)_(src|dst)(_host)?
    | (.*_)?(src|source|client|orig|s)_?port
    | (flow|row|record|session|conn|connection|community|sender|device|user|host|message|packet
        |event|vehicle|sample|frame|pk_?seq)?_?(id|no|index|idx)
    | (flow|row|record|session|conn|connection|message|packet|event|sample|frame)_?number
    | (start|end|first|last|s|l|frame|event|send|capture|epoch|unix)?_?time(_stamp|_epoch)?
    | (.*_)?(first|last)_seen(_[mun]?s)? | flow_?(start|end)(_?(\w*seconds|[mun]?s|time))?
    | (created|updated)_at | ts | epoch | row | line | sender | unnamed(_\d+)?
    | index_level_\d+ | difficulty(_level|_score)? | attack_?(id|description|tool)
    """,
    re.VERBOSE,
)


def _words(name: str) -> tuple[str, ...]:
    words = " ".join(_SYNONYMS.get(word, word) for word in name.split("_"))
    return tuple(sorted(words.split()))


_KNOWN = [*map(plain_name, CICIDS_HEADER.split(",")), "src_ip", "dst_ip", "src_port", "dst_port"]
_BY_WORDS = {_words(name): name for name in _KNOWN}
_BY_LETTERS = {name.replace("_", ""): _BY_WORDS[_words(name)] for name in _BY_WORDS.values()}


def column_name(spelling: str) -> str:
    """`Tot Fwd Pkts`, ` Total Fwd Packets` and `TotalFwdPackets` are all total_fwd_packets."""
    name = plain_name(spelling) or "unnamed"
    parted = plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", spelling))
    return (
        _ALIASES.get(name)
        or _BY_WORDS.get(_words(name))
        or _BY_WORDS.get(_words(parted))
        or _BY_LETTERS.get(name.replace("_", ""), name)
    )


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name))


def find_clock(names: Collection[str]) -> str | None:
    """The column that gives the flows their times."""
    return next((ASIDE + name for name in TIMES if ASIDE + name in names), None)


def feature_columns(records: pl.DataFrame) -> list[str]:
    return [name for name in records.columns if name not in RESERVED and not name.startswith(ASIDE)]


def listed(names: Iterable[str], most: int = 12) -> str:
    names = [name.removeprefix(ASIDE) for name in names]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
