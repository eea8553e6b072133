"""What an edit or an upgrade makes stale. `test_pipeline.py` shows that DVC acts on it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import roadsentry
from roadsentry.settings import read_params
from roadsentry.workspace.creation import create_workspace
from roadsentry.workspace.fingerprints import cache_folder, write_fingerprints
from roadsentry.workspace.samples import write_sample
from tests.registry.workshop import change_settings, lay_out

STAGES = {"simulate", "prepare", "train-net", "publish"}


@pytest.fixture
def workspace(tmp_path):
    workspace = lay_out(tmp_path / "work")
    own = {"model": {"name": "mine.models.Tree"}}
    datasets = {"net": {"recipes": ["forest", "own"]}}
    change_settings(workspace, recipes={"own": own}, datasets=datasets)
    (package := workspace.root / "mine").mkdir()
    (package / "models.py").write_text("from . import base\n")
    for name in "base.py", "unused.py":
        (package / name).touch()
    return workspace


def stages(workspace):
    return {file.stem: file.read_text() for file in workspace.cache.glob("fingerprints/*")}


def state(workspace):
    write_fingerprints(workspace)
    plan = read_params(workspace.params).plan("net")
    return stages(workspace) | {r: cache_folder(workspace, plan, r, "data") for r in plan.recipes}


def edit(file):
    file.write_text(file.read_text() + "\nEDITED = True\n")


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def test_an_edit_makes_stale_what_it_affects(workspace):
    for file, stale in {
        "flows/train.py": {"train-net", "forest", "own"},
        "tasks/training.py": {"train-net", "forest", "own"},
        "tasks/data.py": {"simulate", "prepare"},
        "tasks/publishing.py": {"publish"},
        "tasks/__init__.py": {*STAGES, "forest", "own"},
        "tasks/retraining.py": set(),
        "mine/models.py": {"train-net", "own"},
        "mine/base.py": {"train-net", "own"},
        "mine/unused.py": set(),
    }.items():
        before = state(workspace)
        edit(workspace.root / file)
        assert changed(before, state(workspace)) == stale, file


def test_an_upgrade_makes_every_stage_stale_and_a_move_makes_none(workspace, tmp_path):
    def installed():
        command = [sys.executable, "-m", "roadsentry", "fingerprint"]
        variables = os.environ | {"PYTHONPATH": str(site)}
        subprocess.run(command, cwd=workspace.root, env=variables, check=True)
        return stages(workspace)

    site = tmp_path / "site-packages"
    shutil.copytree(Path(roadsentry.__file__).parent, site / "roadsentry")
    write_fingerprints(workspace)
    assert (before := stages(workspace)) == installed()
    edit(site / "roadsentry" / "components.py")
    assert changed(before, installed()) == STAGES


def test_a_sample_that_is_simulated_again_keeps_the_files_that_it_took_in(tmp_path):
    workspace = create_workspace(tmp_path)
    change_settings(workspace, samples={"simulated-flow": {"scale": 0.05}})
    (taken := workspace.raw("simulated-flow") / "files" / "taken-2027").mkdir(parents=True)
    (taken / "monday.csv").write_text("kept")
    write_sample(workspace, "simulated-flow")
    assert (taken / "monday.csv").read_text() == "kept" and any(taken.parent.glob("*.csv"))
