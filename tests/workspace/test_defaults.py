"""`dvc exp run -S KEY=VALUE` on a new workspace, through the function that DVC applies it with."""

import pytest
from dvc.utils.hydra import apply_overrides

from roadsentry.pipeline.recipes import build_recipe
from roadsentry.settings import read_params
from roadsentry.storage.layout import TEMPLATE
from roadsentry.workspace.adding import add_dataset
from roadsentry.workspace.creation import create_workspace


@pytest.fixture(scope="module")
def params(flow_file, tmp_path_factory):
    root = create_workspace(tmp_path_factory.mktemp("defaults")).root
    return add_dataset(root, "net", [flow_file], [], {}).params


def test_written_defaults_change_no_recipe(params):
    for name in read_params(TEMPLATE / "params.yaml").datasets:
        plans = [read_params(file).plan(name) for file in (params, TEMPLATE / "params.yaml")]
        assert plans[0].options == plans[1].options
        for recipe in plans[0].recipes:
            assert len({repr(build_recipe(plan, recipe).steps) for plan in plans}) == 1


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("threshold.false_alarms", "0.1/h", "0.1/h"),
        ("recipes.boosted.model.leaves", "63", 63),
        ("recipes.cascade.model.hidden", "[20,10]", [20, 10]),
        ("recipes.forest.steps.2.least", "5", 5),
        ("recipes.forest.first_stage", "true", True),
        ("datasets.net.recipes", "[forest]", ["forest"]),
        ("datasets.net.data.classes", "binary", "binary"),
        ("datasets.net.data.options.drop", "[size]", ["size"]),
        ("datasets.simulated-can.mute", "[0x316]", ["0x316"]),
        ("datasets.simulated-can.overrides.training.most_rows", "999", 999),
        ("++recipes.boosted.model.forest_trees", "50", 50),
        ("++datasets.net.overrides.training.folds", "2", 2),
        ("++datasets.net.data.split.order", "chronological", "chronological"),
    ],
)
def test_a_documented_setting_can_be_set(params, tmp_path, key, text, value):
    (copy := tmp_path / "params.yaml").write_bytes(params.read_bytes())
    apply_overrides(copy, [f"{key}={text}"])
    found = read_params(copy).model_dump()
    for part in key.removeprefix("++").split("."):
        found = found[int(part) if part.isdigit() else part]
    assert found == value
