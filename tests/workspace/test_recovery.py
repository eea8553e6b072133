"""What a first use leaves behind when it is cut short."""

import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from roadsentry.atomic import DISPLACED, DRAFT, clear_drafts, first_use, replacing
from roadsentry.errors import WorkspaceError
from roadsentry.registry.store import connect
from roadsentry.storage.layout import TEMPLATE, Workspace
from roadsentry.workspace.creation import create_workspace
from roadsentry.workspace.locking import exclusively
from roadsentry.workspace.recovery import clear_leftovers, remove_torn_records
from roadsentry.workspace.running import dvc_repository


def test_a_half_made_workspace_is_laid_out_again(tmp_path, monkeypatch):
    copy = shutil.copyfile

    def copy_until_full(source, target):
        if str(target).endswith(".dvcignore"):
            raise OSError("full")
        return copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(shutil, "copyfile", copy_until_full)
        create_workspace(tmp_path)
    assert (tmp_path / "params.yaml").exists() and not Workspace.around(tmp_path)
    (tmp_path / "dvc.yaml").write_text("stages: {}  # edited since\n")
    assert create_workspace(tmp_path) == Workspace.around(tmp_path)
    assert "edited since" in (tmp_path / "dvc.yaml").read_text()
    assert (tmp_path / ".dvcignore").read_text() == (TEMPLATE / ".dvcignore").read_text()
    with pytest.raises(WorkspaceError, match="already has"):
        create_workspace(tmp_path)


def test_a_half_made_registry_is_made_again_and_a_whole_one_is_kept(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    workspace = Workspace(tmp_path)
    with pytest.raises(KeyboardInterrupt), first_use(workspace.database):
        with closing(sqlite3.connect(workspace.database)) as database:
            database.execute("CREATE TABLE experiments (experiment_id INTEGER)")
        raise KeyboardInterrupt
    connect(workspace).create_registered_model("net")
    assert connect(workspace).get_registered_model("net").name == "net"
    assert workspace.database.with_name("half-made-mlflow.db").exists()


def test_a_folder_that_was_being_replaced_is_put_back(tmp_path):
    for name in "lost", "replaced":
        (old := tmp_path / f"{DRAFT}{name}" / f"{name}{DISPLACED}").mkdir(parents=True)
        (old / "old").touch()
    (tmp_path / "replaced").mkdir()
    clear_drafts(tmp_path)
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert found == {"lost", "lost/old", "replaced"}


def test_a_folder_stays_when_its_replacement_cannot_take_its_place(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("full")

    (tmp_path / "net").mkdir()
    (tmp_path / "net" / "old").touch()
    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "net") as draft:
        draft.mkdir()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "net", tmp_path / "net" / "old"]


def test_any_command_that_holds_the_workspace_finds_a_displaced_data_set_back(tmp_path):
    workspace = Workspace(tmp_path)
    (workspace.raw("net").parent / f"{DRAFT}x" / f"net{DISPLACED}" / "files").mkdir(parents=True)
    with exclusively(workspace):
        assert (workspace.raw("net") / "files").is_dir()


def test_a_torn_pointer_is_made_again_though_the_mending_was_cut_short(tmp_path):
    workspace = create_workspace(tmp_path, samples=False)
    workspace.raw("net").mkdir(parents=True)
    (workspace.raw("net") / "flows.csv").write_text("a,label\n")
    (pointer := workspace.raw("net").with_suffix(".dvc")).write_text("outs:\n- md5: 12")
    remove_torn_records(workspace)
    with dvc_repository(workspace):
        assert "path: net" in pointer.read_text()
    assert not list(tmp_path.rglob("*.torn"))


def test_the_drafts_of_a_stage_are_left_alone_until_it_is_killed(tmp_path):
    workspace = create_workspace(tmp_path)
    (draft := tmp_path / "models" / f"{DRAFT}x").mkdir(parents=True)
    flow = "import os\n\ndef wait():\n    print(os.getpid(), flush=True)\n    input()\n"
    (tmp_path / "flows" / "wait.py").write_text(flow)
    stages = {"wait": {"cmd": f"{shlex.quote(sys.executable)} -m flows wait"}}
    YAML().dump({"stages": stages}, tmp_path / "dvc.yaml")
    with subprocess.Popen(
        [sys.executable, "-m", "dvc", "repro", "--quiet"],
        cwd=tmp_path,
        env=os.environ | {"PREFECT_API_URL": "unused"},  # so that the stage starts no server
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as dvc:
        stage = int(dvc.stdout.readline())
        clear_leftovers(workspace)
        assert draft.exists()
        os.kill(stage, signal.SIGKILL)
        dvc.wait()
    clear_leftovers(workspace)
    assert not draft.exists()
