import json

from ruamel.yaml import YAML

from roadsentry.operation.pruning import prune
from roadsentry.registry.archive import ORIGIN, archived_versions, origin
from roadsentry.workspace.running import dvc_repository
from tests.registry.workshop import NAME, add_file, flows, publish, train


def cached(root):
    return {file.read_bytes() for file in root.glob("files/md5/*/*")}


def replace_file(workspace, seed):
    add_file(workspace, "extra.csv", flows(seed, 300))
    return (workspace.raw(NAME) / "files" / "extra.csv").read_bytes()


def test_the_raw_files_of_a_version_stay_and_those_of_none_go(workspace):
    published = replace_file(workspace, 11)
    listing = YAML().load(workspace.raw(NAME).with_suffix(".dvc"))["outs"][0]["md5"]
    train(workspace)
    publish(workspace)
    # The prepare stage would have left this hash, and here it ran without DVC.
    *_, newest = archived_versions(workspace, NAME).values()
    (newest / ORIGIN).write_text(json.dumps(origin(newest) | {"raw": listing}))
    passing, current = replace_file(workspace, 12), replace_file(workspace, 13)

    cache = workspace.root / ".dvc" / "cache"
    before = cached(cache)
    assert prune(workspace, dry_run=True).bytes > len(passing)
    assert cached(cache) == before >= {published, passing, current}
    prune(workspace)
    assert cached(cache) & {published, passing, current} == {published, current}


def test_a_cache_outside_the_workspace_is_left_alone(workspace, tmp_path):
    shared = (workspace.root / ".dvc" / "cache").rename(tmp_path / "shared")
    with dvc_repository(workspace) as repository, repository.config.edit() as config:
        config["cache"]["dir"] = str(shared)
    before = cached(shared)
    assert prune(workspace).versions == ["net@1"]
    assert cached(shared) >= before
