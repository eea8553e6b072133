"""How fast formats are read, and a gateway starts, beside an earlier version of the source.

    mkdir ../earlier && git archive 4f32ade | tar -x -C ../earlier
    python -m benchmarks.formats ../earlier/src [CHECK...]

Each figure comes from a process of its own. A reading's CPU seconds are counted after a small file
of the format has loaded the libraries, and again for the whole process.
"""

import argparse
import gzip
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import can
import numpy as np
from asammdf import MDF

from benchmarks.inputs import POOL, TON_IOT
from benchmarks.measure import ROOT, WORK, Run, header, real, row, run, run_chosen
from roadsentry.atomic import replacing

READ = """
import sys, time
import polars as pl
from roadsentry.domains import open_recordings

for path in sys.argv[1:]:
    started, count, digest, hashing = time.process_time(), 0, 0, 0
    for recording in open_recordings([path]):
        for chunk in recording.chunks():
            hashing -= time.process_time()
            columns = chunk.cast({pl.Categorical: pl.String}).with_row_index(offset=count)
            count, digest = count + len(chunk), digest + sum(columns.hash_rows().to_list())
            hashing += time.process_time()
print(time.process_time() - started - hashing, hashing, digest)
"""
COMMAND = "from roadsentry.cli import main; main()"
PIPED = f"import os, sys; os.dup2(os.open(sys.argv.pop(), os.O_RDONLY), 0); {COMMAND}"
MF4 = "can/formats/11111111_00000012_00000001.MF4"


def write_mf4(path: Path, frames: int) -> None:
    """A CANedge's log, repeated."""
    with MDF(shutil.copyfile(real(MF4), path)) as log:
        signal = log.get("CAN_DataFrame", 0)
        start, source = log.header.start_time, log.groups[0].channel_group.acq_source
    copies, signal.samples = np.arange(frames) // len(signal), np.resize(signal.samples, frames)
    signal.timestamps = np.resize(signal.timestamps, frames) + copies * np.ptp(signal.timestamps)
    with MDF(version="4.10") as log:
        log.header.start_time = start
        log.append(signal)
        log.groups[0].channel_group.acq_source = source
        log.groups[0].channel_group.flags = 2  # bus events
        log.save(path, overwrite=True, compression=2)


def write_frames(path: Path, frames: int) -> None:
    """The same log's frames, in the format that python-can writes for the path's suffix."""
    with can.MF4Reader(shutil.copyfile(real(MF4), path.with_name("source.mf4"))) as reader:
        messages = list(islice(reader, min(frames, 20_000)))
    with can.Logger(path) as log:
        for number, message in enumerate(islice(cycle(messages), frames)):
            message.timestamp = 1.7e9 + number / 2000
            log(message)


def write_zeek(path: Path, flows: int) -> None:
    lines = real("flow/formats/zeek_conn.json.log").read_bytes().splitlines(keepends=True)
    with path.open("wb") as file:
        file.writelines(islice(cycle(lines), flows))


def write_table(source: str, has_header: bool, path: Path, flows: int) -> None:
    """A public table of flows, with its rows repeated."""
    lines = gzip.decompress(real(source).read_bytes()).splitlines(keepends=True)
    with path.open("wb") as file:
        if has_header:
            file.write(lines.pop(0))
        file.writelines(islice(cycle(lines), flows))


def write_veremi(path: Path, lines: int) -> None:
    """A scenario's logs, again and again with later times and other ids."""
    path.mkdir()
    for copy in range(lines):
        for log in sorted(real("v2x/logs/DoS_8").iterdir()):
            shifts = dict.fromkeys(("sender", "senderPseudo", "messageID"), copy * 10**8)
            shifts |= dict.fromkeys(("rcvTime", "sendTime"), copy * 300)
            entries = [json.loads(line) for line in log.read_text().splitlines()[:lines]]
            for entry in entries:
                entry |= {key: entry[key] + shift for key, shift in shifts.items() if key in entry}
            _, vehicle, rest = log.name.split("-", 2)
            text = "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries)
            (path / f"traceJSON-{int(vehicle) + copy * 10**8}-{rest}").write_text(text)
            if not (lines := lines - len(entries)):
                return


def python(source: Path, *arguments: object) -> Run:
    settings = f"PYTHONPATH={source}", "OPENBLAS_NUM_THREADS=1", "NUMBA_CACHE_DIR="
    return run("env", *settings, sys.executable, *arguments, cwd=WORK)


def compare(baseline: Path, name: str, write: Callable[[Path, int], None], records: int) -> None:
    paths = {}
    for size in (2000, records, 10 * records):
        folder = WORK / "formats" / f"{name}-{size}"
        if not folder.exists():
            with replacing(folder) as draft:
                draft.mkdir()
                write(draft / name, size)
        paths[size] = folder / name
    small = paths.pop(2000)
    for source in baseline, ROOT / "src":
        python(source, "-c", READ, small)  # compiles
    for size, path in paths.items():
        runs = [python(source, "-c", READ, small, path) for source in (baseline, ROOT / "src")]
        reading, hashing, digests = zip(*(done.output.split() for done in runs), strict=True)
        before, after = (size / float(seconds) for seconds in reading)
        whole = [done.cpu_seconds - float(spent) for done, spent in zip(runs, hashing, strict=True)]
        speeds = f"{before:,.0f}", f"{after:,.0f}", f"{after / before:.1f}"
        memory = " and ".join(f"{done.megabytes:.0f}" for done in runs)
        same = "yes" if len(set(digests)) == 1 else "NO"
        row(name, f"{size:,}", *speeds, f"{whole[0] / whole[1]:.1f}", memory, same)


def table(baseline: Path, *inputs: tuple[str, Callable[[Path, int], None], int]) -> None:
    speeds = "Earlier, a CPU second", "Now", "Times as fast", "With start-up"
    header("Input", "Records", *speeds, "Peak MB, earlier and now", "Same records")
    for name, write, records in inputs:
        compare(baseline.resolve(), name, write, records)


def binary(arguments: argparse.Namespace) -> None:
    table(arguments.baseline, ("log.mf4", write_mf4, 100_000), ("log.blf", write_frames, 200_000))


def json_lines(arguments: argparse.Namespace) -> None:
    table(arguments.baseline, ("conn.log", write_zeek, 100_000), ("veremi", write_veremi, 100_000))


def text(arguments: argparse.Namespace) -> None:
    names = "log.csv", "log.asc", "log.trc"
    table(arguments.baseline, *((name, write_frames, 50_000) for name in names))


def flow_tables(arguments: argparse.Namespace) -> None:
    table(
        arguments.baseline,
        ("cicids2017.csv", partial(write_table, POOL, True), 50_000),
        ("nsl-kdd.txt", partial(write_table, "flow/nsl-kdd/KDDTrain+.txt.gz", False), 100_000),
        ("ton-iot.csv", partial(write_table, TON_IOT, True), 100_000),
    )


def gateway(arguments: argparse.Namespace) -> None:
    """The first `detect` of a new install, from its start to the end of 1,000 lines in a pipe."""
    header("Detector", "Earlier", "`compile MODEL`", "Then the first `detect`")
    for domain in "can", "flow", "v2x":
        kept = ROOT / "tests/kept/format-1" / domain
        runs = []
        with tempfile.TemporaryDirectory() as scratch, gzip.open(*kept.glob("simul*")) as sample:
            lines = Path(scratch, "lines")
            lines.write_bytes(b"".join(islice(sample, 1000)))
            for name, source in ("earlier", arguments.baseline), ("now", ROOT / "src"):
                install = Path(scratch, name)
                shutil.copytree(source, install, ignore=shutil.ignore_patterns("__pycache__"))
                python(install, "-m", "compileall", "-q", install)  # as pip does
                if name == "now":
                    runs.append(python(install, "-c", COMMAND, "compile", kept / "boosted"))
                runs.append(python(install, "-c", PIPED, "detect", kept / "boosted", "-", lines))
        row(domain, *(f"{done.seconds:.1f} s, {done.cpu_seconds:.1f} of CPU" for done in runs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path, help="the src folder of an earlier version")
    run_chosen(parser, binary, json_lines, text, flow_tables, gateway)
