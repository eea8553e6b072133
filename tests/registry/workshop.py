"""Small flow files, and a workspace whose stages run in this process, without DVC or Prefect."""

import shutil
from functools import cache

import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

from roadsentry.pipeline import bundling, processed, results, training
from roadsentry.pipeline.dataset import split_data
from roadsentry.pipeline.features import extract_features
from roadsentry.registry import archive, gate, tracking
from roadsentry.registry.registry import Registry
from roadsentry.registry.store import aliases, connect
from roadsentry.settings import merge, read_document, read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace.creation import create_workspace
from roadsentry.workspace.fingerprints import cache_folder
from roadsentry.workspace.running import dvc_repository

NAME = "net"
RECIPE = {"steps": [], "model": {"name": "forest", "trees": 10}}
# The files are small, and the gate needs a few hundred records to tell two versions apart.
SPLIT = {"test": 0.2, "validation": 0.1, "selection": 0.1}
CENTRES = {"normal": (0, 0, 0), "flood": (7, 0, 0), "scan": (0, 7, 0), "probe": (0, 0, 7)}


def flows(seed, rows=1500, attacks=("flood", "scan"), shift=0.0):
    """Seven in ten are normal, and each attack stands out in a column of its own."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(attacks or ["normal"], rows)
    labels = np.where(rng.random(rows) < 0.7, "normal", labels)
    values = rng.normal([CENTRES[label] for label in labels])
    values[:, 0] += shift
    return pl.DataFrame(values.round(4), ["rate", "ports", "size"]).with_columns(label=labels)


def relabelled(table, **names):
    return table.with_columns(pl.col("label").replace(names))


EVERY = ("flood", "scan", "probe")
FIRST, SECOND = flows(1, attacks=("flood",)), flows(2)
THIRD = flows(3, attacks=EVERY)


def change_settings(workspace, **changes):
    YAML().dump(merge(read_document(workspace.params), changes), workspace.params)


def lay_out(root):
    workspace = create_workspace(root, samples=False)
    change_settings(
        workspace,
        split=SPLIT,
        training={"folds": 0},
        recipes={"forest": RECIPE},
        datasets={NAME: {"data": {"domain": "flow"}, "recipes": ["forest"]}},
    )
    return workspace


def add_file(workspace, name, table):
    (workspace.raw(NAME) / "files").mkdir(parents=True, exist_ok=True)
    table.write_csv(workspace.raw(NAME) / "files" / name)
    with dvc_repository(workspace) as repository:
        repository.add(str(workspace.raw(NAME)))


def train(workspace):
    plan = read_params(workspace.params).plan(NAME)
    data = split_data(plan, processed.read_folder(plan, workspace.raw(NAME)))
    processed.save_data(plan, data, [], workspace.processed(NAME), workspace.quality_report(NAME))
    digest = processed.load_facts(workspace.processed(NAME))["hash"]
    folder = cache_folder(workspace, plan, "forest", digest)
    fitted = training.fit_recipe(plan, extract_features(plan, data, "default"), "forest")
    bundling.save_result(folder, plan, "forest", data, fitted, folds=[], unseen={})
    results.collect_results(workspace, NAME, {"forest": folder})


def publish(workspace):
    """The gate's decision on the champion, if it made one."""
    registry = Registry(workspace, NAME)
    archive.keep_results(workspace, NAME)
    digest = processed.load_facts(workspace.processed(NAME))["hash"]
    version = tracking.register(
        registry.client, workspace, NAME, workspace.models(NAME) / "forest", digest
    )
    return gate.run_gate(registry, read_params(workspace.params), "champion", version)


def champion(workspace):
    return int(aliases(connect(workspace), NAME)["champion"])


@cache
def _three_champions(base):
    workspace = lay_out(base / "three champions")
    for number, table in enumerate([FIRST, SECOND, THIRD], 1):
        add_file(workspace, f"{number}.csv", table)
        train(workspace)
        publish(workspace)
    return workspace.root.rename(base / "moved away")


@pytest.fixture
def workspace(tmp_path_factory, tmp_path, monkeypatch):
    """Versions 1, 2 and 3 were champion in turn. The workspace has moved since, to an odd path."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    original = _three_champions(tmp_path_factory.getbasetemp())
    return Workspace(shutil.copytree(original, tmp_path / "a fleet's 100%20 é?"))
