import json
from dataclasses import replace

import polars as pl
import pytest
from typer.testing import CliRunner

from roadsentry.cli import app
from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.models import MODELS
from roadsentry.pipeline.training import load_data
from roadsentry.preparation import STEPS
from roadsentry.registry.store import connect
from roadsentry.settings import read_params
from roadsentry.tuning import RANGES, search, tune
from tests.registry import workshop

DEPTHS = {"model.depth": "1,2,6"}


@pytest.fixture(scope="module")
def loaded(flow_file):
    return load_data([flow_file], settings={"recipes": {"forest": {"model": {"depth": 1}}}})


def test_a_search_finds_better_settings_and_ends_when_it_has_tried_all(loaded):
    result = search(*loaded, "forest", 10, DEPTHS)
    assert len(result.trials) == 4
    assert result.changes == {"model": {"depth": 6}}


def test_the_selection_and_test_parts_play_no_part(loaded):
    plan, data = loaded
    hidden = pl.col("part").is_in(["selection", "test"])
    records = data.records.with_columns(
        label=pl.when(hidden).then(pl.lit("scan")).otherwise("label")
    )
    relabelled = replace(data, records=records)
    assert search(plan, relabelled, "forest", 10, DEPTHS) == search(*loaded, "forest", 10, DEPTHS)


def test_without_time_the_recipe_stands(loaded):
    result = search(*loaded, "boosted", 0)
    assert (len(result.trials), result.changes) == (1, {})


def test_every_default_range_is_of_a_real_setting():
    for name, ranges in RANGES.items():
        assert ranges.keys() <= (STEPS | MODELS)[name]().get_params().keys()


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"model.depth": "9..1"}, "not a range"),
        ({"model.depth": ""}, "not a range"),
        ({"model.dept": "1..9"}, "dept: no such setting"),
        ({"steps.9.cut": "0.1..0.3"}, "there is no 'steps.9'"),
    ],
)
def test_a_bad_range_is_named(loaded, ranges, message):
    with pytest.raises(SettingsError, match=message):
        search(*loaded, "forest", 1, ranges)


def test_the_command_logs_its_trials_and_applies_the_winner(tmp_path, monkeypatch):
    workspace, name = workshop.lay_out(tmp_path), workshop.NAME
    workshop.change_settings(workspace, recipes={"forest": {"model": {"depth": 1}}})
    workshop.add_file(workspace, "a.csv", workshop.THIRD)
    with pytest.raises(WorkspaceError, match="has not been trained"):
        tune(workspace, name)
    workshop.train(workspace)
    monkeypatch.chdir(tmp_path)
    words = ["tune", name, "--range", "model.depth=2,6"]
    assert "depth: 6" in CliRunner().invoke(app, words, catch_exceptions=False).stdout
    assert read_params(workspace.params).plan(name).recipes["forest"].model["depth"] == 1
    client = connect(workspace)
    runs = client.search_runs([client.get_experiment_by_name(f"{name} tuning").experiment_id])
    assert {run.data.params.get("model.depth") for run in runs} == {"1", "2", "6"}

    result = json.loads(CliRunner().invoke(app, [*words, "--apply", "--json"]).stdout)
    assert result["changes"] == {"model": {"depth": 6}}
    assert read_params(workspace.params).plan(name).recipes["forest"].model["depth"] == 6
