"""Detection on a pandas table in memory."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.watch import Watch
from roadsentry.domains import get_domain

if TYPE_CHECKING:
    import pandas as pd


def score_table(detector: Detector, table: "pd.DataFrame") -> "pd.DataFrame":
    """A `label` and a `score` for each row of raw records, taken as one recording."""
    import pandas as pd

    # By place, since names may repeat. Spaces set a repeat apart, and no domain heeds them.
    columns: dict[str, pl.Series] = {}
    for name, column in table.items():
        name = str(name)
        while name in columns:
            name += " "
        columns[name] = _series(column)
    records = get_domain(detector.domain).from_table(pl.DataFrame(columns))
    codes, scores = Watch(detector, "the table", alert=None).judge(records)
    labels = np.array(detector.labels, object)[codes]
    return pd.DataFrame({"label": labels, "score": scores}, table.index)


def _series(column: "pd.Series") -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        values = column.to_numpy()
        return pl.Series(values, nan_to_null=bool(np.isnan(values).any()))
    try:
        return pl.Series(column)
    except (TypeError, ValueError, OverflowError):  # cells of mixed kinds
        return pl.Series(column.astype("str"))
