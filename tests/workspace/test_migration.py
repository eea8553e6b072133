"""Workspaces that released versions made.

The code of 0.1.0 comes from this repository's history. A workspace of 0.2.0 is in `tests/kept`.
"""

import io
import os
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import roadsentry
from roadsentry.registry import promotion
from roadsentry.registry.decisions import read_decisions
from roadsentry.storage.layout import TEMPLATE, Workspace
from roadsentry.workspace.migration import RELEASED, migrate
from tests.registry.workshop import EVERY, NAME, flows

pytestmark = pytest.mark.slow
RELEASE = "f8ce0d5"
# `roadsentry train` with two folds, then `roadsentry promote` of the recipe that lost.
TRAIN_AND_PROMOTE = """
import sys
from pathlib import Path
from roadsentry import versions
from roadsentry.registry.promotion import promote
from roadsentry.workspace.adding import add_dataset
from roadsentry.workspace.running import run_pipeline

entry = {"recipes": ["boosted", "forest"], "overrides": {"training": {"folds": 2}}}
run_pipeline(workspace := add_dataset(Path(), "net", [Path(sys.argv[1])], [], entry))
(loser,) = (row.version for row in versions().itertuples() if "champion" not in row.aliases)
promote(workspace, f"net@{loser}", None)
print(loser)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    done = subprocess.run(["git", "archive", RELEASE], cwd=TEMPLATE, capture_output=True)
    if done.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    return folder


def python(root, *arguments, library=TEMPLATE, ok=True):
    variables = os.environ | {
        "PYTHONPATH": str(library / "src"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)
    assert (done.returncode == 0) == ok and "Traceback" not in done.stderr, done.stderr
    return done


def contents(root, *patterns):
    files = (file for pattern in patterns for file in root.glob(pattern) if file.is_file())
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in files}


def aliases(root, name=NAME):
    table = roadsentry.versions(name, every=True, workspace=root)
    return {alias: row.version for row in table.itertuples() for alias in row.aliases}


def test_this_version_lists_detects_retrains_and_rolls_back(release, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (root := tmp_path / "fleet").mkdir()
    flows(1).write_csv(file := tmp_path / "first.csv")
    by_hand = int(python(root, "-c", TRAIN_AND_PROMOTE, file, library=release).stdout)
    edited = (root / "tasks" / "data.py").read_text() + "# mine\n"
    (root / "tasks" / "data.py").write_text(edited)
    workspace = Workspace(root)
    archive, decisions = contents(root, "archive/net/**/*"), read_decisions(workspace, NAME)

    def verdicts():
        return roadsentry.detect(roadsentry.load(NAME, root), file).verdicts

    assert aliases(root) == {"boosted": 1, "forest": 2, "champion": by_hand}
    assert {*(before := verdicts())["label"]} >= {"normal", "flood", "scan"}

    workspace.incoming(NAME).mkdir(parents=True)
    flows(2, 3000, EVERY).write_csv(workspace.incoming(NAME) / "probes.csv")
    said = python(root, "-m", "roadsentry", "retrain").stderr
    assert said.count("Migrated") == 1 and "kept as tasks/data.edited.py" in said
    assert (root / "tasks" / "data.edited.py").read_text() == edited
    assert aliases(root)["champion"] > 2
    assert archive.items() <= contents(root, "archive/net/**/*").items()
    assert read_decisions(workspace, NAME)[: len(decisions)] == decisions
    with sqlite3.connect(workspace.servers / "prefect.db") as database:
        ((report,),) = database.execute("SELECT data FROM artifact")
        runs = database.execute("SELECT name, id FROM flow_run WHERE tags LIKE '%retraining%'")
        links = {name: f"[{name}](/runs/flow-run/{run})" in report for name, run in runs}
    assert links == {"prepare net": True, "train net": True, "publish": True}

    promotion.rollback(workspace, NAME, None)
    assert aliases(root)["champion"] == by_hand and verdicts().equals(before)


def test_a_bare_dvc_repro_migrates_and_says_what_to_run(release, tmp_path):
    python(tmp_path, "-m", "roadsentry", "init", library=release)
    (tmp_path / "dvc.yaml").write_text(mine := (release / "dvc.yaml").read_text() + "# mine\n")
    (tmp_path / "dvc.edited.yaml").write_text("earlier")
    (tmp_path / "flows" / "own.py").write_text("own")
    others = contents(tmp_path, "params.yaml", "dvc.edited.yaml", "flows/own.py")

    said = python(tmp_path, "-m", "dvc", "repro", ok=False).stderr
    assert "Migrated" in said and "Give the same command again" in said
    assert contents(tmp_path, "*.yaml", "flows/*.py", "tasks/*.py") == {
        **contents(TEMPLATE, *RELEASED),
        **others,
        "dvc.edited-2.yaml": mine.encode(),
    }
    assert not migrate(Workspace(tmp_path))


def test_a_workspace_of_the_second_release_opens_whole(shared_prefect, tmp_path, monkeypatch):
    """Version 4 was promoted by hand. `day.log` has a marked id, a muted silence, a forbidden id
    at 20 s and a flood at 30 s.
    """
    with tarfile.open(TEMPLATE / "tests/kept/workspace-0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(root := tmp_path / "fleet")
    workspace = Workspace(root)
    stored = contents(root, "archive/car/**/*", "data/raw/car/marks/**/*")
    decisions = read_decisions(workspace, "car")

    def assert_it_finds_the_attacks(model):
        found = roadsentry.detect(model, "day.log")
        assert {*found.incidents["subjects"].sum()} == {"0x123", "0x666"}
        assert found.summary.mutes == {"0x200:silence": True}

    assert aliases(root, "car") == {"boosted": 3, "forest": 4, "champion": 4}
    assert_it_finds_the_attacks("car")
    assert "the trailer" in python(root, "-m", "roadsentry", "marks", "car").stdout

    python(root, "-m", "roadsentry", "retrain", "car")
    assert roadsentry.versions("car", every=True)["version"].tolist() == [1, 2, 3, 4, 5, 6]
    assert_it_finds_the_attacks("car@5")
    assert stored.items() <= contents(root, "archive/car/**/*", "data/raw/car/marks/**/*").items()
    assert read_decisions(workspace, "car")[: len(decisions)] == decisions

    assert aliases(root, "car")["champion"] == 5
    assert promotion.rollback(workspace, "car", None)["version"] == 4
    promotion.promote(workspace, "car@5", None)
    assert promotion.rollback(workspace, "car", None)["version"] == 4
    assert promotion.rollback(workspace, "car", None)["version"] == 3
    assert_it_finds_the_attacks("car")
