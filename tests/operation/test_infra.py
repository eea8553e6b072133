import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from roadsentry.workspace import creation

INFRA = Path(__file__).parents[2] / "infra"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def test_the_compose_file_is_valid_and_needs_its_secrets():
    command = [program("docker-compose"), "--file", INFRA / "compose.yaml", "config", "--quiet"]
    names = "POSTGRES_PASSWORD", "S3_SECRET", "ROADSENTRY_TOKEN", "MODEL"
    subprocess.run(command, env=os.environ | dict.fromkeys(names, "value"), check=True)
    unset = subprocess.run(command, env=os.environ | dict.fromkeys(names, ""), capture_output=True)
    assert b"set it in infra/.env" in unset.stderr


@pytest.mark.parametrize("unit", ["roadsentry.service", "roadsentry-serve@.service"])
def test_systemd_takes_the_units(unit, tmp_path):
    here = str(Path(sys.executable).parent)
    (tmp_path / unit).write_text((INFRA / unit).read_text().replace("/opt/roadsentry/bin", here))
    done = subprocess.run(
        [program("systemd-analyze"), "verify", tmp_path / unit], capture_output=True
    )
    assert (done.returncode, b"roadsentry" in done.stderr) == (0, False), done.stderr


def test_no_secret_of_a_checkout_reaches_a_wheel_or_a_new_workspace(tmp_path, monkeypatch):
    checkout = tmp_path / "checkout"
    kept = shutil.ignore_patterns(".*", "__pycache__", "tests", "mlruns")
    shutil.copytree(INFRA.parent, checkout, ignore=kept)
    for name in ".dvcignore", "infra/.gitignore":
        shutil.copy(INFRA.parent / name, checkout / name)
    for name in "infra/.env", "infra/.env.old", "infra/key.pem", "tasks/.env", "notes.txt":
        (checkout / name).write_text("S3_SECRET=hunter2")
    subprocess.run([sys.executable, "-m", "uv", "build", "--quiet"], cwd=checkout, check=True)
    for built in checkout.glob("dist/roadsentry*"):
        kind = "zip" if built.suffix == ".whl" else "gztar"
        shutil.unpack_archive(built, tmp_path / "out" / kind, kind)
    monkeypatch.setattr(creation, "TEMPLATE", checkout)
    creation.create_workspace(tmp_path / "out" / "workspace")
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not [file for file in files if b"hunter2" in file.read_bytes()]
    packed, laid_out = (
        sorted(
            file.relative_to(root) for name in creation.SHIPPED for file in (root / name).iterdir()
        )
        for root in (tmp_path / "out/zip/roadsentry/storage/template", tmp_path / "out/workspace")
    )
    assert packed == laid_out
    assert (tmp_path / "out/zip/roadsentry/reports/templates/report.html").exists()


def test_make_takes_only_a_python_that_has_wheels(tmp_path):
    (tmp_path / "python3.14").write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 14, 0)\nexec(sys.argv[2])"
    )
    (tmp_path / "python3.14").chmod(0o755)
    for name in "Makefile", "requirements.txt", "pyproject.toml":
        shutil.copy(INFRA.parent / name, tmp_path)
    command = [program("make"), f"PYTHON={tmp_path}/python3.14", ".venv/installed"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert b"Install Python 3.11, 3.12 or 3.13" in done.stdout
    assert not (tmp_path / ".venv").exists()


def test_the_services_get_what_they_need_to_start():
    worker = YAML().load(INFRA / "compose.yaml")["services"]["worker"]
    assert "--memory-limit 0" in worker["command"]
    assert re.search(
        r"(?m)^ExecStartPre=\+.* /srv/roadsentry/.cache$",
        (INFRA / "roadsentry-serve@.service").read_text(),
    )
    build, _ = (INFRA / "Dockerfile").read_text().split("\nFROM python:3.11-slim\n")
    assert "uv pip install" in build
