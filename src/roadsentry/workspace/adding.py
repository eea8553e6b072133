"""Adding a user's files to a workspace as a data set."""

import shutil
import time
from collections.abc import Sequence
from copy import deepcopy
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from roadsentry.atomic import write_text
from roadsentry.domains import open_recordings, taken_for
from roadsentry.errors import SettingsError
from roadsentry.pipeline import read_cache
from roadsentry.pipeline.dataset import Read, read_files, split_data
from roadsentry.pipeline.processed import validate
from roadsentry.pipeline.recipes import check_plan
from roadsentry.progress import say
from roadsentry.reading.options import ReadOptions
from roadsentry.settings import Name, Params, Plan, check, merge, read_document
from roadsentry.storage.layout import TEMPLATE, Workspace
from roadsentry.workspace.creation import create_workspace, fresh_params
from roadsentry.workspace.explicit_defaults import spell_out_dataset
from roadsentry.workspace.raw_files import RawFiles, replace_raw_files
from roadsentry.workspace.recovery import clear_leftovers
from roadsentry.workspace.running import dvc_repository


def add_dataset(
    folder: Path,
    name: str,
    files: Sequence[Path],
    test: Sequence[Path],
    entry: dict[str, Any],
    *,
    dbc: Path | None = None,
    reading: ReadOptions | None = None,
) -> Workspace:
    """Make `files` and `test` the data set `name`, with `entry` merged into its settings.

    The files are read, checked and split first, so bad input leaves nothing but its report.
    """
    name = check(Name, name, "--name")
    workspace = Workspace.around(folder)
    document = read_document(workspace.params) if workspace else fresh_params(samples=False)
    domain, remembered = _recognise(files, reading or ReadOptions(), document, name)
    entry = merge(entry, {"data": remembered})
    options = _enter(document, name, domain, entry)["data"]["options"]
    if not dbc and workspace and options.get("dbc"):
        dbc = workspace.root / options["dbc"]
    if dbc:
        if "dbc" not in options:
            raise SettingsError(f"{files[0]} holds no CAN frames. Leave out --dbc.")
        dbc = dbc.absolute()
        options["dbc"] = str(dbc)
    plan = check(Params, document).plan(name)
    read_at = time.time()
    workspace, reads = _check_and_lay_out(folder, plan, files, test)
    new = RawFiles(
        files=[path.absolute() for path in files],
        test=[path.absolute() for path in test],
        label_files={path.name for read in reads for path in read.recording.label_files},
        dbc=dbc,
    )
    copies = _store(workspace, plan, new, entry)
    for read in reads:
        read_cache.keep(read.recording, read.records, copies, read_at)
    return workspace


def _recognise(
    files: Sequence[Path], reading: ReadOptions, document: Any, name: str
) -> tuple[str, dict[str, Any]]:
    """The files' domain, and what the data set must remember of how they are read."""
    earlier = check(Params, document).datasets.get(name)
    remembered = ReadOptions.remembered(earlier.data.model_dump() if earlier else {})
    recordings = open_recordings(files, reading.over(remembered))
    data: dict[str, Any] = {}
    if reading.layout:
        formats = sorted({taken_for(recording.source) for recording in recordings})
        data["reading"] = reading.layout | {"taken_for": formats}
    if reading.label:
        data["label"] = reading.label
    return recordings[0].domain, data


def _check_and_lay_out(
    folder: Path, plan: Plan, files: Sequence[Path], test: Sequence[Path]
) -> tuple[Workspace, list[Read]]:
    """Lay out a workspace if there is none, but only once the files have passed."""
    workspace = Workspace.around(folder)
    check_plan(plan, workspace.root if workspace else None)
    say(f"Checking the files of {plan.name}")
    reads = read_files(plan, files) + read_files(plan, test, held_out=True)
    if workspace:
        report = workspace.failed_checks(plan.name)
        validate(plan, reads, workspace.suites, report, workspace.check_cache)
        _try_split(plan, reads, files[0])
        return workspace, reads
    with TemporaryDirectory() as cache:
        report = Workspace(folder.resolve()).failed_checks(plan.name)
        validate(plan, reads, Workspace(TEMPLATE).suites, report, Path(cache))
        _try_split(plan, reads, files[0])
        workspace = create_workspace(folder, samples=False)
        shutil.copytree(cache, workspace.check_cache, dirs_exist_ok=True)
    return workspace, reads


def _try_split(plan: Plan, reads: list[Read], file: Path) -> None:
    records, budget = split_data(plan, reads).records, plan.threshold.false_alarms
    if isinstance(budget, str) and not records["time"].count():
        raise SettingsError(
            f"{file} has no times, so a budget of {budget} cannot be held. "
            "Give --false-alarms a share of normal records, such as 0.01."
        )


def _store(
    workspace: Workspace, plan: Plan, new: RawFiles, entry: dict[str, Any]
) -> dict[Path, Path]:
    """Put the files under DVC and the settings in `params.yaml`. Return each file's copy."""
    raw = workspace.raw(plan.name)
    if new.dbc:
        copy = (raw / new.dbc.name).relative_to(workspace.root).as_posix()
        entry = merge(entry, {"data": {"options": {"dbc": copy}}})
    with dvc_repository(workspace) as repository:
        clear_leftovers(workspace)
        copies = replace_raw_files(workspace, plan.name, new)
        repository.add(str(raw))
        document = read_document(workspace.params)  # again, since it may have been edited meanwhile
        _enter(document, plan.name, plan.data.domain, entry)
        text = StringIO()
        YAML().dump(document, text)
        write_text(workspace.params, text.getvalue())
    return copies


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
    datasets[name] = dataset = deepcopy(datasets.get(name, {"data": {"domain": domain}}))
    if "reading" in entry["data"]:
        dataset["data"].pop("reading", None)
    update(dataset, spell_out_dataset(merge(dataset, entry)))
    return dataset


def _check_name_is_free(params: Params, name: str, domain: str) -> None:
    if name in params.samples:
        raise SettingsError(f"{name} is a simulated sample. Choose another --name.")
    for other, dataset in params.datasets.items():
        if other.casefold() == name.casefold() and (other, dataset.data.domain) != (name, domain):
            raise SettingsError(
                f"There is a data set {other} of {dataset.data.domain} records. "
                "Choose another --name."
            )
