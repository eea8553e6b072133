"""Frames as text: a candump log, a table, or Car-Hacking's rows."""

from pathlib import Path

import polars as pl

from roadsentry.atomic import replacing
from roadsentry.domains.can.reader.fields import NO_BUS
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL
from roadsentry.reading.writing import write_table

_PAIRS = pl.Series([f"{byte:02X}" for byte in range(256)])


def write(records: pl.DataFrame | pl.LazyFrame, path: Path, note: str = "") -> None:
    """Write labelled frames: a candump log if the name ends in .log, and otherwise a CSV table."""
    if path.suffix.lower() == ".log":
        _write_candump(records.lazy(), path, note)
    else:
        _write_csv(records.lazy(), path, note)


def write_car_hacking(records: pl.DataFrame, path: Path) -> None:
    """The layout has no place for buses or remote frames, and `path` must name the class."""
    data = pl.when(pl.col("length") > 0).then(spell_data(",").str.to_lowercase())
    flag = pl.when(pl.col("label") != NORMAL).then(pl.lit("T")).otherwise(pl.lit("R"))
    fields = [_spell_time(), spell_id(4).str.to_lowercase(), pl.col("length"), data, flag]
    _write_lines(records.lazy(), pl.concat_str(fields, separator=",", ignore_nulls=True), path)


def _write_candump(records: pl.LazyFrame, path: Path, note: str) -> None:
    if records.select(pl.col("time").null_count()).collect().item():
        raise DataError(
            f"{path} cannot be a candump log, since the frames have no times. End its name in .csv."
        )
    line = pl.concat_str(spell_candump(), "label", separator=" ", ignore_nulls=True)
    _write_lines(records, line, path, note)


def spell_candump() -> pl.Expr:
    bus = pl.col("bus").cast(pl.String).str.replace_all(r"\s", "_").replace("", NO_BUS)
    hashes = pl.when(pl.col("length") > 8).then(pl.lit("##0")).otherwise(pl.lit("#"))
    data = pl.when("remote").then(pl.lit("R")).otherwise(spell_data(""))
    return pl.format("({}) {} {}{}{}", _spell_time(), bus, spell_id(), hashes, data)


def _write_csv(records: pl.LazyFrame, path: Path, note: str) -> None:
    # The prefix and the spaces keep spreadsheets from taking hex for numbers.
    table = records.select(
        time=_spell_time(),
        id="0x" + spell_id(),
        data=pl.when("remote").then(pl.lit("R")).otherwise(spell_data(" ")).replace("", None),
        bus=pl.col("bus").cast(pl.String).replace("", None),
        label="label",
    )
    write_table(table, path, note)


def _hex_byte(column: str, place: int) -> pl.Expr:
    """A byte of a number, counted from the lowest."""
    return pl.lit(_PAIRS).gather((pl.col(column) // 256**place % 256).cast(pl.UInt32))


def _spell_time() -> pl.Expr:
    return pl.col("time").cast(pl.Decimal(24, 6)).cast(pl.String)


def spell_id(digits: int = 3) -> pl.Expr:
    """An 11-bit id in `digits` hex digits, and a 29-bit id in eight."""
    whole = pl.concat_str(_hex_byte("id", place) for place in (3, 2, 1, 0))
    return pl.when("extended").then(whole).otherwise(whole.str.tail(digits))


def spell_data(separator: str) -> pl.Expr:
    head = [pl.when(pl.col("length") > at).then(_hex_byte("data", 7 - at)) for at in range(8)]
    tail = pl.col("tail").bin.encode("hex").str.to_uppercase()
    tail = tail.str.extract_all("..").list.join(separator)
    return pl.concat_str(*head, tail, separator=separator, ignore_nulls=True)


def _write_lines(records: pl.LazyFrame, line: pl.Expr, path: Path, note: str = "") -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        if note:
            file.write(f"# {note}\n".encode())
            file.flush()
        records.select(line).sink_csv(file, include_header=False, quote_style="never")
