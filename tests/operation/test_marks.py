"""From an incident to a detector that has learned from a person's judgement of it."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from ruamel.yaml import YAML

import roadsentry
from roadsentry.detection.marks import Mark
from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.can import simulation
from roadsentry.domains.can.injector import augmentation
from roadsentry.domains.can.profiles.vehicle import VehicleProfile
from roadsentry.operation import marking
from roadsentry.pipeline.dataset import Read, read_files, split_data
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data
from tests import packets
from tests.detection.samples import ROADSENTRY
from tests.domains.can import bench

CAN = get_domain("can")


def drive(path, seed, *extra, seconds=15):
    """Each of `extra` is an id, and the start, end and period of its frames."""
    records = simulation.drive(seconds, np.random.default_rng(seed), start=0)
    frames = [
        bench.frames(np.arange(*times), key, "0100", records["bus"][0]) for key, *times in extra
    ]
    CAN.injector.write(bench.joined(records, *frames).with_columns(label=None), path)


def quick_workspace(folder):
    document = YAML().load(params := roadsentry.init(folder) / "params.yaml")
    document["training"]["folds"], document["recipes"]["boosted"]["model"]["rounds"] = 0, 10
    document["samples"], document["datasets"] = {}, {}
    YAML().dump(document, params)
    return params


def test_a_new_message_that_is_marked_false_stays_quiet_and_its_flood_is_found(
    flows_in_process, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(augmentation, "COPIED_FRAMES", 100_000)

    def incidents(file):
        return json.loads(command("detect", "car", file, "--json"))["incidents"]

    params = quick_workspace(tmp_path)
    drive(tmp_path / "first.log", 1, seconds=60)
    drive(tmp_path / "trailer.log", 2, ("555", 3, 14, 0.05))
    drive(tmp_path / "another.log", 3, ("555", 0, 15, 0.05))
    drive(tmp_path / "flood.log", 4, ("555", 0, 15, 0.05), ("555", 8, 9, 0.002))
    drive(tmp_path / "stranger.log", 5, ("556", 5, 7, 0.05))
    command("train", "first.log", "--name", "car", "--clean", "--recipe", "boosted")
    (harmless,), (real,) = incidents("trailer.log"), incidents("stranger.log")
    assert harmless["subjects"][0] == "0x555" and harmless["model"]["version"] == 1

    assert harmless["id"] in command("mark", "car", "trailer.log", real["id"], "--false", ok=False)
    command("mark", "car", "trailer.log", harmless["id"], "--false", "--note", "the trailer")
    command("mark", "car", "stranger.log", real["id"], "--attack", "spoofing")
    assert "marks/" + harmless["id"] in subprocess.check_output(
        [*ROADSENTRY[:2], "dvc", "list", "-R", ".", "data/raw/car"], cwd=tmp_path, text=True
    )
    command("run")
    assert incidents("another.log") == incidents("trailer.log") == []
    (flood,), (again,) = incidents("flood.log"), incidents("stranger.log")
    assert flood["subjects"][0] == "0x555" and flood["start"] == pytest.approx(8, abs=0.1)
    assert flood["model"]["version"] == 2 and again["opened"] == real["opened"]

    # A later version that would miss the real attack does not go live.
    text = params.read_text()
    document = YAML().load(params)
    document["datasets"]["car"]["rules"] = {"allow_ids": ["0x556"]}
    YAML().dump(document, params)
    command("run")
    last = json.loads(command("decisions", "car", "--json"))[-1]
    assert not last["promoted"] and f"misses incident {real['id']}" in last["reason"]

    params.write_text(text)
    command("mark", "car", harmless["id"], "--undo")
    assert [mark["id"] for mark in json.loads(command("marks", "car", "--json"))] == [real["id"]]
    command("run")
    assert incidents("another.log")[0]["subjects"][0] == "0x555"


@pytest.mark.slow
def test_dvc_trains_again_after_a_mark_its_undoing_and_a_rule(
    dvc_in_process, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(augmentation, "COPIED_FRAMES", 100_000)

    def incidents():
        return json.loads(command("detect", "car", "trailer.log", "--json"))["incidents"]

    params = quick_workspace(tmp_path)
    drive(tmp_path / "first.log", 1, seconds=60)
    drive(tmp_path / "trailer.log", 2, ("555", 3, 14, 0.05))
    command("train", "first.log", "--name", "car", "--clean", "--recipe", "boosted")
    (harmless,) = incidents()
    command("mark", "car", "trailer.log", harmless["id"], "--false")
    command("run")
    assert incidents() == []

    command("mark", "car", harmless["id"], "--undo")
    command("run")
    assert incidents()[0]["subjects"] == ["0x555"]

    document = YAML().load(params)
    document["datasets"]["car"]["rules"] = {"allow_ids": ["0x555"]}
    YAML().dump(document, params)
    command("run")
    assert incidents() == []


def learn(plan, reads):
    data = split_data(plan, reads)
    ((name, recipe),) = plan.recipes.items()
    return data, fit_recipe(plan, extract_features(plan, data, recipe.features), name).detector


def marked(detector, file, incident, label, like):
    found = marking._raise_again(detector, marking.RaisedIncident(incident, file), margin=5)
    records = marking._labelled(label, *found, detector.domain == "can")
    mark = Mark(incident, label, file.name, "", found[0].subjects, "")
    return Read(replace(like.recording, name=mark.recording), records, False, mark)


def test_a_single_flow_is_learned_from_either_way(flow_file, flow_table, tmp_path):
    plan = load_data([flow_file], settings={"datasets": {"data": {"recipes": ["boosted"]}}})[0]
    reads = read_files(plan, [flow_file])
    before = learn(plan, reads)[1]
    odd = {"packets": [30.0, 10.0], "ports": [3.0, 12.0], "size": 300.0, "service": "web"}
    pd.DataFrame(odd).to_csv(file := tmp_path / "today.csv", index=False)
    backup, probe = roadsentry.detect(before, file).incidents.sort_values("first_line")["id"]

    marks = [marked(before, file, *own, reads[0]) for own in ((backup, "normal"), (probe, "probe"))]
    data, after = learn(plan, reads + marks)
    assert data.broken_marks(before) == [
        f"it still raises incident {backup}, which is marked false"
    ]
    assert not data.broken_marks(after)
    assert roadsentry.detect(after, file).verdicts["label"].tolist() == ["normal", "probe"]
    floods = flow_table[flow_table["label"] == "flood"]
    assert (roadsentry.score(after, floods)["label"] == "flood").mean() > 0.95


def test_a_mark_teaches_nothing_of_the_attack_beside_it_and_no_part_scores_its_units(tmp_path):
    drive(tmp_path / "first.log", 1)
    drive(file := tmp_path / "day.log", 2, ("555", 2, 6, 0.05), ("666", 9, 10, 0.002))
    plan = load_data([tmp_path / "first.log"], clean=True)[0]
    reads = read_files(plan, [tmp_path / "first.log"])
    before = bench.checks_alone(bench.learn(reads[0].records.with_columns(label=pl.lit("normal"))))
    harmless, _ = roadsentry.detect(before, file).incidents["id"]
    data = split_data(plan, [*reads, marked(before, file, harmless, "normal", reads[0])])
    own = data.records.filter(recording=f"mark:{harmless}")
    assert 0x555 in own["id"] and 0x666 not in own["id"] and set(own["part"]) == {"train"}
    scored = data.records.filter(~pl.col("context_only"), pl.col("part") != "train")
    assert not scored["unit"].is_in(own["unit"].implode()).any()


@pytest.mark.parametrize(
    "change",
    [
        lambda d: bench.joined(
            d, bench.frames(np.arange(8.05, 14, 0.1), "200", "1200000000890000")
        ),
        lambda d: bench.without(d, [0x120], 8, 14),
        lambda d: bench.forged(d, 0x100, 0x7F << 56),
        lambda d: bench.changed(d, 0x100, bench.DATA // 16 * 16 + 5),
        lambda d: bench.joined(d, bench.frames([9], "7E0", "0210020000000000")),
    ],
    ids=["rate", "silence", "jump", "counter", "service"],
)
def test_each_kind_of_false_incident_is_learned_and_blinds_no_id(change, tmp_path):
    training = bench.data_set(bench.small_car(0, 100))
    before = bench.checks_alone(VehicleProfile.learn(training, None))
    CAN.injector.write(
        change(bench.small_car(1, 20)).with_columns(label=None), file := tmp_path / "a.log"
    )
    like = Read(open_recordings([file])[0], None, False)
    own = marked(before, file, roadsentry.detect(before, file).incidents["id"][0], "normal", like)
    stretch = bench.data_set(own.records).with_columns(
        pl.col("unit") + 999, recording=pl.lit(own.mark.recording)
    )
    after = VehicleProfile.learn(pl.concat([training, stretch]), None)
    assert own.mark.breach(before, own.records)
    assert not own.mark.breach(bench.checks_alone(after), own.records)
    for key in "100", "120", "200":
        flood = bench.frames(np.arange(5, 6, 0.002), key, "00" * 8)
        assert bench.watch(after, bench.added(bench.small_car(2, 10), flood)).incidents


def test_a_detector_of_captures_learns_a_new_peer_and_still_finds_its_scan(tmp_path):
    def capture(name, seed, *extra):
        polls = [
            p
            for n in range(20)
            for p in packets.connection(40 + n, "10.0.0.2", packets.CHARGERS[0], 5000 + n)
        ]
        found = [*packets.ordinary(120, seed), *polls, *extra]
        (tmp_path / name).write_bytes(packets.pcap(sorted(found)))
        return tmp_path / name

    (tmp_path / "first.pcap").write_bytes(packets.pcap(packets.ordinary(600)))
    plan = load_data([tmp_path / "first.pcap"], clean=True)[0]
    reads = read_files(plan, [tmp_path / "first.pcap"])
    before = learn(plan, reads)[1]
    today = capture("today.pcap", 1, *packets.scan(100, "10.0.0.66", packets.CHARGERS[2]))
    harmless, scan = roadsentry.detect(before, today).incidents.sort_values("start")["id"]
    marks = [
        marked(before, today, *own, reads[0]) for own in ((harmless, "normal"), (scan, "scan"))
    ]
    data, after = learn(plan, reads + marks)
    assert not data.broken_marks(after)
    assert after.profile.habits.is_closed and not after.profile.habits.roaming
    assert roadsentry.detect(after, capture("next.pcap", 2)).incidents.empty
    attack = capture("bad.pcap", 3, *packets.scan(80, "10.0.0.2", packets.CHARGERS[0]))
    assert roadsentry.detect(after, attack).incidents["src_ip"].tolist() == ["10.0.0.2"]
