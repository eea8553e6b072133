"""What a first use leaves behind when it is cut short."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from roadsentry.atomic import DISPLACED, DRAFT, clear_drafts, first_use
from roadsentry.errors import WorkspaceError
from roadsentry.registry.store import connect
from roadsentry.workspace.creation import create_workspace
from roadsentry.workspace.layout import Workspace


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
    assert create_workspace(tmp_path) == Workspace.around(tmp_path)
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


def test_a_folder_that_was_being_replaced_is_put_back(tmp_path):
    for name in "lost", "replaced":
        (old := tmp_path / f"{DRAFT}{name}" / f"{name}{DISPLACED}").mkdir(parents=True)
        (old / "old").touch()
    (tmp_path / "replaced").mkdir()
    clear_drafts(tmp_path)
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert found == {"lost", "lost/old", "replaced"}
