"""Quick cases on public data, with floors a little under what docs/results.md reports."""

import pytest

import roadsentry
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data, train_detector


@pytest.mark.parametrize(
    ("path", "score", "floor"),
    [
        ("flow/cicids2017/pool.csv.gz", "accuracy", 0.997),
        ("can/survival-spark", "two_class_accuracy", 0.995),
    ],
)
def test_boosted_on_its_test_part(real_data, path, score, floor):
    plan, data = load_data([real_data / path], split={"test": 0.2})
    detector = fit_recipe(plan, extract_features(plan, data, "default"), "boosted").detector
    assert score_part(detector, data.records, "test", plan).scores[score] > floor


def test_the_sparks_mislabelled_frames_are_named_and_move_no_ceiling(real_data):
    plan, data = load_data([real_data / "can/survival-spark"], split={"test": 0.2})
    fitted = fit_recipe(plan, extract_features(plan, data, "default"), "boosted")
    assert "fuzzy.csv, lines 49" in fitted.facts["warnings"][0]
    assert (
        score_part(fitted.detector, data.records, "test", plan).scores["false_alarm_rate"] < 0.002
    )


@pytest.mark.slow
def test_a_false_alarm_budget_catches_attacks_that_training_lacks(real_data):
    folder = real_data / "flow" / "nsl-kdd"
    settings = {"threshold": {"false_alarms": 0.01}}
    detector = train_detector([folder / "KDDTrain+.txt.gz"], settings=settings)
    scores = roadsentry.evaluate(detector, folder / "KDDTest+.txt")
    assert scores["records"] == 22_544
    assert scores["two_class_accuracy"] > 0.86
