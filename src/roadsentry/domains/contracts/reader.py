"""A reader turns a domain's files and tables into records, and records back into text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import polars as pl

from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.writing import as_text


class Reader(ABC):
    formats: ClassVar[Sequence[Format]]  # tried in order
    exclusive_fields: ClassVar[frozenset[str]] = frozenset()  # that no other domain's records have
    # Attacks that only take records away. Their label is on the genuine records of that time.
    silences: ClassVar[Sequence[str]] = ()
    streams_captures: ClassVar[bool] = False  # whether it reads packets that are still arriving
    table_fields: ClassVar[frozenset[str]] = frozenset()  # without these, a table is another's

    @property
    def table_format(self) -> Format:
        """The format that reads any table, once the user has named its columns."""
        return self.formats[-1]

    @abstractmethod
    def from_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """Records from a caller's table in memory, with a `problem` on rows that are unsound."""

    def cell_as_text(self, column: str, value: Any) -> str:
        """A cell of a caller's column that mixes numbers and text, as the reader expects it."""
        return str(value)

    def spell_table(self, table: pl.DataFrame) -> pl.DataFrame:
        """A caller's table, with its values as the domain's CSV files have them."""
        return table

    def compile_readers(self) -> None:
        """Call each compiled loop of its formats once. Most domains have none."""
        return

    def family(self, label: str) -> str:
        """The family of an attack's raw label."""
        return label

    def relabel(self, labels: pl.Series, options: Any) -> pl.Series:
        """A file's labels under the data set's options, as `combine` would leave them."""
        return labels

    def identifiers(self, records: pl.DataFrame) -> dict[str, str]:
        """The columns that are kept only for alerts, each with the name that its file gave it."""
        return {}

    def describe(self, records: pl.DataFrame, recording: Recording) -> dict[str, Any]:
        """What was understood of a recording's first sound records, for a user to check."""
        return {}

    def tally(self, records: pl.DataFrame) -> dict[str, pl.Series]:
        """What `inspect` lists over a whole recording, as the distinct values in these records."""
        return {}

    def preview(self, records: pl.DataFrame) -> pl.DataFrame:
        """Records as a user would spell them."""
        return records.drop("problem")

    def as_clip(self, records: pl.DataFrame) -> tuple[str, bytes, bytes]:
        """A file's suffix, its header and its lines, in a format that the domain reads back."""
        table = self.preview(records).with_columns(as_text(pl.col(pl.String)))
        table = table.drop("label") if not table["label"].count() else table
        return (
            ".csv",
            table.clear().write_csv().encode(),
            table.write_csv(include_header=False).encode(),
        )
