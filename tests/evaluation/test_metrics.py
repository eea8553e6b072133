import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from roadsentry.evaluation.metrics import advantage, costs, pool, score_verdicts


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


def test_an_attack_that_was_never_taught_is_found_under_any_name():
    truth, verdicts = (
        pl.Series(["n", "DoS", "DoS", "DoS", "a"]),
        pl.Series(["n", "a", "unknown", "n", "b"]),
    )
    scores = score_verdicts(truth, verdicts, np.arange(5), np.arange(5), ["n", "a", "b"])
    assert (scores["classes"]["DoS"]["recall"], scores["classes"]["a"]["recall"]) == (2 / 3, 0)


def test_costs_and_their_noise():
    truth, verdicts = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, 2, 2])
    assert costs(truth, verdicts, miss_cost=5).tolist() == [0, 1, 5, 1, 0]
    assert costs(truth, verdicts, miss_cost=5, budget=0.5).tolist() == [0, 0, 5, 1, 0]
    assert advantage(np.zeros(9), np.ones(9)) == 3
    assert advantage(np.zeros(9), np.ones(9), units=np.zeros(9)) == 1
