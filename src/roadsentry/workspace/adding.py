"""Adding a user's files to a workspace as a data set."""

import filecmp
import shutil
from collections.abc import Sequence
from copy import deepcopy
from datetime import datetime
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from roadsentry.atomic import replacing, write_text
from roadsentry.domains import companions, open_recordings, taken_for
from roadsentry.errors import SettingsError
from roadsentry.pipeline.dataset import read_files, split_data
from roadsentry.pipeline.processed import validate
from roadsentry.pipeline.recipes import check_plan
from roadsentry.progress import say
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording
from roadsentry.settings import Name, Params, check, merge, read_document
from roadsentry.storage import inventory
from roadsentry.storage.layout import FILES, HELD_OUT, MARKS, TEMPLATE, Workspace
from roadsentry.workspace.creation import create_workspace, fresh_params
from roadsentry.workspace.defaults import spell_out_dataset
from roadsentry.workspace.recovery import clear_leftovers
from roadsentry.workspace.running import dvc_repository


def add_dataset(
    folder: Path,
    name: str,
    files: Sequence[Path],
    test: Sequence[Path],
    entry: dict[str, Any],
    dbc: Path | None = None,
    given: ReadOptions | None = None,
) -> Workspace:
    """Make `files` and `test` the data set `name`, with `entry` merged into its settings.

    The files are read, checked and split first, so bad input leaves nothing but its report.
    """
    workspace = Workspace.around(folder)
    document = read_document(workspace.params) if workspace else fresh_params(samples=False)
    name = check(Name, name, "--name")
    given, earlier = given or ReadOptions(), check(Params, document).datasets.get(name)
    remembered = ReadOptions.remembered(earlier.data.model_dump() if earlier else {})
    recordings = open_recordings(files, given.over(remembered))
    domain, entry = recordings[0].domain, merge(entry, {"data": _to_remember(given, recordings)})
    options = _enter(document, name, domain, entry)["data"]["options"]
    if not dbc and workspace and options.get("dbc"):
        dbc = workspace.root / options["dbc"]
    if dbc and domain != "can":
        raise SettingsError(f"{files[0]} holds no CAN frames. Leave out --dbc.")
    if dbc:
        options["dbc"] = str(dbc := dbc.absolute())
    plan = check(Params, document).plan(name)
    check_plan(plan, workspace.root if workspace else None)

    say(f"Checking the files of {name}")
    reads = read_files(plan, files) + read_files(plan, test, held_out=True)
    report = (workspace or Workspace(folder.resolve())).failed_checks(name)
    scratch = TemporaryDirectory()  # until there is a workspace
    checked = workspace.check_cache if workspace else Path(scratch.name)
    validate(plan, reads, (workspace or Workspace(TEMPLATE)).suites, report, checked)
    data = split_data(plan, reads)
    if isinstance(budget := plan.threshold.false_alarms, str) and not data.records["time"].count():
        raise SettingsError(
            f"{files[0]} has no times, so a budget of {budget} cannot be held. "
            "Give --false-alarms a share of normal records, such as 0.01."
        )

    labels = {path.name for read in reads if not read.mark for path in read.recording.label_files}
    files, test = [path.absolute() for path in files], [path.absolute() for path in test]
    workspace = workspace or create_workspace(folder, samples=False)
    with scratch:
        shutil.copytree(scratch.name, workspace.check_cache, dirs_exist_ok=True)
    raw = workspace.raw(name)
    with dvc_repository(workspace) as repository:
        clear_leftovers(workspace)
        with replacing(raw) as draft:
            _list(raw, draft, _copy(files, draft / FILES, labels))
            _copy(test, draft / HELD_OUT, labels)
            if (raw / MARKS).exists():
                shutil.copytree(raw / MARKS, draft / MARKS)
            if dbc:
                shutil.copyfile(dbc, draft / dbc.name)
                copy = (raw / dbc.name).relative_to(workspace.root).as_posix()
                entry = merge(entry, {"data": {"options": {"dbc": copy}}})
            _keep_displaced(workspace, name, draft)
        repository.add(str(raw))
        document = read_document(workspace.params)  # again, since it may have been edited meanwhile
        _enter(document, name, domain, entry)
        YAML().dump(document, text := StringIO())
        write_text(workspace.params, text.getvalue())
    return workspace


def _to_remember(given: ReadOptions, recordings: list[Recording]) -> dict[str, Any]:
    seemed = sorted({taken_for(recording.source) for recording in recordings})
    layout = {"reading": given.layout | {"taken_for": seemed}} if given.layout else {}
    return layout | ({"label": given.label} if given.label else {})


def _enter(document: Any, name: str, domain: str, entry: dict[str, Any]) -> Any:
    """Merge `entry` into the data set's settings in place, so that their comments stay."""

    def update(old: Any, new: dict[str, Any]) -> None:
        for key, value in new.items():
            if isinstance(value, dict) and isinstance(old.get(key), dict):
                update(old[key], value)
            elif key not in old or old[key] != value:
                old[key] = value

    params, datasets = check(Params, document), document["datasets"]
    _check_name_is_free(params, name, domain)
    datasets.fa.set_block_style()
    # A copy, since a YAML anchor may share a part of it with another data set.
    datasets[name] = own = deepcopy(datasets.get(name, {"data": {"domain": domain}}))
    if "reading" in entry["data"]:
        own["data"].pop("reading", None)
    update(own, spell_out_dataset(merge(own, entry)))
    return own


def _list(raw: Path, draft: Path, copies: list[Path]) -> None:
    """A file that the data set had before keeps its time."""
    earlier = {(f.name, f.stat().st_size): t for f, t in inventory.added_times(raw).items()}
    times = inventory.now(copies)
    inventory.enter(
        draft, {f: earlier.get((f.name, f.stat().st_size), t) for f, t in times.items()}
    )


def _check_name_is_free(params: Params, name: str, domain: str) -> None:
    if name in params.samples:
        raise SettingsError(f"{name} is a simulated sample. Choose another --name.")
    for other, dataset in params.datasets.items():
        if other.casefold() == name.casefold() and (other, dataset.data.domain) != (name, domain):
            raise SettingsError(
                f"There is a data set {other} of {dataset.data.domain} records. "
                "Choose another --name."
            )


def _copy(paths: Sequence[Path], folder: Path, labels: set[str]) -> list[Path]:
    """Files keep their names, which may hold their class. Equal names keep their folders too."""
    names, copies = [path.resolve().name for path in paths], list[Path]()
    for number, (path, name) in enumerate(zip(paths, names, strict=True), 1):
        target = folder / (f"{number}/{name}" if names.count(name) > 1 else name)
        for file in [path] if path.is_file() else sorted(path.rglob("*")):
            inner = file.relative_to(path)
            if file.is_file() and not any(part.startswith(".") for part in inner.parts):
                (target / inner).parent.mkdir(parents=True, exist_ok=True)
                copies.append(shutil.copyfile(file, target / inner))
        beside = companions() | {
            name for name in labels if name.startswith(path.name.split(".")[0])
        }
        for companion in (path.with_name(name) for name in beside if path.is_file()):
            if companion.is_file():
                copies.append(shutil.copyfile(companion, target.with_name(companion.name)))
    return copies


def _keep_displaced(workspace: Workspace, name: str, new: Path) -> None:
    """A file that the data set had and no longer has may be its owner's only copy."""
    old = workspace.raw(name)
    attic = workspace.root / "data" / "replaced" / name / f"{datetime.now():%Y-%m-%d-%H%M%S}"
    for file in [
        file for file in old.rglob("*") if file.is_file() and file != old / inventory.INVENTORY
    ]:
        inner = file.relative_to(old)
        if not ((new / inner).is_file() and filecmp.cmp(file, new / inner, shallow=False)):
            (attic / inner).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, attic / inner)
    if attic.exists():
        write_text(attic.parents[1] / ".gitignore", "*\n")
        say(f"The files that {name} no longer has are kept in {attic}")
