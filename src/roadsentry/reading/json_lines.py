"""One JSON object on each line.

Polars parses them. It gives up all that it was handed for one odd line, so the lines near such a
line are first put through Python's parser, and written again as Polars expects them.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import isfinite
from typing import Any

import numpy as np
import polars as pl

from roadsentry.reading.sources import Block

NOT_JSON = "the line is not one whole JSON object"
PIECE_BYTES = 1 << 20  # so much stays in the processor's cache, which halves the time
NEAR_LINES = 32
_AROUND = ", \t\r\ufeff"
_decode = json.JSONDecoder(
    parse_float=lambda text: float(text) if isfinite(float(text)) else text,
    parse_int=str,
    parse_constant=str,
).decode


def read_objects(blocks: Sequence[Block], schema: Mapping[str, Any]) -> pl.DataFrame:
    """A row for each line that is not blank: `schema`'s keys, `block`, `line` and `problem`.

    Its types are String, Float64, and lists and structs of those. A value of another shape is
    null. Where a number is not written as one, numbers come as text, for `read_numbers`.
    """
    typed, text = pl.Struct(schema), _as_text(pl.Struct(schema))
    # Polars would read true as 1.
    keys = "|".join(re.escape(key) for key, dtype in schema.items() if dtype != pl.String)
    truth = rf'"({keys})"\s*:\s*(\[[^\]]*)?(true|false)'
    parts, places = [pl.Series(dtype=typed)], [np.empty((2, 0), np.int64)]
    for number, block in enumerate(blocks):
        for line_numbers, lines in _pieces(block):
            is_odd = lines.str.contains("true|false").any() and lines.str.contains(truth).any()
            parts += _parsed(lines, [text] if is_odd else [typed, text])
            places.append(np.stack([np.full(len(lines), number), line_numbers]))
    try:
        objects = pl.concat(parts, rechunk=True)
    except pl.exceptions.PolarsError:
        objects = pl.concat([part.cast(text) for part in parts], rechunk=True)
    in_block, line = np.hstack(places)
    problem = pl.when(objects.is_null()).then(pl.lit(NOT_JSON))
    return objects.struct.unnest().with_columns(block=in_block, line=line, problem=problem)


def _pieces(block: Block) -> Iterator[tuple[np.ndarray, pl.Series]]:
    """The numbers and texts of filled lines. One that cannot end an object is null."""
    (line, text), start = block, 0
    while start < len(text):
        end = text.find(b"\n", start + PIECE_BYTES) + 1 or len(text)
        piece = np.frombuffer(text, np.uint8)[start:end]
        ends = np.flatnonzero(piece == ord("\n"))
        lines = str(piece.data, errors="replace").split("\n")
        if not lines[-1] and (piece[ends - 1] == ord("}")).all():
            yield np.arange(len(ends)) + line, pl.Series(lines[:-1], dtype=pl.String)
        elif filled := {n: own for n, raw in enumerate(lines, line) if (own := raw.strip(_AROUND))}:
            closed = [own if own[-1] == "}" else None for own in filled.values()]
            yield np.array([*filled]), pl.Series(closed, dtype=pl.String)
        line, start = line + len(ends), end


def _parsed(lines: pl.Series, types: list[pl.Struct]) -> list[pl.Series]:
    for dtype in types:
        with suppress(pl.exceptions.PolarsError):
            # It joins the lines with commas, so two objects on a line would come as two rows.
            if len(objects := lines.str.json_decode(dtype)) == len(lines):
                return [objects]
    if len(lines) > NEAR_LINES:
        starts = range(0, len(lines), NEAR_LINES)
        return [part for at in starts for part in _parsed(lines.slice(at, NEAR_LINES), types)]
    mended = [line and _mended(line, types[-1]) for line in lines]
    return [pl.Series(mended, dtype=pl.String).str.json_decode(types[-1])]


def _mended(line: str, dtype: pl.Struct) -> str | None:
    try:
        text = json.dumps(_fitted(_decode(line.strip(_AROUND)), dtype), ensure_ascii=False)
    except (ValueError, RecursionError):
        return None
    return text.encode(errors="replace").decode()  # an escape may be no character


def _fitted(value: Any, dtype: Any) -> Any:
    if type(dtype) is pl.Struct:
        if not isinstance(value, dict):
            return None
        return {f.name: _fitted(value[f.name], f.dtype) for f in dtype.fields if f.name in value}
    if type(dtype) is pl.List:
        return [_fitted(item, dtype.inner) for item in value] if isinstance(value, list) else None
    return json.dumps(value) if isinstance(value, list | dict) else value


def _as_text(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({own.name: _as_text(own.dtype) for own in dtype.fields})
    return pl.List(pl.String) if isinstance(dtype, pl.List) else pl.String


def as_table(
    rows: list[tuple[int, list[Any] | None]], names: Sequence[str], problem: str
) -> pl.DataFrame:
    """Lines' values as columns of text, then `line`, and the `problem` of those that have none."""
    blank = [None] * len(names)
    cells = list(zip(*(values or blank for _, values in rows), strict=True)) or [()] * len(names)
    return pl.DataFrame(
        [
            *(pl.Series(*column, pl.String) for column in zip(names, cells, strict=True)),
            pl.Series("line", [line for line, _ in rows], pl.Int64),
            pl.Series("problem", [None if values else problem for _, values in rows], pl.String),
        ]
    )
