"""Steps and models that a recipe names by their import paths."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from ruamel.yaml import YAML

import roadsentry
from roadsentry.detection.bundle import load_bundle, save_bundle
from roadsentry.errors import BundleError, SettingsError
from roadsentry.pipeline.recipes import as_model, make_estimator
from roadsentry.pipeline.training import train_detector
from roadsentry.scoring import stored
from roadsentry.settings import merge, read_document
from roadsentry.workspace.creation import create_workspace
from tests.manual import blocks

NEIGHBOURS = "sklearn.neighbors.KNeighborsClassifier"
TREE = {"name": "sklearn.tree.DecisionTreeClassifier"}
RECIPES = {
    "stored steps": {
        "steps": [
            {"name": "sklearn.impute.KNNImputer"},
            {"name": "sklearn.preprocessing.RobustScaler"},
            {"name": "imblearn.over_sampling.RandomOverSampler"},
        ],
        "model": {"name": NEIGHBOURS, "n_neighbors": 3},
    },
    "nested": {"model": {"name": "sklearn.ensemble.BaggingClassifier", "estimator": TREE}},
    "by path": {"model": {"name": "estimator", "path": "sklearn.naive_bayes.GaussianNB"}},
    "lightgbm": {"model": {"name": "lightgbm.LGBMClassifier", "n_estimators": 20, "verbose": -1}},
    "xgboost": {"model": {"name": "xgboost.XGBClassifier", "n_estimators": 20}},
}


@pytest.fixture(autouse=True)
def nothing_is_trusted(monkeypatch):
    monkeypatch.setattr(stored, "_trusted", set())
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv(stored.TRUST, raising=False)


def trained(flow_file, recipe):
    return train_detector([flow_file], "own", settings={"recipes": {"own": recipe}})


def command(*words, cwd, **variables):
    return subprocess.run(
        [sys.executable, "-P", "-m", "roadsentry", *map(str, words)],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_library_s_class_gives_a_bundle_that_detects(recipe, flow_file, flow_table, tmp_path):
    save_bundle(detector := trained(flow_file, recipe), tmp_path / "bundle")
    verdicts = roadsentry.score(load_bundle(tmp_path / "bundle"), flow_table)
    assert verdicts.equals(roadsentry.score(detector, flow_table))
    assert (verdicts["label"] == flow_table["label"]).mean() > 0.93
    assert not len(detector.judge(np.empty((0, 4), np.float32)).codes)


def test_what_the_engine_can_run_is_not_stored(flow_file):
    steps = [{"name": "sklearn.feature_selection.SelectKBest", "k": 2}]
    model = {"name": "sklearn.ensemble.ExtraTreesClassifier", "n_estimators": 3}
    detector = trained(flow_file, {"steps": steps, "model": model})
    kinds = [part.kind for part in (*detector.transforms, detector.scorer)]
    assert kinds == ["fill", "take", "voting_trees"]


def test_an_untrusted_class_is_not_imported(flow_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "strangers.py").write_text(blocks("docs/extending.md", "python")[0])
    save_bundle(trained(flow_file, {"model": {"name": "strangers.NearestMean"}}), tmp_path / "b")
    del sys.modules["strangers"]
    monkeypatch.setattr(stored, "_trusted", {"lightgbm"})
    with pytest.raises(BundleError, match="set ROADSENTRY_TRUST=strangers"):
        load_bundle(tmp_path / "b")
    assert "strangers" not in sys.modules
    monkeypatch.setenv(stored.TRUST, "strangers")
    assert load_bundle(tmp_path / "b").scorer.estimator.width == 1


@pytest.mark.parametrize("path", ["sklearn.svm.SVC", NEIGHBOURS, TREE["name"]])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_gives_probabilities_whatever_it_offers(path, classes):
    labels = np.arange(90) % classes
    features = np.random.default_rng(0).normal(10 * labels[:, None], 1, (90, 2))
    model = as_model(make_estimator({"model": {"name": path}})["model"]).fit(features, labels)
    assert model.predict_proba(features).sum(axis=1) == pytest.approx(1)
    assert (model.predict(features) == labels).all()


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"model": {"name": "sklearn.svm.SVD"}}, "cannot be imported"),
        ({"model": {"name": "math.sqrt"}}, "is not a class"),
        ({"model": {"name": "sklearn.preprocessing.StandardScaler"}}, "lacks `predict`"),
        ({"model": {"name": "sklearn.svm.SVC", "kernal": "rbf"}}, "kernal"),
        ({"model": {"name": "sklearn.svm.SVC", "C": -1}}, "SVC could not be fitted"),
        ({"steps": [TREE], "model": TREE}, "steps.0 lacks `transform`"),
        ({"steps": [{"name": "imblearn.over_sampling.ADASYN"}], "model": TREE}, "ADASYN could not"),
        ({"steps": [{"name": "class_weights"}], "model": {"name": NEIGHBOURS}}, "takes no weights"),
        ({"steps": [{"name": "impute", "stratgy": 1}], "model": TREE}, "stratgy: no such setting"),
    ],
)
def test_a_faulty_class_is_named(recipe, message, flow_file):
    with pytest.raises(SettingsError, match=message):
        trained(flow_file, recipe)


@pytest.mark.slow
def test_the_manual_s_sampler_and_classifier(shared_prefect, flow_file, tmp_path):
    workspace = create_workspace(tmp_path / "workspace", samples=False)
    root, example = workspace.root, YAML().load(blocks("docs/extending.md", "yaml")[0])
    YAML().dump(merge(read_document(workspace.params), example), workspace.params)
    (root / "mine.py").write_text(code := blocks("docs/extending.md", "python")[0])

    def champion(*words):
        done = command(*words, "--json", cwd=root)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    champion("train", flow_file, "--name", "net", "--recipe", "mine")
    result = json.loads((workspace.models("net") / "mine" / "result.json").read_text())
    assert len(result["folds"]) == 5
    assert champion("evaluate", "net", flow_file)["accuracy"] > 0.85

    bundle = workspace.models("net") / "mine" / "bundle"
    refused = command("detect", bundle, flow_file, cwd=tmp_path)
    assert refused.returncode and "ROADSENTRY_TRUST=mine" in refused.stderr

    (root / "mine.py").write_text(code.replace(".mean(axis=0)", ".mean(axis=0) + 0.01"))
    champion("run")
    assert len(champion("models", "net", "--all")) == 2
