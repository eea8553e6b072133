"""Detectors of flows that learn from ordinary traffic: public tables, and captures."""

import argparse
import gzip
import json
import struct
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import ROADSENTRY, WORK, header, real, row, run, run_chosen
from benchmarks.peers.neighbours import PEERS
from roadsentry.detection.bundle import save_bundle
from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.flow.columns import feature_columns
from roadsentry.domains.flow.reader.captures import TIMEOUTS
from roadsentry.evaluation.files import evaluate_files
from roadsentry.pipeline.dataset import usable
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data, train_detector
from roadsentry.reading.packets import read_packets

BUDGET = 0.01
KDD, KDD_TEST = "flow/nsl-kdd/KDDTrain+.txt.gz", "flow/nsl-kdd/KDDTest+.txt"
TABLES = {
    "CICIDS2017 pool": ("flow/cicids2017/pool.csv.gz", None),
    "ToN-IoT, distinct rows": ("flow/ton-iot/train_test_network.csv.gz", None),
    "NSL-KDD Test+": (KDD, KDD_TEST),
}
MODBUS = {
    "survey": "pcap/modbus/characterization_modbus_6RTU_with_operate",
    "forged command": "pcap/modbus/send_a_fake_command_modbus_6RTU_with_operate",
}
METER_ALONE = (
    "import sys, nfstream; print(sum(1 for _ in nfstream.NFStreamer(sys.argv[1], n_dissections=0, "
    f"statistical_analysis=True, decode_tunnels=False, n_meters=1, **{TIMEOUTS})))"
)


def tables(arguments: argparse.Namespace) -> None:
    """All learn from the same normal rows, and set their threshold on the same other ones."""
    header("Data", "Method", "Attack rows flagged", "False alarms", "CPU µs a row")
    WORK.mkdir(parents=True, exist_ok=True)
    for title, (file, test_file) in TABLES.items():
        records = _distinct(file)
        normal = records.filter(label="normal")
        normal.select(feature_columns(normal)).write_parquet(clean := WORK / "normal.parquet")
        results: dict[str, list[tuple[float, ...]]] = {}
        for seed in range(arguments.seeds):
            plan, data = load_data([clean], settings={"seed": seed}, clean=True)
            detector = fit_recipe(plan, extract_features(plan, data, "context"), "novelty").detector
            train, validation, test = (
                data.records.filter(usable(part)) for part in ("train", "validation", "test")
            )
            test = pl.concat(
                [test, records.filter(pl.col("label") != "normal")], how="diagonal_relaxed"
            )
            test = open_recordings([real(test_file)])[0].whole() if test_file else test
            names, attack = detector.profile.names, (test["label"] != "normal").to_numpy()
            train, validation, table = (_plain(part, names) for part in (train, validation, test))
            flaggers: dict[str, Callable[[], np.ndarray]] = {
                "Roadsentry": lambda d=detector, t=test: (
                    d.judge(d.profile.tracker().update(t)).codes > 0
                )
            }
            for name, peer in PEERS.items():
                cut = np.quantile((score := peer(train))(validation), 1 - BUDGET)
                flaggers[name] = lambda score=score, cut=cut, table=table: score(table) > cut
            flaggers["Roadsentry"]()  # which loads its compiled code
            for name, flag in flaggers.items():
                started, flagged = time.process_time(), flag()
                micros = (time.process_time() - started) / len(test) * 1e6
                found = flagged[attack].mean(), flagged[~attack].mean(), micros
                results.setdefault(name, []).append(found)
        for name, found in results.items():
            caught, alarms, micros = np.transpose(found)
            row(title, name, _spread(caught, ".2f"), _spread(alarms, ".1%"), f"{micros.min():.1f}")


def labelled(arguments: argparse.Namespace) -> None:
    header("NSL-KDD Test+, budget 1%", "Two-class accuracy", "Attacks flagged", "False alarms")
    results: dict[str, list[tuple[float, ...]]] = {"Without novelty": [], "With novelty": []}
    domain = type(get_domain("flow"))
    for (name, found), share in zip(
        results.items(), (0, domain.defaults.novelty_share), strict=True
    ):
        domain.defaults.novelty_share = share
        for seed in range(arguments.seeds):
            settings = {"seed": seed, "threshold": {"false_alarms": BUDGET}}
            detector = train_detector([real(KDD)], test=[real(KDD_TEST)], settings=settings)
            scores = evaluate_files(detector, [real(KDD_TEST)])
            found.append([scores[k] for k in ("two_class_accuracy", "recall", "false_alarm_rate")])
        row(name, *(_spread(values, ".1%") for values in np.transpose(found)))


def modbus(arguments: argparse.Namespace) -> None:
    """Each detector watches all of the two captures that it has not learned from."""
    header("Learned from", "Watched", "Attack found", "False incidents", "Ordinary flows flagged")
    survey, forged = map(_labelled_packets, MODBUS.values())
    first = next(place for place, (*_, attack) in enumerate(forged) if attack)
    last = max(place for place, (*_, attack) in enumerate(forged) if attack) + 1
    cases = {
        "Before the forged command": (forged[:first], survey, forged[first:]),
        "After the forged command": (forged[last:], survey, forged[:last]),
        "The survey's ordinary packets": ([p for p in survey if not p[2]], None, forged),
    }
    for title, (ordinary, *watched) in cases.items():
        detector = train_detector([_save("ordinary", ordinary)], "novelty", clean=True)
        for name, packets in zip(MODBUS, watched, strict=True):
            if packets:
                scores = evaluate_files(detector, [_save("watched", packets)])
                flagged = f"{scores['false_alarms']} of {scores['records'] - scores['attacks']}"
                row(title, name, bool(scores["episodes_found"]), scores["false_incidents"], flagged)


def scale(arguments: argparse.Namespace) -> None:
    """The Modbus capture over and over, each time later, with its frames padded to 1,000 bytes."""
    packets = _labelled_packets(MODBUS["forged command"])
    bundle, large = WORK / "modbus-bundle", WORK / "large.pcap"
    save_bundle(train_detector([_save("ordinary", packets[:4781])], "novelty", clean=True), bundle)
    packets = [(seconds, frame.ljust(1000, b"\0"), attack) for seconds, frame, attack in packets]
    span, size = (
        round(packets[-1][0] - packets[0][0]) + 10,
        _save("watched", packets).stat().st_size,
    )
    copies = range(int(arguments.gigabytes * 1e9 / size) + 1)
    _write(large, ((t + copy * span, frame, 0) for copy in copies for t, frame, _ in packets))
    header(f"{large.stat().st_size / 1e9:.1f} GB", "Seconds", "CPU seconds", "MB", "Incidents")
    alone = run(sys.executable, "-c", METER_ALONE, large)
    row("NFStream alone", *(f"{value:.0f}" for value in alone[:3]), "")
    runs = {"`detect FILE`": [ROADSENTRY, "detect", bundle, large]}
    runs["`detect -`"] = ["sh", "-c", f'cat "{large}" | "{ROADSENTRY}" detect "{bundle}" -']
    for name, command in runs.items():
        done = run(*command)
        closed = sum(json.loads(line)["status"] == "closed" for line in done.output.splitlines())
        row(name, *(f"{value:.0f}" for value in done[:3]), closed)
    large.unlink()


def _distinct(file: str) -> pl.DataFrame:
    domain = get_domain("flow")
    records = open_recordings([real(file)])[0].whole().filter(pl.col("problem").is_null())
    records = domain.splitter.combine([records], domain.options())[0]
    return records.unique([*feature_columns(records), "label"], maintain_order=True)


def _plain(records: pl.DataFrame, names: list[str]):
    floats, texts = pl.selectors.float(), pl.selectors.string()
    finite = pl.when(floats.is_finite()).then(floats)
    return records.select(names).with_columns(finite, texts.fill_null("-")).to_pandas()


def _spread(values: np.ndarray, style: str) -> str:
    return f"{values.mean():{style}} ({values.min():{style}} to {values.max():{style}})"


def _labelled_packets(stem: str) -> list[tuple[float, bytes, int]]:
    with (
        gzip.open(real(f"{stem}.pcap.gz")) as capture,
        gzip.open(real(f"{stem}_labeled.csv.gz")) as labels,
    ):
        pairs = zip(read_packets(capture), labels, strict=True)
        return [(packet[2], packet[3], int(line.split(b";")[1])) for packet, line in pairs]


def _save(name: str, packets: list[tuple[float, bytes, int]]) -> Path:
    WORK.mkdir(parents=True, exist_ok=True)
    labels = (f"{number},{attack}\n" for number, (*_, attack) in enumerate(packets, 1))
    (WORK / f"{name}.labels.csv").write_text("".join(labels))
    return _write(WORK / f"{name}.pcap", packets)


def _write(path: Path, packets: Iterable[tuple[float, bytes, int]]) -> Path:
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1))
        for seconds, frame, _ in packets:
            stamp = divmod(round(seconds * 1e6), 10**6)
            file.write(struct.pack("<IIII", *stamp, len(frame), len(frame)) + frame)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.novelty", description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--gigabytes", type=float, default=2)
    run_chosen(parser, tables, labelled, modbus, scale)
