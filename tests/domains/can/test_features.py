from dataclasses import replace
from itertools import pairwise
from random import Random

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from roadsentry.components import pack, unpack
from roadsentry.domains.can import simulation
from roadsentry.domains.can.injector.injection import inject
from roadsentry.domains.can.profiles.observing.features import F
from roadsentry.domains.can.profiles.vehicle import VehicleProfile
from roadsentry.domains.can.simulation import RPM_ID
from tests.domains.can.bench import ID, TIME, added, attack, data_set, forged, learn


def features_of(profile, records):
    return profile.tracker().update(records)


@given(
    cuts=st.lists(st.integers(0, 5000), max_size=8),
    seed=st.integers(0, 100),
    timed=st.booleans(),
    names=st.sampled_from([["can0"], ["x", "y"], ["can1", "can0", "z"]]),
)
def test_any_chunking_gives_the_same_rows_and_findings(
    two_bus_profile, drive, *, cuts, seed, timed, names
):
    records = inject(drive.head(4000), [], np.random.default_rng(seed))
    buses = pl.Series(names, dtype=pl.Categorical).gather(records["id"] // 0x300 % len(names))
    records = records.with_columns(bus=buses, time=pl.when(timed).then(TIME))

    def track(cuts):
        tracker = two_bus_profile.tracker()
        rows, findings = [], []
        for start, stop in pairwise([0, *sorted(cuts), None]):
            rows.append(tracker.update(records[start:stop]))
            findings += [(start + finding.row, finding.explain()) for finding in tracker.findings()]
        return np.vstack(rows), sorted(map(repr, findings))

    rows, findings = track(cuts)
    whole, all_findings = track([])
    assert np.array_equal(rows, whole) and findings == all_findings


@given(st.lists(st.tuples(st.integers(0, 999), st.none() | st.floats()), max_size=30), st.randoms())
@example([(1, 1e308), (3, 1e308)], Random(0))  # the gaps add up to infinity
def test_features_are_bounded_and_findings_worded_whatever_comes(profile, drive, times, random):
    rng = np.random.default_rng(random.getrandbits(32))
    column = (drive["time"].head(1000) * 10).to_list()
    for place, time in times:
        column[place] = time
    others = rng.choice([0x7E0, 0x7E8, 0x18EAFF00, 0x18EBFF00, 0x18ECFF00, 0x18EEFF00], 1000)
    ids = np.where(rng.random(1000) < 0.3, others, drive["id"].head(1000)).astype(np.uint32)
    records = drive.head(1000).with_columns(
        id=ids,
        time=pl.Series(column, dtype=pl.Float64),
        data=rng.integers(2**64, size=1000, dtype=np.uint64)
        >> rng.integers(5, size=1000, dtype=np.uint64),
        length=rng.integers(65, size=1000, dtype=np.uint8),
        extended=(ids > 0x7FF) | (rng.random(1000) < 0.1),
        remote=rng.random(1000) < 0.1,
    )
    tracker = profile.tracker()
    features = tracker.update(records)
    assert features.dtype == np.float32 and (np.abs(features) <= 1).all()
    assert tracker.explain(records, features).reason
    assert all(finding.explain().reason for finding in tracker.findings())
    assert all(0 <= share <= 1 for share in tracker.unwatched().values())


def test_the_genuine_frame_after_an_injected_one_is_not_blamed(profile, drive):
    victim = drive.filter(ID == RPM_ID, TIME.is_between(5, 8))
    records = added(drive, forged(victim, RPM_ID, 0x7F << 32, 0).with_columns(TIME + 0.008))
    features = features_of(profile, records)
    genuine = (records["id"] == RPM_ID).to_numpy() & ~attack(records)
    assert (features[attack(records), F.PHASE_ERROR] > 0.4).mean() > 0.95
    assert (features[genuine, F.PHASE_ERROR] < 0.4).all()
    assert (features[genuine][:, [F.SLOT_CONFLICT, F.FAILED_CHECK]] <= 0).all()


def test_a_flood_that_began_before_the_recording_is_told_from_its_victim(profile, drive):
    first = forged(drive.filter(ID == RPM_ID).head(1), RPM_ID, 0x7F << 32, 0)
    records = added(drive, first[[0] * 5000].with_columns(time=np.arange(5000) * 0.001 - 0.005))
    during = records.select((ID == RPM_ID) & TIME.is_between(0.2, 4.9)).to_series().to_numpy()
    similar = features_of(profile, records)[during, F.INJECTED_SIMILARITY] == 1
    assert np.array_equal(similar, attack(records)[during])


def test_broken_counters_and_checksums_are_seen(profile, drive):
    records = forged(drive, 0x0A0, 0xE << 24)
    features = features_of(profile, records)
    assert (features[attack(records)][:, [F.COUNTER, F.CHECKSUM]].mean(axis=0) > 0.4).all()
    assert not features[~attack(records), F.CHECKSUM].any()


def test_without_times_frames_are_counted(profile, drive):
    victim = drive.filter(ID == RPM_ID, TIME.is_between(5, 8))
    records = added(drive, victim.with_columns(TIME + 0.0001))
    tracker = profile.tracker()
    features = tracker.update(records.with_columns(time=pl.lit(None, pl.Float64)))
    assert (features[attack(records), F.INTER_ARRIVAL] > 0.3).all()
    assert "no times in this recording" in tracker.notes()[-1]


def test_holes_do_not_change_the_periods(training_drive):
    (bus,) = learn(training_drive.filter(pl.col("line") // 700 % 5 < 3)).buses
    periods = dict(zip(bus.messages["key"], bus.timing[0]["period"], strict=True))
    for message in simulation.MESSAGES:
        if message.period:
            assert periods[message.key] == pytest.approx(message.period, rel=0.01)


def test_training_rows_are_judged_by_a_profile_that_did_not_see_them(training_drive):
    records = data_set(forged(training_drive, 0x2C0, 0xFF << 56, simulation.EPOCH + 80, np.inf))
    records = records.with_columns(label=pl.lit("normal"))
    every = np.ones(len(records), bool)
    profile, features = VehicleProfile.learn_and_extract(records, every, every, None)
    of_victim = (records["id"] == 0x2C0).to_numpy()
    assert features[of_victim, F.STILL_BITS].any()
    assert not profile.extract(records, every)[of_victim, F.STILL_BITS].any()


def test_a_profile_survives_a_bundle_and_a_damaged_one_is_refused(profile, drive):
    arrays = {}
    copy = unpack(pack(profile, arrays), arrays)
    assert np.array_equal(features_of(copy, drive), features_of(profile, drive))
    signals = profile.buses[0].signals.copy()
    signals["partner"] = 5000
    with pytest.raises(ValueError, match="out of range"):
        replace(profile.buses[0], signals=signals)
