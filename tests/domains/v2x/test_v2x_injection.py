import numpy as np
import polars as pl
import pytest

from roadsentry.detection.watch import Watch
from roadsentry.domains.v2x.beacons import CLAIMS
from roadsentry.domains.v2x.classes import CLASSES, MISBEHAVIOURS, SYBILS
from roadsentry.domains.v2x.injector import injection
from roadsentry.errors import DataError
from roadsentry.pipeline.training import train_detector

POSITION, VELOCITY = ["posx", "posy"], ["spdx", "spdy"]


def one_round(honest, kind):
    return injection.attack(honest, iter([kind] * 999), np.random.default_rng(0))


def with_truth(honest, kind):
    attacks = one_round(honest, kind).filter(label=kind)
    return attacks.join(honest, on=["sender", "time"], suffix="_true")


@pytest.fixture(scope="module")
def split(v2x, honest):
    units = v2x.splitter.units(honest, None)
    parts = np.where(units % 4, "train", "test")
    return honest.with_columns(unit=units, part=parts, recording=pl.lit("day"), injected=False)


def test_the_sample_has_every_class_and_follows_its_seed(v2x, town, beacons, tmp_path):
    assert set(beacons["label"]) == set(CLASSES)
    assert not beacons["problem"].count()
    v2x.simulate(tmp_path, 0, 1.0)
    (file,) = tmp_path.glob("*simulated*")
    assert file.read_bytes() == (town / file.name).read_bytes()


@pytest.mark.parametrize("kind", MISBEHAVIOURS)
def test_what_is_labelled_normal_is_untouched(honest, kind):
    attacked = one_round(honest, kind)
    assert set(attacked["label"]) == {"normal", kind}
    assert attacked["time"].is_sorted()
    assert (
        attacked.filter(label="normal")
        .join(honest, ["time", "pseudonym", *CLAIMS], "anti")
        .is_empty()
    )
    attackers = attacked.filter(label=kind)
    assert (attackers["pseudonym"].n_unique() > attackers["sender"].n_unique()) == (kind in SYBILS)
    assert attackers.group_by("pseudonym").agg(pl.col("sender").n_unique())["sender"].max() == 1


@pytest.mark.parametrize(
    ("kind", "columns", "least", "most", "constant"),
    [
        ("ConstPosOffset", POSITION, 31.5, 108.5, True),
        ("RandomPosOffset", POSITION, 0, 35, False),
        ("ConstSpeedOffset", VELOCITY, 3.15, 10.85, True),
        ("RandomSpeedOffset", VELOCITY, 3.15, 10.85, False),
    ],
)
def test_offsets_have_the_published_sizes_and_both_signs(
    honest, *, kind, columns, least, most, constant
):
    pairs = with_truth(honest, kind)
    for column in columns:
        offsets = pairs[column] - pairs[f"{column}_true"]
        assert least <= offsets.abs().min() <= offsets.abs().max() <= most
        assert offsets.min() < 0 < offsets.max()
        assert (offsets.round(6).n_unique() == pairs["sender"].n_unique()) == constant


@pytest.mark.parametrize(
    "kind", ["Disruptive", "DataReplay", "DoSDisruptiveSybil", "StaleMessages"]
)
def test_a_replay_repeats_an_earlier_beacon(honest, kind):
    attacks = one_round(honest, kind).filter(label=kind)
    pairs = attacks.join(honest, on=CLAIMS)
    assert len(pairs) == len(attacks)
    assert (pairs["time_right"] < pairs["time"]).all()
    assert set(pairs["sender"] == pairs["sender_right"]) == {kind == "StaleMessages"}


def test_a_flood_is_two_or_four_times_as_fast(honest):
    gaps = one_round(honest, "DoS").filter(label="DoS").select(pl.col("time").diff().over("sender"))
    assert set(gaps["time"].drop_nulls().round(3)) == {0.25, 0.5}


def test_rounds_reuse_a_vehicle_for_several_classes(v2x, honest):
    attacked = v2x.injector.inject(honest, (), np.random.default_rng(0))
    assert set(attacked["label"]) == set(CLASSES)
    assert set(attacked["sender"]) == set(honest["sender"])
    assert attacked["time"].is_sorted()
    assert attacked.group_by("sender").agg(pl.col("label").n_unique())["label"].max() > 2


def test_injection_says_what_it_cannot_do(v2x, honest):
    with pytest.raises(DataError, match="Teleport is no misbehaviour"):
        v2x.injector.inject(honest, ["Teleport"], np.random.default_rng(0))
    with pytest.raises(DataError, match="longer recording"):
        v2x.injector.inject(honest[:2], (), np.random.default_rng(0))


def test_augmentation_keeps_to_the_sides_of_the_split(v2x, split):
    copies, _ = v2x.injector.augment(split, np.random.default_rng(0), None)
    assert copies["injected"].all()
    assert copies.join(split, ["sender", "unit", "part"], "anti").is_empty()
    assert copies.group_by("part").agg(pl.col("label").n_unique())["label"].to_list() == [20, 20]
    made_from = copies.join(split, on=CLAIMS)
    assert (made_from["part"] == made_from["part_right"]).all()


def test_augmentation_is_bounded(v2x, split, monkeypatch):
    monkeypatch.setattr(injection, "MOST_BEACONS", 1000)
    copies, notes = v2x.injector.augment(split, np.random.default_rng(0), None)
    assert len(copies) < 2000
    assert "stretch" in " ".join(notes)


def test_a_detector_from_honest_traffic_reports_each_attack_once(v2x, honest, beacons, tmp_path):
    v2x.injector.write(honest, tmp_path / "honest.csv")
    quick = {"recipes": {"boosted": {"model": {"rounds": 25, "learning_rate": 0.2}}}}
    detector = train_detector([tmp_path], settings=quick, clean=True)
    incidents = []
    watch = Watch(detector, "town", incidents.append)
    flagged = watch.feed(beacons)["label"] != "normal"
    watch.finish()
    assert flagged.filter(beacons["label"] != "normal").mean() > 0.9
    assert flagged.filter(beacons["label"] == "normal").mean() < 0.02
    closed = {label: [] for label in detector.labels}
    for incident in incidents:
        if incident.status == "closed":
            closed[incident.label].append(incident)
    assert 1 <= len(closed["DoSRandomSybil"]) <= 8
    frozen = closed["ConstPos"][0]
    assert frozen.subjects[0] in beacons.filter(label="ConstPos")["pseudonym"]
    assert frozen.details == {"family": "fault"}
    assert "frozen position" in frozen.reason
