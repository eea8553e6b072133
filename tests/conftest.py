import os
import shutil
import sys
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from threadpoolctl import threadpool_limits

from roadsentry.cli import main
from roadsentry.environment import set_defaults
from roadsentry.storage.layout import Workspace
from roadsentry.workspace import processes, running, stage
from roadsentry.workspace.prefect_server import prefect_server

set_defaults()  # many tests do a command's work in this process
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def same_examples():
    """Hypothesis also draws from the constants of whichever of our modules are imported by then.

    So its examples would depend on the tests that ran before. It has no setting for that.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield


@pytest.fixture(scope="session", autouse=True)
def one_thread_each():
    """As in a stage. Idle OpenMP and BLAS threads would spin on the other worker's core."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """`made_once(name, make)` gives a folder that the first worker to ask has had `make` fill."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def folder(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (done := shared / f"{name}.done").exists():
                shutil.rmtree(shared / name, ignore_errors=True)
                (shared / name).mkdir()
                make(shared / name)
                done.touch()
        return shared / name

    return folder


@pytest.fixture(scope="session")
def prefect_address(tmp_path_factory):
    """Of one server for all the tests that are not about a workspace's own."""
    with prefect_server(Workspace(tmp_path_factory.mktemp("prefect"))):
        del os.environ["PREFECT_HOME"]
        yield os.environ.pop("PREFECT_API_URL")


@pytest.fixture
def shared_prefect(prefect_address, tmp_path_factory, monkeypatch):
    """The commands that a test starts use that server."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_address)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path_factory.getbasetemp() / "prefect-client"))


@pytest.fixture
def dvc_in_process(shared_prefect, prefect_address, monkeypatch):
    """`train` and `run` drive the real DVC from this process, which has the libraries loaded."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    def call_here(function, *arguments, **options):
        with temporary_settings({PREFECT_API_URL: prefect_address}):
            return resolve_name(function)(*arguments, **options)

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # a run adds its workspace
    for module in processes, running:
        monkeypatch.setattr(module, "run_in_subprocess", call_here)


@pytest.fixture
def flows_in_process(dvc_in_process, monkeypatch):
    """`train` and `run` call the real flows themselves, where DVC would start them."""

    def run_flow(name, *arguments):
        getattr(import_module(f"flows.{name}"), name)(*arguments)

    def drive_dvc(workspace, targets, force):
        with chdir(workspace.root):
            for target in targets:
                run_flow("prepare", target.removeprefix("train@"))
                run_flow("train", target.removeprefix("train@"))
            run_flow("publish")

    monkeypatch.setattr(stage, "drive_dvc", drive_dvc)


@pytest.fixture
def without_stages(flows_in_process, monkeypatch):
    """`train` adds its data set, and stops there."""
    monkeypatch.setattr(running, "run_pipeline", lambda *_, **__: None)
    monkeypatch.setattr("roadsentry.registry.reporting.compare_versions", lambda *_: [])


@pytest.fixture
def command(capsys, monkeypatch):
    """Run `roadsentry` in this process. It returns the output, or if not `ok`, the error.

    Afterwards, `command.stderr` has what it wrote to standard error.
    """

    def run(*words, ok=True):
        monkeypatch.setattr(sys, "argv", ["roadsentry", *map(str, words)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        assert (ended.value.code == 0) == ok, ended.value.code
        printed, run.stderr = capsys.readouterr()
        return printed if ok else ended.value.code

    return run


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Tests that use it are skipped without one."""
    if not os.environ.get("ROADSENTRY_DATA"):
        pytest.skip("ROADSENTRY_DATA is not set")
    return Path(os.environ["ROADSENTRY_DATA"])


@pytest.fixture(scope="session")
def flow_table():
    """A small labelled table: overlapping classes, a category, a gap, and a class of three rows."""
    rng = np.random.default_rng(0)
    labels = rng.choice(["normal", "flood", "scan"], 1500, p=[0.7, 0.2, 0.1]).astype(object)
    labels[:3] = "rare"
    table = pd.DataFrame(
        {
            "packets": rng.normal(10, 2, 1500) + 9 * (labels == "flood"),
            "ports": rng.normal(3, 1, 1500) + 5 * (labels == "scan"),
            "size": rng.normal(500, 80, 1500) + 900 * (labels == "rare"),
            "service": rng.choice(["web", "dns", "mail"], 1500),
            "label": labels,
        }
    )
    table.loc[5::97, "size"] = np.nan
    return table


@pytest.fixture(scope="session")
def flow_file(flow_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("flows") / "flows.csv"
    flow_table.to_csv(path, index=False)
    return path
