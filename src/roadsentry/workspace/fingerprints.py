"""The code that each result depends on, for DVC and for the recipe cache.

DVC sees only files in the workspace. So the first stage, which always runs, writes a small file of
hashes and versions for each of the others to depend on. No hash depends on where a file is.
"""

import ast
import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions, packages_distributions, version
from importlib.util import resolve_name
from pathlib import Path

from roadsentry.atomic import write_text
from roadsentry.errors import SettingsError
from roadsentry.settings import Plan, import_paths, read_params
from roadsentry.storage.layout import Workspace

STAGE = "fingerprint"
# The libraries that compute results. Of those with two names, each platform has one.
LIBRARIES = (
    "numpy", "scipy", "polars", "numba", "scikit-learn", "imbalanced-learn", "lightgbm", "xgboost",
    "xgboost-cpu", "keras", "tensorflow", "tensorflow-cpu", "great-expectations",
)  # fmt: skip
# No DVC stage's result comes from these parts of Roadsentry.
OUTSIDE_STAGES = ("api.py", "cli", "federation", "operation", "service", "studies", "tuning.py")


def write_fingerprints(workspace: Workspace) -> None:
    params = read_params(workspace.params)
    stages = {
        flow: fingerprint(workspace, [f"flows.{flow}"])
        for flow in ("simulate", "prepare", "publish")
    }
    for name in params.datasets:
        modules = ["flows.train"]
        with suppress(SettingsError):  # that data set's own stages say so, and the others run
            modules += import_paths(params.plan(name).model_dump()["recipes"])
        stages[f"train-{name}"] = fingerprint(workspace, modules)
    for stage, hashes in stages.items():
        write_text(
            workspace.cache / "fingerprints" / f"{stage}.json", json.dumps(hashes, indent=1) + "\n"
        )


def cache_folder(workspace: Workspace, plan: Plan, recipe: str, data_hash: str) -> Path:
    """Named by all that the result depends on, so that one changed setting retrains one recipe."""
    shared = plan.model_dump(exclude={"recipes"})
    settings = plan.recipes[recipe].model_dump()
    code = fingerprint(workspace, ["flows.train", *import_paths(settings)])
    key = json.dumps([shared, settings, recipe, data_hash, code])
    return workspace.cache / "recipes" / hashlib.sha256(key.encode()).hexdigest()[:24]


def fingerprint(workspace: Workspace, modules: Iterable[str]) -> dict[str, str]:
    """Of the library, of these modules, and of the workspace's modules that they import.

    A module that is not in the workspace goes by the version of its package.
    """
    hashes = _library()
    waiting = [module.replace(":", ".") for module in modules]
    for module in waiting:
        if not any(_files(workspace.root, module)):
            hashes |= {name: version(name) for name in _providers().get(module.split(".")[0], [])}
    while waiting:
        for file in _files(workspace.root, waiting.pop()):
            path = file.relative_to(workspace.root)
            if path.as_posix() not in hashes:
                hashes[path.as_posix()] = _hash([file])
                waiting += _imports(file, package=".".join(path.parent.parts))
    return dict(sorted(hashes.items()))


def _files(root: Path, dotted: str) -> Iterator[Path]:
    """The workspace's files that Python runs to import this name."""
    for name in dotted.split("."):
        root /= name
        yield from filter(Path.is_file, (root / "__init__.py", root.with_name(f"{name}.py")))


def _imports(file: Path, package: str) -> Iterator[str]:
    """Read from the source, which is not run. The stage that imports a broken file reports it."""
    with suppress(SyntaxError, ImportError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _library() -> dict[str, str]:
    """Roadsentry goes by its source, since a checkout changes under one version number."""
    package = Path(__file__).parents[1]
    files = []
    for file in sorted(package.rglob("*")):
        names = file.relative_to(package).parts
        # The template is a wheel's copy of the workspace files.
        is_in_stages = names[0] not in OUTSIDE_STAGES and "template" not in names
        if is_in_stages and file.suffix in (".py", ".html", ".css", ".js"):
            files.append(file)
    installed = {name: found.version for name in LIBRARIES for found in distributions(name=name)}
    return {"roadsentry": _hash(files), **installed}


def _hash(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:24]


_providers = cache(packages_distributions)
