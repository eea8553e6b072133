from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from roadsentry.models import Boosted
from roadsentry.models.forest import from_forest
from roadsentry.scoring.walk import average

X, Y = make_classification(1200, 12, n_informative=6, n_classes=4, flip_y=0.1, random_state=0)
X = X.astype(np.float32)


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(41, min_samples_leaf=2, random_state=0).fit(X[:700], Y[:700])


def test_a_forest_agrees_with_scikit_learn_on_either_side_of_each_threshold(forest):
    tree = forest.estimators_[0].tree_
    edges = np.repeat(tree.threshold[tree.feature >= 0, None], 12, axis=1).astype(np.float32)
    rows = np.vstack([X, edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    trees = from_forest(forest)
    assert np.allclose(trees.probabilities(rows), forest.predict_proba(rows), atol=1e-12)
    assert np.array_equal(trees.likeliest(rows), forest.predict(rows))


@given(st.floats(0.001, 1))
def test_an_early_stop_changes_no_verdict(forest, threshold):
    trees = from_forest(forest)
    full, early = trees.probabilities(X), trees.settle(X, threshold)
    flagged = 1 - full[:, 0] >= threshold
    assert np.array_equal(1 - early[:, 0] >= threshold, flagged)
    assert np.array_equal(early[flagged, 1:].argmax(axis=1), full[flagged, 1:].argmax(axis=1))


def test_the_early_stop_is_taken(forest):
    trees = from_forest(forest)
    assert (trees.settle(X, 0.5) != trees.probabilities(X)).any(axis=1).mean() > 0.3


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("leaves", [8, 120])
@pytest.mark.parametrize("labels", [Y, Y > 0], ids=["classes", "binary"])
def test_boosted_rows_score_the_same_alone_and_together(library, leaves, labels):
    model = Boosted(library=library, rounds=40, leaves=leaves, leaf_rows=1).fit(X, labels)
    alone = np.vstack([model.scorer_.probabilities(X[i : i + 3]) for i in range(0, 300, 3)])
    assert np.array_equal(alone, model.scorer_.probabilities(X[:300]))


@pytest.mark.parametrize(("field", "value"), [("child", 2**31), ("child", 0), ("value", 2**31)])
def test_nodes_that_lead_astray_are_refused(forest, field, value):
    trees = from_forest(forest)
    trees.nodes[field][1] = value
    with pytest.raises(ValueError, match="do not fit"):
        replace(trees)


def test_rows_of_any_layout_need_no_further_compilation(forest):
    trees = from_forest(forest)
    expected = trees.probabilities(X)
    read_only = X.copy()
    read_only.flags.writeable = False
    for rows in read_only, np.asfortranarray(X), X.astype(float):
        assert np.array_equal(trees.probabilities(rows), expected)
    assert len({signature[0] for signature in average.signatures}) == 1


def test_too_few_features_are_refused(forest):
    with pytest.raises(ValueError, match="need 12 features"):
        from_forest(forest).probabilities(X[:, :3])
