"""What users wait for, beside an earlier version of the source.

mkdir ../earlier && git archive 4f32ade | tar -x -C ../earlier
python -m benchmarks.waiting ../earlier/src [CHECK...]
"""

import argparse
import gzip
import shutil
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.formats import COMMAND
from benchmarks.inputs import POOL
from benchmarks.measure import ROOT, WORK, Run, header, real, row, run, run_chosen
from roadsentry.domains import get_domain, open_recordings

KEPT = ROOT / "tests/kept/format-1/can/boosted"  # which both versions run
LEAF = "can/drives/leaf/train"


def command(source: Path, folder: str, *words: object) -> Run:
    line = "env", f"PYTHONPATH={source}", sys.executable, "-c", COMMAND, *words
    return run(*line, cwd=WORK / "waiting" / folder / source.parent.name)


def compare(title: str, baseline: Path, folder: str, *words: object) -> list[Run]:
    runs = [command(source, folder, *words) for source in (baseline.resolve(), ROOT / "src")]
    cells = (f"{r.seconds:.1f} s, {r.cpu_seconds:.1f} of CPU, {r.megabytes:,.0f} MB" for r in runs)
    row(title, *cells, f"{runs[0].seconds / runs[1].seconds:.1f}")
    return runs


def start(folder: str) -> None:
    shutil.rmtree(WORK / "waiting" / folder, ignore_errors=True)
    (WORK / "waiting").mkdir(parents=True, exist_ok=True)
    header("Work", "Earlier", "Now", "Times as fast")


def samples(arguments: argparse.Namespace) -> None:
    start("samples")
    for source in arguments.baseline.resolve(), ROOT / "src":
        command(source, "samples", "init")
    compare("`run` on the samples", arguments.baseline, "samples", "run")


def clean(arguments: argparse.Namespace) -> None:
    start("clean")
    words = "train", real(LEAF), "--name", "leaf", "--clean"
    compare("`train --clean` on the Leaf", arguments.baseline, "clean", *words)


def small(arguments: argparse.Namespace) -> None:
    start("small")
    with gzip.open(real(POOL)) as pool:
        (table := WORK / "waiting" / "flows.csv").write_bytes(b"".join(islice(pool, 5001)))
    words = "train", table, "--name", "net", "--recipe", "boosted"
    compare("`train --recipe boosted` on 5,000 rows", arguments.baseline, "small", *words)
    compare("The same again", arguments.baseline, "small", *words)


def incidents(arguments: argparse.Namespace) -> None:
    start("incidents")
    times = (100 * np.arange(20_000)[:, None] + np.arange(10) / 2000).ravel()
    lines = (f"({time:.6f}) can0 000#0000000000000000\n" for time in times)
    (log := WORK / "waiting" / "bursts.log").write_text("".join(lines))
    title = "`detect` on 200,000 frames, with an incident in every ten"
    compare(title, arguments.baseline, "incidents", "detect", KEPT, log)


def memory(arguments: argparse.Namespace) -> None:
    """The Leaf's drives, again and again. The earlier version gets only the smaller file."""
    start("memory")
    drive = pl.concat(own.whole() for own in open_recordings([real(LEAF)]))
    drive = drive.with_columns(time=pl.col("time").diff().clip(0, 0.01).fill_null(0).cum_sum())
    seconds, (small, large) = drive["time"][-1], (WORK / "waiting" / n for n in ("a.log", "b.log"))
    for path, copies in (small, 8), (large, 80):
        later = (pl.col("time") + seconds * copy for copy in range(copies))
        get_domain("can").injector.write(pl.concat(map(drive.lazy().with_columns, later)), path)
    frames = f"{8 * len(drive) / 1e6:.1f} million frames"
    compare(f"`inject` on {frames}", arguments.baseline, "memory", "inject", small, "out.log")
    model = WORK / "waiting" / "clean" / arguments.baseline.resolve().parent.name
    model = next(model.glob("models/leaf/boosted/bundle"), KEPT)
    compare(f"`evaluate` on {frames}", arguments.baseline, "memory", "evaluate", model, "out.log")
    for words in ("inject", large, "out.log"), ("evaluate", model, "out.log"):
        done = command(ROOT / "src", "memory", *words)
        row(
            f"`{words[0]}` on ten times that",
            "",
            f"{done.seconds:.1f} s, {done.megabytes:,.0f} MB",
            "",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the src folder of an earlier version")
    run_chosen(parser, samples, clean, small, incidents, memory)
