"""The tutorials and what they print, then the other pages, in the first tutorial's workspace."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

from roadsentry.domains import get_domain
from roadsentry.domains.can import simulation
from roadsentry.domains.v2x.simulation import honest_traffic
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.adding import add_dataset
from roadsentry.workspace.processes import answers, free_port
from tests.manual import DOCS, PAGES, shell_lines
from tests.terminal import INCIDENT, Terminal

NOT_RUN = {
    "the checkout's own": r"^make |^source |venv env$|^\.venv/|ROADSENTRY_DATA",
    "as in the tutorials": r"train .*--name (car|net|fleet)\b|^roadsentry (compile|run)$",
    "hardware, containers or a package index": r"--can |docker|infra/\.env|s3://|pip install",
    "endless, and run by other tests": r"roadsentry up|--follow|mlflow |federate [cj]",
    "long measurements on public data": r"pool\.csv|raw/volvo|veremi/$|--epsilon 0\.3",
}
DBC = 'VERSION ""\nBO_ 790 Engine: 8 ECU\n SG_ Rpm : 16|16@1+ (0.25,0) [0|16383] "rpm" ECU\n'


def write_files(root, flows):
    rng, can, v2x = np.random.default_rng(0), get_domain("can"), get_domain("v2x")
    for name in "drive", "other-drive", "other-day", "monday":
        can.injector.write(simulation.drive(4, rng), root / f"{name}.log")
    (root / "car.dbc").write_text(DBC)
    for name in "KDDTrain+.txt", "train_test_network.csv":
        flows.to_csv(root / name, index=False)
    flows.assign(verdict=flows["label"], sensor=1).to_csv(root / "flows.csv", index=False)
    v2x.simulate(root / "MixAll_0024", 0, 0.15)
    v2x.injector.write(honest_traffic(40, rng), root / "honest.csv")
    names = {"senderPseudo": "station", "posx": "east", "posy": "north"}
    pl.read_csv(root / "honest.csv").rename(names).write_csv(root / "rsu.csv")
    (root / "drive.txt").write_text("".join(f"{n}0 RX 1A4 2 11 2{n}\n" for n in range(1, 10)))
    flows.assign(tick=flows.index, verdict=flows["label"]).to_csv(root / "meter.csv", index=False)
    cars = "".join(
        f'<timestep time="{t}">'
        + "".join(f'<vehicle id="{n}" x="{t + n}" y="0" angle="90" speed="1"/>' for n in range(9))
        + "</timestep>\n"
        for t in range(20)
    )
    (root / "sumo-fcd.xml").write_text(f"<fcd-export>\n{cars}</fcd-export>")
    (root / "bin").mkdir()
    (root / "bin/candump").write_text("#!/bin/sh\ncat other-drive.log\n")
    (root / "bin/candump").chmod(0o755)


def set_the_scene(root, line):
    """What the reader is taken to have done between two commands."""
    if "today.csv" in line:
        shutil.copy(root / ("honest.csv" if "town" in line else "flows.csv"), root / "today.csv")
    elif line.startswith("cp monday.log"):
        (root / "data/incoming/car").mkdir(parents=True, exist_ok=True)
    elif "accept car" in line:
        shutil.move(root / "data/incoming", root / "data/waiting")
    elif "splits nsl-kdd" in line:
        add_dataset(root, "nsl-kdd", [root / "KDDTrain+.txt"], [], {})
    elif "mine.csv" in line:
        tested = pl.read_parquet(root / "splits/*.parquet").filter(part="test")
        tested.select("seed", "record", label=pl.lit("normal")).write_csv(root / "mine.csv")
    elif line.startswith("dvc exp"):
        for git in "config user.name Test", "config user.email test@example.org", "add dvc.lock":
            subprocess.run(["git", *git.split()], cwd=root, check=True)


def figures(pattern, text):
    return [float(found.replace(",", "")) for found in re.search(pattern, text).groups()]


@pytest.fixture(scope="session")
def vehicle(prefect_address, tmp_path_factory):
    def without_installing(command):
        """tests/detection/test_export.py installs a gateway."""
        installs = re.search("venv|pip install|compile", command)
        return None if installs else command.replace("gateway/bin/", "")

    with Terminal(tmp_path_factory.mktemp("garage")) as terminal:
        terminal.environment["PREFECT_API_URL"] = prefect_address
        terminal.environment["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))
        terminal.follow(DOCS / "tutorials/vehicle.md", without_installing)
    return terminal


def test_from_a_drive_to_a_gateway(vehicle):
    assert "False incidents: 0 in" in vehicle.output("roadsentry evaluate")
    for command in "roadsentry detect", "cat attacked.log":
        flagged, incidents = figures(r"(\d+) flagged; incidents: (\d+)", vehicle.output(command))
        assert 190 <= flagged <= 210 and incidents == 1
    (incident,) = set(re.findall(INCIDENT, "".join(vehicle.printed.values())))
    assert incident in (vehicle.folder / "incidents.html").read_text()
    assert "316#" in (vehicle.folder / f"clips/{incident}.log").read_text()


@pytest.mark.slow
def test_comparing_recipes(shared_prefect, tmp_path):
    with Terminal(tmp_path) as terminal:
        terminal.follow(DOCS / "tutorials/recipes.md")
    table = terminal.output("roadsentry models")
    ours, knn = (figures(rf"{name} +\d+ +(\d+)/(\d+)", table) for name in ("boosted", "knn"))
    assert ours[0] < knn[0] and ours[0] < ours[1] / 4
    assert "The columns of CICIDS2017 are" in (tmp_path / "reports/quality/net.html").read_text()


@pytest.mark.slow
def test_retraining_on_a_schedule(tmp_path):
    def as_the_reader(command):
        if command == "roadsentry up":
            return f"{command} --prefect-port 0 --mlflow-port 0"
        if command.startswith("cat reports"):
            quick_run(re.search(r"Prefect: +(\S+)", terminal.output("roadsentry up"))[1])
        return command

    with Terminal(tmp_path) as terminal:
        terminal.follow(DOCS / "tutorials/retraining.md", as_the_reader)
    assert "version 2 (forest) is now @champion" in terminal.output("roadsentry decisions")
    assert "version 1 (forest) is now @champion" in terminal.output("roadsentry rollback")
    assert list(tmp_path.glob("data/rejected/net/*/broken.csv"))


def quick_run(prefect):
    """What the button of that name on Prefect's page does."""
    with httpx.Client(base_url=f"{prefect}/api", trust_env=False, timeout=120) as web:
        (deployment,) = web.post("/deployments/filter").json()
        run = web.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()
        deadline = time.monotonic() + 900
        while not run["end_time"]:
            assert time.monotonic() < deadline
            time.sleep(1)
            run = web.get(f"/flow_runs/{run['id']}").json()
    assert run["state_name"] == "Completed"


@pytest.fixture
def root(vehicle, flow_table, tmp_path):
    workspace = Workspace(shutil.copytree(vehicle.folder, tmp_path / "garage"))
    settings = YAML().load(workspace.params)
    settings["training"]["folds"] = 0
    settings["recipes"] = {name: settings["recipes"][name] for name in ("forest", "fscb")}
    settings["recipes"]["fscb"]["model"]["trees"] = 5
    settings["datasets"]["car"]["recipes"] = ["forest"]
    YAML().dump(settings, workspace.params)
    write_files(workspace.root, flow_table)
    return workspace.root


@pytest.mark.slow
def test_the_commands_of_the_other_pages_run(root, dvc_in_process, command, monkeypatch):
    """It is one test, since a page may use what an earlier one has made."""
    scripts = [lines for page in PAGES if (lines := list(filter(is_run, shell_lines(page))))]
    assert len(scripts) >= 12
    monkeypatch.chdir(root)
    for lines in scripts:
        run_script(root, lines, command)


def is_run(line):
    return not any(re.search(pattern, line) for pattern in NOT_RUN.values())


def run_script(root, lines, command):
    """A plain command of ours runs in this process, and any other line in a shell."""
    path = os.pathsep.join(
        [str(root / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    shell = {"cwd": root, "env": os.environ | {"PATH": path, "no_proxy": "localhost"}, "text": True}
    with ExitStack() as servers:
        for line in lines:
            set_the_scene(root, line)
            line = re.sub(r"--since \S+", f"--since {date.today()}", line)
            if line.startswith("roadsentry tune"):
                line += " --minutes 0.02"
            if line.startswith("roadsentry serve"):
                words = [*line.split(), "--port", port := str(free_port())]
                server = servers.enter_context(subprocess.Popen(words, **shell))
                servers.callback(server.terminate)
                while not answers(f"http://127.0.0.1:{port}/health"):
                    assert server.poll() is None, line
                    time.sleep(0.2)
                continue
            # `reproduce` and `compare` start a process, whose output only a shell would catch.
            if re.fullmatch(r"roadsentry (?!reproduce|compare)[\w .,/=-]+", line):
                command(*line.split()[1:])
                assert "Traceback" not in command.stderr, f"{line}\n{command.stderr}"
                continue
            if line.startswith("curl"):
                if not shutil.which("curl"):
                    pytest.skip("curl is not on the PATH")
                line = line.replace(":8000", f":{port}") + " --fail"
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", line], capture_output=True, **shell
            )
            assert done.returncode == 0 and "Traceback" not in done.stderr, f"{line}\n{done.stderr}"
