"""Features of clean time, each from a profile that did not learn from it."""

import numpy as np
import polars as pl

from roadsentry.domains.contracts.profile import HeldOut, Profile
from roadsentry.domains.datasets import recordings_of

FOLDS = 4  # the stretches of clean time that a profile holds out in turn
CONTEXT_RECORDS = 10_000  # before those that are wanted; some seconds of a busy bus


def extract_held_out(
    profile: Profile, held_out: HeldOut, records: pl.DataFrame, keep: np.ndarray
) -> np.ndarray:
    """As `extract`, but a unit that was held out gets its features from the profile without it."""
    features = np.empty((keep.sum(), len(profile.names)), np.float32)
    left = keep.copy()
    places = np.cumsum(keep) - 1
    recordings = list(recordings_of(records))
    for fold_profile, clean in [*held_out, (profile, records)]:
        rows = left & records["unit"].is_in(clean["unit"].unique().implode()).to_numpy()
        for start, recording in recordings:
            wanted = start + np.flatnonzero(rows[start : start + len(recording)])
            if len(wanted):
                span = slice(max(wanted[0] - CONTEXT_RECORDS, start), wanted[-1] + 1)
                features[places[wanted]] = fold_profile.extract(records[span], rows[span])
        left &= ~rows
    return features
