"""The API as a notebook uses it."""

import inspect
import warnings

import pandas as pd
import pytest

import roadsentry
from roadsentry.errors import DataError, RoadsentryWarning
from roadsentry.pipeline.training import train_detector
from tests.registry import workshop


@pytest.fixture(scope="module")
def detector(flow_file):
    return train_detector([flow_file], "forest")


def test_a_table_gives_what_its_file_gives(detector, flow_table, flow_file):
    contents = roadsentry.inspect([flow_table, flow_file, flow_table.head(9)])
    names = [file.pop("name") for file in contents["files"]]
    assert names == ["table.csv", str(flow_file), "table-3.csv"]
    assert contents["files"][0] == contents["files"][1]
    found = roadsentry.detect(detector, flow_table)
    assert found.verdicts.equals(roadsentry.detect(detector, flow_file).verdicts)
    assert set(found.incidents["source"]) == {"table.csv"} and len(repr(found)) < 80
    of_table, of_file = (roadsentry.evaluate(detector, data) for data in (flow_table, flow_file))
    assert repr(of_table) == repr(of_file).replace(str(flow_file), "table.csv")
    with pytest.raises(DataError, match=r"^table\.csv has no labels"):
        roadsentry.evaluate(detector, flow_table.drop(columns="label"))


def test_frames_may_have_numbers_bytes_and_dates(tmp_path):
    times = pd.date_range("2027-01-01", periods=3000, freq="10ms")
    frames = pd.DataFrame({"time": times, "id": 0x316, "data": b"\x05\x21"})
    assert roadsentry.inspect(frames)["files"][0]["seconds"] == pytest.approx(29.99)
    roadsentry.inject(frames, tmp_path / "out.csv", ["flooding"])
    written = pd.read_csv(tmp_path / "out.csv").query("label == 'normal'")
    assert (set(written["id"]), set(written["data"])) == ({"0x316"}, {"05 21"})


def test_a_data_set_keeps_its_tables_as_files(flow_table, tmp_path, without_stages):
    roadsentry.train(flow_table[:1200], "net", test=flow_table[1200:], workspace=tmp_path)
    kept = [tmp_path / "data/raw/net" / f for f in ("files/table.csv", "held-out/test-table.csv")]
    pd.testing.assert_frame_equal(pd.concat(map(pd.read_csv, kept), ignore_index=True), flow_table)


def test_a_workspace_without_models_has_an_empty_table_of_versions(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    roadsentry.init(tmp_path)
    assert roadsentry.versions(workspace=tmp_path)[["name", "aliases", "missed_rate"]].empty


def test_empty_tables_have_their_columns(detector, flow_table):
    quiet = roadsentry.detect(detector, flow_table[flow_table["label"] == "normal"].head(2))
    loud = roadsentry.detect(detector, flow_table).incidents
    assert quiet.incidents.empty and list(quiet.incidents) == list(loud)
    assert quiet.notices[["class", "times"]].empty


@pytest.mark.parametrize("function", ["score", "detect", "evaluate"])
def test_foreign_traffic_raises_the_commands_warning(detector, flow_table, function):
    foreign = flow_table.assign(packets=-1e6, ports=1e6, size=1e9, service="other")
    with pytest.warns(RoadsentryWarning, match="unlike the training data") as raised:
        getattr(roadsentry, function)(detector, foreign)
    assert raised.pop(RoadsentryWarning).filename == __file__
    with warnings.catch_warnings(action="error", category=RoadsentryWarning):
        getattr(roadsentry, function)(detector, flow_table)


def test_tuning_returns_its_trials_best_first(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    workshop.add_file(workspace := workshop.lay_out(tmp_path), "flows.csv", workshop.SECOND)
    workshop.train(workspace)
    trials = roadsentry.tune("net", ranges={"model.trees": "1,20"}, workspace=tmp_path)
    assert sorted(trials.index) == [0, 1, 2] and set(trials["model.trees"].dropna()) == {1, 20}
    assert trials["brier_score"].is_monotonic_increasing


@pytest.mark.parametrize("name", roadsentry.__all__)
def test_each_function_is_offered_and_documented(name):
    assert name in dir(roadsentry)
    text = (function := getattr(roadsentry, name)).__doc__
    assert ">>> " in text
    listed = text[text.index("Parameters") : text.index("Examples")]
    assert all(parameter in listed for parameter in inspect.signature(function).parameters)
