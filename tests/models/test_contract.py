"""One suite for every model, and for every recipe that runs on tables."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

import roadsentry
from roadsentry.detection.bundle import bundle_hash, load_bundle, save_bundle
from roadsentry.domains import get_domain
from roadsentry.errors import BundleError
from roadsentry.models import Boosted, Cascade, Cnn, DFSENet, Forest
from roadsentry.models.contract import checked
from roadsentry.models.external import External
from roadsentry.pipeline.recipes import make_estimator
from roadsentry.pipeline.training import train_detector
from roadsentry.preparation.balancing import Smote

MODELS = {
    "lightgbm": Boosted(rounds=20),
    "xgboost": Boosted(library="xgboost", rounds=20),
    "boosted with a forest": Boosted(rounds=20, forest_trees=5),
    "forest": Forest(trees=10),
    "extra trees": Forest(trees=10, extra=True),
    "dfsenet": DFSENet(depth=2, folds=2, trees=4, rounds=4),
    "cascade": Cascade(epochs=4),
    "single network": Cascade(epochs=4, single=True),
}
X, Y = make_blobs(400, n_features=5, centers=3, random_state=0)
X = StandardScaler().fit_transform(X)
QUICK = {"recipes": {"cascade": {"model": {"epochs": 8}}, "dfsenet": {"model": {"depth": 1}}}}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("names", [["a", "b", "c"], ["a", "b", "b"]], ids=["three", "two"])
def test_a_model_is_a_seeded_scikit_learn_classifier(model, names):
    labels = np.array(names)[Y]
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    first, second = (clone(model).fit(X[:300], labels[:300]) for _ in range(2))
    assert first.score(X[300:], labels[300:]) > 0.95
    assert first.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))


def weights_are_not_repeats(model):
    """scikit-learn expects its own forests and boosters to fail this too."""
    return {"check_sample_weight_equivalence_on_dense_data": "rows are drawn at random, or binned"}


@parametrize_with_checks(
    [
        Boosted(rounds=10, leaf_rows=1),
        Forest(trees=5),
        DFSENet(depth=1, folds=2, trees=3, learners=("forest",)),
        External(estimator=LogisticRegression()),
    ],
    expected_failed_checks=weights_are_not_repeats,
)
def test_a_model_passes_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("network", [Cascade, Cnn])
def test_a_network_passes_scikit_learn_s_checks(network):
    model = network(epochs=2, epoch_rows=4096, batch_rows=32, learning_rate=0.01)
    expected = weights_are_not_repeats(model) | dict.fromkeys(
        ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
        "float32 sums vary in the seventh digit with a row's place in its batch",
    )
    check_estimator(model, expected_failed_checks=expected, on_skip=None)


@pytest.mark.parametrize("recipe", get_domain("flow").defaults.recipes)
def test_a_recipe_joins_a_search_on_a_table_with_text_and_gaps(recipe, flow_table):
    grid = {
        "boosted": {"model__rounds": [5, 80]},
        "cascade": {"model__epochs": [3], "pca__components": [6]},
        "dfsenet": {"model__depth": [1], "model__folds": [2], "quantile__n_quantiles": [50]},
        "forest": {"information_gain__bins": [4, 8]},
        "fscb": {"smote__neighbours": [1, 3], "model__trees": [5]},
    }[recipe]
    table, attack = flow_table.drop(columns="label"), flow_table["label"] != "normal"
    search = GridSearchCV(make_estimator(recipe), grid, cv=2, refit=False, error_score="raise")
    assert search.fit(table, attack).best_score_ > 0.9


def test_weights_reach_the_model():
    steps, labels = [{"name": "class_weights"}, {"name": "min_max"}], np.minimum(Y, 1)
    pipeline = make_estimator({"steps": steps, "model": {"name": "sklearn.svm.SVC"}})
    assert pipeline.fit(X, labels)["model"].class_sizes_ == pytest.approx([200, 200])


def test_a_recipe_s_own_random_state_is_kept():
    pipeline = make_estimator(
        {"steps": [{"name": "smote"}], "model": {"name": "forest", "random_state": 7}}, seed=3
    )
    assert (pipeline["smote"].random_state, pipeline["model"].random_state) == (3, 7)


@pytest.mark.parametrize("recipe", get_domain("flow").defaults.recipes)
def test_a_recipe_gives_a_bundle_that_detects(recipe, flow_file, flow_table, tmp_path):
    detector = train_detector([flow_file], recipe, settings=QUICK)
    save_bundle(detector, tmp_path / "first")
    save_bundle(train_detector([flow_file], recipe, settings=QUICK), tmp_path / "again")
    assert bundle_hash(tmp_path / "first") == bundle_hash(tmp_path / "again")

    table = flow_table.drop(columns="label")
    verdicts = roadsentry.score(load_bundle(tmp_path / "first"), table)
    assert verdicts.equals(roadsentry.score(detector, table))
    assert (verdicts["label"] == flow_table["label"]).mean() > 0.93

    strange = table.head(3).assign(service="never seen", packets=[np.inf, np.nan, -1e30])
    assert roadsentry.score(detector, strange)["score"].between(0, 1).all()


def test_dfsenet_balances_inside_its_folds():
    seen = []

    class Spy(Smote):
        def _fit_resample(self, rows, labels):
            seen.append(set(units[np.isin(X[:, 0].astype(np.float32), rows[:, 0])]))
            return super()._fit_resample(rows, labels)

    units = np.arange(len(Y)) // 2
    DFSENet(depth=1, folds=4, learners=("forest",), balancers=(Spy(),)).fit(X, Y, groups=units)
    held_out = [set(units) - fold for fold in seen]
    assert sorted(unit for fold in held_out for unit in fold) == sorted(set(units))


def test_an_export_that_disagrees_is_refused():
    model = Forest(trees=2).fit(X, Y)
    with pytest.raises(BundleError, match="differs from the trained one"):
        checked(model.scorer_, lambda rows: model.predict_proba(rows)[:, ::-1], X)
