"""Where benchmarks keep things, and how they time and print."""

import argparse
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
WORK = Path(os.environ.get("ROADSENTRY_WORK", Path.home() / ".cache" / "roadsentry-benchmarks"))
ROADSENTRY = str(Path(sys.executable).with_name("roadsentry"))


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def real(path: str) -> Path:
    if "ROADSENTRY_DATA" not in os.environ:
        sys.exit("Set ROADSENTRY_DATA to the folder of public data sets: see docs/results.md.")
    return Path(os.environ["ROADSENTRY_DATA"], path).resolve()


def run(*command: object, cwd: Path = ROOT) -> Run:
    """A whole process: its wall time, and the peak of its and its children's memory together."""
    cwd.mkdir(parents=True, exist_ok=True)
    WORK.mkdir(parents=True, exist_ok=True)
    out, log, peak = WORK / f"{os.getpid()}.out", WORK / f"{os.getpid()}.log", 0
    started, used = time.perf_counter(), _children_cpu()
    with out.open("w") as stdout, log.open("w") as stderr:
        process = psutil.Popen(list(map(str, command)), cwd=cwd, stdout=stdout, stderr=stderr)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(0.02 if time.perf_counter() - started < 20 else 0.25)
    if process.returncode:
        sys.exit(f"{command} failed:\n{log.read_text()[-3000:]}")
    return Run(time.perf_counter() - started, _children_cpu() - used, peak / 1e6, out.read_text())


def _children_cpu() -> float:
    return os.times().children_user + os.times().children_system


def fastest(work: Callable[[], object], repeats: int = 5) -> float:
    """Seconds, at best, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def run_chosen(parser: argparse.ArgumentParser, *checks: Callable[..., None]) -> None:
    """Call the checks that the command line names, or all of them, with its arguments."""
    by_name = {check.__name__: check for check in checks}
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(by_name))
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(by_name):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(by_name)}")
    for name in arguments.checks or by_name:
        by_name[name](arguments)
        print()


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
