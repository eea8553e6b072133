import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from roadsentry.preparation import STEPS
from roadsentry.preparation.contract import Balancer, Prepared
from roadsentry.preparation.sample import Sample, thin
from roadsentry.preparation.selection import information
from roadsentry.scoring.transforms import apply_all


def sample(sizes=(300, 40, 3, 1)):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    signal = labels * 4 + rng.normal(size=len(labels))
    columns = signal, 2 * signal + 1, rng.normal(size=len(labels)), np.ones(len(labels))
    features = np.column_stack([*columns, rng.integers(2, size=len(labels))]).astype(np.float32)
    names = ["signal", "twin", "noise", "constant", "kind"]
    return Sample(features, labels, names=names, categories={"kind": ["a", "b"]})


def apply(name, rows=None, **settings):
    return STEPS[name](**settings).apply(Prepared(rows or sample()), np.random.default_rng(0))


@pytest.mark.parametrize("name", STEPS)
def test_a_step_keeps_every_class_and_leaves_its_input_alone(name):
    rows = sample()
    prepared = apply(name, rows)
    assert np.array_equal(rows.features, sample().features)
    assert set(prepared.sample.labels) == {0, 1, 2, 3}
    assert prepared.sample.features.dtype == np.float32
    assert prepared.sample.features.shape[1] == len(prepared.sample.names)
    if issubclass(STEPS[name], Balancer):
        assert not prepared.transforms
    else:
        replayed = apply_all(prepared.transforms, rows.features)
        assert np.array_equal(replayed, prepared.sample.features)


@pytest.mark.parametrize(
    ("strategy", "filled"), [("median", 2), ("most_frequent", 1), ("lowest", 0)]
)
def test_imputing(strategy, filled):
    column = np.array([[1], [1], [2], [5], [9], [np.nan]], np.float32)
    prepared = apply("impute", Sample(column, np.zeros(6, int), names=["x"]), strategy=strategy)
    assert prepared.sample.features[-1, 0] == filled


def test_an_unseen_category_is_all_zeros():
    prepared = apply("one_hot")
    assert prepared.sample.names[-2:] == ["kind=a", "kind=b"]
    rows = np.array([[0, 0, 0, 0, 1], [0, 0, 0, 0, -1]], np.float32)
    assert apply_all(prepared.transforms, rows)[:, -2:].tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("name", ["min_max", "quantile"])
def test_scaling_spans_zero_to_one_and_survives_huge_values(name):
    prepared = apply(name)
    assert (prepared.sample.features[:, 0].min(), prepared.sample.features[:, 0].max()) == (0, 1)
    assert np.isfinite(apply_all(prepared.transforms, np.full((1, 5), 3e38, np.float32))).all()


def test_the_correlation_filter_drops_twins_and_constants():
    assert apply("correlation").sample.names == ["signal", "noise", "kind"]


def test_selection_keeps_what_tells_the_label():
    assert apply("mutual_information", keep=2).sample.names == ["signal", "twin"]
    assert apply("information_gain", least=1).sample.names == ["signal", "twin"]


def test_information_agrees_with_scikit_learn():
    rows = sample()
    expected = mutual_info_score(rows.labels, rows.features[:, 4]) / np.log(2)
    assert information(rows, bins=4)[4] == pytest.approx(expected)


def test_smote_fills_in_between_a_class_s_rows_and_copies_a_single_one():
    before, after = sample(), apply("smote").sample
    assert np.bincount(after.labels).tolist() == [300] * 4
    old, new = (s.features[s.labels == 2, 0] for s in (before, after))
    assert old.min() <= new.min() and new.max() <= old.max() and len(np.unique(new)) > 100
    assert len(np.unique(after.features[after.labels == 3], axis=0)) == 1


def test_class_sizes_after_balancing():
    assert np.bincount(apply("undersample").sample.labels).tolist() == [3, 3, 3, 1]
    assert np.bincount(apply("smote_undersample").sample.labels).tolist() == [172, 40, 11, 11]
    assert len(apply("oversample", most=100).sample) <= len(sample()) + 100
    weighted = apply("class_weights").sample
    assert np.bincount(weighted.labels, weighted.weights) == pytest.approx([86] * 4)


def test_thinning_spares_rare_classes():
    labels = np.repeat([0, 1, 2], [10_000, 5000, 7])
    assert np.bincount(labels[thin(labels, 907, np.random.default_rng(0))]).tolist() == [
        600,
        300,
        7,
    ]
