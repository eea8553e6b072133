"""Laying out a new workspace."""

import logging
import shutil
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from roadsentry.errors import WorkspaceError
from roadsentry.settings import read_document
from roadsentry.workspace.layout import TEMPLATE, Workspace

ENTRIES = ("flows", "tasks", "expectations", "infra", "dvc.yaml", "params.yaml", ".dvcignore")
IGNORED = ("__pycache__/", "/.cache/", "/.prefect/", "/.venv/", "/mlruns/", "/reports/")


def create_workspace(folder: Path, samples: bool = True) -> Workspace:
    """Copy the workspace files, and set up git and DVC. No file that is there is overwritten."""
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    root = folder.resolve()
    if taken := [entry for entry in ENTRIES if (root / entry).exists()]:
        raise WorkspaceError(f"{root} already has {', '.join(taken)}. Choose another folder.")
    root.mkdir(parents=True, exist_ok=True)
    new_repository = not (root / ".git").exists()
    _git(root, "init", "--quiet")
    repository = Repo(str(root)) if (root / ".dvc").exists() else Repo.init(str(root))
    with repository, repository.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
    for entry in ENTRIES:
        if (TEMPLATE / entry).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(
                TEMPLATE / entry, root / entry, ignore=ignore, copy_function=shutil.copyfile
            )
        else:
            shutil.copyfile(TEMPLATE / entry, root / entry)
    YAML().dump(fresh_params(samples), root / "params.yaml")
    with (root / ".gitignore").open("a") as ignored:
        ignored.write("\n" + "\n".join(IGNORED) + "\n")
    if new_repository:
        # `dvc exp run` and `dvc metrics diff` need a commit to start from.
        _git(root, "add", ".dvc", ".gitignore", *ENTRIES)
        identity = ["-c", "user.name=Roadsentry", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        _git(root, *identity, "commit", "--quiet", "--message", "Lay out a Roadsentry workspace")
    return Workspace(root)


def fresh_params(samples: bool) -> dict:
    """The default settings, with no data sets but the simulated ones, or with none."""
    document = read_document(TEMPLATE / "params.yaml")
    for name in list(document["datasets"]):
        if not samples or name not in document["samples"]:
            del document["datasets"][name]
            document["samples"].pop(name, None)
    return document


def _git(root: Path, *arguments: str) -> None:
    if not shutil.which("git"):
        raise WorkspaceError("A workspace needs git. Install it, and try again.")
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise WorkspaceError(f"git failed in {root}: {done.stderr.strip()}")
