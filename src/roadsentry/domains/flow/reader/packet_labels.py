"""The labels of a capture, from a file beside it. A flow that the file does not name is normal.

By the packet's number, from 1:      By address and time, where an empty cell matches any:

    packet,label                         src_ip,dst_ip,dst_port,start,end,label
    4782,forged command                  10.0.0.9,,,2024-05-01 10:00:00,2024-05-01 10:05:00,scan
"""

import ipaddress
import re
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from roadsentry.domains.flow.columns import ASIDE, column_name
from roadsentry.domains.labels import ATTACK
from roadsentry.errors import DataError
from roadsentry.reading import times
from roadsentry.reading.labels import class_name
from roadsentry.reading.recordings import NORMAL, Recording
from roadsentry.reading.sources import Source

_ENDPOINTS = ("src_ip", "src_port", "dst_ip", "dst_port")
_KEYS = (*_ENDPOINTS, "protocol")
_FIELDS = (*_KEYS, "start", "end")
_ADVICE = f"Give it the columns packet and label, or label and any of {', '.join(_FIELDS)}."
_SWAPPED = {"src_ip": "dst_ip", "src_port": "dst_port", "dst_ip": "src_ip", "dst_port": "src_port"}


def file_names(capture: str) -> list[str]:
    stem = re.sub(r"(?i)(\.(pcap|pcapng|cap))?(\.gz)?$", "", PurePosixPath(capture).name, count=1)
    words = (".labels", "_labels", "_labeled", "_labelled")
    return [f"{stem}{word}.csv{packed}" for word in words for packed in ("", ".gz")]


class CaptureLabeller:
    """Each of the `rules` has a `label`, its `line` in the `file`, and any of the `_FIELDS`."""

    def __init__(self, recording: Recording, file: str, rules: pl.DataFrame) -> None:
        self.recording = recording
        self.file = file
        self.unused = set(rules["line"])
        absent = (pl.lit(None, pl.String).alias(name) for name in _FIELDS if name not in rules)
        rules = rules.with_columns(absent).cast({"start": pl.Float64, "end": pl.Float64})
        # A flow's source is whoever sent its first packet, so a rule holds in both directions.
        rules = pl.concat([rules, rules.rename(_SWAPPED)], how="diagonal")
        # Rules that leave the same keys open can be matched in one join.
        open_keys = pl.concat_list(pl.col(*_KEYS).is_null()).alias("open_keys")
        self.groups = rules.with_columns(open_keys).partition_by("open_keys", include_key=False)

    def labels(self, flows: pl.DataFrame) -> pl.Series:
        """Of several rules for one flow, the first counts."""
        labels = pl.repeat(NORMAL, len(flows), eager=True)
        if not self.groups:
            return labels
        spans = _spans(flows).with_row_index("row")
        matches = pl.concat(_matches(spans, rules) for rules in self.groups)
        self.unused -= set(matches["line"])
        first = matches.sort("row", "line").unique("row", keep="first", maintain_order=True)
        return labels.scatter(first["row"], first["label"])

    def warn_of_unused_rules(self) -> None:
        if self.unused:
            self.recording.warn(
                f"{self.file}, line {min(self.unused)}: the label is of no flow of the capture "
                f"(such lines: {len(self.unused):,}). Check its addresses, and that times are UTC."
            )


def find_labeller(
    recording: Recording, flows_of: Callable[[Container[int]], Iterable[pl.DataFrame]]
) -> CaptureLabeller | None:
    """`flows_of` makes flows of the packets with certain numbers, which then serve as rules."""
    beside = (recording.source.beside(path.name) for path in recording.label_files)
    if recording.source.live or not (file := next(filter(None, beside), None)):
        return None
    rules = pl.DataFrame(_attacks(file), infer_schema_length=None)
    if rules.is_empty():
        rules = pl.DataFrame(schema={"line": int, "label": str})
    elif "packet" in rules:
        flows = list(flows_of(set(rules["packet"])))
        if not flows:
            raise DataError(
                f"No packet that {file.name} calls an attack is in a flow of {recording.name}. "
                "Number the packets from 1, as Wireshark does."
            )
        rules = _as_spans(rules, pl.concat(flows))
    else:
        rules = _with_times(rules, file.name)
    return CaptureLabeller(recording, file.name, rules)


def _as_spans(packet_rules: pl.DataFrame, flows: pl.DataFrame) -> pl.DataFrame:
    """A rule for each flow of the labelled packets, with the label of its first packet."""
    spans = _spans(flows).with_columns(packet=flows["line"])
    return spans.join(packet_rules.unique("packet", keep="first"), "packet")


def _matches(spans: pl.DataFrame, rules: pl.DataFrame) -> pl.DataFrame:
    """Each pair of a flow and a rule that agree in the rule's keys, and overlap in time."""
    if keys := [name for name in _KEYS if rules[name].count()]:
        pairs = spans.lazy().join(rules.lazy(), keys, suffix="_of_rule")
    else:
        pairs = spans.lazy().join(rules.lazy(), how="cross", suffix="_of_rule")
    overlapping = pairs.filter(
        (pl.col("end") >= pl.col("start_of_rule")).fill_null(True),
        (pl.col("start") <= pl.col("end_of_rule")).fill_null(True),
    )
    return overlapping.select("row", "label", "line").collect()


def _spans(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.select(
        *(pl.col(ASIDE + name).alias(name) for name in ("src_ip", "src_port", "dst_ip")),
        pl.col("dst_port", "protocol").cast(int).cast(str),
        start="time",
        end=pl.col("time") + pl.col("bidirectional_duration_ms").cast(float) / 1000 + 1e-4,
    )


def _attacks(file: Source) -> Iterator[dict[str, Any]]:
    """A file without a header has a packet's number and its label on each line."""
    names: list[str] = []
    for first, text in file.blocks():
        for number, line in enumerate(text.decode(errors="replace").splitlines(), first):
            cells = [cell.strip('" ') for cell in re.split(r"[,;\t]", line)]
            if not any(cells):
                continue
            if not names:
                if cells[0].isdigit():
                    names = ["packet", "label"]
                else:
                    names = _header(cells, file.name)
                    continue
            try:
                row = dict(zip(names, cells, strict=True))
                if (label := class_name(row.pop("label"))) not in (NORMAL, None):
                    rule = {name: _value(name, cell) for name, cell in row.items()}
                    yield rule | {"label": ATTACK if label == "1" else label, "line": number}
            except ValueError as error:
                raise DataError(
                    f"{file.name}, line {number}: {line[:60]!r} does not fit the columns "
                    f"{', '.join(names)}. Give addresses in full, and the rest as numbers."
                ) from error


def _header(cells: list[str], file: str) -> list[str]:
    names = [column_name(cell) for cell in cells]
    fields = set(names) - {"label"}
    allowed = {"packet"} if "packet" in names else set(_FIELDS)
    if "label" not in names or not fields or not fields <= allowed:
        raise DataError(f"{file} has the columns {', '.join(names)}. {_ADVICE}")
    return names


def _value(name: str, cell: str) -> int | str | None:
    if name == "packet":
        return int(cell)
    if not cell or name in ("start", "end"):
        return cell or None
    return str(ipaddress.ip_address(cell) if name.endswith("_ip") else int(cell))


def _with_times(rules: pl.DataFrame, file: str) -> pl.DataFrame:
    rules = rules.cast({pl.Null: pl.String})
    for name in {"start", "end"} & {*rules.columns}:
        seconds = times.seconds(rules[name], times.is_day_first(rules[name]), "s")
        unreadable = rules["line"].filter(seconds.is_null() & rules[name].is_not_null())
        if len(unreadable):
            raise DataError(
                f"{file}, line {unreadable[0]}: its {name} is no time. Give Unix seconds, or a "
                "date such as 2024-05-01 10:00:00."
            )
        rules = rules.with_columns(seconds.alias(name))
    return rules
