"""Frames as text, for the writers."""

from pathlib import Path

import polars as pl

from roadsentry.atomic import replacing

_PAIRS = pl.Series([f"{byte:02X}" for byte in range(256)])


def _hex_byte(column: str, place: int) -> pl.Expr:
    """A byte of a number, counted from the lowest."""
    return pl.lit(_PAIRS).gather((pl.col(column) // 256**place % 256).cast(pl.UInt32))


def spell_time() -> pl.Expr:
    return pl.col("time").cast(pl.Decimal(24, 6)).cast(pl.String)


def spell_id(digits: int = 3) -> pl.Expr:
    """An 11-bit id in `digits` hex digits, and a 29-bit id in eight."""
    whole = pl.concat_str(_hex_byte("id", place) for place in (3, 2, 1, 0))
    return pl.when("extended").then(whole).otherwise(whole.str.tail(digits))


def spell_data(separator: str) -> pl.Expr:
    head = [pl.when(pl.col("length") > i).then(_hex_byte("data", 7 - i)) for i in range(8)]
    tail = pl.col("tail").bin.encode("hex").str.to_uppercase()
    tail = tail.str.extract_all("..").list.join(separator)
    return pl.concat_str(*head, tail, separator=separator, ignore_nulls=True)


def write_lines(records: pl.DataFrame, line: pl.Expr, path: Path, note: str = "") -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(f"# {note}\n".encode() * bool(note))
        file.flush()
        records.lazy().select(line).sink_csv(file, include_header=False, quote_style="never")
