"""No incident hides another, from any source; each ends; and each keeps its id."""

import json
import subprocess
from dataclasses import replace
from subprocess import PIPE
from threading import Event

import can
import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import roadsentry
from benchmarks import can_quality
from roadsentry.detection.bundle import load_bundle
from roadsentry.detection.can_interfaces import open_buses
from roadsentry.detection.clips import Clips
from roadsentry.detection.running import run_detector, watch_recordings
from roadsentry.detection.summary import Summary
from roadsentry.detection.watch import Watch
from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.can import simulation
from roadsentry.service.app import create_app
from roadsentry.service.champion import Champion
from roadsentry.service.sessions import Sessions
from tests.detection.samples import ROADSENTRY, detect, sample
from tests.domains.can.bench import (
    ID,
    TIME,
    added,
    checks_alone,
    frames,
    joined,
    learn,
    sent,
    small_car,
    watch,
    without,
)

CAN = get_domain("can")
RESET_AT = 15


def logged(records, path):
    CAN.injector.write(records.with_columns(bus=pl.lit("can0", pl.Categorical), label=None), path)
    return path


@pytest.fixture(scope="module")
def drive():
    return simulation.drive(20, np.random.default_rng(7), start=0)


@pytest.fixture(scope="module")
def car():
    return learn(small_car(0, 100))


@pytest.fixture(params=["a new id", "a dead unit"])
def log(request, drive, tmp_path):
    """It ends just after a reset, while the incident of an earlier attack is still open."""
    if request.param == "a new id":
        attacked = added(drive, frames(np.arange(3, 20, 0.05), "123", "0102030405060708"))
    else:
        attacked = without(drive, [0x316], 3, 20)
    records = added(attacked, frames([RESET_AT], "7E0", "0211010000000000"))
    return logged(records.filter(TIME < RESET_AT + 0.1), tmp_path / "drive.log")


def test_a_reset_during_another_attack_has_its_own_incident_in_a_file(log):
    incidents = roadsentry.detect(sample("can").bundle, log).incidents
    assert len(incidents) == 2
    assert incidents.loc[incidents["class"] == "diagnostic", "opened"].tolist() == [RESET_AT]


def test_and_is_printed_at_once_from_a_pipe(log):
    command = [*ROADSENTRY, "detect", sample("can").bundle, "-", "--eve"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        try:
            process.stdin.write(log.read_bytes())
            process.stdin.flush()
            alerts = [json.loads(process.stdout.readline())["alert"] for _ in range(2)]
        finally:
            process.kill()
    assert [alert["metadata"]["status"] for alert in alerts] == [["open"]] * 2
    assert alerts[1]["signature"] == "ROADSENTRY diagnostic"


def test_and_opens_at_once_on_a_bus(log):
    stop, opened = Event(), []

    def alert(incident):
        opened.append((incident.label, incident.status))
        if incident.label == "diagnostic":
            stop.set()

    with can.Bus("resets", "virtual", preserve_timestamps=True) as bus:
        recording = open_buses(["virtual:resets"], stop)
        chunks = recording.chunks()
        next(chunks)
        for message in can.CanutilsLogReader(log):
            bus.send(message)
        recording.format = replace(recording.format, read=lambda _: chunks)
        list(watch_recordings(sample("can").detector, [recording], alert, Summary()))
    assert opened[1] == ("diagnostic", "open") and opened[0][1] == "open"


def test_and_is_in_the_services_answer(log):
    client = TestClient(create_app(Sessions(Champion(str(sample("can").bundle)), print), None))
    lines = log.read_text().splitlines(keepends=True)
    answers = [
        client.post("/score?source=van", content="".join(lines[start : start + 5000])).json()
        for start in range(0, len(lines), 5000)
    ]
    told = [
        (alert["class"], alert["status"]) for answer in answers for alert in answer["incidents"]
    ]
    assert [status for _, status in told] == ["open", "open"] and told[1][0] == "diagnostic"
    assert answers[-1]["incidents"][-1]["class"] == "diagnostic"


def test_a_new_victim_has_its_own_incident(car):
    records = small_car(1, 30)
    copies = [
        records.filter(key == ID, TIME.is_between(start, 25)).with_columns(TIME + 0.004)
        for key, start in ((0x100, 5), (0x110, 15))
    ]
    incidents = sorted(watch(car, added(records, *copies)).incidents, key=lambda i: i.opened)
    assert [incident.subjects for incident in incidents] == [["0x100"], ["0x110"]]
    assert incidents[1].opened < 15.3


def printed(car, records):
    """The class and the reason of each alert that a live source prints as open."""
    alerts = []
    watching = Watch(checks_alone(car), "bus", alerts.append)
    for chunk in records.iter_slices(200):
        watching.feed(chunk)
    watching.finish()
    assert len({alert.id for alert in alerts}) == 1
    return [(alert.label, alert.reason) for alert in alerts if alert.status == "open"], alerts[-1]


def test_another_service_on_the_same_id_alerts_again(car):
    requests = sent(["0431010203"] * 3 + ["021101"], gap=5)
    (_, (_, news)), closed = printed(car, added(small_car(1, 30), requests))
    assert news.startswith("0x7E0 asks for a reset")
    assert "a routine to run" in closed.reason and "a reset" in closed.reason


@pytest.mark.parametrize("key", ["000", "120"])
def test_a_trickle_that_becomes_a_flood_alerts_again(car, key):
    times = np.append(np.arange(2.003, 25, 0.1), np.arange(25, 28, 0.0005))
    alerts, closed = printed(car, added(small_car(1, 30), frames(times, key, "FF" * 8)))
    assert [label for label, _ in alerts] == ["spoofing", "flooding"]
    assert closed.label == "flooding"


def test_a_time_beyond_all_clocks_is_an_incident_like_any_other(car):
    watch(car, added(small_car(1, 3), frames([1e20], "7E0", "021101"))).only("service")


def test_a_victim_stands_out_of_fuzzing(car):
    rng, records = np.random.default_rng(0), small_car(1, 30)
    ids = [f"{key:X}" for key in rng.integers(0x400, 0x700, 4000)]
    fuzzed = added(records, sent(["DEADBEEF00112233"] * 4000, ids, gap=0.005, start=5))
    copies = records.filter(ID == 0x110, TIME.is_between(15, 18)).with_columns(TIME + 0.004)
    reset = frames([20], "7E0", "0211010000000000")
    incidents = watch(car, added(fuzzed, copies, reset)).incidents
    assert sorted(round(incident.opened) for incident in incidents) == [5, 15, 20]


def test_attacks_with_quiet_time_between_them_are_separate_incidents(car):
    floods = [frames(np.arange(start, start + 1, 0.002), "555", "00") for start in range(2, 58, 5)]
    assert len(watch(car, added(small_car(1, 60), *floods)).incidents) == len(floods)


def test_a_real_attack_is_an_incident_each_time_that_it_is_played(real_data):
    (records,) = can_quality.read("survival-spark/*").values()
    detector = can_quality.train([records.filter(can_quality.SECONDS < can_quality.SPARK_CUT)], 0)
    seconds = records["time"][-1] - records["time"][0] + 0.001
    looped = joined(*(records.with_columns(TIME + turn * seconds) for turn in range(8)))
    incidents = run_detector(detector, looped).incidents
    assert [incident.label for incident in incidents].count("id-fuzzing") == 8


def test_an_incident_of_findings_alone_ends_within_the_hour():
    def drive(seconds):
        times = np.arange(0, seconds, 0.1)
        return joined(*(frames(times + unit / 100, f"10{unit}", "00") for unit in range(5)))

    incidents = watch(learn(drive(60)), without(drive(8000), [0x104], 10, 8000)).incidents
    assert [incident.checks for incident in incidents] == [["silence"]] * 3
    assert max(incident.end - incident.start for incident in incidents) <= 3600
    assert len({incident.id for incident in incidents}) == 3


@pytest.mark.parametrize("attack", ["flood", "injection", "silence", "reset"])
def test_an_id_is_the_same_from_a_clip_and_from_a_cut_file(drive, attack, tmp_path):
    copies = drive.filter(ID == 0x316, TIME.is_between(10, 12)).with_columns(TIME + 0.004)
    records = {
        "flood": added(drive, frames(np.arange(10, 11, 0.001), "000", "00" * 8)),
        "injection": added(drive, copies),
        "silence": without(drive, [0x316], 10, 17),
        "reset": added(drive, frames([10], "7E0", "0211010000000000")),
    }[attack]
    detector, clips = load_bundle(sample("can").bundle), Clips(tmp_path / "clips", CAN, 100, print)
    whole = open_recordings([logged(records, tmp_path / "whole.log")])
    (incident,) = detect(detector, whole, listeners=[clips]).incidents
    cut = logged(records.filter(TIME > 6.5), tmp_path / "cut.log")
    for file in cut, *(tmp_path / "clips").iterdir():
        (again,) = detect(detector, open_recordings([file])).incidents
        assert again.id == incident.id


@pytest.mark.parametrize("domain", ["flow", "v2x"])
def test_the_model_is_a_check_with_a_name(domain):
    known = sample(domain)
    assert {tuple(incident.checks) for incident in known.outcome.incidents} == {("model",)}
