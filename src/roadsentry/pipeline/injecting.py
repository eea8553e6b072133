"""A labelled copy of a clean recording, with attacks added."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.atomic import check_replaceable
from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import DataError
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import INJECTED, NORMAL
from roadsentry.settings import choose


def inject_file(
    path: Path, out: Path, kinds: Sequence[str], seed: int, options: ReadOptions
) -> dict[str, int]:
    """Return how many records of each class the copy has."""
    recording, *others = open_recordings([path], options)
    if others:
        raise DataError(f"{path} holds {len(others) + 1} recordings. Give one at a time.")
    if out.exists() and out.samefile(path):
        raise DataError(f"{out} is the recording itself. Name a new file.")
    check_replaceable(out, INJECTED.encode())
    domain = get_domain(recording.domain)
    known = {kind.casefold(): kind for kind in domain.injections}
    kinds = [choose(known, kind.casefold(), "--attack") for kind in kinds if known]
    records = recording.whole().filter(pl.col("problem").is_null())
    if records.is_empty() or (records["label"] != NORMAL).any():
        raise DataError(f"{path} is empty or has labelled attacks. Give a clean recording.")
    records = records.with_columns(label=pl.lit(NORMAL))
    attacked = domain.inject(records, kinds or domain.injections, np.random.default_rng(seed))
    domain.write(
        attacked, out, f"{INJECTED} {'simulated' if recording.simulated else 'recorded'} traffic"
    )
    return dict(attacked["label"].value_counts(sort=True).iter_rows())
