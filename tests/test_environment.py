"""What Roadsentry sets in a user's process, and in its own."""

import json
import os
import subprocess
import sys

import pytest

from roadsentry.environment import DEFAULTS
from roadsentry.workspace.creation import create_workspace

TELEMETRY = {
    "DO_NOT_TRACK",
    "DVC_NO_ANALYTICS",
    "GX_ANALYTICS_ENABLED",
    "MLFLOW_DISABLE_TELEMETRY",
    "MLFLOW_MODEL_CATALOG_URI",
    "ORT_DISABLE_TELEMETRY",
    "PREFECT_SERVER_ANALYTICS_ENABLED",
}
FIT = """
import json, os
import numpy as np
from roadsentry.models import MODELS

rows = np.random.default_rng(0).normal(size=(2000, 60))
labels = (rows[:, :2] > 0).sum(axis=1)
model = MODELS[name](epochs=2, epoch_rows=4096).fit(rows, labels)
print(json.dumps([model.predict_proba(rows).tolist(), list(os.environ)]))
"""


def python(*arguments, cwd=None, **variables):
    """What it prints, when it starts with none of our variables."""
    clean = {k: v for k, v in os.environ.items() if k not in TELEMETRY | DEFAULTS.keys()}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=clean | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_importing_only_switches_telemetry_off():
    script = """
import json, os
import polars  # it sets a variable of its own
before = dict(os.environ)
import roadsentry, roadsentry.cli
roadsentry.load
print(json.dumps([name for name, value in os.environ.items() if before.get(name) != value]))
"""
    assert set(python("-c", script)) == TELEMETRY


def test_a_stage_has_the_defaults_and_the_users_own_values(tmp_path):
    create_workspace(tmp_path)
    flow = "import json, os\n\ndef show():\n    print(json.dumps(dict(os.environ)))\n"
    (tmp_path / "flows" / "show.py").write_text(flow)
    # With an address, the stage starts no server. This flow calls none.
    own = {"TF_NUM_INTRAOP_THREADS": "2", "PREFECT_API_URL": "unused"}
    found = python("-m", "flows", "show", cwd=tmp_path, **own)
    assert (DEFAULTS | own).items() <= found.items() and found.keys() >= TELEMETRY


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cascade", "cnn"])
def test_a_network_learns_the_same_in_a_script_as_in_a_stage(name):
    script = f"name = {name!r}{FIT}"
    scores, variables = python("-c", script)
    assert scores == python("-c", script, **DEFAULTS)[0]
    assert not DEFAULTS.keys() & variables
