"""A server, a coordinator and three sites, each a process of its own, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from subprocess import DEVNULL, PIPE

import pytest
from ruamel.yaml import YAML

from roadsentry import api
from roadsentry.federation.privacy import Terms
from roadsentry.federation.simulation_report import simulate_files
from roadsentry.pipeline.processed import save_data
from roadsentry.pipeline.training import load_data
from roadsentry.registry.archive import archived_versions
from roadsentry.registry.store import connect
from roadsentry.workspace.creation import create_workspace, fresh_params

SITES = {"east": ["flood", "scan"], "north": ["tunnel", "worm"], "west": ["scan", "worm"]}


@pytest.fixture
def launch(tmp_path):
    processes = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", *map(str, arguments)]
        processes.append(subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


@pytest.fixture
def workspace(tmp_path, write_flows, monkeypatch):
    """With a prepared data set `own`. Preparing it here saves starting Prefect."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)
    workspace = create_workspace(tmp_path, samples=False)
    params = fresh_params(samples=False)
    params["datasets"]["own"] = {"data": {"domain": "flow"}}
    YAML().dump(params, workspace.params)
    plan, data = load_data([write_flows(tmp_path / "own.csv", 1500, seed=9)])
    save_data(plan, data, [], workspace.processed("own"), workspace.quality_report("own"))
    return workspace


def wait_until(ready, process):
    deadline = time.monotonic() + 180
    while not ready():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)


def start_server(launch, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    options = "--artifacts-only", "--artifacts-destination", folder, "--workers", 1, "--port", port
    quiet = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    wait_until(listening, launch("mlflow", "server", *options, env=quiet, stdout=DEVNULL))
    return f"http://127.0.0.1:{port}"


@pytest.mark.slow
def test_a_run_ends_although_a_site_is_killed(launch, workspace, write_flows, flows, tmp_path):
    meeting = "--server", start_server(launch, tmp_path / "served"), "--run", "trial", "--json"
    sites = {}
    for seed, (name, attacks) in enumerate(SITES.items(), 1):
        file = write_flows(tmp_path / f"{name}.csv", 4000, seed, attacks)
        joining = file, "--site", name, "--budget", 3, "--ledger", f"{name}.json"
        sites[name] = launch("roadsentry", "federate", "join", *joining, *meeting, stdout=PIPE)
    terms = "--epsilon", 3, "--rounds", 16, "--wait", 10, *(f"--site={name}" for name in SITES)
    coordinator = launch(
        "roadsentry", "federate", "coordinate", "own", *terms, *meeting, stdout=PIPE
    )

    updates = tmp_path / "served" / "federation" / "trial" / "updates"
    wait_until(lambda: len(list(updates.glob("*.west"))) >= 3, coordinator)
    sites.pop("west").kill()

    result = json.loads(coordinator.communicate(timeout=240)[0])
    assert len(result["updates"]) == 16 and 3 in result["updates"] and result["updates"][-1] == 2
    for site in sites.values():
        assert json.loads(site.communicate(timeout=60)[0])["epsilon_spent"] == 3
    assert json.loads((tmp_path / "west.json").read_bytes())[0]["last_round"] >= 3
    assert result["aliases"] == ["champion", "federated"]
    assert api.load("own@federated").about["epsilon"] == 3
    assert api.evaluate("own@federated", flows)["two_class_accuracy"] > 0.8
    assert api.versions("own")["recipe"].tolist() == ["federated"]
    assert len(archived_versions(workspace, "own")) == 1
    assert not workspace.models("own").exists()


def test_a_simulation_in_a_workspace_is_tracked_and_not_registered(workspace, flows):
    result = simulate_files([flows], 2, [Terms(epsilon=3, rounds=2)])
    client = connect(workspace)
    (run,) = client.search_runs([client.get_experiment_by_name("federation").experiment_id])
    assert run.data.metrics["accuracy.federated"] == result["accuracy"]["federated"]
    assert "bundle" in [file.path for file in client.list_artifacts(run.info.run_id)]
    assert not client.search_registered_models()
