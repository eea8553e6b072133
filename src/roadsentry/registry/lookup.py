"""From `NAME`, `NAME@ALIAS` or a path to a bundle on disk."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadsentry.atomic import replacing, write_text
from roadsentry.detection.bundle import MANIFEST
from roadsentry.errors import WorkspaceError
from roadsentry.workspace.layout import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION = "champion"


def find_bundle(model: str | Path, folder: Path | str = ".") -> Path:
    """The alias in MLflow is the truth."""
    path = Path(model)
    if (path / MANIFEST).is_file() or isinstance(model, Path) or len(path.parts) > 1:
        return path
    workspace = Workspace.find(folder)
    return _find_locally(workspace, model) or fetch_bundle(
        workspace, find_version(workspace, model)
    )


def find_version(workspace: Workspace, model: str) -> Any:
    """The model version that `NAME`, `NAME@ALIAS` or `NAME@VERSION` names."""
    from roadsentry.registry.store import aliases, connect
    from roadsentry.settings import choose

    name, _, alias = model.partition("@")
    client = connect(workspace)
    models = {registered.name: registered for registered in client.search_registered_models()}
    if not models:
        raise WorkspaceError(f"There is no model {name!r} yet. Train it with `roadsentry run`.")
    choose(models, name, "models")
    versions = {str(v.version): v for v in client.search_model_versions(f"name = '{name}'")}
    named = {alias: versions[version] for alias, version in aliases(client, name).items()}
    return versions.get(alias) or choose(named, alias or CHAMPION, f"aliases of {name}")


def fetch_bundle(workspace: Workspace, version: Any) -> Path:
    """A local copy of a model version's bundle."""
    bundle = workspace.cache / "bundles" / version.tags["bundle"]
    if not bundle.is_dir():
        from mlflow.artifacts import download_artifacts

        from roadsentry.registry.store import connect

        client = connect(workspace)
        model = client.get_model_version_download_uri(version.name, version.version)
        with replacing(bundle) as draft:
            source, scratch = f"{model}/artifacts/bundle", str(draft.parent)
            Path(
                download_artifacts(source, dst_path=scratch, tracking_uri=client.tracking_uri)
            ).rename(draft)
    return bundle


def cache_aliases(client: "MlflowClient", workspace: Workspace) -> dict[str, str]:
    """The bundle of each `NAME@ALIAS`, which is kept for as long as the database is unchanged."""
    state = _database_state(workspace)
    if (bundles := _cached_aliases(workspace, state)) is not None:
        return bundles
    # Two writes within one tick of the file system's clock leave the same time, so the tick of the
    # last one must be over before the aliases are read. Some file systems count in two seconds.
    written = workspace.database.stat().st_mtime
    tick = 2 if written.is_integer() else 0.02
    time.sleep(min(max(written + tick - time.time(), 0), tick))
    bundles = {
        f"{model.name}@{alias}": bundle
        for model in client.search_registered_models()
        for alias in client.get_registered_model(model.name).aliases
        if (bundle := client.get_model_version_by_alias(model.name, alias).tags.get("bundle"))
    }
    with suppress(OSError):  # the workspace may be read-only
        write_text(workspace.alias_cache, json.dumps({"state": state, "bundles": bundles}))
    return bundles


def _find_locally(workspace: Workspace, model: str) -> Path | None:
    """Without importing MLflow, which takes longer than most detection."""
    if os.environ.get("MLFLOW_TRACKING_URI") or not workspace.database.exists():
        return None
    name, _, alias = model.partition("@")
    if alias.isdigit():
        return None
    state = _database_state(workspace)
    if (bundles := _cached_aliases(workspace, state)) is None:
        try:
            bundles = _ask_mlflow(workspace, state)
        except subprocess.CalledProcessError:
            return None  # asking again in this process tells the user why
    if not (bundle := bundles.get(f"{name}@{alias or CHAMPION}")):
        return None
    return next(workspace.archive(name).glob(f"versions/*-{bundle}/*/bundle"), None)


def _database_state(workspace: Workspace) -> str:
    """It changes with every write, whoever makes it. The files are not opened."""
    found = []
    for ending in "", "-wal":
        with suppress(FileNotFoundError):
            status = Path(f"{workspace.database}{ending}").stat()
            found.append(f"{status.st_size} bytes at {status.st_mtime_ns}")
    return ", ".join(found)


def _cached_aliases(workspace: Workspace, state: str) -> dict[str, str] | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (cached := json.loads(workspace.alias_cache.read_bytes()))["state"] == state:
            return cached["bundles"]
    return None


@lru_cache(maxsize=1)
def _ask_mlflow(workspace: Workspace, state: str) -> dict[str, str]:
    """In a child process, so that a detector never holds MLflow, and once for each `state`."""
    command = [sys.executable, "-P", "-m", "roadsentry.registry.store", str(workspace.root)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])
