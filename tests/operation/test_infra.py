import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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
