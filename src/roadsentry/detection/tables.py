"""Raw records in a pandas table, where the commands have a file."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.watch import Watch
from roadsentry.domains import get_domain
from roadsentry.reading.delimited import plain_name

if TYPE_CHECKING:
    import pandas as pd


def score_table(
    detector: Detector, table: "pd.DataFrame", warnings: list[str] | None = None
) -> "pd.DataFrame":
    """A `label` and a `score` for each row, taken as one recording. `warnings` is added to."""
    import pandas as pd

    records = get_domain(detector.domain).from_table(_to_polars(table))
    watch = Watch(detector, "the table", alert=None)
    codes, scores = watch.judge(records)
    if warnings is not None:
        warnings += watch.finish().warnings
    labels = np.array(detector.labels, object)[codes]
    return pd.DataFrame({"label": labels, "score": scores}, table.index)


def write_table(table: "pd.DataFrame", path: Path) -> None:
    """As CSV, which every domain reads, with the values that `score_table` would see."""
    typed = _to_polars(table)
    columns = {plain_name(column.name): column for column in typed}
    if "id" in columns and "data" in columns and not columns["data"].dtype.is_numeric():
        # A log spells a frame's id in hex, and its time in seconds.
        if (ids := columns["id"]).dtype.is_numeric():
            spelt = {n: f"0x{int(n):X}" for n in ids.drop_nulls().unique()}
            typed = typed.with_columns(ids.replace_strict(spelt, return_dtype=pl.String))
        typed = typed.with_columns(pl.col(pl.Datetime).dt.epoch("us") / 1e6)
    typed.with_columns(pl.col(pl.Binary).bin.encode("hex")).write_csv(path)


def _to_polars(table: "pd.DataFrame") -> pl.DataFrame:
    # By place, since names may repeat. Spaces set a repeat apart, and no domain heeds them.
    columns: dict[str, pl.Series] = {}
    for name, column in table.items():
        name = str(name)
        while name in columns:
            name += " "
        columns[name] = _series(column)
    return pl.DataFrame(columns)


def _series(column: "pd.Series") -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        values = column.to_numpy()
        return pl.Series(values, nan_to_null=bool(np.isnan(values).any()))
    try:
        return pl.Series(column)
    except (TypeError, ValueError, OverflowError):  # cells of mixed kinds
        return pl.Series(column.astype("str"))
