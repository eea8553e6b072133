"""Laying out a new workspace."""

import logging
import shutil
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from roadsentry.atomic import replacing, unfinished
from roadsentry.errors import WorkspaceError
from roadsentry.settings import read_document
from roadsentry.storage.layout import TEMPLATE, UNFINISHED, Workspace
from roadsentry.workspace.explicit_defaults import spell_out_dataset, spell_out_recipes

ENTRIES = ("flows", "tasks", "expectations", "infra", "dvc.yaml", "params.yaml", ".dvcignore")
# Only these, as in pyproject.toml: a checkout is a workspace too, and may hold its owner's secrets.
SHIPPED = {
    "flows": ["*.py"],
    "tasks": ["*.py"],
    "expectations": ["*.json"],
    "infra": [".gitignore", "Dockerfile*", "compose.yaml", "env.example", "*.service"],
}
IGNORED = ("__pycache__/", ".env", "/.cache/", "/.prefect/", "/.venv/", "/mlruns/", "/reports/")
IDENTITY = ("-c", "user.name=Roadsentry", "-c", "user.email=", "-c", "commit.gpgsign=false")


def create_workspace(folder: Path, samples: bool = True) -> Workspace:
    """Copy the workspace files, and set up git and DVC. No file of the user's is overwritten."""
    root = folder.resolve()
    taken = [entry for entry in ENTRIES if (root / entry).exists()]
    if taken and not (root / UNFINISHED).exists():
        raise WorkspaceError(f"{root} already has {', '.join(taken)}. Choose another folder.")
    with unfinished(root / UNFINISHED):
        _copy_template([entry for entry in ENTRIES if entry not in taken], root, samples)
        _set_up_tools(root)
        if not _git(root, "rev-list", "--all", "--max-count=1"):
            # `dvc exp run` and `dvc metrics diff` need a commit to start from.
            paths = ".dvc", ".gitignore", *ENTRIES
            _git(root, "add", *paths)
            _git(root, *IDENTITY, "commit", "--message", "Lay out a Roadsentry workspace", *paths)
    return Workspace(root)


def _set_up_tools(root: Path) -> None:
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    _git(root, "init", "--quiet")
    repository = Repo(str(root)) if (root / ".dvc").exists() else Repo.init(str(root))
    with repository, repository.config.edit() as config:
        config["core"].update(analytics=False, check_update=False)
    with (root / ".gitignore").open("a") as ignored:
        ignored.write("\n" + "\n".join(IGNORED) + "\n")


def _copy_template(entries: list[str], root: Path, samples: bool) -> None:
    for entry in entries:
        with replacing(root / entry) as copy:
            if entry == "params.yaml":
                YAML().dump(fresh_params(samples), copy)
            elif (TEMPLATE / entry).is_dir():
                copy.mkdir()
                for pattern in SHIPPED[entry]:
                    for file in (TEMPLATE / entry).glob(pattern):
                        shutil.copyfile(file, copy / file.name)
            else:
                shutil.copyfile(TEMPLATE / entry, copy)


def fresh_params(samples: bool) -> dict:
    """The default settings, with no data sets but the simulated ones, or with none."""
    document = read_document(TEMPLATE / "params.yaml")
    for name in list(document["datasets"]):
        if not samples or name not in document["samples"]:
            del document["datasets"][name]
            document["samples"].pop(name, None)
        else:
            document["datasets"][name] = spell_out_dataset(document["datasets"][name])
    spell_out_recipes(document)
    return document


def _git(root: Path, *arguments: str) -> str:
    if not shutil.which("git"):
        raise WorkspaceError("A workspace needs git. Install it, and try again.")
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
    if done.returncode:
        raise WorkspaceError(f"git failed in {root}: {done.stderr.strip()}")
    return done.stdout
