"""Files on their way into and out of a data set. They are moved, and never changed or removed."""

import filecmp
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

from roadsentry.atomic import write_text
from roadsentry.errors import WorkspaceError
from roadsentry.registry.decisions import read_decisions
from roadsentry.settings import choose, read_params
from roadsentry.storage.layout import FILES, TAKEN_IN_FORMAT, Workspace
from roadsentry.storage.manifest import Manifest, added_now, files_under
from roadsentry.storage.upgrade import added_before_manifests
from roadsentry.workspace.fingerprints import write_fingerprints
from roadsentry.workspace.running import dvc_repository

# A file that has not changed for this long is taken to be whole.
QUIET_SECONDS = 3.0
UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".filepart")


def make_folder(folder: Path) -> Path:
    """One that git ignores, as DVC has it ignore the data set itself."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (ignore := folder.parent / ".gitignore").exists():
        write_text(ignore, "*\n")
    return folder


def entries(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def move(path: Path, folder: Path) -> Path:
    """Where the name is taken, into a numbered folder: a file's name may hold its class."""
    places = (folder / (str(number) if number > 1 else "") / path.name for number in count(1))
    target = next(place for place in places if not place.exists())
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(path, target))


def find_arrivals(workspace: Workspace, name: str) -> list[Path]:
    """The files and folders that have come in whole."""
    incoming = make_folder(workspace.incoming(name))
    for stray in find_strays(workspace, name):
        move(stray, incoming / stray.parent.relative_to(workspace.raw(name) / FILES))
    before = {path: _state(path) for path in entries(incoming) if path.suffix not in UNFINISHED}
    if any(before.values()):
        time.sleep(QUIET_SECONDS)
    return [path for path, state in before.items() if state and state == _state(path)]


def find_copy(workspace: Workspace, name: str, path: Path) -> Path | None:
    """The file of the data set that has the same content."""
    if not path.is_file():
        return None
    files = files_under(workspace.raw(name))
    return next((file for file in files if filecmp.cmp(file, path, shallow=False)), None)


def take_in(workspace: Workspace, name: str, paths: Sequence[Path]) -> list[Path]:
    """Move files into the data set, and return their new places."""
    stamp = datetime.now().strftime(TAKEN_IN_FORMAT)
    taken = [move(path, workspace.raw(name) / FILES / stamp) for path in paths]
    record_files(workspace, name, taken)
    return taken


def added_times(workspace: Workspace, name: str) -> dict[Path, datetime]:
    """When each of the data set's files came in, the oldest first."""
    raw = workspace.raw(name)
    manifest, decisions = Manifest(raw), read_decisions(workspace, name)
    times = manifest.times() | added_now(manifest.unlisted())
    for file in set(files_under(raw / FILES)) - times.keys():
        times[file] = added_before_manifests(file, raw, decisions)
    return dict(sorted(times.items(), key=lambda item: (item[1], item[0])))


def record_files(workspace: Workspace, name: str, new: Sequence[Path] = ()) -> None:
    """Have DVC version the data set's folder as it is now, with the `new` files as screened."""
    unscreened = set(find_strays(workspace, name))
    times = added_times(workspace, name)
    screened = {file: time for file, time in times.items() if file not in unscreened}
    Manifest(workspace.raw(name)).add(screened | added_now(new))
    for folder in sorted((workspace.raw(name) / FILES).rglob("*/"), reverse=True):
        with suppress(OSError):
            folder.rmdir()  # only if it is empty
    with dvc_repository(workspace) as repository:
        write_fingerprints(workspace)  # DVC commits a sample with all that its stage depends on
        repository.commit(str(workspace.raw(name)), force=True)


def choose_waiting(workspace: Workspace, name: str, patterns: Sequence[str]) -> list[Path]:
    """The waiting files that match, or all of them."""
    choose(read_params(workspace.params).datasets, name, "datasets")
    if not (waiting := entries(workspace.waiting(name))):
        raise WorkspaceError(f"No file of {name} waits in {workspace.waiting(name)}.")
    for pattern in patterns:
        if not any(matches(path, [pattern]) for path in waiting):
            names = ", ".join(path.name for path in waiting[:10])
            raise WorkspaceError(f"No waiting file is called {pattern}. Choose from: {names}.")
    return [path for path in waiting if not patterns or matches(path, patterns)]


def matches(path: Path, patterns: Sequence[str]) -> bool:
    names = [Path(pattern).name for pattern in patterns]
    return any(path.name == name or fnmatch(path.name, name) for name in names)


def _state(path: Path) -> list[tuple[Path, int, int]]:
    with suppress(FileNotFoundError):
        return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files_under(path)]
    return []


def find_strays(workspace: Workspace, name: str) -> list[Path]:
    """Files that were put straight into the data set's folder. They are screened like the rest."""
    raw = workspace.raw(name)
    with dvc_repository(workspace) as repository:
        (folder,) = repository.find_outs_by_path(str(raw))
        listing = folder.get_obj()
    tracked = {raw.joinpath(*names) for names, *_ in listing or []}
    strays = {file for file in files_under(raw / FILES) if tracked and file not in tracked}
    manifest = Manifest(raw)
    # DVC takes in whatever `dvc repro` finds there, and clean data needs more than that.
    if read_params(workspace.params).plan(name).data.clean:
        strays.update(manifest.unlisted())
    return sorted(strays - manifest.times().keys())
