"""Detectors of flows that learn from ordinary traffic: public tables, and captures."""

import argparse
import gzip
import json
import struct
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.measure import ROADSENTRY, WORK, header, real, row, run, run_chosen
from benchmarks.peers.neighbours import PEERS
from roadsentry.detection.bundle import save_bundle
from roadsentry.detection.detector import Detector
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


class LabelledPacket(NamedTuple):
    seconds: float
    frame: bytes
    attack: int  # 0 or 1


def tables(arguments: argparse.Namespace) -> None:
    """All learn from the same normal rows, and set their threshold on the same other ones."""
    header("Data", "Method", "Attack rows flagged", "False alarms", "CPU µs a row")
    WORK.mkdir(parents=True, exist_ok=True)
    clean = WORK / "normal.parquet"
    for title, (file, test_file) in TABLES.items():
        records = _distinct(file)
        normal = records.filter(label="normal")
        normal.select(feature_columns(normal)).write_parquet(clean)
        attacks = records.filter(pl.col("label") != "normal")
        results: dict[str, list[tuple[float, ...]]] = {}
        for seed in range(arguments.seeds):
            plan, data = load_data([clean], settings={"seed": seed}, clean=True)
            detector = fit_recipe(plan, extract_features(plan, data, "context"), "novelty").detector
            if test_file:
                test = open_recordings([real(test_file)])[0].whole()
            else:
                held_out = data.records.filter(usable("test"))
                test = pl.concat([held_out, attacks], how="diagonal_relaxed")
            is_attack = (test["label"] != "normal").to_numpy()
            for name, flag in _flaggers(detector, data.records, test).items():
                started = time.process_time()
                flagged = flag()
                micros = (time.process_time() - started) / len(test) * 1e6
                figures = flagged[is_attack].mean(), flagged[~is_attack].mean(), micros
                results.setdefault(name, []).append(figures)
        for name, of_each_seed in results.items():
            caught, alarms, micros = np.transpose(of_each_seed)
            row(title, name, _spread(caught, ".2f"), _spread(alarms, ".1%"), f"{micros.min():.1f}")


def _flaggers(
    detector: Detector, normal: pl.DataFrame, test: pl.DataFrame
) -> dict[str, Callable[[], np.ndarray]]:
    """For Roadsentry and each of its peers, a call that says which rows of `test` it flags."""

    def flag() -> np.ndarray:
        return detector.judge(detector.profile.tracker().update(test)).codes > 0

    flag()  # which loads its compiled code
    flaggers = {"Roadsentry": flag}
    names = detector.profile.names
    train = _plain(normal.filter(usable("train")), names)
    validation = _plain(normal.filter(usable("validation")), names)
    table = _plain(test, names)
    for name, peer in PEERS.items():
        score = peer(train)
        threshold = np.quantile(score(validation), 1 - BUDGET)
        flaggers[name] = lambda score=score, threshold=threshold: score(table) > threshold
    return flaggers


def labelled(arguments: argparse.Namespace) -> None:
    header("NSL-KDD Test+, budget 1%", "Two-class accuracy", "Attacks flagged", "False alarms")
    flow = get_domain("flow")
    for name, share in {"Without novelty": 0, "With novelty": flow.defaults.novelty_share}.items():
        results = []
        # No setting gives this share, and a domain is frozen.
        with patch.dict(vars(flow), defaults=replace(flow.defaults, novelty_share=share)):
            for seed in range(arguments.seeds):
                settings = {"seed": seed, "threshold": {"false_alarms": BUDGET}}
                detector = train_detector([real(KDD)], test=[real(KDD_TEST)], settings=settings)
                scores = evaluate_files(detector, [real(KDD_TEST)])
                metrics = ("two_class_accuracy", "recall", "false_alarm_rate")
                results.append([scores[metric] for metric in metrics])
        row(name, *(_spread(values, ".1%") for values in np.transpose(results)))


def modbus(arguments: argparse.Namespace) -> None:
    """Each detector watches all of the two captures that it has not learned from."""
    header("Learned from", "Watched", "Attack found", "False incidents", "Ordinary flows flagged")
    survey, forged = map(_labelled_packets, MODBUS.values())
    attack_places = [place for place, packet in enumerate(forged) if packet.attack]
    start, end = attack_places[0], attack_places[-1] + 1
    ordinary_of_survey = [packet for packet in survey if not packet.attack]
    cases = {
        "Before the forged command": (forged[:start], survey, forged[start:]),
        "After the forged command": (forged[end:], survey, forged[:end]),
        "The survey's ordinary packets": (ordinary_of_survey, None, forged),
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
    packets = [packet._replace(frame=packet.frame.ljust(1000, b"\0")) for packet in packets]
    span = round(packets[-1].seconds - packets[0].seconds) + 10
    size = _save("watched", packets).stat().st_size
    copies = int(arguments.gigabytes * 1e9 / size) + 1
    repeated = (
        packet._replace(seconds=packet.seconds + copy * span)
        for copy in range(copies)
        for packet in packets
    )
    _write(large, repeated)
    header(f"{large.stat().st_size / 1e9:.1f} GB", "Seconds", "CPU seconds", "MB", "Incidents")
    alone = run(sys.executable, "-c", METER_ALONE, large)
    row("NFStream alone", *(f"{value:.0f}" for value in alone[:3]), "")
    commands = {
        "`detect FILE`": [ROADSENTRY, "detect", bundle, large],
        "`detect -`": ["sh", "-c", f'cat "{large}" | "{ROADSENTRY}" detect "{bundle}" -'],
    }
    for name, command in commands.items():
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


def _labelled_packets(stem: str) -> list[LabelledPacket]:
    with (
        gzip.open(real(f"{stem}.pcap.gz")) as capture,
        gzip.open(real(f"{stem}_labeled.csv.gz")) as labels,
    ):
        pairs = zip(read_packets(capture), labels, strict=True)
        return [
            LabelledPacket(seconds, frame, int(line.split(b";")[1]))
            for (_, _, seconds, frame), line in pairs
        ]


def _save(name: str, packets: list[LabelledPacket]) -> Path:
    WORK.mkdir(parents=True, exist_ok=True)
    labels = (f"{number},{packet.attack}\n" for number, packet in enumerate(packets, 1))
    (WORK / f"{name}.labels.csv").write_text("".join(labels))
    return _write(WORK / f"{name}.pcap", packets)


def _write(path: Path, packets: Iterable[LabelledPacket]) -> Path:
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
