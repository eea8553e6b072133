"""Detection on a pandas table in memory."""

from typing import TYPE_CHECKING

import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.watch import Watch
from roadsentry.domains import get_domain

if TYPE_CHECKING:
    import pandas as pd


def score_table(detector: Detector, table: "pd.DataFrame") -> "pd.DataFrame":
    """A `label` and a `score` for each row of raw records, taken as one recording."""
    mixed = table.select_dtypes("object", exclude="str").columns
    columns = pl.from_pandas(table.astype(dict.fromkeys(mixed, "str")))
    watch = Watch(detector, "the table", alert=lambda incident: None)
    verdicts = watch.feed(get_domain(detector.domain).from_table(columns))
    return (
        verdicts.select(pl.col("label").cast(pl.String), "score").to_pandas().set_axis(table.index)
    )
