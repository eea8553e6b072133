"""Tables as CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl

from roadsentry.atomic import replacing

# A spreadsheet would run a cell that starts so. A negative number is no formula.
_FORMULA = r"^([=+@\t\r]|-\D|-.*[^\d.])"


def as_text(cells: pl.Expr) -> pl.Expr:
    return cells.str.replace(_FORMULA, "'$1")


def write_table(table: pl.LazyFrame, path: Path, note: str = "") -> None:
    """A `note` goes into the first row of a column of its own, which any CSV reader takes."""
    table = table.with_columns(as_text(pl.col(pl.String)))
    if note:
        table = table.with_columns(note=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(note)))
    with replacing(path) as draft:
        table.sink_csv(draft, compression="gzip" if path.suffix == ".gz" else "uncompressed")
