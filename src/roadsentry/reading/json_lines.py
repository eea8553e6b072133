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
    pieces = [pl.Series(dtype=typed)]
    places = [np.empty((2, 0), np.int64)]
    for number, block in enumerate(blocks):
        for line_numbers, lines in _filled_lines(block):
            is_odd = lines.str.contains("true|false").any() and lines.str.contains(truth).any()
            pieces += _parsed(lines, [text] if is_odd else [typed, text])
            places.append(np.stack([np.full(len(lines), number), line_numbers]))
    try:
        objects = pl.concat(pieces, rechunk=True)
    except pl.exceptions.PolarsError:
        objects = pl.concat([piece.cast(text) for piece in pieces], rechunk=True)
    in_block, line = np.hstack(places)
    problem = pl.when(objects.is_null()).then(pl.lit(NOT_JSON))
    return objects.struct.unnest().with_columns(block=in_block, line=line, problem=problem)


def _filled_lines(block: Block) -> Iterator[tuple[np.ndarray, pl.Series]]:
    """Their numbers and texts, a piece at a time. A line that cannot end an object is null."""
    first_line, text = block
    start = 0
    while start < len(text):
        newline = text.find(b"\n", start + PIECE_BYTES)
        end = newline + 1 if newline >= 0 else len(text)
        piece = np.frombuffer(text, np.uint8)[start:end]
        ends = np.flatnonzero(piece == ord("\n"))
        lines = str(piece.data, errors="replace").split("\n")
        if not lines[-1] and (piece[ends - 1] == ord("}")).all():
            yield np.arange(len(ends)) + first_line, pl.Series(lines[:-1], dtype=pl.String)
        else:
            stripped = enumerate((line.strip(_AROUND) for line in lines), first_line)
            if filled := {number: line for number, line in stripped if line}:
                closed = [line if line[-1] == "}" else None for line in filled.values()]
                yield np.array(list(filled)), pl.Series(closed, dtype=pl.String)
        first_line += len(ends)
        start = end


def _parsed(lines: pl.Series, types: list[pl.Struct]) -> list[pl.Series]:
    """The lines' objects, in the first of the `types` that Polars can read them as."""
    for dtype in types:
        with suppress(pl.exceptions.PolarsError):
            # It joins the lines with commas, so two objects on a line would come as two rows.
            if len(objects := lines.str.json_decode(dtype)) == len(lines):
                return [objects]
    if len(lines) > NEAR_LINES:
        starts = range(0, len(lines), NEAR_LINES)
        return [piece for at in starts for piece in _parsed(lines.slice(at, NEAR_LINES), types)]
    mended = [_mended(line, types[-1]) if line else None for line in lines]
    return [pl.Series(mended, dtype=pl.String).str.json_decode(types[-1])]


def _mended(line: str, dtype: pl.Struct) -> str | None:
    try:
        text = json.dumps(_fitted(_decode(line.strip(_AROUND)), dtype), ensure_ascii=False)
    except (ValueError, RecursionError):
        return None
    return text.encode(errors="replace").decode()  # an escape may be no character


def _fitted(value: Any, dtype: Any) -> Any:
    """The value in the shape of `dtype`, with None for what has another shape."""
    if type(dtype) is pl.Struct:
        if not isinstance(value, dict):
            return None
        present = (field for field in dtype.fields if field.name in value)
        return {field.name: _fitted(value[field.name], field.dtype) for field in present}
    if type(dtype) is pl.List:
        return [_fitted(item, dtype.inner) for item in value] if isinstance(value, list) else None
    return json.dumps(value) if isinstance(value, list | dict) else value


def _as_text(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _as_text(field.dtype) for field in dtype.fields})
    return pl.List(pl.String) if isinstance(dtype, pl.List) else pl.String
