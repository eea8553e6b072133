import itertools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadsentry.components import pack, unpack
from roadsentry.domains.v2x.beacons import CLAIMS, claims_of
from roadsentry.domains.v2x.options import V2xOptions
from roadsentry.domains.v2x.profiles.checks import STEP_NAMES
from roadsentry.domains.v2x.profiles.features import Plausibility, Sequences
from roadsentry.domains.v2x.profiles.roads import RoadMap


def named(profile, records):
    return pl.from_numpy(profile.tracker().update(records), profile.names, orient="row")


def watched(profile, records):
    tracker = profile.tracker()
    return tracker, tracker.update(records)


@pytest.mark.parametrize("kind", [Plausibility, Sequences])
@settings(max_examples=5)
@given(cuts=st.lists(st.integers(0, 6000), max_size=8))
def test_any_chunking_gives_the_same_rows(profile, beacons, kind, cuts):
    profile = kind(profile.roads, profile.interval, profile.top_speed, "pseudonym")
    tracker, bounds = profile.tracker(), [0, *sorted(cuts), 6000]
    chunks = [tracker.update(beacons[a:b]) for a, b in itertools.pairwise(bounds)]
    assert np.array_equal(np.concatenate(chunks), profile.tracker().update(beacons[:7000])[:6000])


@given(st.lists(st.lists(st.floats(-1e11, 1e11), min_size=9, max_size=9), min_size=1, max_size=9))
def test_features_are_bounded_whatever_is_claimed(v2x, profile, rows):
    table = pl.DataFrame(rows * 2, ["sendTime", *CLAIMS], orient="row").with_columns(sender=1)
    features = profile.tracker().update(v2x.reader.from_table(table))
    assert ((features >= 0) & (features <= 1)).all()


def test_ids_labels_and_the_clock_do_not_reach_features(profile, beacons):
    beacons = beacons.with_columns((pl.col("time") * 1024).round() / 1024)
    disguised = beacons.with_columns(
        pl.col("time") + 4096, pl.col("pseudonym") + "x", sender=pl.lit("one"), label=None
    )
    assert named(profile, disguised).equals(named(profile, beacons))


def test_a_table_listed_by_vehicle_gives_the_rows_of_the_file(profile, honest):
    listed = honest.with_row_index().sort("sender", "time")
    assert named(profile, listed).equals(named(profile, honest)[listed["index"]])


def test_only_grouping_by_sender_sees_pseudonyms_change(profile, beacons):
    sybil = beacons["label"] == "DoSRandomSybil"
    assert not named(profile, beacons).filter(sybil)["history"].max()
    by_sender = named(replace(profile, group_by="sender"), beacons)
    assert (by_sender.filter(sybil)["new_pseudonym"] > 0).mean() > 0.95


def test_a_window_holds_the_last_ten_beacons_of_its_pseudonym(profile, honest):
    rows = np.flatnonzero(honest["sender"] == honest["sender"].mode().min())
    steps = profile.tracker().update(honest)[rows, : len(STEP_NAMES)]
    sequences = Sequences(profile.roads, profile.interval, profile.top_speed, "pseudonym")
    windows = sequences.tracker().update(honest)[rows].reshape(len(rows), 10, -1)
    assert np.array_equal(windows[14], steps[5:15])
    assert np.array_equal(windows[2, 7:], steps[:3])
    assert not windows[2, :7].any()


def test_pseudonyms_that_have_gone_are_forgotten(profile, beacons):
    tracker, sizes = profile.tracker(), []
    for day in range(12):
        later = beacons.with_columns(pl.col("time") + 1000 * day, pl.col("pseudonym") + f"/{day}")
        tracker.update(later.with_columns(pl.col("posx") + day / 100))
        sizes.append(tracker.tracks.table.entries.nbytes + tracker.contents.table.entries.nbytes)
    assert max(sizes) <= 2 * sizes[0]


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("ConstPos", "frozen position"),
        ("ConstPosOffset", "where honest traffic has driven"),
        ("RandomPosOffset", "position against speed"),
        ("ConstSpeed", "frozen speed"),
        ("RandomSpeed", "speed against acceleration"),
        ("DataReplay", "copied content"),
        ("StaleMessages", "stale content"),
        ("DoS", "beacon rate"),
        ("GridSybil", "shadowing"),
    ],
)
def test_an_explanation_names_the_failed_check(profile, beacons, label, words):
    tracker, features = watched(profile, beacons)
    rows = np.flatnonzero(beacons["label"] == label)
    assert words in tracker.explain(beacons[rows], features[rows]).reason


def test_attacks_in_the_learned_town_are_no_mismatch(profile, beacons):
    tracker = profile.tracker()
    for chunk in beacons.iter_slices(50):
        tracker.update(chunk)
        assert tracker.mismatch() is None


def test_another_town_is_named_and_turns_the_road_checks_off(profile, honest):
    tracker, features = watched(profile, honest.with_columns(pl.col("posx", "posy") + 60))
    assert "road checks are off" in tracker.mismatch()
    assert (features[:, profile.names.index("off_road")] > 0).mean() < 0.01


@pytest.mark.parametrize(
    ("change", "words"),
    [(pl.col("time") / 10, "send beacons faster"), (pl.col("spdx", "spdy") * 3.6, "units")],
)
def test_another_kind_of_traffic_is_named(profile, honest, change, words):
    assert words in watched(profile, honest.with_columns(change))[0].mismatch()


def test_road_distances_match_a_plain_search(honest):
    rng = np.random.default_rng(0)
    shift = np.array([500, 500, 0, 0, 0, 0, 0, 0])  # so that coordinates have both signs
    roads = RoadMap.driven_by(claims_of(honest[:500]) - shift)
    probes = claims_of(honest[:300]) - shift + rng.normal(0, 15, (300, 8))
    apart = np.floor(probes[:, None, :2] / 2) - roads.cells[:, :2]
    nearest = 2 * np.sqrt((apart**2).sum(axis=2).min(axis=1).clip(max=255))
    road, lane = roads.distances(probes).T
    assert np.allclose(road, nearest)
    assert (lane >= road).all()


@pytest.mark.parametrize("learned", [True, False])
def test_a_vehicle_is_never_measured_against_its_own_trail(v2x, honest, learned):
    last = pl.col("sender") == honest["sender"][-1]
    records = honest.with_columns(pl.col("posx") + 5000 * last, recording=pl.lit("one"))
    records = records.with_columns(unit=v2x.splitter.units(records, None))
    stray = records.select(last).to_series().to_numpy()
    profile, features = Plausibility.learn_and_extract(
        records, ~stray | learned, stray, V2xOptions()
    )
    assert features[:, profile.names.index("off_road")].min() > 0.8
    assert (profile.roads.distances(claims_of(records.filter(stray))).max() == 0) == learned


def test_a_profile_survives_packing_and_a_damaged_one_is_refused(profile, honest):
    arrays = {}
    assert named(unpack(pack(profile, arrays), arrays), honest).equals(named(profile, honest))
    with pytest.raises(ValueError, match="direction"):
        RoadMap(np.array([[0, 0, 8]]))
