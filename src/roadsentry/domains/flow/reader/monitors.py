"""The logs of network monitors: Zeek's conn.log as text or as JSON, and Suricata's eve.json.

{"ts":1575413096.05,"uid":"CH533","id.orig_h":"10.0.0.9","id.orig_p":49187,"proto":"tcp",...}
{"event_type":"flow","src_ip":"10.0.0.9","proto":"TCP","flow":{"pkts_toserver":3,...},...}
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import polars as pl

from roadsentry.domains.flow.columns import listed
from roadsentry.domains.flow.editions import SURICATA
from roadsentry.domains.flow.reader.records import RawTable, header_of
from roadsentry.reading.delimited import MAX_CELLS, Layout, Schema, parse_blocks
from roadsentry.reading.json_lines import read_objects
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import Block, Source

# A line leaves out the keys that are unset, so the columns cannot be taken from the lines.
ZEEK_KEYS = (
    "ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service",
    "duration", "orig_bytes", "resp_bytes", "conn_state", "missed_bytes", "history",
    "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes",
)  # fmt: skip
# Not `alerted`, which is another detector's verdict.
SURICATA_KEYS = (
    "start", "flow_id", "src_ip", "src_port", "dest_ip", "dest_port", "proto", "app_proto",
    *SURICATA.signature, "age", "state", "reason",
)  # fmt: skip
ZEEK_COMMENT = "#"
_FIELDS = r'"?#fields"?([\t,;|])'


def zeek_layout(lines: Sequence[str]) -> Layout | None:
    for number, line in enumerate(lines[:20], 1):
        if "conn_state" in line and (start := re.match(_FIELDS, line)):
            separator = start[1]
            cells = [cell.strip('" ') for cell in line.rstrip(separator).split(separator)[1:]]
            return Layout(
                separator, number, cells, comment=ZEEK_COMMENT, quoted_lines=0, has_header=False
            )
    return None


def zeek_rows(recording: Recording, layout: Layout, schema: Schema) -> Iterator[pl.DataFrame]:
    """Logs that were joined may change their fields. The first header's are the ones read."""
    first_names = dict(zip(layout.cells, schema, strict=True))
    sections = groupby(_blocks_with_layouts(recording.source, layout, schema), itemgetter(0))
    for section, blocks in sections:
        names = {cell: first_names.get(cell, f"field {cell}") for cell in section.cells}
        if changed := set(first_names) ^ set(names):
            recording.warn(
                f"The fields change at line {section.title_lines}. Those of the first header are "
                f"read, and these are in one header only: {listed(sorted(changed))}."
            )
        types = {name: schema.get(name, pl.String) for name in names.values()}
        absent = [pl.lit(None, schema[name]).alias(name) for name in schema if name not in types]
        for rows in parse_blocks((block for _, block in blocks), section, types):
            yield rows.with_columns(absent).select(*schema, "line", "problem")


def _blocks_with_layouts(
    source: Source, layout: Layout, schema: Schema
) -> Iterator[tuple[Layout, Block]]:
    """The blocks, cut at each header, with the layout of the last header above each."""
    for line, text in source.blocks(layout.lines_above, MAX_CELLS // len(schema)):
        headers = re.finditer(f"(?m)^{_FIELDS}".encode(), text) if b"#fields" in text else ()
        for start, end in pairwise([0, *(header.start() for header in headers), len(text)]):
            piece = text[start:end]
            first_line = piece.partition(b"\n")[0].rstrip().decode(errors="replace")
            if new_layout := zeek_layout([first_line]):
                layout = replace(new_layout, title_lines=line)
            yield layout, Block(line, piece)
            if end < len(text):
                line += piece.count(b"\n")


def has_keys(source: Source, *keys: str) -> bool:
    lines = [line for line in source.head_lines[:20] if line.lstrip().startswith("{")]
    return any(all(re.search(f'"({key})"', line) for key in keys) for line in lines)


def zeek_json(recording: Recording) -> RawTable:
    return _json_table(recording, ZEEK_KEYS, "conn_state")


def suricata(recording: Recording) -> RawTable:
    return _json_table(recording, SURICATA_KEYS, "pkts_toserver")


def _json_table(recording: Recording, keys: Sequence[str], needed: str) -> RawTable:
    """The lines that have the `needed` key are flows."""
    options = recording.options
    keys = [*dict.fromkeys([*keys, options.label or "label"])]
    header = header_of([{"start": "ts"}.get(key, key) for key in keys], recording.name, options)

    names = dict(zip(keys, header.names, strict=True))
    types = {key: pl.Float64 if names[key] in header.numbers else pl.String for key in keys}

    def flows(block: Block) -> pl.DataFrame:
        rows = _flattened(block, {"event_type": pl.String, **types})
        # An alert quotes the flow's counts too.
        is_flow = (pl.col("event_type").fill_null("flow") == "flow") & pl.col(needed).is_not_null()
        kept = rows.filter(is_flow | pl.col("problem").is_not_null())
        if len(kept) < len(rows):
            recording.warn(f"Lines that are not flows with {needed} are passed over.")
        columns = [kept[key].alias(name) for key, name in names.items()]
        table = pl.DataFrame([*columns, kept["line"], kept["problem"]])
        return table.cast({pl.Float64: pl.Float32})

    return RawTable(header, lambda: map(flows, recording.source.blocks()))


def _flattened(block: Block, types: dict[str, Any]) -> pl.DataFrame:
    """A key may stand within `flow` or `id`, and log shippers write id.orig_h as id_orig_h."""
    endpoints = {key.removeprefix("id."): types[key] for key in types if key.startswith("id.")}
    places = {key: [pl.col(key), pl.col(key.replace(".", "_"))] for key in types}
    schema = {spelling: types[key] for key in types for spelling in (key, key.replace(".", "_"))}
    is_nested = re.search(rb"\{(?<!\n\{)", memoryview(block.text)[1:])
    for outer, fields in ("flow", types), ("id", endpoints):
        opening = rb'"%b"\s*:\s*\{' % outer.encode()
        if is_nested and fields and outer not in types and re.search(opening, block.text):
            schema[outer] = pl.Struct(fields)
            for key in fields:
                places[key if outer == "flow" else f"id.{key}"].insert(0, pl.col(outer).struct[key])
    values = {key: pl.coalesce(columns) for key, columns in places.items()}
    return read_objects([block], schema).select("line", "problem", **values)
