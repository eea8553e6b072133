import os
import shutil

import pytest

from roadsentry import api
from roadsentry.errors import WorkspaceError
from roadsentry.operation.pruning import prune
from roadsentry.registry.decisions import read_decisions
from roadsentry.registry.promotion import promote, rollback
from roadsentry.registry.store import connect, versions_by_bundle
from roadsentry.workspace.processes import free_port
from roadsentry.workspace.running import dvc_repository
from tests.registry.workshop import (
    NAME,
    THIRD,
    add_file,
    champion,
    change_settings,
    flows,
    publish,
    relabelled,
    train,
)


def verdicts(workspace):
    shutil.rmtree(workspace.cache / "bundles", ignore_errors=True)
    return api.score(api.load(NAME, workspace.root), THIRD.to_pandas())


def forget_decisions_on_version_3(workspace):
    connect(workspace).set_registered_model_alias(NAME, "champion", "2")
    lines = workspace.decisions(NAME).read_text().splitlines(keepends=True)
    workspace.decisions(NAME).write_text("".join(lines[:-1]))


def test_each_decision_is_recorded_once_with_its_reason(workspace):
    assert publish(workspace) is None
    first, second, third = read_decisions(workspace, NAME)
    assert [d["outcome"] for d in (first, second, third)] == ["promoted"] * 3
    assert third["holder"] == second["bundle"]
    assert "for version 2" in third["reason"]
    assert third["figures"]["missed"]["ours"] < third["figures"]["missed"]["theirs"]
    assert "MLFLOW_TRACKING_URI" not in os.environ


def test_a_moved_workspace_still_loads_its_models(workspace):
    assert (verdicts(workspace)["label"] == THIRD["label"].to_numpy()).mean() > 0.98


def test_rollbacks_go_back_one_champion_at_a_time(workspace):
    assert [rollback(workspace, NAME)["version"] for _ in range(2)] == [2, 1]
    assert set(verdicts(workspace)["label"]) <= {"normal", "flood", "unknown"}
    with pytest.raises(WorkspaceError, match="no earlier champion"):
        rollback(workspace, NAME)


def test_only_a_person_brings_back_what_was_rolled_back(workspace):
    rollback(workspace, NAME, "too many alarms in the field")
    change_settings(workspace, gate={"standard_errors": 0})
    assert publish(workspace) is None
    assert champion(workspace) == 2
    assert promote(workspace, f"{NAME}@3")["by"] == "promote"
    assert rollback(workspace, NAME)["version"] == 2


def test_an_alias_that_was_moved_in_mlflow_stays_and_is_recorded(workspace):
    connect(workspace).set_registered_model_alias(NAME, "champion", "1")
    assert publish(workspace) is None
    assert champion(workspace) == 1
    assert read_decisions(workspace, NAME)[-1]["by"] == "mlflow"
    assert rollback(workspace, NAME)["version"] == 3


def test_with_approval_a_winner_waits(workspace):
    forget_decisions_on_version_3(workspace)
    with pytest.raises(WorkspaceError, match="waits for approval"):
        promote(workspace, NAME)
    change_settings(workspace, gate={"approval": True})
    assert publish(workspace)["outcome"] == "waiting"
    assert (publish(workspace), champion(workspace)) == (None, 2)
    promote(workspace, NAME)
    assert champion(workspace) == 3


def test_a_slow_model_waits_until_the_limit_changes(workspace):
    forget_decisions_on_version_3(workspace)
    change_settings(workspace, gate={"most_microseconds": 1e-6})
    assert "µs a record" in publish(workspace)["reason"]
    assert champion(workspace) == 2
    change_settings(workspace, gate={"most_microseconds": 1000})
    assert publish(workspace)["promoted"]


def test_corrupted_labels_are_judged_on_the_archived_data(workspace):
    add_file(workspace, "3.csv", relabelled(flows(9, 4000, ("probe",)), probe="normal"))
    train(workspace)
    decision = publish(workspace)
    assert (decision["outcome"], decision["contradicts"]) == ("waiting", True)
    with pytest.raises(WorkspaceError, match="passed the gate"):
        promote(workspace, NAME)
    assert champion(workspace) == 3


def test_a_deleted_registry_comes_back_with_an_earlier_champion(workspace, tmp_path):
    rollback(workspace, NAME)
    before, decisions = verdicts(workspace), read_decisions(workspace, NAME)
    for folder in workspace.mlruns, workspace.cache, workspace.archive(NAME):
        shutil.rmtree(folder)
    # This process holds the deleted database open, so the workspace goes on under another path.
    workspace = type(workspace)(workspace.root.rename(tmp_path / "again"))
    assert publish(workspace) is None
    assert champion(workspace) == 2
    assert verdicts(workspace).equals(before)
    assert read_decisions(workspace, NAME) == decisions
    assert rollback(workspace, NAME)["version"] == 1


def test_prune_keeps_the_champion_and_its_fallback_with_their_data(workspace):
    def size():
        return sum(file.stat().st_size for file in workspace.root.rglob("*") if file.is_file())

    def numbers():
        return [int(v.version) for v in versions_by_bundle(connect(workspace), NAME).values()]

    planned, before = prune(workspace, dry_run=True), size()
    assert (planned.versions, numbers()) == (["net@1"], [1, 2, 3])
    assert prune(workspace, rollbacks=2, dry_run=True).versions == []
    done = prune(workspace)
    assert (done.versions, numbers()) == (["net@1"], [2, 3])
    assert 0 < planned.bytes <= done.bytes < before - size()
    assert len(list(workspace.archive(NAME).glob("data/*"))) == 2
    assert len(list(workspace.mlruns.rglob("weights.npz"))) == 2
    shutil.rmtree(workspace.archive(NAME))
    with dvc_repository(workspace) as repository:
        repository.checkout([f"archive/{NAME}.dvc"])
    assert rollback(workspace, NAME)["version"] == 2
    assert "scan" in set(verdicts(workspace)["label"])


def test_a_damaged_record_of_decisions_names_its_line(workspace):
    with workspace.decisions(NAME).open("a") as record:
        record.write("<<<<<<< HEAD\n")
    with pytest.raises(WorkspaceError, match="line 4"):
        rollback(workspace, NAME)


def test_a_tracking_server_that_is_down_gets_a_short_error(workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(WorkspaceError, match="MLFLOW_TRACKING_URI"):
        connect(workspace)
