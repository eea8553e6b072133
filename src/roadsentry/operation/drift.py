"""How far new normal traffic is from the traffic that a detector learned from."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from roadsentry.domains.contracts.profile import Profile
from roadsentry.reading.recordings import NORMAL

BINS = 10
LEAST_ROWS, LEAST_BASELINE_ROWS, MOST_ROWS = 50, 500, 50_000

# Attacks are left out, or else a file would drift by the attacks that it happens to hold.
_ORDINARY = pl.col("label").eq(NORMAL).fill_null(True) & ~pl.col("injected")


@dataclass(frozen=True)
class Baseline:
    """The features of normal records in a detector's own data."""

    profile: Profile
    features: np.ndarray

    @classmethod
    def of(cls, profile: Profile, records: pl.DataFrame) -> "Baseline":
        genuine = records.filter(~pl.col("injected"))
        # A profile fits the records that it learned from better than it will fit any new ones.
        wanted = _ORDINARY & pl.col("part").is_in(["validation", "selection"])
        if genuine.select(wanted.sum()).item() < LEAST_BASELINE_ROWS:
            wanted = _ORDINARY & (pl.col("part") != "test")
        return cls(profile, _features(profile, genuine, wanted))

    def drift(self, records: pl.DataFrame) -> dict[str, float]:
        """Each feature's stability index, highest first. Empty if there are too few records."""
        new = _features(self.profile, records, _ORDINARY)
        if min(len(new), len(self.features)) < LEAST_ROWS:
            return {}
        indexes = {
            name: stability_index(old, now, name in self.profile.categories)
            for name, old, now in zip(self.profile.names, self.features.T, new.T, strict=True)
        }
        return dict(sorted(indexes.items(), key=lambda item: -item[1]))


def stability_index(old: np.ndarray, new: np.ndarray, categorical: bool = False) -> float:
    """The population stability index, less what two samples of one population would score.

    Numbers fall into the old sample's deciles, and missing ones into a bin of their own.
    """
    known = old[np.isfinite(old)]
    if categorical:
        values, sizes = np.unique(known, return_counts=True)
        edges = np.sort(values[np.argsort(-sizes)[:BINS]])
    else:
        edges = np.unique(np.quantile(known, np.arange(1, BINS) / BINS)) if len(known) else known
    counts = np.array([_count(sample, edges) for sample in (old, new)], float)
    counts = counts[:, counts.any(axis=0)] + 0.5  # so that an empty bin has a logarithm
    before, after = counts / counts.sum(axis=1, keepdims=True)
    chance = (len(before) - 1) * (1 / len(old) + 1 / len(new))
    return max(float(((after - before) * np.log(after / before)).sum()) - chance, 0.0)


def _count(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A value on an edge has its own bin, since most of a feature's values may be one number."""
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    missing = 2 * len(edges) + 1
    return np.bincount(np.where(np.isfinite(values), bins, missing), minlength=missing + 1)


def _features(profile: Profile, records: pl.DataFrame, wanted: pl.Expr) -> np.ndarray:
    rows = records.select(wanted).to_series().arg_true().to_numpy()
    keep = np.zeros(len(records), bool)
    keep[np.random.default_rng(0).permutation(rows)[:MOST_ROWS]] = True
    return profile.extract(records, keep)
