import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from roadsentry.detection.bundle import bundle_hash
from roadsentry.detection.export import export_bundle
from roadsentry.errors import BundleError, SettingsError
from tests.detection.samples import sample

# Root may write anywhere, unless it gives that up.
PLAIN_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def test_a_users_estimator_brings_its_libraries(tmp_path, monkeypatch):
    monkeypatch.setenv("ROADSENTRY_TRUST", "sklearn")
    export_bundle(Path(__file__).parents[1] / "kept/format-2/flow/stored", tmp_path / "out")
    listed = (tmp_path / "out" / "requirements.txt").read_text()
    assert "\nskops==" in listed and "\nscikit-learn==" in listed and "TRUST=sklearn" in listed


def test_an_export_renews_an_export_and_nothing_else(tmp_path):
    for domain in "flow", "can":
        export_bundle(sample(domain).bundle, tmp_path / "out")
        assert bundle_hash(tmp_path / "out") == bundle_hash(sample(domain).bundle)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    for path in tmp_path / "out", tmp_path / "out" / "notes.txt":
        with pytest.raises(SettingsError, match="not an earlier export"):
            export_bundle(sample("can").bundle, path)
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_a_damaged_bundle_is_not_exported(tmp_path):
    damaged = shutil.copytree(sample("flow").bundle, tmp_path / "damaged")
    (damaged / "weights.npz").write_bytes(b"")
    with pytest.raises(BundleError):
        export_bundle(damaged, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_gateway_installs_the_list_and_runs_read_only_without_a_home():
    known = sample("flow")
    with tempfile.TemporaryDirectory() as scratch:
        export, environment = Path(scratch, "export"), Path(scratch, "environment")
        export_bundle(known.bundle, export)
        python, uv = environment / "bin" / "python", shutil.which("uv")
        bare = ["--without-pip"] if uv else []
        subprocess.run([sys.executable, "-m", "venv", *bare, environment], check=True)
        install = [uv, "pip", "install", "-p", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*install, "-q", "-r", export / "requirements.txt"], check=True)
        installed = {path.name.partition("-")[0] for path in environment.rglob("*.dist-info")}
        assert not installed & {"pandas", "pyarrow", "scipy", "scikit_learn", "mlflow"}

        shown = subprocess.check_output([environment / "bin" / "roadsentry", "--help"], text=True)
        assert "\n  detect " in shown and "\n  train " not in shown and "\n  serve " not in shown

        folders = [Path(folder) for folder, *_ in os.walk(scratch)]
        for folder in folders:
            folder.chmod(0o555)
        finished = subprocess.run(
            [*PLAIN_USER, environment / "bin" / "roadsentry", "detect", export, "-", "--json"],
            input=known.file.read_bytes(),
            capture_output=True,
            cwd=export,
            env={"HOME": str(export), "PATH": os.defpath},
        )
        for folder in folders:
            folder.chmod(0o755)
        assert finished.returncode == 0, finished.stderr.decode()
        assert not list(Path(scratch).rglob("*.nbi"))
    assert json.loads(finished.stdout)["labels"] == known.outcome.summary.labels
