"""From `NAME`, `NAME@ALIAS` or a path to a bundle on disk."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from roadsentry.atomic import replacing, write_text
from roadsentry.detection.bundle import MANIFEST
from roadsentry.errors import WorkspaceError
from roadsentry.workspace.layout import Workspace

CHAMPION = "champion"


def find_bundle(model: str | Path, folder: Path | str = ".") -> Path:
    """The alias in MLflow is the truth. It is remembered while the database file is unchanged."""
    path = Path(model)
    if (path / MANIFEST).is_file() or isinstance(model, Path) or len(path.parts) > 1:
        return path
    workspace = Workspace.find(folder)
    memory = workspace.cache / "aliases.json"
    stamp, known = _stamp(workspace), dict[str, str]()
    with suppress(OSError, ValueError, KeyError):
        known = json.loads(memory.read_bytes())[stamp] if stamp else {}
    if model in known and (workspace.cache / "bundles" / known[model]).is_dir():
        return workspace.cache / "bundles" / known[model]
    bundle = fetch_bundle(workspace, find_version(workspace, model))
    if stamp:
        write_text(memory, json.dumps({stamp: known | {model: bundle.name}}))
    return bundle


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


def _stamp(workspace: Workspace) -> str | None:
    """Changes with each write to the local database. SQLite counts them in its header."""
    if os.environ.get("MLFLOW_TRACKING_URI") or not workspace.database.exists():
        return None
    with workspace.database.open("rb") as database:
        return f"{database.read(100).hex()} {workspace.database.stat().st_mtime_ns}"
