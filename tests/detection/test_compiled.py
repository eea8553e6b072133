import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from roadsentry.detection import compiled
from roadsentry.detection.compiled import PACKAGE

COMMAND = [sys.executable, "-c", "from roadsentry.cli import main; main()"]
KEPT = Path(__file__).parents[1] / "kept"
# Root may write anywhere, unless it gives that up.
PLAIN_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
run = partial(subprocess.run, capture_output=True, text=True)


@pytest.mark.slow
def test_what_the_install_compiled_serves_a_user_who_may_not_write(tmp_path):
    package, model = tmp_path / "roadsentry", KEPT / "format-1/flow/boosted"
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("*.nb[ic]"))
    settings = {"HOME": str(package), "PATH": os.defpath, "PYTHONPATH": str(tmp_path)}
    settings["NUMBA_DEBUG_CACHE"] = "1"
    assert "data saved" in run([*COMMAND, "compile", model], env=settings).stdout
    folders = [Path(folder) for folder, *_ in os.walk(package)]
    for folder in folders:
        folder.chmod(0o555)
    flows = model.with_name("simulated_flows.csv.gz")
    watched = run([*PLAIN_USER, *COMMAND, "detect", model, flows], env=settings)
    refused = run([*PLAIN_USER, *COMMAND, "compile"], env=settings)
    for folder in folders:
        folder.chmod(0o755)
    assert watched.returncode == 0, watched.stderr
    assert "data loaded" in watched.stdout and "data saved" not in watched.stdout
    assert "no place to keep compiled code" in refused.stderr


@pytest.mark.slow
def test_without_a_model_every_domains_loops_are_compiled():
    done = run([*COMMAND, "compile"], env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert done.returncode == 0, done.stderr
    loops = "scanner.scan", "blf.find_objects", "score_outcomes", "_slide", "_tally", "walk.average"
    assert not [name for name in loops if f"{name}-" not in done.stdout]


@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_package_gets_a_copy_of_its_cache(tmp_path, monkeypatch, has_home):
    (cache := tmp_path / "package" / "__pycache__").mkdir(parents=True)
    (cache / "walk.nbi").write_bytes(b"index")
    monkeypatch.setattr(compiled, "PACKAGE", cache.parent)
    monkeypatch.setattr(compiled, "_is_writable", lambda path: has_home and path != cache.parent)
    monkeypatch.setenv(compiled.SETTING, str(tmp_path / "home"))
    compiled.find_cache()
    (copy,) = Path(os.environ[compiled.SETTING]).rglob("*.nbi")
    assert copy.read_bytes() == b"index" and compiled.is_temporary() != has_home
