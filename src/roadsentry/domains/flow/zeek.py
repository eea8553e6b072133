"""Zeek's conn.log, as tab-separated text under `#fields` or as JSON lines.

{"ts":1575413096.05,"uid":"CH533","id.orig_h":"10.0.0.9","id.orig_p":49187,"proto":"tcp",...}
"""

import re
from collections.abc import Iterator

import polars as pl

from roadsentry.domains.flow.records import find_label, from_typed, name_columns
from roadsentry.reading.delimited import Layout
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import Source

# A line leaves out the keys that are unset, so the columns cannot be taken from the lines.
KEYS = (
    *("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service"),
    *("duration", "orig_bytes", "resp_bytes", "conn_state", "missed_bytes", "history"),
    *("orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes", "label"),
)


def find_layout(source: Source) -> Layout | None:
    for number, line in enumerate(source.head_lines[:20], 1):
        if found := re.match(r'"?#fields"?([\t,;|])', line):
            cells = [cell.strip('" ') for cell in line.rstrip(found[1]).split(found[1])[1:]]
            return Layout(found[1], number, cells, comment="#") if "conn_state" in cells else None
    return None


def is_json(source: Source) -> bool:
    return any(
        line.lstrip().startswith("{") and '"conn_state"' in line for line in source.head_lines[:20]
    )


def read_json(recording: Recording) -> Iterator[pl.DataFrame]:
    # Polars' JSON readers give up a whole block for one torn line, so each key is picked out.
    line = pl.col("text")
    keys = dict.fromkeys([*KEYS, recording.options.label or "label"])
    cells = [
        line.str.extract(rf'"{_key(key)}"\s*:\s*("[^"]*"|[^,}}\s]*)')
        .str.strip_chars('"')
        .alias(key)
        for key in keys
    ]
    whole = line.str.json_path_match("$.conn_state").is_not_null()
    problem = pl.when(whole).then("problem").otherwise(pl.lit("not a whole conn.log line in JSON"))
    for block in recording.source.blocks():
        lines = pl.DataFrame({"text": block.text.decode(errors="replace").split("\n")})
        table, header = name_columns(lines.select(cells), recording.name)
        records = from_typed(table, header, find_label(header, table, recording), block.first_line)
        records = records.hstack(lines).filter(line.str.strip_chars() != "")
        yield records.with_columns(problem=problem).drop("text")


def _key(key: str) -> str:
    """Log shippers write id.orig_h as id_orig_h."""
    return pl.escape_regex(key).replace(r"\.", "[._]")
