"""The rules of evaluation, in every domain."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from roadsentry.detection.bundle import bundle_hash, save_bundle
from roadsentry.domains import DOMAINS, get_domain
from roadsentry.pipeline.dataset import usable
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.results import COSTS, RESULT, choose_best
from roadsentry.pipeline.training import fit_recipe, load_data, score_unseen_attacks

QUICK = {
    "split": {"test": 0.2},
    "training": {"most_rows": 3000},
    "recipes": {
        "boosted": {"model": {"rounds": 8}},
        "dfsenet": {"model": {"depth": 1, "folds": 2, "learners": ["forest"], "trees": 3}},
        "fscb": {
            "steps": [{"name": "smote", "most": 500}, {"name": "min_max"}],
            "model": {"trees": 5},
        },
    },
}
BOOKKEEPING = ["recording", "injected", "unit", "part", "context_only", "line", "time"]


@pytest.fixture(scope="module", params=DOMAINS)
def loaded(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    get_domain(request.param).simulate(folder, seed=0, scale=0.5)
    return load_data([folder], settings=QUICK)


def fitted_hash(plan, data, recipe, folder, fold=None):
    features = extract_features(plan, data, "default", fold)
    save_bundle(fit_recipe(plan, features, recipe).detector, folder)
    return bundle_hash(folder)


def scrambled(data, part):
    """Each column of the part's records is shuffled by itself, labels included."""
    rows = (data.records["part"] == part).arg_true()
    rng, records = np.random.default_rng(0), data.records.with_row_index()
    for name in set(data.records.columns) - set(BOOKKEEPING):
        order = np.arange(len(records))
        order[rows] = rng.permutation(rows)
        records = records.with_columns(records[name].gather(order))
    return replace(data, records=records.drop("index"))


@pytest.mark.parametrize("recipe", ["boosted", "dfsenet", "fscb"])
def test_changing_test_rows_changes_no_fitted_value(loaded, recipe, tmp_path):
    plan, data = loaded
    original = fitted_hash(plan, data, recipe, tmp_path / "a")
    assert fitted_hash(plan, scrambled(data, "test"), recipe, tmp_path / "b") == original
    assert fitted_hash(plan, scrambled(data, "train"), recipe, tmp_path / "c") != original


def test_no_unit_sits_on_two_sides(loaded):
    plan, data = loaded
    assert data.records.n_unique(["unit", "part"]) == data.records.n_unique("unit")
    assert data.records.n_unique("part") == 4
    test_units = set(data.records.filter(pl.col("part") == "test")["unit"])
    for fold in (None, 0, 4):
        features = extract_features(plan, data, "default", fold)
        sides = [set(s.units) for s in (features.train, features.validation, features.held_out)]
        assert len(set.union(test_units, *sides)) == len(test_units) + sum(map(len, sides))


def test_a_huge_data_set_is_drawn_from_in_whole_units(flow_file, monkeypatch):
    monkeypatch.setattr("roadsentry.pipeline.features.MOST_RECORDS", 400)
    monkeypatch.setattr("roadsentry.pipeline.features.RARE_CLASS_RECORDS", 10)
    features = extract_features(*load_data([flow_file]), "default")
    assert 330 < len(features.train) + len(features.validation) + len(features.held_out) < 470
    assert len(features.validation) > 12 and set(features.train.labels) == {0, 1, 2, 3}
    assert "in whole units" in features.notes[0]


def test_shuffled_labels_score_at_chance(loaded):
    plan, data = loaded
    data = replace(data, records=data.records.with_columns(pl.col("label").shuffle(seed=0)))
    detector = fit_recipe(plan, extract_features(plan, data, "default"), "forest").detector
    scores = score_part(detector, data.records, "test", plan).scores
    assert scores["auc"] == pytest.approx(0.5, abs=0.07)
    assert scores["records"] == data.records.select(usable("test").sum()).item()


def test_equal_rows_stay_together_and_a_test_file_stays_whole(flow_table, tmp_path):
    flow_table.sample(3000, replace=True, random_state=0).to_csv(tmp_path / "a.csv", index=False)
    flow_table.head(50).to_csv(tmp_path / "test.csv", index=False)
    _, data = load_data([tmp_path / "a.csv"])
    assert data.records.n_unique(["packets", "part"]) == data.records.n_unique("packets")
    _, data = load_data([tmp_path / "a.csv"], test=[tmp_path / "test.csv"])
    assert data.records.filter(usable("test"))["line"].to_list() == list(range(2, 52))
    assert any("of their 50 records" in note for note in data.notes)


def test_a_class_too_small_for_every_side_is_named(flow_file):
    _, data = load_data([flow_file])
    assert "The class rare is too small to reach: selection." in data.notes


def test_an_attack_left_out_is_not_learned(flow_file):
    plan, data = load_data([flow_file], settings=QUICK)
    unseen = score_unseen_attacks(plan, extract_features(plan, data, "default"), "forest")
    assert set(unseen) == {"flood", "scan"}
    assert unseen["scan"]["recall"] < 0.5


@pytest.mark.parametrize(("level", "count"), [("binary", 2), ("raw", 4)])
def test_a_setting_picks_the_classes(flow_file, level, count):
    assert len(load_data([flow_file], classes=level)[1].classes) == count


def test_a_model_learns_from_four_fifths_of_a_labelled_file(flow_file, flow_table):
    assert len(extract_features(*load_data([flow_file]), "default").train) >= 0.8 * len(flow_table)


@pytest.mark.parametrize(
    ("slow", "best"),
    [
        ({}, "fast"),
        ({"folds": [0.1, 0.09, 0.11, 0.1, 0.1]}, "fast"),
        ({"folds": [0.05, 0.04, 0.06, 0.05, 0.05]}, "slow"),
        ({"briers": [0.0] * 9}, "slow"),
        ({"briers": [0.0] * 9, "over_budget": "it flags too much"}, "fast"),
    ],
)
def test_a_tie_goes_to_the_brier_score_and_only_then_to_speed(slow, best, tmp_path):
    for recipe, work, own in [("fast", 1, {}), ("slow", 2, slow)]:
        result = {
            "work": work,
            "injected": False,
            "folds": [{"brier_score": score} for score in own.get("folds", [0.1] * 5)],
            "selection": {"false_incidents": 0, "over_budget": own.get("over_budget")},
            "unseen_attacks": {},
            "settings": {"threshold": {"false_alarms": None}},
        }
        (tmp_path / recipe).mkdir()
        (tmp_path / recipe / RESULT).write_text(json.dumps(result))
        np.savez(tmp_path / recipe / COSTS, costs=np.zeros(9), briers=own.get("briers", [0.1] * 9))
    assert choose_best(tmp_path) == best
