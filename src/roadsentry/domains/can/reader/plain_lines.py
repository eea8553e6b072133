"""Frames from the plain lines of a text, through the compiled scanner."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.can.reader import scanner
from roadsentry.domains.can.reader.fields import NO_BUS, Spelling
from roadsentry.domains.can.reader.labels import Labeller, read_label, unquoted
from roadsentry.reading.columns import constant
from roadsentry.reading.sources import Block, count_sign
from roadsentry.reading.times import POWERS


class Scanned(NamedTuple):
    """A block's frames, and the numbers and texts of the filled lines that are not plain."""

    frames: pl.DataFrame
    other_numbers: list[int]
    other_texts: list[bytes]


def scan_block(block: Block, steps: str, spelling: Spelling, labeller: Labeller) -> Scanned:
    """`steps` has each of the scanner's kinds of field in braces, then the sign that ends it."""
    text = block.text if block.text.endswith(b"\n") else block.text + b"\n"
    characters = np.frombuffer(text, np.uint8)
    output = scanner.Output.for_lines(count_sign(text, "\n"))
    scratch = np.zeros(1, scanner.LINE)
    rows, other_rows = scanner.scan(characters, _parse_steps(steps, spelling), scratch, output)
    bus_codes, label_codes = output.bus_codes[:rows], output.label_codes[:rows]
    buses = ["" if word == NO_BUS else word for word in _words(text, output.buses, bus_codes)]
    readings = (read_label(word, labeller) for word in _words(text, output.labels, label_codes))
    labels, problems = zip(*readings, strict=True)
    times, flags, lengths = output.times[:rows], output.flags[:rows], output.lengths[:rows]
    frames = {
        "line": output.lines[:rows] + block.first_line,
        "problem": look_up(problems, label_codes, pl.String),
        "label": look_up(labels, label_codes, pl.String),
        "time": pl.Series(times, nan_to_null=bool(np.isnan(times).any())),
        "bus": look_up(buses, bus_codes, pl.Categorical),
        "id": output.ids[:rows],
        "extended": flags & scanner.EXTENDED > 0,
        "remote": flags & scanner.REMOTE > 0,
        "length": lengths,
        "data": output.data[:rows],
        "tail": tail_column(output.tails[:rows], lengths),
    }
    others = output.others[:other_rows]
    texts = [text[start:end] for start, end in others[:, 1:].tolist()]
    return Scanned(pl.DataFrame(frames), (others[:, 0] + block.first_line).tolist(), texts)


@lru_cache(maxsize=64)
def _parse_steps(steps: str, spelling: Spelling) -> np.ndarray:
    scales = {"time": POWERS[spelling.unit], "id": spelling.id_base, "length": spelling.length_unit}
    records = []
    for kind, end in re.findall(r"(?s)\{(\w+)\}(.)", steps):
        is_word = kind in ("bus", "label", "extended", "remote", "error")
        required = kind in ("data", "base64") or (is_word and end != "\n")
        scale = scales.get(kind, 0)
        records.append((scanner.KINDS.index(kind), ord(end), scale, spelling.padded, required))
    return np.array(records, scanner.STEP)


def _words(text: bytes, spans: np.ndarray, codes: np.ndarray) -> list[str]:
    used = spans[: codes.max(initial=0) + 1].tolist()
    return [unquoted(text[at : at + size].decode(errors="replace")) for at, size in used]


def look_up(values: Sequence[str | None], codes: np.ndarray, dtype: type[pl.DataType]) -> pl.Series:
    """The column of `values[code]`. Most hold one value throughout a block."""
    used = set(values[codes.min() : codes.max() + 1]) if len(codes) else {None}
    if len(used) == 1:
        return constant(used.pop(), dtype, len(codes))
    return pl.Series(values, dtype=dtype)[codes]


def tail_column(tails: np.ndarray, lengths: np.ndarray) -> pl.Series:
    """The frames' `tail`, from rows that start at their ninth bytes."""
    if lengths.max(initial=0) <= 8:
        return constant(None, pl.Binary, len(lengths))
    length = pl.lit(pl.Series(lengths)).cast(pl.Int64)
    tail = pl.lit(pl.Series(tails)).arr.to_list().list.head(length - 8).cast(pl.Binary)
    return pl.select(pl.when(length > 8).then(tail)).to_series()
