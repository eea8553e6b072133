"""Rows with equal features are one unit, and most of their copies are spare."""

from hashlib import blake2b

import numpy as np
import polars as pl

from roadsentry.domains.flow.columns import feature_columns, translate
from roadsentry.domains.flow.records import category


def units(records: pl.DataFrame) -> np.ndarray:
    """A sum of one hash for each cell, so the columns' order does not matter.

    Polars' own hashes change between its versions, and units must outlast an upgrade.
    """
    total = np.zeros(len(records), np.uint64)
    for name in feature_columns(records):
        column = records[name]
        if column.dtype == pl.String:
            cells = translate(column, lambda text: _digest(category(text)), pl.Int64).to_numpy()
        else:
            # Adding zero turns -0.0 into 0.0; NaN has many bit patterns, and infinity one.
            numbers = column.cast(pl.Float32).to_numpy() + np.float32(0)
            numbers[~np.isfinite(numbers)] = np.inf
            cells = numbers.view(np.uint32).astype(np.int64)
        total += _mix((cells ^ _digest(name)).view(np.uint64))
    return total


def spare(records: pl.DataFrame) -> np.ndarray:
    """Score each flow once. Learn from copies 1, 2, 4, 8..., so that a common flow weighs more."""
    copy = pl.int_range(1, pl.len() + 1).over("unit", "label", "part")
    copies = records.select("unit", "label", "part").select(copy).to_series().to_numpy()
    in_train = (records["part"] == "train").to_numpy()
    return np.where(in_train, copies & (copies - 1) != 0, copies > 1)


def _digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def _mix(bits: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64 (Steele, Lea and Flood, 2014), in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits
