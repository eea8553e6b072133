"""One suite for every model, and for every recipe that runs on tables."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import roadsentry
from roadsentry.detection.bundle import bundle_hash, load_bundle, save_bundle
from roadsentry.domains import get_domain
from roadsentry.errors import BundleError
from roadsentry.models import Boosted, Cascade, DFSENet, Forest
from roadsentry.models.contract import checked
from roadsentry.pipeline.local import train_detector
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


def test_a_model_joins_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), Forest())
    assert GridSearchCV(pipeline, {"forest__trees": [2, 4]}, cv=2).fit(X, Y).best_score_ > 0.95


@pytest.mark.parametrize("recipe", get_domain("flow").recipes)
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
        def balance(self, sample, rng):
            seen.append(set(sample.units))
            return super().balance(sample, rng)

    units = np.arange(len(Y)) // 2
    DFSENet(depth=1, folds=4, learners=("forest",), balancers=(Spy(),)).fit(X, Y, groups=units)
    held_out = [set(units) - fold for fold in seen]
    assert sorted(unit for fold in held_out for unit in fold) == sorted(set(units))


def test_an_export_that_disagrees_is_refused():
    model = Forest(trees=2).fit(X, Y)
    with pytest.raises(BundleError, match="differs from the trained one"):
        checked(model.scorer_, lambda rows: model.predict_proba(rows)[:, ::-1], X)
