import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roadsentry
from roadsentry.evaluation.calibration import cheapest, within_incidents, within_share
from roadsentry.pipeline.evaluator import score_part
from roadsentry.pipeline.features import extract_features
from roadsentry.pipeline.training import fit_recipe, load_data, train_detector
from tests.registry.workshop import flows


def overlapping(seed):
    rng = np.random.default_rng(seed)
    attack = rng.random(4000) < 0.3
    return 1 / (1 + np.exp(-rng.normal(np.where(attack, 1, -1), 1))), attack


@given(st.integers(0, 99), st.floats(0, 0.2))
def test_a_budget_is_spent_and_not_exceeded(seed, share):
    scores, attack = overlapping(seed)
    flagged = (scores[~attack] >= within_share(scores[~attack], share)).sum()
    assert flagged == max(int(share * ((~attack).sum() + 1)) - 1, 0)


@given(st.integers(0, 99))
def test_a_dearer_miss_lowers_the_threshold_as_far_as_the_ceiling(seed):
    scores, attack = overlapping(seed)
    assert cheapest(scores, attack, 10, 0.9) < cheapest(scores, attack, 1, 0.9)
    assert (scores[~attack] >= cheapest(scores, attack, 10, 0.01)).mean() <= 0.01


def test_separated_scores_leave_the_threshold_where_the_costs_put_it():
    assert cheapest(np.array([0, 0.01, 0.99]), np.array([False, False, True]), 3, 0.01) == 0.25


def test_a_budget_in_incidents():
    scores = np.linspace(0, 0.5, 10_000)
    threshold = within_incidents(scores, lambda t: (scores >= t).sum() // 10, allowed=2)
    assert 10 <= (scores >= threshold).sum() < 20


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


def test_the_ceiling_holds_over_wrong_labels_and_their_lines_are_named(tmp_path):
    table = flows(1, 20_000)
    wrong = (table["label"] == "flood") & pl.Series(np.arange(len(table)) < 4000)
    table = table.with_columns(label=pl.when(wrong).then(pl.lit("normal")).otherwise("label"))
    table.write_csv(tmp_path / "flows.csv")
    plan, data = load_data([tmp_path / "flows.csv"], split={"test": 0.2})
    fitted = fit_recipe(plan, extract_features(plan, data, "default"), "boosted")
    assert score_part(fitted.detector, data.records, "test", plan).scores["false_alarm_rate"] < 0.03
    (warning,) = fitted.facts["warnings"]
    lines = np.array(re.findall(r"\d+", warning.partition("flows.csv, lines")[2]), int)
    assert wrong[lines[:5] - 2].all()
