"""`roadsentry detect` against two scripts, as whole processes that write every verdict."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import roadsentry
from benchmarks.inputs import (
    POOL,
    champion_of,
    looped_spark,
    repeated_pool,
    simulated,
    train,
)
from benchmarks.measure import ROADSENTRY, WORK, Run, fastest, header, real, row, run
from benchmarks.peers import tuned
from benchmarks.peers.runtimes import RUNTIMES, prepare

OUT = WORK / "verdicts.csv"
# Past this, the C code that TL2cgen writes takes gcc over five minutes and several gigabytes.
MOST_COMPILED_NODES = 250_000


class Case(NamedTuple):
    """The files to learn from, and a large and a tenfold smaller input."""

    domain: str
    learn_from: Path
    large: Path
    small: Path


# By the name of the workspace.
CASES: dict[str, Callable[[], Case]] = {
    "can": lambda: Case(
        "can", simulated("can", 3), simulated("can", 125, 1), simulated("can", 12, 1)
    ),
    "spark": lambda: Case("can", looped_spark(1), looped_spark(122), looped_spark(12)),
    "cicids2017": lambda: Case("flow", real(POOL), repeated_pool(56), repeated_pool(6)),
    "v2x": lambda: Case(
        "v2x", simulated("v2x", 1), simulated("v2x", 143, 1), simulated("v2x", 14, 1)
    ),
}


def compare(name: str) -> None:
    domain, learn_from, large, small = CASES[name]()
    workspace, trained = train(name, learn_from)
    detect = partial(best_of, ROADSENTRY, "detect", name, cwd=workspace)
    us = f"Roadsentry, {champion_of(trained)['recipe']}"
    show(name, us, detect(small, "--verdicts", OUT))
    ours = detect(large, "--verdicts", OUT)
    show(name, us, ours)
    bare = detect(large)
    show(name, f"{us}, without verdicts", bare)
    runtime, stem = fastest_forest(name, domain, _files(learn_from))
    script = sys.executable, "-m", "benchmarks.peers.tuned", domain, runtime, stem, OUT
    show(name, f"Polars, {runtime}", best_of(*script, *_files(large)), ours, bare)
    if name == "can":
        notebook = sys.executable, "-m", "benchmarks.peers.notebook", stem.with_suffix(".pickle")
        show(name, "pandas, scikit-learn", run(*notebook, OUT, *_files(large)), ours, bare)


def main() -> None:
    header("Input", "Records", "Program", "Time", "Memory", "Ours is faster by")
    for name in CASES:
        compare(name)

    header("Command", "Time")
    row("`--help`", f"{best_of(ROADSENTRY, '--help').seconds:.2f} s")
    one_file = _files(simulated("can", 1, 1))[0]
    small_run = best_of(ROADSENTRY, "detect", "can", one_file, cwd=WORK / "workspaces" / "can")
    row(
        f"`detect` on {roadsentry.inspect(one_file)['records']:,} frames",
        f"{small_run.seconds:.2f} s",
    )


def fastest_forest(name: str, domain: str, files: list[Path]) -> tuple[str, Path]:
    """Fit the scripts' forest on the champion's files, and find the quickest runtime for it."""
    rows = np.vstack([tuned.read(domain, str(file)) for file in files])
    labels = [tuned.READERS[domain](str(file))[0].collect()["label"].to_numpy() for file in files]
    if domain == "can":  # the class is the file's
        labels = [flags * number for number, flags in enumerate(labels, 1)]
    codes = np.unique(np.concatenate(labels), return_inverse=True)[1]
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(rows, codes)
    stem = WORK / "forests" / name
    threads = os.cpu_count() or 1
    nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
    runtimes = [tool for tool in RUNTIMES if tool != "TL2cgen" or nodes <= MOST_COMPILED_NODES]
    peers = {runtime: prepare(runtime, forest, rows, stem, threads) for runtime in runtimes}
    return min(peers, key=lambda runtime: fastest(partial(peers[runtime], rows), 2)), stem


def best_of(*command: object, **where: Path) -> Run:
    return min(run(*command, **where) for _ in range(2))


def show(name: str, program: str, done: Run, *ours: Run) -> None:
    with OUT.open("rb") as verdicts:
        records = sum(not line.startswith(b"record") for line in verdicts)
    ratio = ", ".join(f"{done.seconds / our.seconds:.1f} times" for our in ours)
    row(name, f"{records:,}", program, f"{done.seconds:.2f} s", f"{done.megabytes:,.0f} MB", ratio)


def _files(path: Path) -> list[Path]:
    return sorted(path.iterdir()) if path.is_dir() else [path]


if __name__ == "__main__":
    main()
