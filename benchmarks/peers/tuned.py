"""The tuned script: Polars, then a 100-tree forest on raw fields, on every core.

python -m benchmarks.peers.tuned DOMAIN RUNTIME MODEL OUT FILE...
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.peers.runtimes import load

BYTES = [f"byte{i}" for i in range(8)]
VECTORS = [vector + axis for vector in ("pos", "spd", "acl", "hed") for axis in "xy"]


def frames(path: str) -> tuple[pl.LazyFrame, pl.Expr]:
    schema = {"time": pl.Float64, "id": pl.String, "dlc": pl.UInt8}
    schema |= dict.fromkeys([*BYTES, "flag"], pl.String)
    table = pl.scan_csv(path, has_header=False, schema=schema, missing_columns="insert")
    attack = pl.any_horizontal(pl.col(*BYTES, "flag") == "T").fill_null(False)
    numbers = pl.col("id", *BYTES).str.to_integer(base=16, strict=False)
    return table.select(numbers, label=attack), pl.exclude("label")


def flows(path: str) -> tuple[pl.LazyFrame, pl.Expr]:
    schema = {f"x{i}": pl.Float32 for i in range(78)} | {"label": pl.String}
    table = pl.scan_csv(path, has_header=False, skip_rows=1, schema=schema, encoding="utf8-lossy")
    numbers = pl.exclude("label")
    return table, pl.when(numbers.is_finite()).then(numbers)


def beacons(path: str) -> tuple[pl.LazyFrame, pl.Expr]:
    table = pl.scan_csv(path, schema_overrides=dict.fromkeys(VECTORS, pl.Float32))
    return table.rename({"class": "label"}), pl.col(VECTORS)


READERS = {"can": frames, "flow": flows, "v2x": beacons}


def read(domain: str, path: str) -> np.ndarray:
    table, numbers = READERS[domain](path)
    return table.select(numbers.fill_null(0).cast(pl.Float32)).collect().to_numpy(order="c")


if __name__ == "__main__":
    domain, runtime, model, out, *paths = sys.argv[1:]
    predict = load(runtime, Path(model), os.cpu_count() or 1)
    with Path(out).open("wb") as file:
        for path in paths:
            probabilities = predict(read(domain, path))
            verdicts = {"label": probabilities.argmax(axis=1), "score": 1 - probabilities[:, 0]}
            pl.DataFrame(verdicts).with_row_index("record").write_csv(file, float_precision=6)
