"""Raw records in a pandas table, where the commands have a file."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadsentry.detection.detector import Detector
from roadsentry.detection.watch import Watch
from roadsentry.domains import DOMAINS, get_domain
from roadsentry.domains.contracts.domain import Domain
from roadsentry.reading.columns import plain_name

if TYPE_CHECKING:
    import pandas as pd


def score_table(
    detector: Detector, table: "pd.DataFrame", warnings: list[str] | None = None
) -> "pd.DataFrame":
    """A `label` and a `score` for each row, taken as one recording. `warnings` is added to."""
    import pandas as pd

    domain = get_domain(detector.domain)
    records = domain.reader.from_table(_to_polars(table, domain))
    watch = Watch(detector, "the table", alert=None)
    codes, scores = watch.process(watch.judge(records))
    if warnings is not None:
        warnings += watch.finish().warnings
    labels = np.array(detector.labels, object)[codes]
    return pd.DataFrame({"label": labels, "score": scores}, table.index)


def write_table(table: "pd.DataFrame", path: Path) -> None:
    """As CSV, which every domain reads, with the values that `score_table` would see."""
    names = {plain_name(str(name)) for name in table.columns}
    domain = next(
        domain for domain in map(get_domain, DOMAINS) if domain.reader.table_fields <= names
    )
    typed = domain.reader.spell_table(_to_polars(table, domain))
    typed.with_columns(pl.col(pl.Binary).bin.encode("hex")).write_csv(path)


def _to_polars(table: "pd.DataFrame", domain: Domain) -> pl.DataFrame:
    # By place, since names may repeat. Spaces set a repeat apart, and no domain heeds them.
    columns: dict[str, pl.Series] = {}
    for name, column in table.items():
        name = str(name)
        while name in columns:
            name += " "
        columns[name] = _series(name, column, domain)
    return pl.DataFrame(columns)


def _series(name: str, column: "pd.Series", domain: Domain) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        values = column.to_numpy()
        return pl.Series(values, nan_to_null=bool(np.isnan(values).any()))
    try:
        return pl.Series(column)
    except (TypeError, ValueError, OverflowError):  # cells of mixed kinds
        return pl.Series(
            column.map(partial(domain.reader.cell_as_text, name), na_action="ignore").astype("str")
        )
