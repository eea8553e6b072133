import lightgbm
import numpy as np
import pytest
import xgboost

from roadsentry.detection.detector import attack_scores
from roadsentry.detection.explaining import explain
from roadsentry.domains.flow.profiles.evidence import usual_row
from roadsentry.models.boosted import from_lightgbm, from_xgboost
from roadsentry.pipeline.training import train_detector
from roadsentry.scoring import contributions
from tests.detection.samples import read


def problem(classes):
    rng = np.random.default_rng(classes)
    rows = rng.normal(size=(3000, 12)).astype(np.float32)
    mixed = rows[:, 0] * rows[:, 1] + np.sin(3 * rows[:, 2]) + rows[:, 3:].sum(axis=1) / 3
    return rows, np.digitize(mixed, np.quantile(mixed, np.arange(1, classes) / classes))


@pytest.mark.parametrize("classes", [2, 4])
def test_contributions_are_those_of_lightgbm(classes):
    rows, labels = problem(classes)
    model = lightgbm.LGBMClassifier(n_estimators=30, num_leaves=63, verbosity=-1, n_jobs=1)
    booster = model.fit(rows, labels).booster_
    theirs = booster.predict(rows[:50], pred_contrib=True).reshape(50, -1, 13)[..., :-1]
    codes = range(classes == 2, classes)
    ours = [contributions.of_trees(from_lightgbm(booster), rows[:50], code) for code in codes]
    np.testing.assert_allclose(np.stack(ours, axis=1), theirs, atol=1e-9)


def test_contributions_are_those_of_xgboost():
    rows, labels = problem(2)
    settings = {"objective": "binary:logistic", "base_score": 0.5, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(rows, labels), 20)
    theirs = booster.predict(xgboost.DMatrix(rows[:50]), pred_contribs=True)[:, :-1]
    ours = contributions.of_trees(from_xgboost(booster), rows[:50], 1)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("recipe", ["boosted", "fscb"])
def test_any_detector_blames_the_feature_that_makes_the_attack(flow_file, recipe):
    detector, records = train_detector([flow_file], recipe), read(flow_file)
    for attack, feature in ("flood", "packets"), ("scan", "ports"):
        features = detector.profile.tracker().update(records.filter(label=attack).head(10))
        usual = usual_row(detector.profile)
        shares = explain(detector, features, usual)
        assert detector.profile.names[shares.mean(axis=0).argmax()] == feature
    if recipe == "fscb":  # the values add up to the distance from the usual row
        scores = attack_scores(detector.probabilities(np.vstack([usual, features])))
        scores = scores.clip(1e-6, 1 - 1e-6)
        odds = np.log(scores / (1 - scores))
        np.testing.assert_allclose(shares.sum(axis=1), odds[1:] - odds[0], atol=1e-6)
