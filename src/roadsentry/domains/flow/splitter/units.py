"""Rows with equal features are one unit, and most of their copies only give context."""

import numpy as np
import polars as pl

from roadsentry.domains.datasets import recordings_of
from roadsentry.domains.flow.columns import feature_columns
from roadsentry.domains.flow.profiles.history import has_history
from roadsentry.domains.flow.reader.records import category
from roadsentry.domains.hashing import digest, mix, split_mix
from roadsentry.reading.columns import translate

# Short, so that a capture of a few minutes has enough of them for each part.
BLOCK_SECONDS, LEAST_BLOCKS = 10, 10


def units(records: pl.DataFrame) -> np.ndarray:
    """A sum of one hash for each cell, so the columns' order does not matter."""
    total = np.zeros(len(records), np.uint64)
    for name in feature_columns(records):
        column = records[name]
        if column.dtype == pl.String:
            cells = translate(column, lambda text: digest(category(text)), pl.Int64).to_numpy()
        else:
            # Adding zero turns -0.0 into 0.0; NaN has many bit patterns, and infinity one.
            numbers = column.cast(pl.Float32).to_numpy() + np.float32(0)
            numbers[~np.isfinite(numbers)] = np.inf
            cells = numbers.view(np.uint32).astype(np.int64)
        total += mix((cells ^ digest(name)).view(np.uint64))
    return total


def blocks(records: pl.DataFrame) -> np.ndarray:
    """Each flow's block of time, or 0 throughout a recording that cannot be split so."""
    hashes = []
    for _, recording in recordings_of(records):
        numbers = (recording["time"].fill_null(0) // BLOCK_SECONDS).cast(pl.Int64)
        if has_history(recording) and numbers.n_unique() >= LEAST_BLOCKS:
            hashes.append(split_mix(numbers.to_numpy()))
        else:
            hashes.append(np.zeros(len(recording), np.uint64))
    return np.concatenate(hashes)


def context_only(records: pl.DataFrame) -> np.ndarray:
    """Score each flow once. Learn from copies 1, 2, 4, 8..., so that a common flow weighs more."""
    copy = pl.int_range(1, pl.len() + 1).over("unit", "label", "part")
    copies = records.select("unit", "label", "part").select(copy).to_series().to_numpy()
    in_train = (records["part"] == "train").to_numpy()
    is_power_of_two = copies & (copies - 1) == 0
    return np.where(in_train, ~is_power_of_two, copies > 1)
