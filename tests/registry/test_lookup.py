"""Finding an alias's bundle, in a process that must not import MLflow."""

import subprocess
import sys

import pytest

from roadsentry.registry.archive import archived_versions
from roadsentry.registry.lookup import find_bundle
from roadsentry.registry.store import cache_aliases, connect
from tests.registry.workshop import NAME

FIND = f"""
import sys
from roadsentry.registry.lookup import find_bundle

children = []
sys.addaudithook(lambda event, details: event == "subprocess.Popen" and children.append(details[1]))
bundle = find_bundle({NAME!r}).path
assert not {{"mlflow", "dvc", "prefect", "sqlite3"}} & sys.modules.keys()
print(int(bundle.parents[1].name[:4]), any("roadsentry.registry.store" in c for c in children))
"""


def python(workspace, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=workspace.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def find(workspace):
    """The champion's number, and whether MLflow had to be asked."""
    number, asked = python(workspace, "-c", FIND).split()
    return int(number), asked == "True"


@pytest.mark.slow
def test_mlflow_is_asked_once_after_each_change_that_it_made(workspace):
    client = connect(workspace)
    for version in 1, 2:
        client.set_registered_model_alias(NAME, "champion", str(version))
        assert [find(workspace), find(workspace)] == [(version, True), (version, False)]
    workspace.alias_cache.write_text('{"state": ')
    assert find(workspace) == (2, True)


def test_a_command_leaves_the_aliases_ready(workspace):
    python(workspace, "-m", "roadsentry", "rollback", NAME)
    connect(workspace).get_registered_model(NAME)  # reading changes nothing
    assert find(workspace) == (2, False)


def test_moves_in_quick_succession_are_all_seen(workspace):
    client, folders = connect(workspace), list(archived_versions(workspace, NAME).values())
    for version in [1, 2, 3] * 10:
        client.set_registered_model_alias(NAME, "champion", str(version))
        cache_aliases(client, workspace)
        assert find_bundle(NAME, workspace.root).path.is_relative_to(folders[version - 1])
