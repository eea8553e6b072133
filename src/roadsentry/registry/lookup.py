"""From `NAME`, `NAME@ALIAS` or a path to a bundle on disk."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from roadsentry.atomic import replacing
from roadsentry.detection.bundle import MANIFEST, load_bundle
from roadsentry.detection.detector import Detector
from roadsentry.errors import WorkspaceError
from roadsentry.storage.layout import Workspace

CHAMPION = "champion"


class Located(NamedTuple):
    """A bundle's folder, and its version if the registry led to it."""

    path: Path
    version: int | None = None

    def load(self) -> Detector:
        detector = load_bundle(self.path)
        return replace(detector, version=self.version or detector.version)


def find_bundle(model: str | Path, folder: Path | str = ".") -> Located:
    """The alias in MLflow is the truth. It goes before a folder of that name, which is `./NAME`."""
    path = Path(model)
    if isinstance(model, Path) or path.name != model:
        return Located(path)
    if (path / MANIFEST).is_file() and not _is_registered(Workspace.around(folder), model):
        return Located(path)
    workspace = Workspace.find(folder)
    if located := _find_locally(workspace, model):
        return located
    version = find_version(workspace, model)
    return Located(fetch_bundle(workspace, version), int(version.version))


def find_version(workspace: Workspace, model: str) -> Any:
    """The model version that `NAME`, `NAME@ALIAS` or `NAME@VERSION` names."""
    from roadsentry.registry.store import aliases, connect, has_model, model_names, versions_of
    from roadsentry.settings import choose

    name, _, alias = model.partition("@")
    client = connect(workspace)
    if not has_model(client, name):
        if not (names := model_names(client)):
            raise WorkspaceError(f"There is no model {name!r} yet. Train it with `roadsentry run`.")
        choose(dict.fromkeys(names), name, "models")
    versions = {str(version.version): version for version in versions_of(client, name)}
    named = {
        label: versions[number]
        for label, number in aliases(client, name).items()
        if number in versions
    }
    if alias in ("", CHAMPION) and CHAMPION not in named:
        raise WorkspaceError(
            f"{name} has no champion yet, and `roadsentry decisions {name}` says why. Name one of "
            f"`roadsentry models {name}` as {name}@VERSION, or give that to `roadsentry promote`."
        )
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
            downloaded = download_artifacts(
                f"{model}/artifacts/bundle",
                dst_path=str(draft.parent),
                tracking_uri=client.tracking_uri,
            )
            Path(downloaded).rename(draft)
    return bundle


def _is_registered(workspace: Workspace | None, model: str) -> bool:
    return bool(workspace and workspace.decisions(model.partition("@")[0]).exists())


def _find_locally(workspace: Workspace, model: str) -> Located | None:
    """Without importing MLflow, which takes longer than most detection."""
    if os.environ.get("MLFLOW_TRACKING_URI") or not workspace.database.exists():
        return None
    name, _, alias = model.partition("@")
    state = database_state(workspace)
    if (bundles := cached_aliases(workspace, state)) is None:
        try:
            bundles = _ask_mlflow(workspace, state)
        except subprocess.CalledProcessError:
            return None  # asking again in this process tells the user why
    if not (bundle := bundles.get(f"{name}@{alias or CHAMPION}")):
        return None
    keys = (key.removeprefix(f"{name}@") for key, held in bundles.items() if held == bundle)
    number = next(map(int, filter(str.isdecimal, keys)), None)
    path = next(workspace.archive(name).glob(f"versions/*-{bundle}/*/bundle"), None)
    return Located(path, number) if path and number else None


def database_state(workspace: Workspace) -> str:
    """It changes with every write, whoever makes it. The files are not opened."""
    found = []
    for ending in "", "-wal":
        with suppress(FileNotFoundError):
            status = Path(f"{workspace.database}{ending}").stat()
            found.append(f"{status.st_size} bytes at {status.st_mtime_ns}")
    return ", ".join(found)


def cached_aliases(workspace: Workspace, state: str) -> dict[str, str] | None:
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
