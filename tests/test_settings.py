import pytest

from roadsentry.errors import SettingsError
from roadsentry.pipeline.recipes import check_plan
from roadsentry.settings import Params, check, read_document, read_params
from roadsentry.storage.layout import TEMPLATE


def plan_after(tmp_path, old, new):
    text = (TEMPLATE / "params.yaml").read_text()
    assert old in text
    (tmp_path / "params.yaml").write_text(text.replace(old, new, 1))
    plan = read_params(tmp_path / "params.yaml").plan("simulated-flow")
    check_plan(plan)
    return plan


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds: 5", "flods: 5", "training.flods: no such setting"),
        ("test: 0.05", "test: 20", "split.test: Input should be less than 1"),
        ("test: 0.05", "test: 0.85", "leave a tenth or more"),
        ("trees: 10}", "tress: 10}", "recipes.forest.model.tress: no such setting"),
        ("trees: 10}", "trees: -1}", "recipes.forest.model.trees: Input should be greater"),
        ("name: smote}", "name: smoke}", "no 'smoke'. Did you mean smote?"),
        ("false_alarms: null", "false_alarms: 5%", "such as 0.01"),
        ("{domain: flow}", "{domain: flow, options: {dorp: []}}", "options.dorp: no such"),
        ("seed: 0", "seed: [", "not valid YAML"),
        ("  simulated-can:\n    data", "  a;b:\n    data", "letters, digits"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, old, new, message):
    with pytest.raises(SettingsError, match=message):
        plan_after(tmp_path, old, new)


def test_recordings_without_attacks_hold_out_more(tmp_path):
    assert plan_after(tmp_path, "seed: 0", "seed: 0").split.test == 0.05
    split = plan_after(tmp_path, "data: {domain: flow}", "data: {domain: flow, clean: true}").split
    assert (split.test, split.validation, split.selection) == (0.2, 0.1, 0.1)


def test_an_exponent_is_a_number_and_overrides_apply(tmp_path):
    plan = plan_after(tmp_path, "false_alarms: null", "false_alarms: 1e-3")
    assert plan.threshold.false_alarms == 0.001
    assert plan.training.fold_rows < read_params(tmp_path / "params.yaml").training.fold_rows


def test_a_clean_drive_trains_boosted_without_folds_or_else_the_other_recipes():
    document = read_document(TEMPLATE / "params.yaml")
    document["datasets"] = {"car": {"data": {"domain": "can", "clean": True}}}
    plan = check(Params, document).plan("car")
    assert (list(plan.recipes), plan.training.folds) == (["boosted"], 0)
    del document["recipes"]["boosted"]
    assert "forest" in check(Params, document).plan("car").recipes
