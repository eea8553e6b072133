from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances

from roadsentry.models.novelty import NearestNormal
from roadsentry.scoring.novelty import NEAREST, place

X = make_blobs(2400, n_features=6, random_state=0)[0].astype(np.float32)


@pytest.fixture(scope="module")
def scorer():
    return NearestNormal().fit(X[:2000], np.zeros(2000, int)).scorer_


def test_the_search_finds_nearly_the_nearest_rows(scorer):
    placed = place(X[2000:], scorer.knots, scorer.ranks, scorer.weights)
    exact = np.sort(pairwise_distances(placed, scorer.points, "manhattan"))[:, :NEAREST].mean(1)
    ratios = scorer.contributions(X[2000:]).sum(axis=1) / exact
    assert ratios.min() > 0.999 and ratios.mean() < 1.05


def test_the_column_that_is_unusual_has_the_largest_share(scorer):
    rows = X[2000:2006] + np.eye(6, dtype=np.float32) * 1e6
    assert scorer.contributions(rows).argmax(axis=1).tolist() == list(range(6))
    assert scorer.probabilities(rows)[:, 1].min() > 0.5 > scorer.probabilities(X)[:, 1].mean()


@pytest.mark.parametrize("rows", [X[:1], np.ones((50, 6)), X[:3]])
def test_few_or_equal_rows_are_enough(rows):
    model = NearestNormal().fit(rows, np.zeros(len(rows), int))
    learned, far = model.predict_proba(np.array([rows[0], np.full(6, -3e38)]))[:, 1]
    assert learned < 0.5 < far <= 1


def test_an_index_that_points_outside_is_refused(scorer):
    with pytest.raises(ValueError, match="do not fit"):
        replace(scorer, neighbours=scorer.neighbours + np.uint32(1))
