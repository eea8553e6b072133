"""The labels of a capture, from a file beside it. A flow that the file does not name is normal.

By the packet's number, from 1:      By address and time, where an empty cell matches any:

    packet,label                         src_ip,dst_ip,dst_port,start,end,label
    4782,forged command                  10.0.0.9,,,2024-05-01 10:00:00,2024-05-01 10:05:00,scan
"""

import ipaddress
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from roadsentry.domains.flow.columns import ASIDE, column_name
from roadsentry.domains.flow.reader import times
from roadsentry.domains.labels import ATTACK
from roadsentry.errors import DataError
from roadsentry.reading.labels import class_name
from roadsentry.reading.recordings import NORMAL, Recording
from roadsentry.reading.sources import Source

_ENDS = ("src_ip", "src_port", "dst_ip", "dst_port")
_FIELDS = (*_ENDS, "protocol", "start", "end")
_ADVICE = f"Give it the columns packet and label, or label and any of {', '.join(_FIELDS)}."
_SWAPPED = dict(zip(_ENDS, _ENDS[2:] + _ENDS[:2], strict=True))


def file_names(capture: str) -> list[str]:
    stem = re.sub(r"(?i)(\.(pcap|pcapng|cap))?(\.gz)?$", "", PurePosixPath(capture).name, count=1)
    words = (".labels", "_labels", "_labeled", "_labelled")
    return [f"{stem}{word}.csv{packed}" for word in words for packed in ("", ".gz")]


class Labeller:
    """Each of the `rules` has a `label`, its `line` in the `file`, and any of the `_FIELDS`."""

    def __init__(self, recording: Recording, file: str, rules: pl.DataFrame) -> None:
        self.recording, self.file, self.unused = recording, file, set(rules["line"])
        absent = (pl.lit(None, pl.String).alias(n) for n in _FIELDS if n not in rules)
        rules = rules.with_columns(absent).cast({"start": pl.Float64, "end": pl.Float64})
        # A flow's source is whoever sent its first packet, so a rule holds in both directions.
        rules = pl.concat([rules, rules.rename(_SWAPPED)], how="diagonal")
        given = pl.concat_list(pl.col(*_ENDS, "protocol").is_null()).alias("given")
        self.groups = rules.with_columns(given).partition_by("given", include_key=False)

    def labels(self, flows: pl.DataFrame) -> pl.Series:
        """Of several rules for one flow, the first counts."""
        spans, matches = _spans(flows).with_row_index("row"), []
        for rules in self.groups:
            keys = [name for name in (*_ENDS, "protocol") if rules[name].count()]
            pairs = spans.lazy().join(rules.lazy(), keys or None, "inner" if keys else "cross")
            after, before = (
                pl.col("end") >= pl.col("start_right"),
                pl.col("start") <= pl.col("end_right"),
            )
            during = pairs.filter(after.fill_null(True), before.fill_null(True))
            matches.append(during.select("row", "label", "line").collect())
        labels = pl.repeat(NORMAL, len(flows), eager=True)
        if not matches:
            return labels
        self.unused -= set((found := pl.concat(matches))["line"])
        first = found.sort("row", "line").unique("row", keep="first", maintain_order=True)
        return labels.scatter(first["row"], first["label"])

    def finish(self) -> None:
        if self.unused:
            self.recording.warn(
                f"{self.file}, line {min(self.unused)}: the label is of no flow of the capture "
                f"(such lines: {len(self.unused):,}). Check its addresses, and that times are UTC."
            )


def find(
    recording: Recording, flows_of: Callable[[Mapping[int, Any]], Iterable[pl.DataFrame]]
) -> Labeller | None:
    """`flows_of` makes flows of the packets with certain numbers, which then serve as rules."""
    beside = (recording.source.beside(path.name) for path in recording.label_files)
    if recording.source.live or not (file := next(filter(None, beside), None)):
        return None
    rules = pl.DataFrame(_attacks(file), infer_schema_length=None)
    if rules.is_empty():
        return Labeller(recording, file.name, pl.DataFrame(schema={"line": int, "label": str}))
    if "packet" not in rules:
        return Labeller(recording, file.name, _with_times(rules, file.name))
    lines = dict(rules.select("packet", "line").rows())
    flows = pl.concat([*flows_of(lines)] or [pl.DataFrame()])
    if flows.is_empty():
        raise DataError(
            f"No packet that {file.name} calls an attack is in a flow of {recording.name}. "
            "Number the packets from 1, as Wireshark does."
        )
    spans = _spans(flows).with_columns(packet=flows["line"])
    return Labeller(
        recording, file.name, spans.join(rules.unique("packet", keep="first"), "packet")
    )


def _spans(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.select(
        *(pl.col(ASIDE + name).alias(name) for name in _ENDS[:3]),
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
                names = ["packet", "label"] if cells[0].isdigit() else [*map(column_name, cells)]
                known = {"packet"} if "packet" in names else {*_FIELDS}
                if "label" not in names or not set() < {*names} - {"label"} <= known:
                    raise DataError(f"{file.name} has the columns {', '.join(names)}. {_ADVICE}")
                if not cells[0].isdigit():
                    continue
            try:
                row = dict(zip(names, cells, strict=True))
                if (label := class_name(row.pop("label"))) not in (NORMAL, None):
                    found = {name: _value(name, cell) for name, cell in row.items()}
                    yield found | {"label": ATTACK if label == "1" else label, "line": number}
            except ValueError as error:
                raise DataError(
                    f"{file.name}, line {number}: {line[:60]!r} does not fit the columns "
                    f"{', '.join(names)}. Give addresses in full, and the rest as numbers."
                ) from error


def _value(name: str, cell: str) -> int | str | None:
    if name == "packet":
        return int(cell)
    if not cell or name in ("start", "end"):
        return cell or None
    return str(ipaddress.ip_address(cell) if name.endswith("_ip") else int(cell))


def _with_times(rules: pl.DataFrame, file: str) -> pl.DataFrame:
    rules = rules.cast({pl.Null: pl.String})
    for name in {"start", "end"} & {*rules.columns}:
        found = times.seconds(rules[name], times.is_day_first(rules[name]), "s")
        for line in rules["line"].filter(found.is_null() & rules[name].is_not_null()).head(1):
            raise DataError(
                f"{file}, line {line}: its {name} is no time. Give Unix seconds, or a date such "
                "as 2024-05-01 10:00:00."
            )
        rules = rules.with_columns(found.alias(name))
    return rules
