"""How quickly verdicts come: from a busy CAN bus, and from the service against MLflow's.

    python -m benchmarks.live [--seconds 60] [--recipe boosted]

Traffic is simulated. Sender, client and servers share one core with the detector, on Linux.
"""

import argparse
import gc
import http.client
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import can
import numpy as np
import polars as pl

from roadsentry.detection.bundle import load_bundle, save_bundle
from roadsentry.detection.can_interfaces import open_buses
from roadsentry.detection.detector import Detector
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.precompiling import warm_up
from roadsentry.detection.running import watch_recordings
from roadsentry.detection.summary import Summary
from roadsentry.domains import get_domain, open_recordings

FRAMES_PER_SECOND = 10_000
BATCHES = (1, 1000)
ROUNDS = 3  # the servers take turns, so that a busy moment does not fall on one of them


def prepare(folder: Path, domain: str, recipe: str) -> tuple[Path, pl.DataFrame]:
    """A bundle, and a recording with attacks that it has not seen."""
    from roadsentry.pipeline.training import train_detector

    for seed, name in enumerate(("training", "service")):
        (folder / name).mkdir(parents=True)
        get_domain(domain).simulate(folder / name, seed, 1.0)
    save_bundle(train_detector([folder / "training"], recipe), folder / "bundle")
    return folder / "bundle", open_recordings([folder / "service"])[0].whole()


def watch_bus(detector: Detector, frames: pl.DataFrame, seconds: float) -> dict[str, float]:
    """Replay `frames` over and over. A delay counts from when the frame was due to be sent."""
    count = int(seconds * FRAMES_PER_SECOND)
    stop = threading.Event()
    summary = Summary()
    messages = [
        can.Message(at, id, is_extended_id=False, data=data.to_bytes(8)[:length])
        for at, id, length, data in frames.select("time", "id", "length", "data").iter_rows()
    ]
    lap = messages[-1].timestamp - messages[0].timestamp + 1
    warm_up(detector)
    gc.collect()
    gc.freeze()  # what training left behind is not in a detector's process
    start = time.perf_counter() + 0.5
    due = start + np.arange(count) / FRAMES_PER_SECOND
    judged = np.full(count, np.inf)

    def send() -> None:
        with can.Bus("benchmark", "virtual", preserve_timestamps=True) as bus:
            for number, message in zip(range(count), itertools.cycle(messages)):
                if (early := start + number / FRAMES_PER_SECOND - time.perf_counter()) > 0:
                    time.sleep(early)
                bus.send(message)
                message.timestamp += lap
        time.sleep(0.5)
        stop.set()

    threading.Thread(target=send).start()
    recording = open_buses(["virtual:benchmark"], stop)
    options = WatchOptions(closed_only=True)
    for chunk in watch_recordings(detector, [recording], lambda incident: None, summary, options):
        judged[summary.records - len(chunk.records) : summary.records] = time.perf_counter()
    delays = (judged - due) * 1000
    return {
        "frames sent": count,
        "frames lost": count - summary.records,
        "flagged, %": 100 * summary.flagged / count,
        "within 2 ms, %": 100 * (delays <= 2).mean(),
        "median delay, ms": np.median(delays),
        "99th percentile, ms": np.quantile(delays, 0.99),
        "longest delay, ms": delays.max(),
    }


def race_servers(bundle: Path, records: pl.DataFrame, seconds: float) -> list[tuple]:
    """Records a second from each server, for the same tables on one kept connection."""
    import mlflow

    from roadsentry.registry.tracking import as_pyfunc

    model = bundle.with_name("model")
    mlflow.pyfunc.save_model(str(model), **as_pyfunc(bundle))
    table = _raw_table(load_bundle(bundle), records)
    theirs = ["mlflow", "models", "serve", "-m", str(model), "--env-manager", "local"]
    rows = []
    with _serving("roadsentry", "serve", str(bundle)) as our_port, _serving(*theirs) as their_port:
        for size in BATCHES:
            slices = itertools.islice(table.iter_slices(size), min(len(table) // size, 5000))
            tables = [{"columns": table.columns, "data": batch.rows()} for batch in slices]
            ours = [json.dumps(batch).encode() for batch in tables]
            calls = [
                (our_port, "/score?source=benchmark", ours),
                (our_port, "/score", ours),
                (their_port, "/invocations", [b'{"dataframe_split":%s}' % body for body in ours]),
            ]
            rates = [[_rate(*call, seconds / ROUNDS) for call in calls] for _ in range(ROUNDS)]
            rows.append((size, *np.median(rates, axis=0) * size))
    return rows


def _raw_table(detector: Detector, records: pl.DataFrame) -> pl.DataFrame:
    if detector.domain != "can":
        numbers = pl.selectors.float()
        finite = pl.when(numbers.is_finite()).then(numbers.cast(pl.Float64).round(3))
        return records.select(*detector.profile.inputs).with_columns(finite)
    frames = records.select("time", "id", "length", "data").iter_rows()
    rows = [(at, f"{id:03X}", data.to_bytes(8)[:length].hex()) for at, id, length, data in frames]
    return pl.DataFrame(rows, ["time", "id", "data"], orient="row")


@contextmanager
def _serving(*command: str) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-m", *command, "--port", str(port)],
        # MLflow starts the uvicorn that is on the path.
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        while server.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield port
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _rate(port: int, path: str, bodies: list[bytes], seconds: float) -> float:
    """Requests a second, after one that is not timed."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for done, body in enumerate(itertools.cycle(bodies)):
            connection.request("POST", path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = response.read()
            assert response.status == 200, answer
            if not done:
                start = time.perf_counter()
            elif (spent := time.perf_counter() - start) > seconds:
                break
    return done / spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60, help="of traffic on the bus")
    parser.add_argument("--recipe", default="boosted")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        made = {
            name: prepare(Path(scratch, name), name, options.recipe) for name in ("can", "flow")
        }
        bundle, frames = made["can"]
        print(f"| Virtual bus, {FRAMES_PER_SECOND:,} frames a second | |\n|---|--:|")
        for what, value in watch_bus(load_bundle(bundle), frames, options.seconds).items():
            print(f"| {what} | {round(value, 2):,} |")
        print("\n| Records a second | Batch | With a source | Without | MLflow | Least ratio |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, (bundle, records) in made.items():
            for size, *ours, theirs in race_servers(bundle, records, options.seconds / 10):
                rates = " | ".join(f"{rate:,.0f}" for rate in (size, *ours, theirs))
                print(f"| {name} | {rates} | {min(ours) / theirs:.1f} |")


if __name__ == "__main__":
    main()
