import numpy as np
import pytest
from imblearn.utils.estimator_checks import estimator_checks_generator
from sklearn.decomposition import PCA
from sklearn.metrics import mutual_info_score
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from roadsentry.errors import BundleError
from roadsentry.preparation import STEPS
from roadsentry.preparation.balancing import is_balancer
from roadsentry.preparation.exporting import export_step
from roadsentry.preparation.sample import Sample, downsample
from roadsentry.preparation.selection import information
from roadsentry.preparation.steps import Prepared, fit_step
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
    return fit_step(STEPS[name](**settings), Prepared(rows or sample()), np.random.default_rng(0))


@pytest.mark.parametrize("name", STEPS)
def test_a_step_keeps_every_class_and_leaves_its_input_alone(name):
    rows = sample()
    prepared = apply(name, rows)
    assert np.array_equal(rows.features, sample().features)
    assert set(prepared.sample.labels) == {0, 1, 2, 3}
    assert prepared.sample.features.dtype == np.float32
    assert prepared.sample.features.shape[1] == len(prepared.sample.names)
    if is_balancer(STEPS[name]()):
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
    assert information(rows.features, rows.labels, bins=4)[4] == pytest.approx(expected)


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


def test_downsampling_spares_rare_classes():
    labels = np.repeat([0, 1, 2], [10_000, 5000, 7])
    assert np.bincount(labels[downsample(labels, 907, np.random.default_rng(0))]).tolist() == [
        600,
        300,
        7,
    ]


@parametrize_with_checks(
    [STEPS[name]() for name in ("pca", "correlation", "information_gain", "mutual_information")]
)
def test_our_transformers_pass_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["smote", "smote_undersample"])
def test_our_samplers_pass_imbalanced_learn_s_checks(name):
    for estimator, check in estimator_checks_generator(STEPS[name]()):
        check(estimator)


@pytest.mark.parametrize(
    "step", [STEPS["quantile"](20), MinMaxScaler((-1, 1)), StandardScaler(), PCA(2)], ids=repr
)
def test_an_export_agrees_on_rows_that_training_lacked(step):
    features = sample().features
    transform = export_step(step.fit(features.astype(float)), features)
    unseen = features * np.float32(1.3) - np.float32(0.4)
    assert not transform.kind.startswith("stored")
    assert transform.apply(unseen) == pytest.approx(step.transform(unseen.astype(float)), abs=1e-4)


def test_an_export_that_disagrees_is_refused():
    step = MinMaxScaler().fit(sample().features)
    step.min_ += 1
    with pytest.raises(BundleError, match="differs from the fitted one"):
        export_step(step, sample().features)
