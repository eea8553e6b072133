"""Clearing up after a run that was killed, or that filled the disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout

from roadsentry.atomic import clear_drafts
from roadsentry.registry.decisions import deciding
from roadsentry.storage.layout import Workspace

# The folders in which only a run replaces things.
DRAFTED = ("data/raw", "data/processed", "models", "metrics", "archive/*/*", ".cache/recipes")
TRACKED = ("data/raw/*", "archive/*")
# No DVC command clears this file when it is torn. DVC's own advice for a stale one is to remove it.
DVC_LOCKS = ".dvc/tmp/rwlock"
TORN = ".torn"


@contextmanager
def keeping_drafts(workspace: Workspace) -> Iterator[None]:
    """In a DVC stage, hold off `clear_leftovers`. The system frees a killed stage's lock."""
    if not (stage := os.environ.get("DVC_STAGE")):
        yield
        return
    with FileLock(workspace.stage_locks / quote(stage, safe="")):
        yield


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
    for file, ending in (root / "dvc.lock", b"\n"), (root / DVC_LOCKS, b"}"):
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
    try:
        for file in workspace.stage_locks.glob("*"):
            with FileLock(file, timeout=0):
                pass
    except Timeout:
        return True
    return False
