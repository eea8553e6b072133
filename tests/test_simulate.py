"""`roadsentry simulate`."""

import pytest
from typer.testing import CliRunner

import roadsentry
from roadsentry.cli import app
from roadsentry.errors import SettingsError


@pytest.mark.parametrize(
    ("kind", "domain", "labelled"),
    [("drive", "can", False), ("flows", "flow", True), ("beacons", "v2x", True)],
)
def test_it_writes_one_recording_and_replaces_none(kind, domain, labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["simulate", kind, "--seed", "3", "--scale", "0.1"]
    printed = CliRunner().invoke(app, command).stdout
    (file,) = tmp_path.iterdir()
    assert printed == f"Wrote {file.name}\n"
    found = roadsentry.inspect(file)
    assert (found["domain"], found["skipped"], bool(found["labels"])) == (domain, 0, labelled)
    assert found["files"][0]["simulated"]

    file.write_text("mine")
    assert isinstance(CliRunner().invoke(app, command).exception, SettingsError)
    assert file.read_text() == "mine"
