"""One JSON object on each line. Polars would give up a whole block for one torn line."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from roadsentry.reading.sources import Block

NOT_JSON = "the line is not one whole JSON object"
# Numbers stay text, for `read_numbers`.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def objects(block: Block) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each line that is not blank, with its number, as an object or else None."""
    for number, line in enumerate(block.text.decode(errors="replace").split("\n"), block[0]):
        if line := line.strip(", \t\r\ufeff"):
            try:
                found = _decode(line)
            except (ValueError, RecursionError):
                found = None
            yield number, found if isinstance(found, dict) else None


def as_table(
    rows: list[tuple[int, list[Any] | None]], names: Sequence[str], problem: str = NOT_JSON
) -> pl.DataFrame:
    """Lines' values as columns of text, then `line`, and the `problem` of those that have none."""
    blank = [None] * len(names)
    cells = list(zip(*(values or blank for _, values in rows), strict=True)) or [()] * len(names)
    return pl.DataFrame(
        [
            *map(_texts, names, cells),
            pl.Series("line", [line for line, _ in rows], pl.Int64),
            pl.Series("problem", [None if values else problem for _, values in rows], pl.String),
        ]
    )


def _texts(name: str, values: Sequence[Any]) -> pl.Series:
    try:
        return pl.Series(name, values, pl.String)
    except (TypeError, ValueError):  # a list, a truth value, or an escape that is no character
        texts = [v if v is None else str(v).encode(errors="replace").decode() for v in values]
        return pl.Series(name, texts, pl.String)
