"""Freeing the disk of versions, data and cached results that nothing needs."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from roadsentry.atomic import DRAFT
from roadsentry.errors import WorkspaceError
from roadsentry.pipeline.results import RESULT, load_result, load_results
from roadsentry.registry import archive
from roadsentry.registry.decisions import deciding
from roadsentry.registry.promotion import earlier_champions, waiting_version
from roadsentry.registry.registry import Registry
from roadsentry.registry.store import versions_of
from roadsentry.settings import read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.running import dvc_repository


@dataclass
class Pruned:
    """`bytes` counts the archive and the caches. MLflow's copies of the versions come on top."""

    versions: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    bytes: int = 0


def prune(workspace: Workspace, rollbacks: int = 1, dry_run: bool = False) -> Pruned:
    """Keep the versions with an alias, the latest results, and `rollbacks` earlier champions.

    In a shared registry, only the versions that this workspace made can go.
    """
    pruned = Pruned()
    needed: set[str] = set()
    doomed: list[Path] = []
    names = read_params(workspace.params).datasets
    with dvc_repository(workspace) as repository, deciding(workspace):
        for name in names:
            registry = Registry(workspace, name)
            kept = _needed_bundles(registry, rollbacks)
            needed |= kept
            doomed += _unneeded_archive(workspace, name, kept)
            for version in registry.versions():
                stays = version.tags["bundle"] in kept
                (pruned.kept if stays else pruned.versions).append(f"{name}@{version.version}")
                if not stays and not dry_run:
                    _delete_version(registry.client, version)
        raw = [
            archive.origin(folder)["raw"]
            for name in names
            for folder in archive.archived_versions(workspace, name).values()
            if folder not in doomed
        ]
        pruned.bytes += _remove([*doomed, *_unneeded_cache(workspace, needed)], dry_run)
        for name in names:
            if not dry_run and any(workspace.archive(name) in path.parents for path in doomed):
                repository.add(str(workspace.archive(name)))
        pruned.bytes += _remove(_unneeded_objects(workspace, raw), dry_run)
    return pruned


def _needed_bundles(registry: Registry, rollbacks: int) -> set[str]:
    workspace, versions = registry.workspace, registry.versions()
    held = registry.aliases().values()
    needed = [version for version in versions if str(version.version) in held]
    needed += earlier_champions(registry)[:rollbacks]
    if waiting := waiting_version(registry):
        needed.append(waiting)
    if os.environ.get("MLFLOW_TRACKING_URI"):  # teammates' versions stay
        needed += [
            version for version in versions if version.tags.get("workspace") != workspace.identity
        ]
    # A copy that "Promote model" made has no files of its own.
    of_all_models = versions_of(registry.client, None)
    needed += [version for version in of_all_models if version.name != registry.name]
    latest = load_results(workspace.models(registry.name)).values()
    return {version.tags["bundle"] for version in needed} | {result["bundle"] for result in latest}


def _delete_version(client: MlflowClient, version: ModelVersion) -> None:
    """Its run keeps the settings and the scores."""
    client.delete_model_version(version.name, version.version)
    if "/" in (model_id := str(version.source).removeprefix("models:/")):
        return  # a copy of another version
    model, run = client.get_logged_model(model_id), client.get_run(str(version.run_id))
    client.delete_logged_model(model_id)
    # MLflow's client deletes no artifacts, and `mlflow gc` only those of a run that goes too.
    for place in model.artifact_location, run.info.artifact_uri:
        if place.startswith("file:"):  # MLflow would unquote this twice, and miss a path with %
            shutil.rmtree(url2pathname(urlparse(place).path), ignore_errors=True)
        else:
            get_artifact_repository(place, tracking_uri=client.tracking_uri).delete_artifacts()


def _unneeded_archive(workspace: Workspace, name: str, kept: set[str]) -> list[Path]:
    versions = archive.archived_versions(workspace, name)
    data = {
        archive.archived_data(workspace, name, archive.origin(folder)["data"])
        for bundle, folder in versions.items()
        if bundle in kept
    }
    return [
        *(folder for bundle, folder in versions.items() if bundle not in kept),
        *(set(workspace.archive(name).glob("data/*")) - data),
    ]


def _unneeded_cache(workspace: Workspace, needed: set[str]) -> Iterator[Path]:
    yield from (path for path in workspace.cache.glob("bundles/[!.]*") if path.name not in needed)
    results = {
        file.parent: load_result(file) for file in workspace.cache.glob(f"recipes/[!.]*/{RESULT}")
    }
    # The result without rules and mutes stays too, so that a new one needs no retraining.
    sources = {
        result.get("trained_bundle") for result in results.values() if result["bundle"] in needed
    }
    yield from (
        folder for folder, result in results.items() if result["bundle"] not in needed | sources
    )


def _unneeded_objects(workspace: Workspace, raw: list[str | None]) -> list[Path]:
    """What `dvc gc` would remove, but for the raw files of the versions that stay."""
    command = [sys.executable, "-P", "-m", "dvc", "gc"]
    command += ["--dry", "--all-commits", "--all-experiments"]
    done = subprocess.run(command, cwd=workspace.root, capture_output=True)
    if done.returncode:
        raise WorkspaceError(f"DVC: {os.fsdecode(done.stderr).strip()}")
    listed = map(Path, re.findall(r"^Removing (.+?)\r?$", os.fsdecode(done.stdout), re.MULTILINE))
    # An object is at files/md5/AB/CDEF for the hash ABCDEF, and a folder's lists its files in JSON.
    unused = {path.parent.name + path.name: path for path in listed if path.match("files/md5/*/*")}
    kept = set(raw)
    for listing in unused.keys() & raw:
        kept |= {entry["md5"] for entry in json.loads(unused[listing].read_bytes())}
    return [
        path
        for digest, path in unused.items()
        # Other projects may share a cache that is outside the workspace.
        if digest not in kept and path.parent.resolve().is_relative_to(workspace.root)
    ]


def _remove(paths: Iterable[Path], dry_run: bool) -> int:
    size = 0
    for path in list(paths):
        size += sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        if dry_run:
            continue
        if path.is_dir():
            # Renamed first, so that a half-removed folder is never taken for a whole one.
            shutil.rmtree(path.rename(path.with_name(DRAFT + path.name)))
        else:
            path.unlink()
    return size
