"""The registry, the report and the commands agree, whatever is done on MLflow's page."""

import shutil

import polars as pl
import pytest

from roadsentry import api
from roadsentry.detection.bundle import bundle_hash
from roadsentry.errors import SettingsError, WorkspaceError
from roadsentry.operation.pruning import prune
from roadsentry.pipeline.recipes import check_plan
from roadsentry.registry.decisions import describe
from roadsentry.registry.lookup import find_bundle
from roadsentry.registry.promotion import promote, rollback
from roadsentry.registry.reporting import publish_report
from roadsentry.registry.store import connect, versions_of
from roadsentry.settings import read_params
from roadsentry.workspace.running import _follow_registry
from tests.browser import browser, visit  # noqa: F401
from tests.registry.workshop import NAME, add_file, flows, lay_out, publish, train


def numbers(workspace):
    return [int(version.version) for version in versions_of(connect(workspace), NAME)]


def test_the_report_names_the_champion_after_each_kind_of_move(workspace, visit):  # noqa: F811
    def shown():
        return visit(workspace.report).locator("p.verdict").inner_text()

    publish_report(workspace, [NAME], experiment=False)
    rollback(workspace, NAME)
    assert "version 2" in shown()
    connect(workspace).set_registered_model_alias(NAME, "champion", "1")
    _follow_registry(workspace)
    assert "version 1" in shown()
    promote(workspace, f"{NAME}@3")
    assert "version 3" in shown()


def test_a_rollback_says_when_moves_may_have_gone_unseen(workspace, capfd):
    connect(workspace).set_registered_model_alias(NAME, "champion", "1")
    rollback(workspace, NAME)
    assert "not on record" in " ".join(capfd.readouterr().err.split())


def test_the_promote_model_button_hides_nothing_and_its_copies_outlive_prune(workspace):
    client = connect(workspace)
    client.copy_model_version(f"models:/{NAME}/3", NAME)
    client.copy_model_version(f"models:/{NAME}/1", "fleet's")
    client.set_registered_model_alias(NAME, "staging", "4")
    rows = api.versions(NAME, every=True, workspace=workspace.root)
    assert rows["aliases"].tolist() == [[], [], ["champion"], ["staging"]]
    assert publish(workspace) is None
    prune(workspace)
    shutil.rmtree(workspace.cache / "bundles")
    assert api.load("fleet's@1", workspace.root).classes == ["normal", "flood"]


@pytest.mark.slow
def test_a_model_is_found_past_the_first_hundred(workspace):
    for number in range(101):
        connect(workspace).create_registered_model(f"a{number}")
    assert api.load(f"{NAME}@2", workspace.root).domain == "flow"
    assert set(api.versions(workspace=workspace.root)["name"]) == {NAME}


def test_a_folder_does_not_shadow_the_registry(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    champion, old = (bundle_hash(find_bundle(f"{NAME}@{number}").path) for number in (3, 1))
    shutil.copytree(find_bundle(f"{NAME}@1").path, NAME)
    assert [bundle_hash(find_bundle(model).path) for model in (NAME, f"./{NAME}")] == [
        champion,
        old,
    ]


@pytest.mark.parametrize("name", ["v2", "latest", "Champion", "7"])
def test_a_recipe_that_cannot_be_an_alias_is_refused_before_it_trains(workspace, name):
    plan = read_params(workspace.params).plan(NAME)
    with pytest.raises(SettingsError, match="Rename it"):
        check_plan(plan.model_copy(update={"recipes": {name: plan.recipes["forest"]}}))


def test_prune_leaves_teammates_versions_in_a_shared_registry(workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", connect(workspace).tracking_uri)
    assert (prune(workspace).versions, numbers(workspace)) == ([], [1, 2, 3])
    connect(workspace).set_model_version_tag(NAME, "1", "workspace", workspace.identity)
    assert (prune(workspace).versions, numbers(workspace)) == (["net@1"], [2, 3])


def test_a_first_model_that_guesses_waits_and_its_run_names_its_data(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_EXP_NAME", "bold-idea")
    workspace = lay_out(tmp_path)
    add_file(workspace, "1.csv", flows(1, 4000).with_columns(pl.col("label").shuffle(0)))
    train(workspace)
    assert "waits for `roadsentry promote net@1`" in describe(NAME, publish(workspace))
    with pytest.raises(WorkspaceError, match="no champion yet"):
        api.load(NAME, workspace.root)
    client = connect(workspace)
    run = client.get_run(versions_of(client, NAME)[0].run_id)
    assert run.info.run_name == "forest (bold-idea)"
    assert [given.dataset.name for given in run.inputs.dataset_inputs] == [NAME]
