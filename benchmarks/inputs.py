"""Large inputs and trained champions, made once and kept."""

import json
from pathlib import Path

import polars as pl

from benchmarks.measure import ROADSENTRY, WORK, real, run
from roadsentry.atomic import replacing
from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.can.reader.writing import write_car_hacking

POOL = "flow/cicids2017/pool.csv.gz"
TON_IOT = "flow/ton-iot/train_test_network.csv.gz"
SPARK = "can/survival-spark/fuzzy.csv"


def simulated(domain: str, scale: float, seed: int = 0) -> Path:
    folder = WORK / f"{domain}-{scale:g}-{seed}"
    if not folder.exists():
        with replacing(folder) as draft:
            draft.mkdir()
            get_domain(domain).simulate(draft, seed, scale)
    return folder


def repeated_pool(times: int) -> Path:
    """The CICIDS2017 pool, each copy's flows a microsecond longer so that rows are distinct."""
    path = WORK / f"flows-{times}.csv"
    if not path.exists():
        table = pl.read_csv(real(POOL), has_header=False, infer_schema=False, encoding="utf8-lossy")
        duration = pl.nth(1).cast(pl.Float64).cast(pl.Int64)
        with replacing(path) as draft, draft.open("wb") as file:
            table[:1].write_csv(file, include_header=False)
            for copy in range(times):
                table[1:].with_columns(duration + copy).write_csv(file, include_header=False)
    return path


def looped_spark(times: int) -> Path:
    """The Spark's recording, played again and again on one clock, in Car-Hacking's format."""
    path = WORK / f"spark-{times}.csv"
    if not path.exists():
        (recording,) = open_recordings([real(SPARK)])
        records, time = recording.whole(), pl.col("time")
        seconds = records["time"][-1] - records["time"][0] + 0.001
        turns = (records.with_columns(time + turn * seconds) for turn in range(times))
        with replacing(path) as draft:
            write_car_hacking(pl.concat(turns), draft)
    return path


def train(name: str, *arguments: object) -> tuple[Path, dict]:
    """The workspace that `roadsentry train` makes, and its time, memory and comparison."""
    workspace = WORK / "workspaces" / name
    record = workspace / "reports" / "benchmark.json"
    if not record.exists():
        done = run(ROADSENTRY, "train", *arguments, "--name", name, "--json", cwd=workspace)
        record.write_text(json.dumps({**done._asdict(), "output": json.loads(done.output)}))
    return workspace, json.loads(record.read_text())


def champion_of(trained: dict) -> dict:
    return next(row for row in trained["output"] if "champion" in row["aliases"])
