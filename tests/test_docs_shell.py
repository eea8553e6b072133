"""The manual's commands, run in a shell on small simulated files, page after page."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

from roadsentry.domains import get_domain
from roadsentry.domains.can import simulation
from roadsentry.domains.v2x.sample import honest_traffic
from roadsentry.workspace.adding import add_dataset
from roadsentry.workspace.creation import create_workspace
from roadsentry.workspace.processes import answers, free_port
from tests.manual import PAGES, shell_lines

pytestmark = pytest.mark.slow
NOT_RUN = {
    "the checkout's own": r"^make |^source |ROADSENTRY_DATA",
    "hardware, containers or a package index": r"--can |docker|infra/\.env|s3://|pip install",
    "endless, and run by other tests": r"roadsentry up|--follow|mlflow |federate [cj]",
    "long measurements on public data": r"pool\.csv|raw/volvo|veremi/$|--epsilon 0\.3",
}
DBC = 'VERSION ""\nBO_ 790 Engine: 8 ECU\n SG_ Rpm : 16|16@1+ (0.25,0) [0|16383] "rpm" ECU\n'


def write_files(root, flows):
    rng, can, v2x = np.random.default_rng(0), get_domain("can"), get_domain("v2x")
    for name in "drive", "other-drive", "other-day", "monday":
        can.write(simulation.drive(4, rng), root / f"{name}.log")
    (root / "car.dbc").write_text(DBC)
    for name in "own.csv", "KDDTrain+.txt", "train_test_network.csv":
        flows.to_csv(root / name, index=False)
    flows.assign(verdict=flows["label"], sensor=1).to_csv(root / "flows.csv", index=False)
    v2x.simulate(root / "MixAll_0024", 0, 0.15)
    v2x.write(honest_traffic(40, rng), root / "honest.csv")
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
        (root / "data/incoming/car").mkdir(parents=True)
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


@pytest.fixture(scope="module")
def root(flow_table, tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("manual"), samples=False)
    settings = YAML().load(workspace.params)
    settings["training"]["folds"] = 0
    settings["recipes"] = {name: settings["recipes"][name] for name in ("forest", "fscb")}
    settings["recipes"]["fscb"]["model"]["trees"] = 5
    YAML().dump(settings, workspace.params)
    write_files(workspace.root, flow_table)
    return workspace.root


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_run(root, page):
    path = os.pathsep.join(
        [str(root / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    shell = {"cwd": root, "env": os.environ | {"PATH": path, "no_proxy": "localhost"}, "text": True}
    with ExitStack() as servers:
        for line in shell_lines(page):
            if any(re.search(pattern, line) for pattern in NOT_RUN.values()):
                continue
            set_the_scene(root, line)
            line = re.sub(r"--since \S+", f"--since {date.today()}", line)
            if line.startswith("roadsentry serve"):
                command = [*line.split(), "--port", port := str(free_port())]
                server = servers.enter_context(subprocess.Popen(command, **shell))
                servers.callback(server.terminate)
                while not answers(f"http://127.0.0.1:{port}/health"):
                    assert server.poll() is None, line
                    time.sleep(0.2)
                continue
            if line.startswith("curl"):
                if not shutil.which("curl"):
                    pytest.skip("curl is not on the PATH")
                line = line.replace(":8000", f":{port}") + " --fail"
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", line], capture_output=True, **shell
            )
            assert done.returncode == 0 and "Traceback" not in done.stderr, f"{line}\n{done.stderr}"
