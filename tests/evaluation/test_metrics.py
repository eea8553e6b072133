import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from roadsentry.domains.contract import IncidentRule
from roadsentry.evaluation.metrics import advantage, costs, pool, score_verdicts
from roadsentry.evaluation.outcomes import clean_seconds, score_outcomes


@given(st.integers(0, 1000))
def test_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=300)
    verdicts = np.where(rng.random(300) < 0.7, truth, rng.integers(4, size=300))
    scores = (rng.random(300) + 0.3 * (truth > 0)).round(1)
    names = pl.Series(list("nabc"))
    ours = score_verdicts(names[truth], names[verdicts], scores, np.arange(300), list(names))
    expected = {
        "accuracy": reference.accuracy_score(truth, verdicts),
        "macro_f1": reference.f1_score(truth, verdicts, average="macro"),
        "f1": reference.f1_score(truth > 0, verdicts > 0),
        "mcc": reference.matthews_corrcoef(truth, verdicts),
        "auc": reference.roc_auc_score(truth > 0, scores),
    }
    for name, value in expected.items():
        assert ours[name] == pytest.approx(value)
        assert ours["intervals"][name][0] < value < ours["intervals"][name][1]


def test_pooled_rounds_count_as_their_records_together():
    def scores(truth, verdicts, learned):
        rows = np.arange(len(truth))
        return score_verdicts(
            pl.Series(list(truth)), pl.Series(list(verdicts)), rows, rows, learned
        )

    pooled = pool([scores("nna", "naa", ["n", "a"]), scores("nbb", "nnb", ["n", "b"])])
    together = scores("nnanbb", "naannb", ["n", "a", "b"])
    for key in "errors", "missed", "false_alarms", "macro_f1", "classes":
        assert pooled[key] == together[key]


def test_what_an_operator_feels():
    truth = ["normal"] * 4 + ["flood"] * 3 + ["novel"] + ["normal"] * 2
    verdict = ["flood", "flood", *["normal"] * 3, "flood", "flood", "unknown", "normal", "normal"]
    outcomes = pl.DataFrame({"truth": truth, "verdict": verdict}).with_columns(
        recording=pl.lit("a"),
        record=pl.int_range(10),
        unit=pl.int_range(10),
        time=pl.int_range(10) * 1.0,
        thread=pl.lit("bus"),
        injected=False,
        score=0.5,
        seconds=360.0,
    )
    scores = score_outcomes(outcomes, ["normal", "flood"], IncidentRule(1.5, 10, 2))
    assert (scores["missed"], scores["false_alarms"], scores["false_incidents"]) == (1, 2, 1)
    assert (scores["clean_hours"], scores["median_delay_seconds"]) == (1, 1)
    assert scores["classes"]["novel"]["recall"] == 1
    assert scores["false_incidents_per_hour_bound"] == pytest.approx(4.744, abs=0.001)


def test_a_stretch_that_two_files_share_is_clean_time_once():
    drive = pl.DataFrame({"time": [0.0, 1, 2, 60, 61], "unit": [1, 1, 1, 2, 2]})
    drive = drive.with_columns(label=pl.lit("normal"), injected=False)
    both = pl.concat([drive.with_columns(recording=pl.lit(name)) for name in "ab"])
    assert clean_seconds(both).sum() == 3


def test_costs_and_their_noise():
    truth, verdicts = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 2, 2])
    assert costs(truth, verdicts, miss_cost=5).tolist() == [0, 1, 5, 1, 0]
    assert costs(truth, verdicts, miss_cost=5, budget=0.5).tolist() == [0, 0, 5, 1, 0]
    assert advantage(np.zeros(9), np.ones(9)) == 3
    assert advantage(np.zeros(9), np.ones(9), units=np.zeros(9)) == 1
