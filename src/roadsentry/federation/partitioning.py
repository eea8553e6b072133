"""One data set, partitioned among a coordinator and sites that differ in size and in attacks."""

from dataclasses import replace

import numpy as np
import polars as pl

from roadsentry.errors import DataError
from roadsentry.evaluation.splitting import PART, hash_positions
from roadsentry.pipeline.dataset import DataSet, usable
from roadsentry.reading.recordings import NORMAL

# The coordinator gets about this many records to learn scales from, and as many for the threshold.
COORDINATOR_ROWS = 2000
MOST_OF_PART = {"train": 0.1, "validation": 1.0}
LARGEST_TO_SMALLEST = 8


def set_aside(data: DataSet, seed: int) -> tuple[DataSet, np.ndarray]:
    """The coordinator's data set, and which of the records go to the sites.

    The coordinator gets whole units, and the same share of each class. In its data set, the other
    training and validation records only give context.
    """
    records = data.records.with_columns(
        draw=hash_positions(data.records["unit"].to_numpy(), seed + 1)
    )
    given_up = pl.lit(False)
    for part, most in MOST_OF_PART.items():
        rows = records.select("unit", "label", "draw").filter(records.select(usable(part))["part"])
        units = pl.col("unit").n_unique()
        share = min(COORDINATOR_ROWS / len(rows), most)
        drawn = pl.col("draw").rank("dense") <= (units * share).ceil()
        # A class's only unit goes to the sites, unless the coordinator needs it to have attacks.
        of_class = (drawn & (units > 1)).over("label")
        kept = rows.filter(of_class | drawn.over(pl.col("label") == NORMAL))["unit"]
        given_up |= (pl.col("part") == part) & ~pl.col("unit").is_in(kept.implode())
    at_coordinator = data.records.with_columns(
        part=pl.when(given_up).then(pl.lit("selection", PART)).otherwise("part"),
        context_only=pl.col("context_only") | given_up,
    )
    at_sites = data.records.select(given_up & usable("train")).to_series().to_numpy()
    return replace(data, records=at_coordinator), at_sites


def partition(labels: np.ndarray, sites: int, rng: np.random.Generator) -> np.ndarray:
    """The site of each record. A site gets normal traffic, and half of the attack classes."""
    attacks = rng.permutation(np.unique(labels[labels > 0]))
    sizes = np.geomspace(1, LARGEST_TO_SMALLEST, sites)
    holds = np.zeros((sites, labels.max(initial=0) + 1), bool)
    holds[:, 0] = True
    for site in range(sites):
        # Some are assigned in turn first, so that every attack is somewhere.
        liked = dict.fromkeys([*attacks[site::sites], *rng.permutation(attacks)])
        holds[site, list(liked)[: (len(attacks) + 1) // 2]] = True
    homes = np.zeros(len(labels), int)
    for label in np.unique(labels):
        shares = sizes * holds[:, label]
        homes[labels == label] = rng.choice(sites, (labels == label).sum(), p=shares / shares.sum())
    if not len(attacks) or len(np.unique(homes)) < sites:
        raise DataError(
            f"Beside the coordinator's share there are {len(labels):,} training records, "
            f"{np.count_nonzero(labels):,} of them attacks: too few for {sites} sites. "
            "Give more data, or fewer --sites."
        )
    return homes
