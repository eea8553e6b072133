"""Published versions and the data that they came from, kept under DVC.

`models/` holds only the latest results, and the champion may be an earlier one.

    archive/NAME/versions/0007-BUNDLE/   RECIPE/ and learned.npy as in models/, and origin.json
    archive/NAME/data/HASH/              as in data/processed/
"""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

from roadsentry.atomic import replacing
from roadsentry.pipeline.processed import load_facts
from roadsentry.pipeline.results import LEARNED, load_results
from roadsentry.progress import say
from roadsentry.registry.tracking import register
from roadsentry.settings import read_document
from roadsentry.storage.layout import Workspace

ORIGIN = "origin.json"


def archived_versions(workspace: Workspace, name: str) -> dict[str, Path]:
    """Each bundle's folder, oldest first."""
    folders = workspace.archive(name).glob("versions/[0-9]*-*")
    ordered = sorted(folders, key=_number)
    return {folder.name.partition("-")[2]: folder for folder in ordered}


def archived_data(workspace: Workspace, name: str, data_hash: str) -> Path:
    return workspace.archive(name) / "data" / data_hash[:16]


def origin(folder: Path) -> dict[str, Any]:
    """`data` is the hash of a version's processed data, and `raw` is DVC's of its files."""
    return json.loads((folder / ORIGIN).read_bytes())


def keep_results(workspace: Workspace, name: str, models: Path | None = None) -> None:
    """Add the results in `models`, by default the pipeline's latest, unless they are there."""
    models = models or workspace.models(name)
    known = archived_versions(workspace, name)
    new = [result for result in load_results(models).values() if result["bundle"] not in known]
    data_hash = load_facts(workspace.processed(name))["hash"]
    if new and not (data := archived_data(workspace, name, data_hash)).exists():
        with replacing(data) as draft:
            shutil.copytree(workspace.processed(name), draft, copy_function=shutil.copyfile)
    for number, result in enumerate(new, max(map(_number, known.values()), default=0) + 1):
        folder = workspace.archive(name) / "versions" / f"{number:04}-{result['bundle']}"
        with replacing(folder) as draft:
            recipe = result["recipe"]
            shutil.copytree(models / recipe, draft / recipe, copy_function=shutil.copyfile)
            shutil.copyfile(models / LEARNED, draft / LEARNED)
            source = {"data": data_hash, "raw": _raw_hash(workspace, name)}
            (draft / ORIGIN).write_text(json.dumps(source))
    with _repository(workspace) as repository:
        repository.add(str(workspace.archive(name)))


def check_out(workspace: Workspace, name: str) -> None:
    """Take a deleted archive from DVC's cache."""
    from dvc.exceptions import CheckoutError

    folder = workspace.archive(name)
    if not folder.exists() and (pointer := folder.with_suffix(".dvc")).exists():
        with _repository(workspace) as repository:
            try:
                repository.checkout([str(pointer)])
            except CheckoutError:
                say(f"The earlier versions of {name} are not here; `dvc pull` gets them.", "yellow")


def register_archived(client: MlflowClient, workspace: Workspace, name: str) -> None:
    for folder in archived_versions(workspace, name).values():
        (recipe,) = load_results(folder)
        register(client, workspace, name, folder / recipe, origin(folder)["data"])


def _number(folder: Path) -> int:
    return int(folder.name.partition("-")[0])


def _raw_hash(workspace: Workspace, name: str) -> str | None:
    lock = workspace.root / "dvc.lock"
    stage = read_document(lock)["stages"].get(f"prepare@{name}", {}) if lock.exists() else {}
    raw = workspace.raw(name).relative_to(workspace.root).as_posix()
    return next((dep["md5"] for dep in stage.get("deps", []) if dep["path"] == raw), None)


def _repository(workspace: Workspace) -> Any:
    """DVC lets go of its lock while a stage runs, so a stage may use it."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    return Repo(str(workspace.root))
