"""An operator's week, with real servers."""

import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest

from roadsentry.environment import environment
from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.operation.servers import deployment_settings, stay_up
from roadsentry.registry.decisions import read_decisions
from roadsentry.registry.promotion import rollback
from roadsentry.workspace.prefect_server import check_users_server
from roadsentry.workspace.processes import answers, free_port
from tests.browser import browser  # noqa: F401
from tests.registry.workshop import (
    EVERY,
    NAME,
    SECOND,
    add_file,
    change_settings,
    flows,
    lay_out,
    publish,
    relabelled,
    train,
)

COMMAND = [sys.executable, "-m", "roadsentry"]
PROBES = flows(20, 300, EVERY).drop("label").write_csv()
web = httpx.Client(trust_env=False, timeout=120)


def roadsentry(workspace, *arguments):
    return subprocess.run(
        [*COMMAND, *arguments], cwd=workspace.root, capture_output=True, text=True
    )


@contextmanager
def started(workspace, *arguments):
    with psutil.Popen(
        [*COMMAND, *arguments], cwd=workspace.root, stdout=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def eventually(found):
    deadline = time.monotonic() + 600
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return value


@pytest.mark.slow
def test_a_dropped_file_goes_live_a_corrupted_one_does_not_and_rollback_undoes(tmp_path):
    workspace, port = lay_out(tmp_path / "my fleet %20?"), free_port()
    add_file(workspace, "first.csv", SECOND)
    train(workspace)
    publish(workspace)
    change_settings(workspace, retraining={"schedule": "* * * * * */20"})
    workspace.incoming(NAME).mkdir(parents=True)
    flows(21, 3000, EVERY).write_csv(workspace.incoming(NAME) / "probes.csv")

    def verdicts():
        url, headers = f"http://127.0.0.1:{port}/score", {"content-type": "text/csv"}
        answer = web.post(url, content=PROBES, headers=headers).raise_for_status().json()
        return answer["labels"], answer["scores"]

    def reports():
        return [a["data"] for a in web.post(f"{prefect}/api/artifacts/filter").json()]

    with started(workspace, "serve", NAME, "--port", str(port)):
        eventually(lambda: answers(f"http://127.0.0.1:{port}/health"))
        first = verdicts()
        assert "probe" not in first[0]

        with started(workspace, "up", "--prefect-port", "0", "--mlflow-port", "0") as up:
            prefect, page = (up.stdout.readline().split()[1].decode() for _ in range(2))
            mlflow = page.removesuffix("/#/models")
            assert "running" in roadsentry(workspace, "up").stderr
            eventually(lambda: any("is now @champion" in report for report in reports()))
            eventually(lambda: "probe" in verdicts()[0])
            better = verdicts()

            corrupted = relabelled(flows(22, 9000, ("scan",)), scan="normal")
            corrupted.write_csv(workspace.incoming(NAME) / "corrupted.csv")
            report = eventually(lambda: [r for r in reports() if "corrupted.csv" in r])[-1]
            assert "waits for" in report
            assert (workspace.waiting(NAME) / "corrupted.csv").exists()
            assert verdicts() == better
            alias = f"{mlflow}/api/2.0/mlflow/registered-models/alias?name=net&alias=champion"
            assert web.get(alias).json()["model_version"]["version"] == "2"

            family = up.children(recursive=True)
            up.send_signal(signal.SIGINT)
            assert up.wait(120) == 0
            assert not [p for p in psutil.wait_procs(family, 10)[1] if p.status() != "zombie"]

        assert (
            "version 1 (forest) is now @champion" in roadsentry(workspace, "rollback", NAME).stdout
        )
        eventually(lambda: verdicts() == first)

    # The latest results are version 2's, so the champion can only come from the archive.
    shutil.rmtree(workspace.mlruns)
    shutil.rmtree(workspace.cache / "bundles")
    decisions = read_decisions(workspace, NAME)
    done = roadsentry(workspace, "run")
    assert done.returncode == 0, done.stderr
    (row,) = (line for line in done.stdout.splitlines() if "@champion" in line)
    assert row.split()[:2] == ["forest", "1"]
    assert read_decisions(workspace, NAME) == decisions


@pytest.mark.slow
def test_what_is_done_on_the_pages_holds(workspace, browser):  # noqa: F811
    @contextmanager
    def up():
        with started(workspace, "up", "--prefect-port", "0", "--mlflow-port", "0") as process:
            yield [
                process.stdout.readline().split(maxsplit=1)[1].decode().strip() for _ in range(3)
            ]

    def deployment():
        return web.post(f"{prefect}/api/deployments/filter").json()[0]

    with up() as (prefect, mlflow, schedule):
        assert schedule == "0 3 * * * (UTC)"
        page = browser.new_page()
        page.goto(mlflow)
        page.get_by_role("link", name=NAME, exact=True).wait_for(timeout=120_000)
        page.close()
        for version in "1", "2":
            move = {"name": NAME, "alias": "champion", "version": version}
            api = mlflow.replace("#/models", "api/2.0/mlflow/registered-models/alias")
            web.post(api, json=move).raise_for_status()
            eventually(lambda v=version: read_decisions(workspace, NAME)[-1]["version"] == int(v))
        own = deployment()
        address = f"{prefect}/api/deployments/{own['id']}/schedules/{own['schedules'][0]['id']}"
        web.patch(
            address, json={"schedule": {"cron": "0 5 * * 1"}, "active": False}
        ).raise_for_status()
    assert rollback(workspace, NAME)["version"] == 1

    with up() as (prefect, _, schedule):
        assert schedule == "paused on Prefect's page"
        assert deployment()["schedules"][0]["schedule"]["cron"] == "0 5 * * 1"
        change_settings(workspace, retraining={"schedule": "0 4 * * *"})
        with environment(PREFECT_API_URL=f"{prefect}/api"):
            assert deployment_settings(workspace)["cron"] == "0 4 * * *"


def test_a_misspelt_schedule_starts_nothing(workspace):
    change_settings(workspace, retraining={"schedule": "nightly"})
    with pytest.raises(SettingsError, match="not a cron line"):
        stay_up(workspace, print)
    assert not workspace.servers.exists()


def test_a_prefect_server_that_is_down_gets_a_short_error(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{free_port()}/api")
    with pytest.raises(WorkspaceError, match="PREFECT_API_URL"):
        check_users_server()
