import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roadsentry
from roadsentry.evaluation.calibration import blinds, cheapest, within_incidents, within_share
from roadsentry.pipeline.training import train_detector


def overlapping(seed):
    rng = np.random.default_rng(seed)
    attack = rng.random(4000) < 0.3
    return 1 / (1 + np.exp(-rng.normal(np.where(attack, 1, -1), 1))), attack


@given(st.integers(0, 99), st.floats(0, 0.2))
def test_a_budget_is_spent_and_not_exceeded(seed, share):
    scores, attack = overlapping(seed)
    flagged = (scores[~attack] >= within_share(scores[~attack], share)).sum()
    assert flagged == int(share * (~attack).sum())


@given(st.integers(0, 99))
def test_a_dearer_miss_lowers_the_threshold_as_far_as_the_ceiling(seed):
    scores, attack = overlapping(seed)
    assert cheapest(scores, attack, 10, 0.9) < cheapest(scores, attack, 1, 0.9)
    assert (scores[~attack] >= cheapest(scores, attack, 10, 0.01)).mean() <= 0.01


def test_separated_scores_leave_the_threshold_where_the_costs_put_it():
    assert cheapest(np.array([0, 0.01, 0.99]), np.array([False, False, True]), 3, 0.01) == 0.25


def test_a_threshold_blinds_when_it_passes_many_attacks_to_spare_few_alarms():
    scores = np.repeat([0.1, 0.6, 0.6, 0.9], [1000, 10, 100, 400])
    attack = np.repeat([False, False, True, True], [1000, 10, 100, 400])
    assert blinds(scores, attack, 0.7, 0.3)
    assert not blinds(scores, attack & (scores > 0.7), 0.7, 0.3)


def test_a_budget_in_incidents():
    scores = np.linspace(0, 0.5, 10_000)
    threshold = within_incidents(scores, lambda t: (scores >= t).sum() // 10, allowed=2)
    assert 20 <= (scores >= threshold).sum() < 30


@pytest.mark.parametrize("recipe", ["boosted", "fscb"])
def test_an_attack_unlike_its_nearest_class_is_unknown(recipe, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 8))).add_prefix("x")
    table["label"] = rng.choice(["normal", "flood", "scan"], 1500)
    table["x0"] += table["label"].map({"normal": 0, "flood": 10, "scan": -10})
    table.to_csv(tmp_path / "flows.csv", index=False)
    detector = train_detector([tmp_path / "flows.csv"], recipe)
    floods = table[table["label"] == "flood"].head(20)
    assert set(roadsentry.score(detector, floods)["label"]) == {"flood"}
    strange = floods.assign(x1=9, x2=-9, x3=9, x4=9, x5=-9)
    assert set(roadsentry.score(detector, strange)["label"]) == {"unknown"}


def test_a_mislabelled_burst_does_not_push_the_threshold_over_every_attack():
    scores = np.repeat([0.02, 0.75, 0.75], [1200, 90, 180])
    attack = np.repeat([False, False, True], [1200, 90, 180])
    assert blinds(scores, attack, cheapest(scores, attack, 2, 0.002), 0.3)
    assert not blinds(scores, ~attack & (scores > 0.5), 0.8, 0.3)
