"""Frames from logs and tables, and back."""

from numbers import Real
from typing import Any

import polars as pl

from roadsentry.domains.can.frame_arrays import has_times
from roadsentry.domains.can.reader import frames
from roadsentry.domains.can.reader.formats import FORMATS, compile_readers
from roadsentry.domains.can.reader.writing import spell_candump, spell_data, spell_id
from roadsentry.domains.contracts.reader import Reader
from roadsentry.reading.columns import plain_name
from roadsentry.reading.recordings import Format


class CanReader(Reader):
    formats = FORMATS
    exclusive_fields = frozenset({"id", "data", "length", "bus"})
    silences = ("suspension",)
    table_fields = frozenset({"id", "data"})

    @property
    def table_format(self) -> Format:
        return next(format for format in self.formats if format.name == "can-csv")

    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        return frames.from_table(table)

    def cell_as_text(self, column: str, value: Any) -> str:
        is_id = plain_name(column) == "id" and isinstance(value, Real) and value % 1 == 0
        return f"0x{int(value):X}" if is_id else str(value)

    def spell_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """A log spells a frame's id in hex, and its time in seconds."""
        columns = {plain_name(column.name): column for column in table}
        if columns["data"].dtype.is_numeric():
            return table
        ids = columns["id"]
        if ids.dtype.is_numeric():
            spelt = {id: self.cell_as_text("id", id) for id in ids.drop_nulls().unique()}
            table = table.with_columns(ids.replace_strict(spelt, return_dtype=pl.String))
        return table.with_columns(pl.col(pl.Datetime).dt.epoch("us") / 1e6)

    def compile_readers(self) -> None:
        compile_readers()

    def tally(self, records: pl.DataFrame) -> dict[str, pl.Series]:
        distinct = records.select("id", "extended").unique()
        ids = distinct.select("0x" + spell_id()).to_series()
        return {"ids": ids, "buses": records["bus"].unique().cast(pl.String)}

    def preview(self, records: pl.DataFrame) -> pl.DataFrame:
        data = pl.when("remote").then(pl.lit("R")).otherwise(spell_data(" "))
        return records.select("line", "time", "bus", id="0x" + spell_id(), data=data, label="label")

    def as_clip(self, records: pl.DataFrame) -> tuple[str, bytes, bytes]:
        if not has_times(records):
            return super().as_clip(records)
        lines = records.with_columns(pl.col("time").forward_fill()).select(spell_candump())
        return ".log", b"", lines.write_csv(include_header=False, quote_style="never").encode()
