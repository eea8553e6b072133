"""Running the pipeline for one data set, and telling what came of it."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from roadsentry.detection.bundle import load_bundle
from roadsentry.domains import companions
from roadsentry.domains.contracts.profile import Profile
from roadsentry.errors import WorkspaceError
from roadsentry.operation import folders
from roadsentry.operation.updating import bring_up_to_date, screen_strays
from roadsentry.pipeline.dataset import read_files, split_data
from roadsentry.pipeline.results import BUNDLE, choose_best
from roadsentry.registry.archive import archived_versions
from roadsentry.registry.decisions import GATE, Decision, read_decisions
from roadsentry.registry.lookup import CHAMPION
from roadsentry.settings import read_params
from roadsentry.storage.layout import FILES, HELD_OUT, Workspace
from roadsentry.storage.manifest import files_under
from roadsentry.workspace.locking import exclusively


class Retrained(NamedTuple):
    """The gate's decisions on the champion, and how the new profile differs from the old."""

    decisions: list[Decision]
    changes: list[str]


def retrain(workspace: Workspace, name: str) -> Retrained:
    """DVC decides whether there is anything to do."""
    earlier = len(read_decisions(workspace, name))
    bring_up_to_date(workspace, name)
    new = read_decisions(workspace, name)[earlier:]
    decisions = [made for made in new if made["alias"] == CHAMPION and made["by"] == GATE]
    archived = archived_versions(workspace, name)
    if not decisions or decisions[-1]["holder"] not in archived:
        return Retrained(decisions, changes=[])
    models = workspace.models(name)
    old = load_bundle(next(archived[decisions[-1]["holder"]].glob(f"*/{BUNDLE}")))
    latest = load_bundle(models / choose_best(models) / BUNDLE)
    return Retrained(decisions, profile_changes(old.profile, latest.profile))


def profile_changes(old: Profile, new: Profile) -> list[str]:
    if not isinstance(new, type(old)) and not isinstance(old, type(new)):
        return ["The two use different kinds of features, so their profiles cannot be compared."]
    return list(new.changes_since(old))


def accept(workspace: Workspace, name: str, patterns: Sequence[str] = ()) -> list[Path]:
    """Take waiting files into the data set, on a person's word that they are sound."""
    with exclusively(workspace):
        paths = folders.choose_waiting(workspace, name, patterns)
        _try_with(workspace, name, [workspace.raw(name) / FILES, *paths])
        return folders.take_in(workspace, name, paths)


def restrict(
    workspace: Workspace,
    name: str,
    patterns: Sequence[str] = (),
    since: datetime | None = None,
    last: int | None = None,
) -> list[Path]:
    """Keep the files that meet every condition given. Retire the others, and return them."""
    with exclusively(workspace):
        screen_strays(workspace, name)
        folder = workspace.raw(name) / FILES
        added = folders.added_times(workspace, name)
        files = [file for file in added if file.name not in companions()]
        kept = [file for file in files if not patterns or folders.matches(file, patterns)]
        if since:
            kept = [file for file in kept if added[file] >= since]
        if last:
            kept = kept[-last:]
        if not kept:
            listed = ", ".join(f"{file.name} ({added[file]:%Y-%m-%d})" for file in files[-10:])
            raise WorkspaceError(f"That leaves {name} no file. Its newest are: {listed}.")
        _try_with(workspace, name, kept)
        retired = folders.make_folder(workspace.retired(name))
        folders.record_files(workspace, name)  # so that `reinstate` finds their times
        old = [file for file in files if file not in kept]
        moved = [folders.move(file, retired / file.parent.relative_to(folder)) for file in old]
        folders.record_files(workspace, name)
        return moved


def reinstate(workspace: Workspace, name: str) -> list[Path]:
    """Put every retired file back."""
    with exclusively(workspace):
        read_params(workspace.params).plan(name)
        retired, folder = workspace.retired(name), workspace.raw(name) / FILES
        if not (files := files_under(retired)):
            raise WorkspaceError(f"{name} has no retired files in {retired}.")
        moved = [folders.move(file, folder / file.parent.relative_to(retired)) for file in files]
        folders.record_files(workspace, name)
        return moved


def _try_with(workspace: Workspace, name: str, paths: list[Path]) -> None:
    """Fail before a file is moved, if these would make no data set."""
    plan = read_params(workspace.params).plan(name)
    held_out = workspace.raw(name).glob(HELD_OUT)
    split_data(plan, read_files(plan, paths) + read_files(plan, list(held_out), held_out=True))
