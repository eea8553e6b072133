import json
from pathlib import Path

import polars as pl
import pytest

from roadsentry.domains import get_domain, open_recordings
from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.validation import check_recording, checks
from roadsentry.validation.suites import load_suite

SUITES = Path(__file__).parents[2] / "expectations"
ROW = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flows")
    get_domain("flow").simulate(folder, 0, 0.1)
    return read(folder)


def read(path):
    (recording,) = open_recordings([path])
    return pl.concat(recording.chunks()), recording


def failed(records, recording, suites=SUITES):
    results = json.loads(json.dumps(check_recording(records, recording, suites)))
    return [result for result in results if not result["passed"]]


def every_tenth(column, value):
    return pl.when(ROW % 10 == 0).then(pl.lit(value)).otherwise(column).alias(column)


def write_suite(folder, *expectations):
    (folder / "flow.json").write_text(json.dumps({"expectations": expectations}))
    return folder


@pytest.mark.parametrize("path", sorted(SUITES.glob("*.json")), ids=lambda path: path.stem)
def test_every_suite_loads(path):
    assert all(expectation.description for expectation in load_suite(path))


def test_ordinary_dirt_passes_in_silence(flows, capfd):
    records, recording = flows
    assert failed(records, recording) == []
    assert failed(records.with_columns(label=pl.lit(None, pl.String)), recording) == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("column", "value", "shown"),
    [("problem", "torn", "torn"), ("label", None, "empty"), ("dst_port", 70_000, "70000")],
)
def test_broken_rows_fail_with_their_lines(flows, column, value, shown):
    records, recording = flows
    (result,) = failed(records.with_columns(every_tenth(column, value)), recording)
    assert result["failures"] == len(records[::10])
    assert (result["lines"][:2], result["values"][0]) == ([2, 12], shown)


def test_a_missing_column_is_named(flows):
    (result,) = failed(flows[0].drop("idle_max"), flows[1])
    assert result["values"] == ["idle_max"]


def test_a_long_recording_is_sampled(flows, monkeypatch):
    monkeypatch.setattr(checks, "MOST_ROWS", 200)
    (result,) = failed(flows[0].with_columns(every_tenth("dst_port", -1)), flows[1])
    assert (result["sampled"], result["checked"]) == (True, 200)
    assert all(line % 10 == 2 for line in result["lines"])


def test_error_frames_are_not_broken_data(tmp_path):
    (path := tmp_path / "drive.log").write_text("(1.0) can0 123#00\n" * 50)
    records, recording = read(path)
    assert not failed(records.with_columns(every_tenth("problem", "an error frame")), recording)
    assert failed(records.with_columns(every_tenth("problem", "torn")), recording)


def test_a_users_own_checks(flows, tmp_path):
    mean, between = "expect_column_mean_to_be_between", "expect_column_values_to_be_between"
    suites = write_suite(
        tmp_path,
        {"type": mean, "kwargs": {"column": "dst_port", "max_value": 1}},
        {"type": between, "kwargs": {"column": "dst_prot", "max_value": 1}},
        {"type": between, "kwargs": {"column": "label", "max_value": 1}},
    )
    too_high, misspelt, mistyped = failed(*flows, suites)
    assert too_high["check"].startswith("Expect column mean to be between: column dst_port")
    assert misspelt["values"] == ["there is no column dst_prot, but dst_port"]
    assert "could not run" in mistyped["values"][0]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "expect_column_to_exits", "kwargs": {}}, "Did you mean expect_column_to_exist"),
        ({"type": "expect_column_to_exist", "kwargs": {"colum": "a"}}, "expectation 1.*colum"),
        ({"type": "expect_column_to_exist", "kwarg": {}}, "kwarg"),
    ],
)
def test_a_misspelt_suite_is_refused(flows, tmp_path, entry, message):
    with pytest.raises(SettingsError, match=message):
        failed(*flows, write_suite(tmp_path, entry))


def test_a_missing_or_torn_suite_is_refused(flows, tmp_path):
    with pytest.raises(WorkspaceError, match=r"cicids2017\.json"):
        failed(*flows, tmp_path)
    (tmp_path / "flow.json").write_text('{"expectations": [')
    with pytest.raises(SettingsError, match=r"not valid JSON.*line 1"):
        failed(*flows, tmp_path)


@pytest.mark.parametrize(
    "path",
    [
        "flow/cicids2017/webattacks_resaved.csv",
        "flow/nsl-kdd/KDDTest+.txt",
        "flow/ton-iot/train_test_network.csv.gz",
        "flow/formats/zeek_conn.log",
        "can/survival-spark/fuzzy.csv",
        "v2x/messages/GridSybil_8.csv.gz",
    ],
)
def test_public_files_pass(real_data, path):
    assert failed(*read(real_data / path)) == []
