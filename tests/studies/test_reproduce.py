import json
import subprocess
import sys

import pytest

from roadsentry.registry.store import connect
from roadsentry.storage.layout import Workspace


@pytest.mark.slow
def test_reproduce_in_an_empty_folder_prints_rows_and_registers_nothing(
    shared_prefect, sample, tmp_path
):
    command = [sys.executable, "-m", "roadsentry", "reproduce", "fscb", str(sample("flow"))]
    done = subprocess.run(
        [*command, "--effort", "quick", "--json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)
    ours = {row["protocol"]: row for row in rows if row["model"] == "fscb"}
    assert ours.keys() == {"paper", "leak-free"}
    assert all(row["published"] == 0.999 and 0.8 < row["accuracy"] <= 1 for row in ours.values())
    assert "simulated traffic" in done.stderr
    assert (tmp_path / "reports" / "paper.fscb" / "index.html").exists()
    client = connect(Workspace(tmp_path))
    runs = client.search_runs([client.get_experiment_by_name("paper.fscb").experiment_id])
    assert sorted(run.data.metrics["accuracy"] for run in runs) == sorted(
        row["accuracy"] for row in rows
    )
    assert not client.search_registered_models()
