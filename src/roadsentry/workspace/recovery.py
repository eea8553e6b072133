"""Clearing up after a run that was killed, or that filled the disk."""

from pathlib import Path

from roadsentry.atomic import clear_drafts
from roadsentry.registry.decisions import deciding
from roadsentry.workspace.layout import Workspace

# The folders in which only a run replaces things.
DRAFTED = ("data/raw", "data/processed", "models", "metrics", "archive/*/*", ".cache/recipes")
TRACKED, RUNNING_STAGES = ("data/raw/*", "archive/*"), ".dvc/tmp/rwlock"


def clear_leftovers(workspace: Workspace) -> None:
    for place in DRAFTED:
        for folder in workspace.root.glob(place):
            clear_drafts(folder)
    with deciding(workspace):
        clear_drafts(workspace.root / "decisions")


def remove_torn_records(workspace: Workspace) -> list[Path]:
    """DVC writes its records in place, and stops at one that was cut short. It can make all again.

    Returns the folders that lost their `.dvc` file, which must be added again.
    """
    root = workspace.root
    folders = [path for place in TRACKED for path in root.glob(place) if path.is_dir()]
    pointers = {folder.with_name(f"{folder.name}.dvc"): folder for folder in folders}
    endings = dict.fromkeys([root / "dvc.lock", *pointers], b"\n") | {root / RUNNING_STAGES: b"}"}
    torn = [f for f, end in endings.items() if f.exists() and not f.read_bytes().endswith(end)]
    for file in torn:
        file.unlink()
    return [pointers[file] for file in torn if file in pointers]
