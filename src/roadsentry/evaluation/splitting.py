"""Which part of a split each unit is in."""

import numpy as np
import polars as pl

from roadsentry.domains.hashing import split_mix
from roadsentry.settings import Split

# In the order in which a small class reaches them.
PARTS = ("train", "test", "validation", "selection")
PART = pl.Enum(PARTS)


def split_units(records: pl.DataFrame, split: Split, seed: int, with_test: bool) -> pl.Series:
    """The part of each record, by `unit`. Without a test part, its share goes to training."""
    shares = split.model_dump(exclude={"order"})
    wanted = [part for part, name in enumerate(PARTS) if with_test or name != "test"]
    units, unit_of_row = np.unique(records["unit"].to_numpy(), return_inverse=True)
    if split.order == "chronological":
        if not with_test:
            shares["test"] = 0
        shares["train"] = 1 - sum(shares.values())
        order = ["train", "validation", "selection", "test"]
        parts = _cut(_progress(records, unit_of_row), order, shares)
    else:
        positions = hash_positions(units, seed)
        parts = _cut(positions, ["test", "validation", "selection", "train"], shares)
        parts[~np.isin(parts, wanted)] = PARTS.index("train")
        _reach_every_part(records.with_columns(unit=unit_of_row), parts, positions, wanted)
    return pl.Series("part", PARTS, PART).gather(parts[unit_of_row])


def assign_folds(records: pl.DataFrame, folds: int, seed: int) -> np.ndarray:
    """The fold of each record. Units take turns, class by class, by their rarest class."""
    units = (
        records.select("unit", "label", size=pl.len().over("label"))
        .drop_nulls("label")
        .group_by("unit")
        .agg(pl.col("label").sort_by("size", "label").first())
    )
    units = units.with_columns(position=hash_positions(units["unit"].to_numpy(), seed)).sort(
        "label", "position"
    )
    turns = np.arange(len(units)) % folds
    return records["unit"].replace_strict(units["unit"], turns, default=-1).to_numpy()


def hash_positions(units: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 that depends only on the unit and the seed."""
    return (split_mix(units, seed + 1) >> np.uint64(11)) / 2.0**53


def _cut(positions: np.ndarray, order: list[str], shares: dict[str, float]) -> np.ndarray:
    bounds = np.cumsum([shares[name] for name in order[:-1]])
    parts = np.array([PARTS.index(name) for name in order])
    return parts[np.searchsorted(bounds, positions, side="right")]


def _progress(records: pl.DataFrame, unit_of_row: np.ndarray) -> np.ndarray:
    """How far into its recording each unit first appears, from 0 to 1."""
    rank = pl.col("time").fill_null(strategy="forward").fill_null(0).rank("ordinal") - 1
    progress = records.select((rank / pl.len()).over("recording")).to_series().to_numpy()
    first = np.ones(unit_of_row.max() + 1)
    np.minimum.at(first, unit_of_row, progress)
    return first


def _reach_every_part(
    records: pl.DataFrame, parts: np.ndarray, positions: np.ndarray, wanted: list[int]
) -> None:
    """Move units until each class is in every part that it can reach.

    Recordings are taken in turn, so that adding a file moves no earlier unit. The exception is a
    new class in units that earlier files have too, as in an attacked copy of a clean drive.
    """
    members = _classes_of_units(records)
    # How many units each class has in each part, in the recordings so far.
    held = np.zeros((members["label"].to_numpy().max(initial=0) + 1, len(PARTS)), int)
    end = 0
    for count in members["recording"].rle().struct["len"]:
        start, end = end, end + count
        units, labels, sizes, movable = (
            members[name][:end].to_numpy() for name in ("unit", "label", "len", "movable")
        )
        np.add.at(held, (labels[start:], parts[units[start:]]), 1)
        for label in sorted(np.unique(labels[start:]), key=lambda label: held[label].sum()):
            for part in (part for part in wanted if not held[label, part]):
                # A move may empty a part only for the sake of one that matters more.
                needed = (held[labels, parts[units]] == 1) & (parts[units] <= part)
                free = (labels == label) & movable & ~np.isin(units, units[needed])
                rows = start + np.flatnonzero(free[start:])
                if len(rows):
                    has_others = held[label, parts[units[rows]]] > 1
                    best = np.lexsort([positions[units[rows]], sizes[rows], has_others])[-1]
                    unit = units[rows[best]]
                    held[labels[units == unit], parts[unit]] -= 1
                    held[labels[units == unit], part] += 1
                    parts[unit] = part


def _classes_of_units(records: pl.DataFrame) -> pl.DataFrame:
    """A row for each unit and class, with its first recording and its number of records."""
    return (
        records.select(pl.col("recording").rle_id(), "unit", pl.col("label").rank("dense"))
        .drop_nulls("label")
        .group_by("unit", "label")
        .agg(pl.col("recording").min(), pl.len())
        .with_columns(
            movable=(pl.col("recording") == pl.col("recording").min().over("unit"))
            | (pl.col("recording") == pl.col("recording").min().over("label"))
        )
        .sort("recording")
    )
