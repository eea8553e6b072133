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
from roadsentry.storage import inventory
from roadsentry.storage.inventory import files_under
from roadsentry.storage.layout import FILES, TAKEN_IN, Workspace
from roadsentry.workspace.fingerprints import write_fingerprints
from roadsentry.workspace.running import dvc_repository

STAMP = f"{TAKEN_IN}%Y-%m-%d-%H%M%S"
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
    own = files_under(workspace.raw(name)) if path.is_file() else []
    return next((f for f in own if filecmp.cmp(f, path, shallow=False)), None)


def take_in(workspace: Workspace, name: str, paths: Sequence[Path]) -> list[Path]:
    """Move files into the data set, and return their new places."""
    stamp = datetime.now().strftime(STAMP)
    taken = [move(path, workspace.raw(name) / FILES / stamp) for path in paths]
    record_files(workspace, name, taken)
    return taken


def added_times(workspace: Workspace, name: str) -> dict[Path, datetime]:
    """When each of the data set's files came in, the oldest first."""
    raw, decisions = workspace.raw(name), read_decisions(workspace, name)
    times = inventory.added_times(raw) | inventory.now(inventory.unlisted(raw))
    # A data set from 0.1.0 has no inventory. Its first files came before its first decision.
    first = (
        datetime.fromisoformat(decisions[0]["time"]).astimezone() if decisions else datetime.now()
    )
    for file in set(files_under(raw / FILES)) - times.keys():
        times[file] = first.replace(tzinfo=None)
        with suppress(ValueError):
            times[file] = datetime.strptime(file.relative_to(raw / FILES).parts[0], STAMP)
    return dict(sorted(times.items(), key=lambda item: (item[1], item[0])))


def record_files(workspace: Workspace, name: str, new: Sequence[Path] = ()) -> None:
    """Have DVC version the data set's folder as it is now, with the `new` files as screened."""
    raw, unscreened = workspace.raw(name), set(find_strays(workspace, name))
    times = {f: time for f, time in added_times(workspace, name).items() if f not in unscreened}
    inventory.enter(raw, times | inventory.now(new))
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
        return [(f, f.stat().st_size, f.stat().st_mtime_ns) for f in files_under(path)]
    return []


def find_strays(workspace: Workspace, name: str) -> list[Path]:
    """Files that were put straight into the data set's folder. They are screened like the rest."""
    raw = workspace.raw(name)
    with dvc_repository(workspace) as repository:
        (folder,) = repository.find_outs_by_path(str(raw))
        listing = folder.get_obj()
    known = {raw.joinpath(*parts) for parts, *_ in listing or []}
    strays = {file for file in files_under(raw / FILES) if known and file not in known}
    # DVC takes in whatever `dvc repro` finds there, and clean data needs more than that.
    is_clean = read_params(workspace.params).plan(name).data.clean
    return sorted(
        strays.union(inventory.unlisted(raw) * is_clean) - inventory.added_times(raw).keys()
    )
