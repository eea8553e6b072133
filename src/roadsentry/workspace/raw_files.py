"""Copying a user's files into the folder of a raw data set."""

import filecmp
import shutil
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from roadsentry.atomic import replacing, write_text
from roadsentry.domains import companions
from roadsentry.progress import say
from roadsentry.storage.layout import FILES, HELD_OUT, MARKS, Workspace
from roadsentry.storage.manifest import ADDED_FILES, Manifest, added_now, sha256


class RawFiles(NamedTuple):
    """`label_files` are the names of those that hold the labels of a recording beside them."""

    files: list[Path]
    test: list[Path]
    label_files: set[str]
    dbc: Path | None


def replace_raw_files(workspace: Workspace, name: str, new: RawFiles) -> dict[Path, Path]:
    """Return the copy of each file. The data set keeps its marks."""
    raw = workspace.raw(name)
    with replacing(raw) as draft:
        copies = _copy(new.files, draft / FILES, new.label_files)
        Manifest(draft).add(_times_of(list(copies), Manifest(raw)))
        copies |= _copy(new.test, draft / HELD_OUT, new.label_files)
        if (raw / MARKS).exists():
            shutil.copytree(raw / MARKS, draft / MARKS)
        if new.dbc:
            shutil.copyfile(new.dbc, draft / new.dbc.name)
        _keep_displaced(workspace, name, draft)
    return {original: raw / copy.relative_to(draft) for copy, original in copies.items()}


def _copy(paths: Sequence[Path], folder: Path, label_files: set[str]) -> dict[Path, Path]:
    """Return each copy with its original.

    Files keep their names, which may hold their class. Equal names get numbered folders.
    """
    names = [path.resolve().name for path in paths]
    originals = {}
    for number, (path, name) in enumerate(zip(paths, names, strict=True), 1):
        target = folder / (f"{number}/{name}" if names.count(name) > 1 else name)
        for source, copy in _places(path, target, label_files).items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            originals[copy] = source
    return originals


def _places(path: Path, target: Path, label_files: set[str]) -> dict[Path, Path]:
    """Where each file of a folder goes, or else a file and those that belong beside it."""
    if path.is_file():
        stem = path.name.split(".")[0]
        names = companions() | {name for name in label_files if name.startswith(stem)}
        beside = {path.with_name(name): target.with_name(name) for name in sorted(names)}
        return {path: target} | {file: copy for file, copy in beside.items() if file.is_file()}
    inside = (file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file())
    visible = (file for file in inside if not any(name.startswith(".") for name in file.parts))
    return {path / file: target / file for file in visible}


def _times_of(copies: list[Path], earlier: Manifest) -> dict[Path, datetime]:
    """A file that the data set had before keeps its time."""
    known = {(file.name, sha256(file)): time for file, time in earlier.times().items()}
    return {
        file: known.get((file.name, sha256(file)), now) for file, now in added_now(copies).items()
    }


def _keep_displaced(workspace: Workspace, name: str, new: Path) -> None:
    """A file that the data set had and no longer has may be its owner's only copy."""
    old = workspace.raw(name)
    attic = workspace.root / "data" / "replaced" / name / f"{datetime.now():%Y-%m-%d-%H%M%S}"
    for file in old.rglob("*"):
        if not file.is_file() or file == old / ADDED_FILES:
            continue
        inner = file.relative_to(old)
        if not ((new / inner).is_file() and filecmp.cmp(file, new / inner, shallow=False)):
            (attic / inner).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, attic / inner)
    if attic.exists():
        write_text(attic.parents[1] / ".gitignore", "*\n")
        say(f"The files that {name} no longer has are kept in {attic}")
