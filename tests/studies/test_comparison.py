import shutil
from dataclasses import replace

import polars as pl
import pytest
from ruamel.yaml import YAML
from sklearn.tree import DecisionTreeClassifier

from roadsentry.errors import DataError, SettingsError
from roadsentry.settings import Recipe
from roadsentry.storage.layout import FILES, Workspace
from roadsentry.studies.data import load_dataset
from roadsentry.studies.planning import plan_study
from roadsentry.studies.predictions import evaluate_predictions, export_splits
from roadsentry.studies.report import write_study
from roadsentry.studies.request import Request
from roadsentry.workspace.creation import fresh_params

SEEDS = 3
GUESS = {"name": "estimator", "path": "sklearn.dummy.DummyClassifier"}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, sample):
    workspace = Workspace(tmp_path_factory.mktemp("methods"))
    document = fresh_params(samples=False)
    document["recipes"]["guess"] = {"model": GUESS}
    document["datasets"]["net"] = {"data": {"domain": "flow"}, "recipes": ["forest"]}
    YAML().dump(document, workspace.params)
    shutil.copytree(sample("flow"), workspace.raw("net") / FILES)
    return workspace


@pytest.fixture(scope="module")
def data(workspace):
    return load_dataset(workspace, "net")


@pytest.fixture(scope="module")
def splits(workspace, data):
    return [pl.read_parquet(path) for path in export_splits(data, workspace.root / "s", SEEDS)]


@pytest.fixture(scope="module")
def predictions(splits):
    """Those of a method that knows nothing of Roadsentry."""
    tables = []
    for split in splits:
        train, test = (split.filter(part=part) for part in ("train", "test"))
        x = [part.select(pl.selectors.float()).to_numpy().clip(-1e9, 1e9) for part in (train, test)]
        tree = DecisionTreeClassifier(random_state=0).fit(x[0], train["label"])
        tables.append(test.select("seed", "record", label=pl.Series(tree.predict(x[1]).tolist())))
    return pl.concat(tables)


def compare(workspace, **request):
    return plan_study(workspace, Request(name="net", compare=True, seeds=SEEDS, **request))


def test_splits_differ_by_seed_and_hide_the_test_labels(splits, data):
    tests = [split.filter(part="test") for split in splits]
    assert all(test["label"].is_null().all() for test in tests)
    assert set(tests[0]["record"]) != set(tests[1]["record"])
    assert set(tests[0]["unit"]) == set(data.dataset.records.filter(part="test")["unit"])
    for split, test in zip(splits, tests, strict=True):
        assert not set(test["unit"]) & set(split.drop_nulls("label")["unit"])


def test_an_estimator_joins_every_recipe_of_the_domain(workspace):
    study = compare(workspace).study
    names = [entry.name for entry in study.experiments[0].entries]
    assert names == ["guess", "boosted", "cascade", "dfsenet", "forest", "fscb"]
    assert study.reference == "guess"


def test_methods_are_scored_on_the_same_records(workspace, predictions, run, tmp_path):
    path = tmp_path / "tree.csv"
    predictions.write_csv(path)
    work = compare(workspace, recipes=("guess", "forest"), predictions=(path,))
    section = run(work.study, work.datasets[0], tmp_path, predicted=work.predicted)
    tree, guess, forest = section.rows()
    assert tree["records"] == guess["records"] == forest["records"] == len(predictions)
    assert tree["macro_f1_difference"] is None
    assert guess["difference_low"] < guess["macro_f1_difference"] < guess["difference_high"] < 0
    assert guess["missed"] == guess["attacks"] and forest["accuracy"] > guess["accuracy"]
    write_study(tmp_path / "report", work.study, [section])
    assert r"$\pm$" in (tmp_path / "report" / "tables.tex").read_text()


def test_perfect_predictions_score_perfectly_however_they_are_saved(data, splits, tmp_path):
    records = splits[0].filter(part="test")["record"].reverse()
    truth = data.dataset.records["label"].gather(records).str.to_uppercase()
    table = pl.DataFrame({"Record": records, "Label": truth, "Seed": 0})
    path = tmp_path / "a.csv"
    table.write_csv(path, separator=";", include_bom=True, line_terminator="\r\n")
    scores = evaluate_predictions(data, [path])
    assert (scores["records"], scores["accuracy"], scores["auc"]) == (len(records), 1, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.tail(-1), "it lacks 1 of"),
        (lambda table: pl.concat([table, table.head(2)]), "has 2 others or repeats"),
        (lambda table: table.drop("seed"), "It needs seed, record, label"),
        (lambda table: table.with_columns(label=pl.lit("Dos!")), "there is no class 'dos!'"),
        (lambda table: table.with_columns(score=pl.lit("high")), "line 2: a prediction needs"),
        (lambda table: table.with_columns(record=-1), "line 2: a prediction needs"),
        (lambda table: table.clear(), "holds no predictions"),
        (lambda table: table.filter(seed=0), "no predictions for seed 1"),
    ],
)
def test_faulty_predictions_are_refused(workspace, predictions, tmp_path, change, message):
    path = tmp_path / "tree.csv"
    change(predictions).write_csv(path)
    with pytest.raises(DataError, match=message):
        compare(workspace, predictions=(path,))


def test_a_faulty_estimator_is_named_before_any_trial(workspace, tmp_path):
    line = compare(workspace).lines[0]
    entry = replace(line.entry, recipe=Recipe(model={"name": "sklearn.svm.SVD"}))
    with pytest.raises(SettingsError, match="cannot be imported"):
        replace(line, entry=entry).path(tmp_path, 0)
