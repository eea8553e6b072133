"""What an incident says of itself, and the records that are kept around it."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest

from roadsentry.cli import app
from roadsentry.detection import recorder
from roadsentry.detection.bundle import bundle_hash, load_bundle, save_bundle
from roadsentry.detection.clips import Clips
from roadsentry.detection.options import WatchOptions
from roadsentry.detection.watch import Watch
from roadsentry.domains import get_domain, open_recordings
from roadsentry.pipeline.training import train_detector
from tests.detection.samples import DOMAINS, ROADSENTRY, Sample, detect, read, sample, until
from tests.domains.can import bench

CAN = get_domain("can")


@pytest.fixture(scope="module")
def car():
    return bench.learn(bench.small_car(0, 100))


@pytest.fixture(scope="module")
def drive():
    return bench.small_car(1, 30)


@pytest.fixture
def run(capsys):
    def command(*words):
        app(list(map(str, words)), standalone_mode=False)
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return command


@pytest.fixture(scope="module")
def flows(flow_table, tmp_path_factory):
    """As a sample, with times and both ends of each flow."""
    folder, rows = tmp_path_factory.mktemp("flows"), np.arange(len(flow_table))
    ends = {"src_ip": [f"10.0.0.{n % 7}" for n in rows], "dst_ip": "10.0.1.1", "protocol": 6}
    table = flow_table.assign(ts=1.7e9 + rows, src_port=1024 + rows, dst_port=443, **ends)
    table.to_csv(file := folder / "flows.csv", index=False)
    save_bundle(detector := train_detector([file]), folder / "bundle")
    outcome = detect(detector, open_recordings([file]))
    return Sample(detector, folder / "bundle", file, file, read(file), outcome)


def flooded(drive, *spans):
    return bench.added(
        drive, *(bench.frames(np.arange(*span, 0.002), "555", "00") for span in spans)
    )


def clip(profile, records, folder, chunk=1000, megabytes=100):
    alerts, warnings = [], []
    clips = Clips(folder, CAN, megabytes, warnings.append)
    watch = Watch(
        bench.checks_alone(profile), "bus", alerts.append, WatchOptions(listeners=[clips])
    )
    for piece in records.iter_slices(chunk):
        watch.feed(piece)
    watch.finish()
    return [alert for alert in alerts if alert.status == "closed"], warnings


@pytest.mark.parametrize("name", DOMAINS)
def test_an_id_depends_on_the_records_and_the_model_alone(name, run, tmp_path):
    known, alerts = sample(name), []
    incidents = run("detect", known.bundle, known.file)
    ids = [incident["id"] for incident in incidents]
    assert len(set(ids)) == len(ids) and {i[:4] for i in ids} == {bundle_hash(known.bundle)[:4]}
    assert incidents[0]["model"]["hash"] == bundle_hash(known.bundle)

    copy = shutil.copy(known.file, tmp_path / f"other{known.file.suffix}")
    twice = run("detect", known.bundle, known.file, copy, "--source", "van-7")
    assert [incident["id"] for incident in twice] == ids * 2
    assert {(i["source"], i["file"]) for i in twice} == {
        ("van-7", str(f)) for f in (known.file, copy)
    }

    watch = Watch(load_bundle(known.bundle), "pipe", alerts.append)
    for chunk in known.records.iter_slices(997):
        watch.feed(chunk)
    watch.finish()
    alerts = [alert for alert in alerts if not alert.is_repeated]
    for status in "open", "closed":
        assert sorted(alert.id for alert in alerts if alert.status == status) == sorted(ids)


def test_an_incident_names_the_lines_of_its_file_and_its_bus(car, drive, tmp_path):
    records = flooded(drive, (10, 11)).with_columns(bus=pl.lit("body", pl.Categorical), label=None)
    CAN.injector.write(records, tmp_path / "drive.log", "a note, which takes a line")
    incident = bench.watch(car, read(tmp_path / "drive.log")).only("unknown_id")
    lines = (tmp_path / "drive.log").read_text().splitlines()
    assert all(" body 555#" in lines[n - 1] for n in (incident.first_line, incident.last_line))
    assert incident.last_line == incident.last_record + 1
    assert incident.as_json()["bus"] == incident.as_eve()["in_iface"] == "body"


@pytest.mark.parametrize(
    ("attack", "check", "observed", "expected"),
    [
        (lambda d: flooded(d, (10, 11)), "unknown_id", 2, "never sent"),
        (
            lambda d: bench.added(
                d, bench.frames(np.arange(9, 11, 0.002), "120", "1388000000000000")
            ),
            "extra_frames",
            1.8,
            20,
        ),
        (lambda d: bench.without(d, [0x120], 10, 13), "silence", 3000, 20),
        (lambda d: bench.changed(d, 0x100, bench.DATA // 16 * 16 + 5), "counter", 5, 6),
    ],
)
def test_a_check_gives_what_it_observed_and_expected(
    car, drive, *, attack, check, observed, expected
):
    incident = bench.watch(car, attack(drive)).only(check)
    measured = next(entry for entry in incident.evidence if entry["check"] == check)
    assert measured["observed"] == pytest.approx(observed, rel=0.15)
    assert measured["expected"] == pytest.approx(expected, abs=0.1)


def test_a_signal_is_measured_against_its_learned_range(car, drive):
    incident = bench.watch(car, bench.forged(drive, 0x100, 0x7F << 56)).only("far_jump")
    measured = incident.evidence[0]
    assert measured["observed"] > 0x4000 and measured["expected"] == pytest.approx(
        [700, 3300], abs=30
    )
    assert incident.as_eve()["alert"]["metadata"]["evidence"][0].startswith(
        "far_jump: 0x100 bytes 0, 1"
    )


def test_eve_has_the_vehicle_the_model_and_both_ends_of_a_flow(run, flows):
    known = flows
    event = run("detect", known.bundle, known.file, "--eve", "--source", "depot")[0]
    metadata = event["alert"]["metadata"]
    flow = known.records.filter(line=int(metadata["first_line"][0])).row(0, named=True)
    assert (event["host"], metadata["model_hash"]) == ("depot", [bundle_hash(known.bundle)])
    assert (event["src_ip"], event["dest_ip"]) == (flow["@src_ip"], flow["@dst_ip"])
    assert (event["src_port"], event["dest_port"]) == (int(flow["@src_port"]), flow["dst_port"])
    assert event["proto"] == "TCP"


@pytest.mark.parametrize(("name", "field"), [("can", "data"), ("flow", "src_ip"), ("v2x", "posx")])
def test_verdicts_can_carry_each_record(name, field, run, flows, tmp_path):
    known = flows if name == "flow" else sample(name)
    run("detect", known.bundle, known.file, "--verdicts", tmp_path / "v.csv", "--fields")
    table = pd.read_csv(tmp_path / "v.csv")
    assert table["label"].tolist() == known.outcome.verdicts["label"].to_list()
    fields = get_domain(name).reader.preview(known.records.sort("line"))
    assert table[field].tolist() == pytest.approx(fields[field].to_list())
    assert table["line"].tolist() == fields["line"].to_list()


@pytest.mark.parametrize("name", DOMAINS)
def test_a_clip_can_be_read_back(name, run, flows, tmp_path):
    known = flows if name == "flow" else sample(name)
    incident = run("detect", known.bundle, known.file, "--clips", tmp_path)[0]
    assert len(list(tmp_path.iterdir())) == len(known.outcome.incidents)
    path = tmp_path / f"{incident['id']}.{'log' if name == 'can' else 'csv'}"
    wanted = known.records.filter(
        pl.col("time").is_between(incident["start"] - 5, incident["end"] + 5)
    )
    assert read(path)["time"].to_list() == pytest.approx(wanted["time"].to_list(), abs=1e-3)
    assert run("detect", known.bundle, path)


@pytest.mark.parametrize("chunk", [13, 1000, 10**6])
def test_a_long_incident_is_whole_in_its_clip_though_little_is_held(
    car, drive, chunk, tmp_path, monkeypatch
):
    monkeypatch.setattr(recorder, "KEPT_BYTES", 150_000)
    records = flooded(drive, (7, 22))
    (incident,), warnings = clip(car, records, tmp_path, chunk)
    wanted = records.filter(bench.TIME.is_between(incident.start - 5, incident.end + 5))
    assert read(tmp_path / f"{incident.id}.log")["data"].equals(wanted["data"]) and not warnings


def test_a_clock_that_starts_again_brings_no_frames_of_another_drive(car, drive, tmp_path):
    (incident,), _ = clip(car, pl.concat([drive, flooded(drive, (10, 11))]), tmp_path, 10**6)
    assert read(tmp_path / f"{incident.id}.log")["time"].is_sorted()


def test_clips_keep_within_their_limit_and_say_so(car, drive, tmp_path):
    (tmp_path / "old.log").write_bytes(bytes(80_000))
    incidents, warnings = clip(
        car, flooded(drive, (6, 7), (12, 13), (18, 19)), tmp_path, megabytes=0.1
    )
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000
    assert len(list(tmp_path.iterdir())) == len(incidents) == 3
    assert "lacks its end" in warnings[0] and "is full" in warnings[-1]


def test_a_live_source_gives_its_clip_without_ending(tmp_path):
    known = sample("can")
    command = [*ROADSENTRY, "detect", known.bundle, "-", "--clips", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(known.file.read_bytes())
        process.stdin.flush()
        until(lambda: len(list(tmp_path.iterdir())) == len(known.outcome.incidents))
        assert process.poll() is None


def test_each_burst_on_a_sleeping_bus_is_an_incident(car):
    times = (100 * np.arange(6)[:, None] + np.arange(40) / 1000).ravel()
    assert len(bench.watch(car, bench.joined(bench.frames(times, "555", "00"))).incidents) == 6
