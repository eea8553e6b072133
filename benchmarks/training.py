"""From files to a cross-validated model: `roadsentry train --recipe` against a plain script.

Ours includes laying out a workspace, validation, DVC, Prefect, MLflow and the report.
"""

import shutil
import sys

import polars as pl

from benchmarks.inputs import POOL, champion_of, train
from benchmarks.measure import WORK, header, real, row, run
from roadsentry.domains.flow.columns import feature_columns
from roadsentry.pipeline.training import load_data

if __name__ == "__main__":
    records = load_data([real(POOL)], split={"test": 0.2})[1].records
    files = WORK / "pool-train.csv", WORK / "pool-test.csv"
    WORK.mkdir(parents=True, exist_ok=True)
    for path, side in zip(files, (pl.col("part") != "test", pl.col("part") == "test"), strict=True):
        records.filter(side).select(*feature_columns(records), "label").write_csv(path)
    header(
        "Recipe", "Ours (CPU)", "Plain script (CPU)", "Faster by", "Our macro F1", "The script's"
    )
    for recipe in sys.argv[1:] or ["cascade", "dfsenet", "fscb"]:
        shutil.rmtree(WORK / "workspaces" / f"only-{recipe}", ignore_errors=True)
        _, ours = train(f"only-{recipe}", files[0], "--test", files[1], "--recipe", recipe)
        plain = run(sys.executable, "-m", "benchmarks.peers.plain", recipe, *files)
        times = (
            f"{took['seconds']:.0f} s ({took['cpu_seconds']:.0f} s)"
            for took in (ours, plain._asdict())
        )
        scores = f"{champion_of(ours)['macro_f1']:.3f}", f"{float(plain.output):.3f}"
        row(recipe, *times, f"{plain.seconds / ours['seconds']:.1f} times", *scores)
