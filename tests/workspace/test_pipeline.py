"""One workspace that real DVC, Prefect and MLflow have trained, and commands on copies of it."""

import csv
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from ruamel.yaml import YAML

from roadsentry.environment import DEFAULTS
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.locking import exclusively

SPY = Path(__file__).with_name("spy")


def shell(folder, *command, ok=True, **variables):
    """As from a user's shell, which has none of Roadsentry's own variables."""
    environment = {name: value for name, value in os.environ.items() if name not in DEFAULTS}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=folder, env=environment | variables, capture_output=True, text=True
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def client(root):
    # Both, since MLflow would otherwise take the registry that an earlier test last used.
    return MlflowClient(store := f"sqlite:///{root}/mlruns/mlflow.db", store)


def snapshot(root):
    files = (f for f in root.rglob("*") if f.is_file())
    scratch = ("reports", ".cache", ".prefect", ".dvc")
    return {f: f.read_bytes() for f in files if f.relative_to(root).parts[0] not in scratch}


@pytest.fixture(scope="session")
def trained(flow_file, made_once):
    """With a Prefect server of its own. The hosts that it called are listed beside it."""

    def train(folder):
        (root := folder / "a workspace").mkdir()
        recipes = "--recipe", "boosted", "--recipe", "forest"
        spy = {"PYTHONPATH": str(SPY), "SPY_HOSTS": str(folder / "hosts")}
        done = shell(root, "roadsentry", "train", flow_file, "--name", "net", *recipes, **spy)
        assert "@champion" in done.stdout and f"Report: {root}/reports/index.html" in done.stdout

    return made_once("trained", train) / "a workspace"


@pytest.fixture
def root(trained, tmp_path, monkeypatch):
    """A copy, as the current folder."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(copy := shutil.copytree(trained, tmp_path / trained.name))
    return copy


def test_a_whole_run_calls_loopback_alone(trained):
    assert set(trained.with_name("hosts").read_text().split()) == {"127.0.0.1"}


def test_every_step_is_a_prefect_task_that_says_what_it_did(root):
    query = """
        SELECT name, state_type, (SELECT group_concat(message) FROM log WHERE task_run_id = run.id)
        FROM task_run AS run WHERE name NOT LIKE 'save-records%'
    """
    with sqlite3.connect(root / ".prefect" / "prefect.db") as database:
        runs = database.execute(query).fetchall()
    assert {state for _, state, _ in runs} == {"COMPLETED"}
    said = {name: re.sub(r",?Finished in state [^,]*", "", log) for name, _, log in runs}
    assert all(said.values())
    assert "passed all" in said["validation of net"]
    assert "RandomOverSampler" in said["balancing of forest"]
    assert "InformationGain" in said["feature selection of forest"]
    for recipe in "boosted", "forest":
        assert "Fitted" in said[f"training of {recipe}"]
        assert all("macro_f1" in said[f"fold {fold} of {recipe}"] for fold in range(1, 6))


def test_mlflow_has_each_recipe_with_its_folds_and_figures(root):
    mlflow = client(root)
    assert set(mlflow.get_registered_model("net").aliases) == {"boosted", "forest", "champion"}
    run = mlflow.get_run(mlflow.get_model_version_by_alias("net", "forest").run_id)
    assert run.data.params["model.trees"] == "10" and len(run.data.tags["data_hash"]) == 64
    assert run.data.metrics["test.classes.flood.recall"] > 0.5 and run.data.metrics["bytes"] > 0
    assert 0 < run.data.metrics["fold.macro_f1_std"] < run.data.metrics["fold.macro_f1"]
    assert mlflow.list_artifacts(run.info.run_id, "figures")


def test_detect_evaluate_and_mlflow_agree(root, command, flow_file, flow_table, tmp_path):
    printed = command("detect", "net", flow_file, "--verdicts", tmp_path / "verdicts.csv")
    assert {"flood", "scan"} <= {json.loads(line)["class"] for line in printed.splitlines()}
    verdicts = pd.read_csv(tmp_path / "verdicts.csv")
    assert list(verdicts) == ["record", "label", "score"]
    scores = json.loads(command("evaluate", "net", flow_file, "--json"))
    assert scores["accuracy"] == (verdicts["label"] == flow_table["label"]).mean() > 0.95

    script = f"""
import mlflow, pandas
model = mlflow.pyfunc.load_model("models:/net@champion")
print(model.predict(pandas.read_csv({str(flow_file)!r})).to_csv())
"""
    uri = "MLFLOW_TRACKING_URI=sqlite:///mlruns/mlflow.db"
    served = csv.DictReader(shell(root, "env", uri, "python", "-c", script).stdout.splitlines())
    assert [row["label"] for row in served] == verdicts["label"].tolist()


def test_a_second_run_does_nothing(root):
    assert "python -m flows" not in shell(root, "dvc", "repro").stdout
    assert "Publishing" not in shell(root, "roadsentry", "run").stderr


def test_a_bare_stage_is_quiet_and_saves_its_records_before_its_server_stops(root):
    def count(rows):
        with sqlite3.connect(root / ".prefect" / "prefect.db") as database:
            return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    kinds = "task_run WHERE name LIKE 'report%' AND state_type = 'COMPLETED'", "log"
    tasks, lines = map(count, kinds)
    done = shell(root, "dvc", "repro", "--force", "--single-item", "publish")
    assert done.stderr == "Publishing\n"
    assert count(kinds[0]) == tasks + 1 and count(kinds[1]) > lines


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: "", "is empty"),
        (lambda table: table.drop(columns="label").to_csv(index=False), "no labels"),
        (lambda table: table.assign(label="normal").to_csv(index=False), "one class"),
        (lambda table: table.to_csv(index=False) + "1,2\n" * 900, "checks:\n"),
    ],
    ids=["empty", "unlabelled", "one class", "broken"],
)
@pytest.mark.usefixtures("flows_in_process")
def test_bad_data_changes_nothing(root, command, flow_table, tmp_path, *, change, message):
    (tmp_path / "bad.csv").write_text(change(flow_table))
    before = snapshot(root)
    error = command("train", tmp_path / "bad.csv", "--name", "net", ok=False)
    assert message in error and "bad.csv" in error
    assert snapshot(root) == before


def test_a_model_of_another_domain_is_refused(root, command, tmp_path):
    (tmp_path / "drive.log").write_text("(0.1) can0 110#0220\n" * 20)
    assert "holds frames" in command("detect", "net", tmp_path / "drive.log", ok=False)
    assert "Did you mean net?" in command("detect", "nett", tmp_path, ok=False)


def test_a_second_run_at_once_is_refused(root):
    with exclusively(Workspace(root)):
        assert "Another run" in shell(root, "roadsentry", "run", ok=False).stderr


def test_an_experiment_retrains_one_recipe_and_moves_no_alias(root, shared_prefect):
    shell(root, "git", "add", "--all")
    shell(root, "git", "config", "user.name", "Test")
    shell(root, "git", "config", "user.email", "test@example.org")
    shell(root, "git", "commit", "--message", "Train")
    aliases = client(root).get_registered_model("net").aliases

    done = shell(root, "dvc", "exp", "run", "-S", "recipes.forest.model.depth=1")
    assert "Training forest on net" in done.stderr and "Preparing" not in done.stderr
    assert client(root).get_registered_model("net").aliases == aliases
    assert len(client(root).search_model_versions("name = 'net'")) == 3
    changes = json.loads(shell(root, "dvc", "metrics", "diff", "--json").stdout)
    keys = changes["metrics/net/scores.json"]
    assert {key.split(".")[0] for key in keys if "." in key} == {"forest"}
    columns = shell(root, "dvc", "exp", "show", "--csv").stdout.splitlines()[0].split(",")
    first = columns.index("validation_missed_rate")
    assert not [column for column in columns[:first] if "." in column or column.endswith("rate")]
    shell(root, "dvc", "plots", "show")
    assert "false_alarm_rate" in (root / "dvc_plots" / "index.html").read_text()


def test_an_alias_moved_in_mlflow_is_followed(root, command, flow_file, tmp_path):
    def verdicts(model):
        command("detect", model, flow_file, "--verdicts", tmp_path / "out.csv")
        return (tmp_path / "out.csv").read_text()

    for recipe in ("boosted", "forest"):
        version = client(root).get_model_version_by_alias("net", recipe).version
        client(root).set_registered_model_alias("net", "champion", version)
        assert verdicts("net") == verdicts(f"net@{recipe}")
    assert verdicts("net") != verdicts("net@boosted")


def test_an_edited_task_retrains_under_a_bare_repro(root, shared_prefect):
    tasks = root / "tasks" / "training.py"
    tasks.write_text(tasks.read_text() + "# edited\n")
    said = shell(root, "dvc", "repro", "train@net").stderr
    assert "Training boosted, forest on net" in said and "Preparing" not in said


def test_a_misspelt_setting_changes_nothing(root, command, flows_in_process):
    settings = YAML().load(root / "params.yaml")
    settings["recipes"]["forest"]["model"]["tress"] = 5
    YAML().dump(settings, root / "params.yaml")
    before = snapshot(root)
    assert "model.tress: no such setting" in command("run", ok=False)
    assert snapshot(root) == before


def test_a_refused_file_leaves_an_empty_folder_empty(command, tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    assert "absent.csv" in command("train", "absent.csv", "--name", "net", ok=False)
    assert not list(tmp_path.iterdir())
