import json

import numpy as np
import pytest
from typer.testing import CliRunner

from roadsentry import api
from roadsentry.cli import app
from roadsentry.domains import get_domain
from roadsentry.errors import DataError, SettingsError
from roadsentry.federation.model import make_start
from roadsentry.federation.partitioning import partition, set_aside
from roadsentry.federation.trade_off import weigh
from roadsentry.pipeline.training import load_data


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        command = ["federate", "simulate", *map(str, arguments)]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    return run


def test_sites_learn_the_attacks_that_they_lack(simulate, flows, tmp_path):
    result = json.loads(simulate(flows, "--sites", 4, "--epsilon", 3, "--json"))
    assert 2.9 < result["epsilon_spent"] <= 3 and result["delta"] == 1e-5
    assert result["protects"] == "record"
    assert result["accuracy"]["federated"] > result["accuracy"]["alone"] + 0.02
    unseen = result["unseen_attacks"].values()
    assert np.mean([r["federated"] - r["alone"] for r in unseen]) > 0.1
    bundle = tmp_path / "reports" / "federation" / "bundle"
    assert api.evaluate(bundle, flows)["two_class_accuracy"] > 0.85


def test_several_epsilons_give_a_curve_and_a_choice(simulate, flows, tmp_path):
    options = "--sites", 2, "--rounds", 10, "--weight", 0, "--epsilon", 10, "--epsilon", 0.3
    assert "the best epsilon is 0.3" in simulate(flows, *options)
    curve = tmp_path / "reports" / "federation" / "curve.html"
    assert "recommended: 0.3" in curve.read_text(encoding="utf-8")


@pytest.mark.parametrize(("weight", "best"), [(0, 0.3), (0.7, 1), (1, 10)])
def test_the_weight_decides_between_security_and_privacy(weight, best):
    points = {0.3: 0.9, 1: 0.97, 10: 0.98}
    curve = [{"epsilon": e, "selection_accuracy": accuracy} for e, accuracy in points.items()]
    assert max(weigh(curve, 1e-5, weight), key=lambda p: p["utility"])["epsilon"] == best


@pytest.mark.parametrize(("domain", "protects"), [("can", "record"), ("v2x", "row of features")])
def test_each_domain_says_what_is_protected(simulate, tmp_path, domain, protects):
    folder = tmp_path / "sample"
    folder.mkdir()
    get_domain(domain).simulate(folder, 0, 0.5)
    result = json.loads(simulate(folder, "--sites", 2, "--rounds", 2, "--json"))
    assert (result["protects"], result["simulated"]) == (protects, True)


@pytest.mark.parametrize(
    "option", [("--epsilon", 0), ("--epsilon", "nan"), ("--delta", 1), ("--weight", 2)]
)
def test_a_setting_out_of_range_is_named(simulate, flows, option):
    with pytest.raises(SettingsError, match=option[0].lstrip("-")):
        simulate(flows, *option)


@pytest.mark.parametrize("sites", [2, 3, 10])
@pytest.mark.parametrize("attacks", [2, 5, 19])
def test_sites_are_uneven_and_each_lacks_attacks(sites, attacks):
    rng = np.random.default_rng(0)
    labels = rng.integers(1, attacks + 1, 20_000) * (rng.random(20_000) < 0.3)
    homes = partition(labels, sites, rng)
    assert np.bincount(homes).max() > 2 * np.bincount(homes).min()
    assert all(2 <= len(set(labels[homes == site])) <= attacks for site in range(sites))


def test_too_many_sites_are_refused():
    with pytest.raises(DataError, match="fewer --sites"):
        partition(np.array([0, 0, 1, 1]), 10, np.random.default_rng(0))


def test_the_sites_records_do_not_shape_the_scales(flows):
    plan, data = load_data([flows])
    coordinators_data, at_sites = set_aside(data, 0)
    start = make_start(plan, coordinators_data, "default")
    assert set(data.records["part"].filter(at_sites)) == {"train"}
    assert len(start.features.train) < at_sites.sum() / 5
    assert not np.isin(start.features.train.units, data.records["unit"].filter(at_sites)).any()
    ranks = start.fitted.detector.transforms[2]
    column = start.features.train.features[:, 0]
    assert ranks.knots[0][[0, -1]] == pytest.approx([column.min(), column.max()])


@pytest.mark.slow
def test_nsl_kdd_comes_within_two_points_of_pooling(simulate, real_data):
    file = real_data / "flow" / "nsl-kdd" / "KDDTrain+.txt.gz"
    accuracy = json.loads(simulate(file, "--sites", 10, "--epsilon", 3, "--json"))["accuracy"]
    assert accuracy["federated"] > max(accuracy["pooled"] - 0.02, accuracy["alone"])
