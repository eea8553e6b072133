from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from roadsentry.domains.can.context.features import F
from roadsentry.domains.can.context.profile import ContextProfile

from roadsentry.domains.can import simulation
from roadsentry.domains.can.injection import inject
from roadsentry.domains.can.simulation import RPM_ID
from roadsentry.errors import DataError
from roadsentry.parts import pack, unpack

ID, TIME = pl.col("id"), pl.col("time")
TWO_BUSES = pl.when(ID < 0x300).then(pl.lit("can0")).otherwise(pl.lit("can1")).cast(pl.Categorical)


def watched(profile, records):
    tracker = profile.tracker()
    return tracker, tracker.update(records)


def added(records, frames):
    frames = frames.with_columns(label=pl.lit("attack")).cast(records.schema)
    return pl.concat([records, frames]).sort("time").with_columns(line=pl.int_range(pl.len()) + 1)


def forged(records, key, bits, start=8, end=14):
    during = (key == ID) & TIME.is_between(start, end)
    return records.with_columns(
        data=pl.when(during).then(pl.col("data") | pl.lit(bits, pl.UInt64)).otherwise("data"),
        label=pl.when(during).then(pl.lit("attack")).otherwise("label"),
    )


def attack(records):
    return (records["label"] != "normal").to_numpy()


@pytest.fixture(scope="module")
def two_bus_profile(training_drive, data_set):
    return ContextProfile.learn(data_set(training_drive.with_columns(bus=TWO_BUSES)), None)


@given(
    cuts=st.lists(st.integers(0, 5000), max_size=8),
    seed=st.integers(0, 100),
    timed=st.booleans(),
    names=st.sampled_from([["can0"], ["x", "y"], ["can1", "can0", "z"]]),
)
def test_any_chunking_gives_the_same_rows(two_bus_profile, drive, cuts, seed, timed, names):
    records = inject(drive.head(4000), [], np.random.default_rng(seed))
    buses = pl.Series(names, dtype=pl.Categorical).gather(records["id"] // 0x300 % len(names))
    records = records.with_columns(bus=buses, time=pl.when(timed).then(TIME))
    tracker = two_bus_profile.tracker()
    pieces = [tracker.update(records[a:b]) for a, b in pairwise([0, *sorted(cuts), None])]
    assert np.array_equal(np.vstack(pieces), watched(two_bus_profile, records)[1])


@given(st.lists(st.tuples(st.integers(0, 999), st.none() | st.floats()), max_size=30), st.randoms())
def test_features_are_bounded_whatever_comes(profile, drive, times, random):
    rng = np.random.default_rng(random.getrandbits(32))
    column = drive["time"].head(1000).to_list()
    for place, time in times:
        column[place] = time
    records = drive.head(1000).with_columns(
        time=pl.Series(column, dtype=pl.Float64),
        data=rng.integers(2**64, size=1000, dtype=np.uint64),
        length=rng.integers(65, size=1000, dtype=np.uint8),
        extended=rng.random(1000) < 0.1,
        remote=rng.random(1000) < 0.1,
    )
    tracker, features = watched(profile, records)
    assert features.dtype == np.float32 and (np.abs(features) <= 1).all()
    assert tracker.explain(records, features)


def test_the_genuine_frame_after_an_injected_one_is_not_blamed(profile, drive):
    victim = drive.filter(ID == RPM_ID, TIME.is_between(5, 8))
    records = added(drive, forged(victim, RPM_ID, 0x7F << 32, 0).with_columns(TIME + 0.008))
    _, features = watched(profile, records)
    genuine = (records["id"] == RPM_ID).to_numpy() & ~attack(records)
    assert (features[attack(records), F.EARLINESS] > 0.4).mean() > 0.95
    assert (features[genuine][:, [F.EARLINESS, F.JUMP]] < 0.4).all()
    assert (features[genuine, F.OUTBID] <= 0).all()


def test_a_flood_that_began_before_the_recording_is_told_from_its_victim(profile, drive):
    first = forged(drive.filter(ID == RPM_ID).head(1), RPM_ID, 0x7F << 32, 0)
    flood = first[[0] * 5000].with_columns(time=np.arange(5000) * 0.001 - 0.005)
    records = added(drive, flood)
    tracker, features = watched(profile, records)
    during = records.select((ID == RPM_ID) & TIME.is_between(0.2, 4.9)).to_series().to_numpy()
    assert np.array_equal(features[during, F.KINSHIP] == 1, attack(records)[during])
    evidence = during & attack(records)
    reason = tracker.explain(records.filter(evidence), features[evidence])
    assert reason.startswith("0x316 arrives every 1.0 ms; normally 10.0 ms")


def test_a_masquerade_stays_marked_until_it_ends(profile, drive):
    records = forged(drive, 0x1F1, 0xFF << 56)
    tracker, features = watched(profile, records)
    assert np.array_equal(features[:, F.DISPLACED] > 0, attack(records))
    reason = tracker.explain(records.filter(attack(records)), features[attack(records)])
    assert reason.startswith("0x1F1 jumped in bytes 0, 1")


def test_a_dbc_file_names_the_message_and_the_signal(profile, drive, tmp_path):
    (tmp_path / "car.dbc").write_text(
        'VERSION ""\nBU_: ECU\nBO_ 497 Wheels: 8 ECU\n'
        ' SG_ FrontLeft : 7|16@0+ (1,0) [0|0] "" ECU\n'
        ' SG_ FrontRight : 16|16@1+ (1,0) [0|0] "" ECU\n'
    )
    for bits, name in (0xFF << 56, "FrontLeft"), (0xFF << 40, "FrontRight"):
        records = forged(drive, 0x1F1, bits)
        tracker, features = watched(profile, records)
        tracker.name_with(tmp_path / "car.dbc")
        reason = tracker.explain(records.filter(attack(records)), features[attack(records)])
        assert reason.startswith(f"0x1F1 (Wheels) jumped in {name},")
    (tmp_path / "car.dbc").write_text("not a database")
    with pytest.raises(DataError, match="cannot be read as a DBC file"):
        tracker.name_with(tmp_path / "car.dbc")


def test_broken_counters_and_checksums_are_seen(profile, drive):
    records = forged(drive, 0x0A0, 0xF << 24)
    _, features = watched(profile, records)
    assert features[attack(records)][:, [F.COUNTER, F.CHECKSUM]].mean(axis=0).min() > 0.8
    assert not features[~attack(records), F.CHECKSUM].any()


def test_a_silent_id_is_absent_once(profile, drive):
    records = drive.filter(~((ID == RPM_ID) & TIME.is_between(5, 12)))
    tracker = profile.tracker()
    absences = []
    for chunk in records.iter_slices(500):
        tracker.update(chunk)
        absences += tracker.absences()
    assert len({(absence.subject, absence.start) for absence in absences}) == 1
    assert absences[0].end < 10 and absences[0].subject == "0x316"
    assert (absences[-1].start, absences[-1].end) == pytest.approx((5, 12), abs=0.02)


@pytest.mark.parametrize("step", [-3600, -0.5, 0.3, 3600])
def test_key_cycles_diagnostics_and_clock_steps_look_ordinary(profile, step):
    rng = np.random.default_rng(3)
    records = pl.concat(simulation.drive(30, rng, start, key_cycle=True) for start in (0, 100))
    tracker, features = watched(profile, records.with_columns(TIME + (TIME > 10) * step))
    assert not features[:, [F.UNFAMILIAR, F.OUTBID, F.COUNTER, F.CHECKSUM]].any()
    assert tracker.absences() == [] and tracker.mismatch() is None
    assert any(note.startswith("Diagnostic frames") for note in tracker.notes())


def test_a_flood_of_diagnostic_requests_is_not_harmless(profile, drive):
    flood = drive.head(2000).with_columns(
        id=0x7DF, length=8, data=0x02010C << 40, time=5 + np.arange(2000) * 0.0004
    )
    records = added(drive, flood)
    assert watched(profile, records)[1][attack(records), F.UNFAMILIAR].mean() > 0.95


def test_another_vehicle_is_a_mismatch_and_an_attack_is_not(profile, drive):
    assert "another vehicle" in watched(profile, drive.with_columns(ID + 1))[0].mismatch()
    requests = drive.with_columns(id=0x7DF, data=0x02010C << 40, time=TIME * 10).cast(drive.schema)
    assert "OBD port" in watched(profile, requests)[0].mismatch()
    fuzzed = inject(drive.with_columns(ID + 1), ["id-fuzzing"], np.random.default_rng(0))
    assert watched(profile, fuzzed)[0].mismatch()
    for kind in "flooding", "id-fuzzing", "payload-fuzzing":
        assert not watched(profile, inject(drive, [kind], np.random.default_rng(0)))[0].mismatch()


def test_buses_are_matched_by_their_ids(two_bus_profile, drive):
    records = drive.with_columns(bus=TWO_BUSES)
    names = pl.col("bus").cast(pl.String).replace({"can0": "can1", "can1": "vcan7"})
    renamed = records.with_columns(names.cast(pl.Categorical))
    assert np.array_equal(*(watched(two_bus_profile, r)[1] for r in (records, renamed)))


def test_a_bus_that_training_lacked_is_named_and_left_alone(profile, drive):
    records = added(drive, drive.with_columns(ID + 1, TIME + 0.0001, bus=pl.lit("body")))
    tracker, features = watched(profile, records)
    assert not features[attack(records)].any() and tracker.mismatch() is None
    assert "Not watched, as training held no such bus: body" in tracker.notes()


def test_without_times_frames_are_counted(profile, drive):
    victim = drive.filter(ID == RPM_ID, TIME.is_between(5, 8))
    records = added(drive, victim.with_columns(TIME + 0.0001))
    tracker, features = watched(profile, records.with_columns(time=pl.lit(None, pl.Float64)))
    assert (features[attack(records), F.HASTE] > 0.3).all()
    assert "no times in this recording" in tracker.notes()[-1]


def test_holes_do_not_change_the_periods(training_drive, data_set):
    records = data_set(training_drive).filter(pl.col("line") // 700 % 5 < 3)
    (habits,) = ContextProfile.learn(records, None).buses
    periods = dict(zip(habits.messages["key"], habits.rhythms[0]["period"], strict=True))
    for message in simulation.MESSAGES:
        if message.period:
            assert periods[message.key] == pytest.approx(message.period, rel=0.01)


def test_training_rows_are_judged_by_a_profile_that_did_not_see_them(training_drive, data_set):
    records = data_set(forged(training_drive, 0x2C0, 0xFF << 56, simulation.EPOCH + 80, np.inf))
    records = records.with_columns(label=pl.lit("normal"))
    every = np.ones(len(records), bool)
    profile, features = ContextProfile.learn_and_extract(records, every, every, None)
    own = (records["id"] == 0x2C0).to_numpy()
    assert features[own, F.STILL_BITS].any()
    assert not profile.extract(records, every)[own, F.STILL_BITS].any()


def test_a_profile_survives_a_bundle_and_a_damaged_one_is_refused(profile, drive):
    arrays = {}
    copy = unpack(pack(profile, arrays), arrays)
    assert np.array_equal(watched(copy, drive)[1], watched(profile, drive)[1])
    signals = profile.buses[0].signals.copy()
    signals["partner"] = 5000
    with pytest.raises(ValueError, match="out of range"):
        replace(profile.buses[0], signals=signals)
