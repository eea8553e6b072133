"""Quick cases on public data, with floors a little under what docs/results.md reports."""

import pytest

import roadsentry
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data, train_detector


@pytest.mark.parametrize(
    ("path", "accuracy"), [("flow/cicids2017/pool.csv.gz", 0.997), ("can/survival-spark", 0.995)]
)
def test_boosted_on_its_test_part(real_data, path, accuracy):
    plan, data = load_data([real_data / path], split={"test": 0.2})
    detector = fit_recipe(plan, extract_features(plan, data, "default"), "boosted").detector
    assert score_part(detector, data.records, "test", plan).scores["accuracy"] > accuracy


@pytest.mark.slow
def test_a_false_alarm_budget_catches_attacks_that_training_lacks(real_data):
    folder = real_data / "flow" / "nsl-kdd"
    settings = {"threshold": {"false_alarms": 0.01}}
    detector = train_detector([folder / "KDDTrain+.txt.gz"], settings=settings)
    scores = roadsentry.evaluate(detector, folder / "KDDTest+.txt")
    assert scores["records"] == 22_544
    assert scores["two_class_accuracy"] > 0.86
