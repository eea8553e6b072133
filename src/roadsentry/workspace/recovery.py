"""Clearing up after a run that was killed, or that filled the disk."""

import json
from pathlib import Path
from typing import Any

import psutil

from roadsentry.atomic import clear_drafts
from roadsentry.registry.decisions import deciding
from roadsentry.workspace.layout import Workspace

# The folders in which only a run replaces things.
DRAFTED = ("data/raw", "data/processed", "models", "metrics", "archive/*/*", ".cache/recipes")
TRACKED, RUNNING_STAGES = ("data/raw/*", "archive/*"), ".dvc/tmp/rwlock"
TORN = ".torn"


def clear_leftovers(workspace: Workspace) -> None:
    if _stage_is_running(workspace):  # under a bare `dvc repro`, whose drafts are in use
        return
    for place in DRAFTED:
        for folder in workspace.root.glob(place):
            clear_drafts(folder)
    with deciding(workspace):
        clear_drafts(workspace.root / "decisions")


def remove_torn_records(workspace: Workspace) -> None:
    """DVC writes its records in place, and stops at one that was cut short. It can make all again.

    A folder's `.dvc` file is only set aside, as the sign for `track_again`.
    """
    root = workspace.root
    for file, ending in (root / "dvc.lock", b"\n"), (root / RUNNING_STAGES, b"}"):
        if file.exists() and not file.read_bytes().endswith(ending):
            file.unlink()
    for pointer in _beside_tracked(workspace, ".dvc"):
        if not pointer.read_bytes().endswith(b"\n"):
            pointer.replace(pointer.with_suffix(TORN))


def track_again(workspace: Workspace, repository: Any) -> None:
    for sign in _beside_tracked(workspace, TORN):
        repository.add(str(sign.with_suffix("")))
        sign.unlink()


def _beside_tracked(workspace: Workspace, suffix: str) -> list[Path]:
    files = (file for place in TRACKED for file in workspace.root.glob(place + suffix))
    return [file for file in files if file.is_file() and file.with_suffix("").is_dir()]


def _stage_is_running(workspace: Workspace) -> bool:
    file = workspace.root / RUNNING_STAGES
    writers = json.loads(file.read_bytes()).get("write", {}) if file.exists() else {}
    return any(psutil.pid_exists(writer["pid"]) for writer in writers.values())
