"""CPU seconds of each way to use a detector, on a small input and on one ten times as large.

All run in this process, after a call that loads their libraries. So start-up is left out.
Each figure is the least of three.
"""

import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

import roadsentry
from benchmarks.measure import header, row
from roadsentry.cli import app
from roadsentry.detection.bundle import save_bundle
from roadsentry.domains import get_domain
from roadsentry.domains.can import simulation
from roadsentry.pipeline.training import train_detector
from roadsentry.service.app import create_app
from roadsentry.service.champion import Champion
from roadsentry.service.sessions import Sessions
from tests import packets

SECONDS = (60, 600)
SMALL = {"training": {"most_rows": 20_000}, "recipes": {"boosted": {"model": {"rounds": 30}}}}
AIM = "--attack flooding --id 0x0 --start 5 --length 2"


def command(line: str) -> None:
    app(line.split(), standalone_mode=False)


def post(client: TestClient, name: str) -> None:
    lines = Path(f"{name}.log").read_text().splitlines(keepends=True)[1:]
    for start in range(0, len(lines), 1000):
        body = "".join(lines[start : start + 1000])
        client.post(f"/score?source={name}", content=body).raise_for_status()


def prepare() -> dict[str, Callable[[str], object]]:
    """Inputs named by their seconds, and the work to do on a name."""
    for seed, seconds in enumerate((90, *SECONDS)):
        drive = simulation.drive(seconds, np.random.default_rng(seed))
        get_domain("can").injector.write(drive, Path(f"clean{seconds}.log"))
        for suffix in "log", "csv":
            roadsentry.inject(f"clean{seconds}.log", f"{seconds}.{suffix}")
        traffic = packets.ordinary(10 * seconds, seed) + packets.scan(50, "10.0.0.66", "10.0.0.11")
        Path(f"{seconds}.pcap").write_bytes(packets.pcap(sorted(traffic[: None if seed else -200])))
    save_bundle(train_detector(["clean90.log"], clean=True, settings=SMALL), Path("car"))
    save_bundle(train_detector(["90.pcap"], "novelty", clean=True), Path("depot"))
    tables = {str(seconds): pd.read_csv(f"{seconds}.csv") for seconds in SECONDS}
    client = TestClient(
        create_app(Sessions(Champion("./car"), lambda incident: None), None), "http://127.0.0.1"
    )
    lines = [
        "inspect {}.log",
        "detect ./car {}.log",
        "detect ./car {}.log --verdicts v.csv --fields",
        "detect ./car {}.log --clips clips",
        "detect ./car {}.log --report r.html",
        "evaluate ./car {}.log --report t.html",
        "inject clean{}.log out.log",
        f"inject clean{{}}.log out.log {AIM}",
        "detect ./depot {}.pcap",
        "detect ./depot {}.pcap --report r.html --clips clips",
    ]
    return {f"`{line}`": lambda name, line=line: command(line.format(name)) for line in lines} | {
        "`roadsentry.detect` on a DataFrame": lambda name: roadsentry.detect("./car", tables[name]),
        "`roadsentry.score`": lambda name: roadsentry.score("./car", tables[name]),
        "The service, 1,000 frames a request": partial(post, client),
    }


def cpu_seconds(work: Callable[[str], object], name: str) -> float:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        started = time.process_time()
        work(name)
    return time.process_time() - started


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        works = prepare()
        header("Work", "Small", "Ten times as large")
        for title, work in works.items():
            cpu_seconds(work, str(SECONDS[0]))
            times = (min(cpu_seconds(work, str(size)) for _ in range(3)) for size in SECONDS)
            row(title.replace("{}", ""), *(f"{took:.2f} s" for took in times))
