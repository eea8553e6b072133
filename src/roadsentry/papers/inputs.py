"""The inputs that the papers give their models, as a table with a row for each record."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from roadsentry.domains.can.raw import RawProfile
from roadsentry.domains.flow.columns import ASIDE, feature_columns
from roadsentry.domains.v2x.beacons import CLAIMS
from roadsentry.domains.v2x.profiles import WINDOW
from roadsentry.papers.design import Leak

# The identifiers among the FSCB paper's fifteen features of ToN-IoT, beside the time.
FLOW_IDENTIFIERS = ("src_ip", "src_port", "dst_ip")


def identifiers(records: pl.DataFrame, domain: str) -> dict[str, pl.Expr]:
    """Those that the records have. Each is a number, and the time starts at 0 to fit a float32."""
    found = {}
    if records["time"].count():
        found["timestamp"] = pl.col("time") - pl.col("time").min()
    if domain == "v2x":
        found["pseudonym"] = pl.col("pseudonym").cast(pl.Float64, strict=False)
    for name in FLOW_IDENTIFIERS:
        if ASIDE + name in records.columns:
            column = pl.col(ASIDE + name)
            found[name] = column.cast(pl.Float64, strict=False).fill_null(column.rank("dense"))
    return found


def paper_inputs(records: pl.DataFrame, domain: str, leaks: Collection[Leak]) -> pl.DataFrame:
    """The inputs and the `label`, which is null where the paper makes no row of a record."""
    leaked = identifiers(records, domain) if Leak.IDENTIFIERS in leaks else {}
    return _TABLES[domain](records, leaked, leaks)


def _frames(records: pl.DataFrame, leaked: dict[str, pl.Expr], _: Collection[Leak]) -> pl.DataFrame:
    profile = RawProfile()
    raw = pl.from_numpy(profile.extract(records, np.ones(len(records), bool)), profile.names)
    return raw.hstack(records.select("label", pl.col("length").cast(pl.Float32), **leaked))


def _flows(records: pl.DataFrame, leaked: dict[str, pl.Expr], _: Collection[Leak]) -> pl.DataFrame:
    return records.select("label", *feature_columns(records), **leaked)


def _windows(
    records: pl.DataFrame, leaked: dict[str, pl.Expr], leaks: Collection[Leak]
) -> pl.DataFrame:
    """Every tenth beacon of a vehicle ends a window. A receiver can only follow its pseudonym."""
    track = "recording", "sender" if Leak.TRUE_SENDERS in leaks else "pseudonym"
    changes = {
        "gap": pl.col("time").diff().over(track),
        "changed": (pl.col("pseudonym") != pl.col("pseudonym").shift()).over(track),
    }
    fields = {name: pl.col(name) for name in CLAIMS} | changes | leaked
    steps = records.select(*track, **{f"_{name}": field for name, field in fields.items()})
    # Columns are read in the order of their names, which is therefore step by step.
    windows = steps.select(
        pl.col(f"_{name}")
        .cast(pl.Float32)
        .shift(WINDOW - 1 - step)
        .over(track)
        .fill_null(0)
        .alias(f"{step} {name}")
        for step in range(WINDOW)
        for name in fields
    )
    ends = pl.int_range(1, pl.len() + 1).over("recording", "sender") % WINDOW == 0
    return windows.hstack(records.select(pl.when(ends).then("label")))


_TABLES: dict[str, Callable[..., pl.DataFrame]] = {"can": _frames, "flow": _flows, "v2x": _windows}
