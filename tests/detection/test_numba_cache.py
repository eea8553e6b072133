import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from roadsentry.detection import numba_cache
from roadsentry.detection.numba_cache import PACKAGE

COMMAND = [sys.executable, "-c", "from roadsentry.cli import main; main()"]
KEPT = Path(__file__).parents[1] / "kept"
# Root may write anywhere, unless it gives that up.
PLAIN_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
run = partial(subprocess.run, capture_output=True, text=True)


@pytest.mark.slow
def test_a_read_only_install_keeps_its_compiled_code_where_the_user_says(tmp_path):
    package, model = tmp_path / "roadsentry", KEPT / "format-1/flow/boosted"
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("*.nb[ic]"))
    homeless = {"HOME": str(package), "PATH": os.defpath, "PYTHONPATH": str(tmp_path)}
    settings = homeless | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DEBUG_CACHE": "1"}
    folders = [Path(folder) for folder, *_ in os.walk(package)]
    for folder in folders:
        folder.chmod(0o555)
    flows = model.with_name("simulated_flows.csv.gz")
    compiled = run([*PLAIN_USER, *COMMAND, "compile", model], env=settings)
    watched = run([*PLAIN_USER, *COMMAND, "detect", model, flows], env=settings)
    refused = run([*PLAIN_USER, *COMMAND, "compile"], env=homeless)
    for folder in folders:
        folder.chmod(0o755)
    assert "data saved" in compiled.stdout
    assert watched.returncode == 0, watched.stderr
    assert "data loaded" in watched.stdout and "data saved" not in watched.stdout
    assert "no place to keep compiled code" in refused.stderr


@pytest.mark.slow
def test_without_a_model_every_domains_loops_are_compiled():
    done = run([*COMMAND, "compile"], env=os.environ | {"NUMBA_DEBUG_CACHE": "1"})
    assert done.returncode == 0, done.stderr
    loops = (
        "scanner.scan",
        "blf.find_objects",
        "compute_features",
        "slide_windows",
        "_tally",
        "walk.average",
    )
    assert not [name for name in loops if f"{name}-" not in done.stdout]


@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_package_gets_a_folder_for_its_cache(tmp_path, monkeypatch, has_home):
    monkeypatch.setattr(numba_cache, "_is_writable", lambda path: has_home and path != PACKAGE)
    monkeypatch.setenv(numba_cache.SETTING, str(tmp_path))
    numba_cache.ensure_cache_folder()
    folder = Path(os.environ[numba_cache.SETTING])
    assert folder.is_dir() and (folder == tmp_path) == has_home
    assert numba_cache.is_temporary() != has_home
