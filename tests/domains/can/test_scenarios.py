"""Aimed attacks, and each one's result."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import roadsentry
from roadsentry.cli import app
from roadsentry.domains import get_domain
from roadsentry.domains.can.injector import CanInjector
from roadsentry.errors import SettingsError
from tests.detection.samples import read, sample
from tests.domains.can import bench

DBC = 'VERSION ""\nBO_ 256 Request: 8 ECU\n SG_ Torque : 7|16@0+ (0.1,0) [0|0] "Nm" ECU\n'
SCENARIO = """
attacks:
  - {name: full torque, signal: Torque, ramp: [3000, 5000], start: 5, length: 3}
  - {name: flood, attack: flooding, id: 0x7, rate: 500, start: 14, length: 1}
  - {name: sensor off, attack: suspension, id: 0x120, start: 20, length: 3}
  - {name: one bit, id: 0x200, bits: 0|1@1+, value: 1, start: 30, length: 1}
"""


@pytest.fixture
def folder(small_drive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    get_domain("can").injector.write(small_drive, tmp_path / "drive.log")
    (tmp_path / "car.dbc").write_text(DBC)
    (tmp_path / "test.yaml").write_text(SCENARIO)
    return tmp_path


def test_each_attack_of_a_scenario_gets_its_result(folder, small_profile):
    app(
        ["inject", "drive.log", "out.csv", "--scenario", "test.yaml", "--dbc", "car.dbc"],
        standalone_mode=False,
    )
    forged = read(folder / "out.csv").filter(label="masquerade", id=0x100)
    torque = (forged["data"] // 2**48 / 10).to_numpy()
    np.testing.assert_allclose(torque, 3000 + (forged["time"] - 5) * 2000 / 3, atol=10)

    scores = roadsentry.evaluate(bench.checks_alone(small_profile), "out.csv")
    results = {result["name"]: result for result in scores["attack_results"]}
    assert [result["found"] for result in results.values()] == [True, True, True, False]
    assert results["flood"]["delay_seconds"] == pytest.approx(16 / 500, abs=0.005)
    assert (results["flood"]["records"], results["flood"]["subjects"]) == (500, ["0x007"])
    assert results["sensor off"]["checks"] == ["silence"] and not scores["false_incident_list"]


def test_the_results_can_be_filed_with_the_false_incidents(drive, tmp_path, capsys):
    harmless = bench.frames(np.arange(3, 5, 0.01), "555", "00")
    get_domain("can").injector.write(bench.joined(drive, harmless), tmp_path / "drive.log")
    aim = ["--attack", "flooding", "--id", "0x0", "--start", "12", "--length", "1"]
    out = str(tmp_path / "out.log")
    app(["inject", str(tmp_path / "drive.log"), out, *aim], standalone_mode=False)
    for name in "test.csv", "test.html":
        capsys.readouterr()
        options = ["--json", "--report", str(tmp_path / name)]
        app(["evaluate", str(sample("can").bundle), out, *options], standalone_mode=False)
    scores = json.loads(capsys.readouterr().out)
    (false,) = scores["false_incident_list"]
    assert scores["false_incidents"] == 1 and false["subjects"][0] == "0x555"
    assert pd.read_csv(tmp_path / "test.csv")[["attack", "found"]].values.tolist() == [
        ["flooding", True]
    ]
    assert false["id"] in (tmp_path / "test.html").read_text()


@pytest.mark.parametrize("attack", ["masquerade", "spoofing"])
def test_counters_and_checksums_stay_valid(profile, drive, attack, tmp_path):
    described = roadsentry.describe(bench.checks_alone(profile))["ids"]
    key = next(facts["id"] for facts in described if facts["counter"] and facts["checksum"])
    get_domain("can").injector.write(drive, tmp_path / "drive.log")
    aim = {"attack": attack, "id": key, "bits": "8|8@1+", "value": 201, "start": 5, "length": 5}
    roadsentry.inject(tmp_path / "drive.log", tmp_path / "out.log", scenario=[aim])
    attacked = read(tmp_path / "out.log")
    assert set(attacked.filter(label=attack)["data"] // 2**48 % 256) == {201}
    incidents = bench.watch(profile, attacked).incidents
    fired = {check for incident in incidents for check in incident.checks}
    assert "checksum" not in fired
    if attack == "masquerade":
        assert "counter" not in fired


def test_a_long_recording_is_attacked_in_pieces_to_the_same_effect(folder, monkeypatch):
    aims = [
        {"signal": "Torque", "ramp": [900], "start": 3, "length": 20},
        {"attack": "flooding", "id": "0x7", "rate": 100, "start": 2, "length": 30},
    ]
    roadsentry.inject("drive.log", "whole.log", scenario=aims, dbc="car.dbc")
    monkeypatch.setattr(CanInjector, "piece_records", 2500)
    roadsentry.inject("drive.log", "pieces.log", scenario=aims, dbc="car.dbc")
    whole, pieces = (read(folder / name).sort("id", "time") for name in ("whole.log", "pieces.log"))
    assert whole.select("id", "data", "label").equals(pieces.select("id", "data", "label"))
    assert (whole["time"] - pieces["time"]).abs().max() < 2e-6
    assert whole.filter(pl.col("id") == 7).height == 3000


@pytest.mark.parametrize(
    ("aim", "cause"),
    [
        ({"signal": "Torque", "value": 1e6}, "Torque holds 0 to 6553.5"),
        ({"signal": "Torqe", "value": 1}, "no signal Torqe"),
        ({"signal": "Torque", "value": 1, "start": 500}, "changes no frame"),
        ({"id": "0x100"}, "give a value, a ramp or data"),
        ({"id": 100, "data": "00"}, "starting with 0x"),
        ({"id": "0x100", "bits": "60|16@1+", "value": 1}, "lies past byte 7"),
        ({"id": "0x100", "data": "00", "lenght": 1}, "attacks.0.lenght"),
    ],
)
def test_a_bad_aim_is_refused_with_its_cause(folder, aim, cause):
    with pytest.raises(SettingsError, match=cause):
        roadsentry.inject(
            "drive.log", "out.log", scenario=[{"start": 1, "length": 2} | aim], dbc="car.dbc"
        )
    assert not list(folder.glob("*out*")) and not list(folder.glob(".draft*"))
