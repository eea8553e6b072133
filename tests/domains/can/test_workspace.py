"""A vehicle's DBC file, rules and mutes, from `params.yaml` through the flows to the champion."""

import numpy as np
import pytest
from ruamel.yaml import YAML

import roadsentry
from roadsentry.domains import get_domain
from roadsentry.domains.can import simulation
from roadsentry.domains.can.injector import augmentation
from roadsentry.errors import DataError, RoadsentryWarning
from roadsentry.operation.pruning import _unneeded_cache
from roadsentry.pipeline import training
from roadsentry.pipeline.dataset import split_data
from roadsentry.pipeline.processed import read_folder
from roadsentry.settings import read_params
from roadsentry.storage.layout import Workspace
from roadsentry.workspace import adding
from tests.domains.can.bench import added, frames, without

DBC = 'VERSION ""\nBO_ 790 Engine: 8 ECU\n SG_ Rpm : 16|16@1+ (0.25,0) [0|16383] "rpm" ECU\n'


@pytest.fixture(autouse=True)
def quick(flows_in_process, monkeypatch):
    monkeypatch.setattr(augmentation, "COPIED_FRAMES", 100_000)


def test_stated_rules_and_mutes_reach_the_champion(drive, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    can, params = get_domain("can"), roadsentry.init(tmp_path) / "params.yaml"
    document = YAML().load(params)
    document["training"]["folds"], document["recipes"]["boosted"]["model"]["rounds"] = 0, 10
    document["samples"], document["datasets"] = {}, {}
    YAML().dump(document, params)
    can.injector.write(simulation.drive(12, np.random.default_rng(1)), tmp_path / "drive.log")
    (tmp_path / "car.dbc").write_text(DBC)
    table = roadsentry.train("drive.log", "car", clean=True, dbc="car.dbc", recipes=["boosted"])
    assert table["false_incidents"].tolist() == [0]
    (tmp_path / "car.dbc").unlink()
    can.injector.write(
        added(without(drive, [0x316], 2, 8), frames([15], "123", "00")), tmp_path / "day.log"
    )

    def reasons():
        return [
            text[:14] for text in roadsentry.detect("car", "day.log").incidents.get("reason", [])
        ]

    assert "0x316 (Engine)" in reasons()
    document = YAML().load(params)
    document["datasets"]["car"] |= YAML().load("{mute: [316], rules: {forbid_ids: [0x123]}}")
    YAML().dump(document, params)
    with pytest.warns(RoadsentryWarning, match="Bring it up to date"):
        assert not {"0x316 (Engine)", "0x123 is forbi"} & set(reasons())
    monkeypatch.delattr(training, "fit_model")  # no recipe is trained again
    roadsentry.run()
    recwarn.clear()
    assert "0x123 is forbi" in reasons() and "0x316 (Engine)" not in reasons()
    assert not [warning for warning in recwarn if "Bring it up to date" in str(warning.message)]
    cached = sorted(tmp_path.glob(".cache/recipes/*"))
    champion = {roadsentry.load("car").bundle}
    assert len(cached) == 2 and not set(_unneeded_cache(Workspace(tmp_path), champion)) & {*cached}


@pytest.mark.slow
def test_clean_data_is_screened_and_a_drive_that_the_user_adds_goes_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    can, params = get_domain("can"), roadsentry.init(tmp_path) / "params.yaml"
    document = YAML().load(params)
    document["training"]["folds"], document["recipes"]["boosted"]["model"]["rounds"] = 0, 10
    document["samples"], document["datasets"] = {}, {}
    YAML().dump(document, params)
    first, second = (simulation.drive(12, np.random.default_rng(seed)) for seed in (1, 2))
    start = second["time"][0]
    can.injector.write(first, tmp_path / "first.log")
    roadsentry.train("first.log", "car", clean=True, recipes=["boosted"])

    flood = added(second, frames(start + np.arange(4, 6, 0.001), "000", "00"))
    can.injector.write(flood.with_columns(label=None), tmp_path / "data/raw/car/files/flood.log")
    with pytest.raises(DataError, match="by hand"):
        read_folder(read_params(params).plan("car"), tmp_path / "data/raw/car")
    assert roadsentry.run()["version"].tolist() == [1]
    assert (tmp_path / "data/waiting/car/flood.log").exists()

    harmless = added(second, frames(start + np.arange(0.1, 11.9, 0.02), "555", "00")).with_columns(
        label=None
    )
    can.injector.write(harmless, tmp_path / "second.log")
    assert len(roadsentry.detect("car", "second.log").incidents)

    def edit_meanwhile(*arguments):
        params.write_text(params.read_text().replace("clean: true", "clean: true  # my note"))
        return split_data(*arguments)

    monkeypatch.setattr(adding, "split_data", edit_meanwhile)
    roadsentry.train(["first.log", "second.log"], "car")
    assert "clean: true  # my note" in params.read_text()
    assert roadsentry.detect("car", "second.log").incidents.empty
