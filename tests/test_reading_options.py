"""Options that name a file's layout, from the command line to the model and back."""

import json
import subprocess

import polars as pl
import pytest
from fastapi.testclient import TestClient

import roadsentry
from roadsentry.detection.bundle import save_bundle
from roadsentry.errors import RoadsentryWarning, SettingsError
from roadsentry.pipeline.training import train_detector
from roadsentry.service.app import create_app
from roadsentry.service.champion import Champion
from roadsentry.service.sessions import Sessions
from roadsentry.settings import read_params
from tests.detection.samples import ROADSENTRY, sample

COLUMNS = {"time": "Zeit", "id": "Kennung", "data": "Inhalt", "label": "Klasse"}
OPTIONS = [*(f"--column={field}={name}" for field, name in COLUMNS.items()), "--time-unit=ms"]
READING = {"columns": COLUMNS, "time_unit": "ms"}


@pytest.fixture
def own_table(tmp_path):
    table = pl.read_csv(sample("can").table).select(*COLUMNS)
    table = table.with_columns((pl.col("time") - pl.first("time")) * 1000).rename(COLUMNS)
    table.write_csv(tmp_path / "own.csv", float_precision=3)
    return tmp_path / "own.csv"


def test_inspect_shows_what_the_options_made_of_a_table(own_table):
    def inspect(*arguments):
        command = [*ROADSENTRY, "inspect", *arguments, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["files"][
            0
        ]

    own, usual = inspect(own_table, *OPTIONS), inspect(sample("can").table)
    assert own["seconds"] == pytest.approx(usual["seconds"], abs=1e-5)
    assert own["understood"]["ids"] == usual["understood"]["ids"]
    assert (
        own["understood"]["first_records"][0]["data"]
        == usual["understood"]["first_records"][0]["data"]
    )


def test_inspect_names_the_label_and_what_is_set_aside(flow_table):
    understood = roadsentry.inspect(flow_table.assign(src_ip="10.0.0.1"))["files"][0]["understood"]
    assert (understood["label_column"], list(understood["set_aside"])) == ("label", ["src_ip"])
    assert "packets" in understood["features"]


def test_a_data_set_and_its_model_remember_them_for_files_of_that_kind(
    own_table, tmp_path, without_stages
):
    for reading in READING, None:
        roadsentry.train(own_table, "car", reading=reading, workspace=tmp_path / "workspace")
    data = read_params(tmp_path / "workspace/params.yaml").plan("car").data
    detector = train_detector([own_table], reading=data.reading)
    with pytest.warns(RoadsentryWarning, match="read as the training files were"):
        own = roadsentry.detect(detector, own_table).verdicts["label"]
    for other in sample("can").file, sample("can").table:
        assert (roadsentry.detect(detector, other).verdicts["label"] == own).mean() > 0.99

    save_bundle(detector, bundle := tmp_path / "bundle")
    command = [*ROADSENTRY, "detect", bundle, "-", "--verdicts", tmp_path / "piped.csv"]
    subprocess.run(command, input=own_table.read_bytes(), capture_output=True, check=True)
    assert pl.read_csv(tmp_path / "piped.csv")["label"].to_list() == own.tolist()
    client = TestClient(create_app(Sessions(Champion(str(bundle)), lambda incident: None)))
    assert client.post("/score", content=own_table.read_bytes()).json()["labels"] == own.tolist()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"label": "Class"}, "--label has no effect"),
        ({"reading": {"format": "candmp"}}, "Choose from: .*candump"),
        ({"reading": {"time_unit": "weeks"}}, "time_unit"),
        ({"reading": {"colums": {"id": 2}}}, "colums"),
    ],
)
def test_an_option_that_cannot_work_is_an_error(given, cause):
    with pytest.raises(SettingsError, match=cause):
        roadsentry.inspect(sample("can").file, **given)
