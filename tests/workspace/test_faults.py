"""Runs that are killed or fill the disk, on copies of a workspace with names that bite."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from ruamel.yaml import YAML

import roadsentry
from roadsentry.atomic import DRAFT
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.creation import create_workspace

FILE_NAME = """-a $(touch ran) "b" ${c} <d>;'e'.csv"""
LABELS = {"flood": "=cmd|' /C calc'!A0", "scan": '../<script>"x"</script>'}
COLUMNS = {"packets": "<b>../${n}</b>", "ports": "=1+1"}
SPY = Path(__file__).with_name("spy")
COMMAND = [sys.executable, "-m", "roadsentry"]


class Site:
    """A workspace, a user's file outside it, and the commands that meet faults."""

    def __init__(self, folder, table, prefect):
        self.root, self.file = folder / "work", folder / FILE_NAME
        self.table = table.replace({"label": LABELS}).rename(columns=COLUMNS)
        self.rows = 700
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(SPY), str(Path(roadsentry.__file__).parents[1])]),
            "SPY_HOSTS": os.devnull,
            "PREFECT_API_URL": prefect,
            "PREFECT_HOME": str(folder / "prefect"),
        }
        self.add_rows()

    def use_own_prefect_server(self):
        del self.environment["PREFECT_API_URL"]

    def add_rows(self):
        self.rows += 50
        self.table.head(self.rows).to_csv(self.file, index=False)
        self.saved = self.file.read_bytes()

    def train(self, *before, **variables):
        """It returns once every process has let go of the output, so an orphan would hang it."""
        command = [*before, *COMMAND, "train", self.file, "--name", "net", "--recipe", "forest"]
        options = {"capture_output": True, "text": True, "timeout": 600}
        done = subprocess.run(command, cwd=self.root, env=self.environment | variables, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert self.file.read_bytes() == self.saved
        return done

    def assert_champion_works(self):
        verdicts = roadsentry.score(roadsentry.load("net", self.root), self.table)
        assert (verdicts["label"] == self.table["label"]).mean() > 0.9

    def assert_next_run_completes(self):
        assert (done := self.train()).returncode == 0, done.stderr
        self.assert_champion_works()
        assert (self.root / "data/raw/net/files" / FILE_NAME).read_bytes() == self.saved
        assert not [*self.root.glob(f"[adm]*/**/{DRAFT}*")]  # in all that is versioned

    def leftovers(self):
        found = psutil.process_iter(["cwd"])
        return psutil.wait_procs([p for p in found if p.info["cwd"] == str(self.root)], 10)[1]


@pytest.fixture(scope="session")
def trained(flow_table, prefect_address, made_once):
    def train(folder):
        site = Site(folder, flow_table, prefect_address)
        params = create_workspace(site.root, samples=False).params
        settings = YAML().load(params)
        settings["training"]["folds"] = 0
        YAML().dump(settings, params)
        site.assert_next_run_completes()
        assert not list(folder.rglob("ran"))

    return made_once("faults", train) / "work"


@pytest.fixture
def site(trained, flow_table, prefect_address, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(trained, folder / trained.name)
    return Site(folder, flow_table, prefect_address)


def test_names_stay_text(site, tmp_path):
    out = tmp_path / "verdicts.csv"
    command = [*COMMAND, "detect", "net", site.file, "--verdicts", out]
    subprocess.run(command, cwd=site.root, check=True, capture_output=True)
    assert {f"'{LABELS['flood']}", LABELS["scan"]} < set(pd.read_csv(out)["label"])
    assert not list(site.root.parent.rglob("ran"))
    for page in site.root.glob("reports/**/*.html"):
        assert "&lt;script&gt;" in (text := page.read_text()) and "<script>" not in text


def test_training_again_on_the_same_file_keeps_the_quality_report(site):
    page = Workspace(site.root).quality_report("net")
    before = page.read_bytes()
    site.assert_next_run_completes()
    assert page.read_bytes() == before


ALL_STEPS = "raw/net$", "processed/net$", "models/net$", r"archive/net/versions/\d", "net.jsonl$"


def assert_a_kill_does_no_harm(site, step):
    assert site.train(SPY_AT=step).returncode == -signal.SIGKILL
    assert not site.leftovers()
    site.assert_champion_works()


def test_a_killed_run_is_completed_by_the_next(site):
    site.add_rows()
    assert_a_kill_does_no_harm(site, "models/net$")
    site.assert_next_run_completes()


@pytest.mark.slow
def test_a_run_is_killed_at_one_step_after_another(site):
    site.use_own_prefect_server()
    site.add_rows()
    for step in ALL_STEPS:
        assert_a_kill_does_no_harm(site, step)
    site.assert_next_run_completes()


@pytest.mark.slow
def test_records_that_dvc_left_cut_short_are_made_again(site):
    pointers = {name: (site.root / name).read_bytes() for name in ("archive/net.dvc", "dvc.lock")}
    for name in *pointers, ".dvc/tmp/rwlock":
        (site.root / name).write_bytes(b"")
    site.assert_next_run_completes()
    assert all((site.root / name).read_bytes() == whole for name, whole in pointers.items())


@pytest.mark.slow
def test_the_disk_fills_up(site, tmp_path):
    """The run gets a small disk of its own, and what it leaves there is copied back."""
    private = "unshare", "--map-root-user", "--mount"
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("this system lets no user mount a disk")
    script = """
        mount -t tmpfs -o size=50m small "$DISK" && cp -a . "$DISK" && (cd "$DISK" && "$@")
        status=$?
        rm "$SPY_FILL" && find . -mindepth 1 -delete && cp -a "$DISK/." . && exit $status
    """
    site.use_own_prefect_server()
    site.add_rows()
    fault = {"DISK": str(tmp_path), "SPY_FILL": str(tmp_path / "filler"), "SPY_AT": "weights.npz$"}
    done = site.train(*private, "sh", "-c", script, "sh", **fault)
    assert done.returncode == 1 and "The disk is full" in done.stderr
    site.assert_champion_works()
    site.assert_next_run_completes()
