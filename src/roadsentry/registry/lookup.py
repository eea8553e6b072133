"""From `NAME`, `NAME@ALIAS` or a path to a bundle on disk."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from roadsentry.atomic import replacing
from roadsentry.detection.bundle import MANIFEST
from roadsentry.errors import WorkspaceError
from roadsentry.workspace.layout import Workspace

CHAMPION = "champion"
BUNDLE_OF_ALIAS = """
    SELECT value FROM registered_model_aliases JOIN model_version_tags USING (name, version)
    WHERE name = ? AND alias = ? AND key = 'bundle'
"""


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


def _find_locally(workspace: Workspace, model: str) -> Path | None:
    """Ask MLflow's own database file, since importing MLflow takes longer than most detection."""
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return None
    name, _, alias = model.partition("@")
    address = f"{workspace.database.as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        for (bundle,) in database.execute(BUNDLE_OF_ALIAS, (name, alias or CHAMPION)):
            return next(workspace.archive(name).glob(f"versions/*-{bundle}/*/bundle"), None)
    return None
