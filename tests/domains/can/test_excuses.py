"""Each excuse, imitated by an attacker; and the loggers' faults that the excuses are there for."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from roadsentry.domains.can.profiles.checks.excuses import EXCUSES
from roadsentry.domains.can.profiles.checks.table import BY_NAME, CHECKS
from tests.domains.can.bench import (
    DATA,
    ID,
    TIME,
    added,
    changed,
    frames,
    joined,
    learn,
    sent,
    small_car,
    watch,
    without,
)
from tests.domains.can.test_signals import car, during, offset

CRC_ID, RPM_ID = 0x130, 0x316


@pytest.fixture(scope="module")
def long_drive():
    return small_car(2, 100)


def checks_of(seen):
    noticed = [check for checks, _ in seen.notices for check in checks]
    return {*noticed, *(check for incident in seen.incidents for check in incident.checks)}


def with_gaps(records, keys, every=1.5, seconds=0.2, start=5):
    return records.filter(~(ID.is_in(keys) & (start < TIME) & (TIME % every < seconds)))


def test_every_excuse_is_listed_bounded_and_imitated_here():
    listed, tests = sum(excuse.condition for excuse in EXCUSES), Path(__file__).read_text()
    assert [check.name for check in CHECKS if check.excused_by & ~listed] == []
    for excuse in EXCUSES:
        assert BY_NAME[excuse.bounded_by].strength != "backing"
        assert f"def test_{excuse.name}_" in tests


@pytest.mark.parametrize(
    ("key", "payload"),
    [
        ("00EC0000", lambda number: "1100FFFFFF000000"),
        ("00EB0000", lambda number: f"{number % 256:02X}{'00' * 7}"),
        ("701", lambda number: f"2{number % 16:X}{'00' * 7}"),
        ("7E8", lambda number: "3000000000000000"),
    ],
)
def test_a_flood_of_transport_frames_is_a_flood(small_profile, small_drive, key, payload):
    flood = sent([payload(number) for number in range(20_000)], key, gap=0.0005)
    assert watch(small_profile, added(small_drive, flood)).only("protocol_flood").opened < 10.6


def test_transport_frames_that_go_on_for_long_are_a_notice(small_profile, small_drive):
    seen = watch(small_profile, added(small_drive, sent(["300000"] * 3000, "7E0", gap=0.008)))
    assert not seen.incidents and seen.notices == [(["busy_protocol"], ["0x7E0"])]
    flood = sent(["300000"] * 9000, "7E0", gap=0.001)
    watch(small_profile, added(small_drive, flood)).only("protocol_flood")


@pytest.mark.parametrize("fill", [0, 2**64 - 1])
@pytest.mark.parametrize("key", [CRC_ID, 0x0A0, 0x350])
def test_blank_frame_ends_after_seconds(profile, drive, key, fill):
    blank = pl.lit(fill, pl.UInt64)
    assert not watch(profile, changed(drive, key, blank, 5, 5.4)).incidents
    incident = watch(profile, changed(drive, key, blank, 5, 20)).only("blank_frames")
    assert incident.subjects[0] == f"0x{key:03X}" and incident.opened < 7.6


def test_parked_counter_is_a_notice_and_covers_no_checksum(
    small_profile, small_drive, profile, drive
):
    seen = watch(small_profile, changed(small_drive, 0x100, DATA // 16 * 16))
    assert not seen.incidents and seen.notices == [(["parked_counter"], ["0x100"])]
    parked = changed(drive, CRC_ID, DATA & pl.lit(2**64 - 1 - 0xF00, pl.UInt64))
    assert watch(profile, parked).only("checksum", "0x130").opened < 8.3


def test_waking_of_one_id_covers_no_other(profile, drive):
    flickering = with_gaps(drive, [RPM_ID])
    broken = changed(flickering, CRC_ID, DATA ^ pl.lit(1, pl.UInt64), 8, 14)
    assert watch(profile, broken).only("checksum", "0x130").opened < 8.3
    ids = [f"{key:X}" for key in np.random.default_rng(0).integers(0x600, 0x690, 300)]
    fuzzed = added(flickering, sent(["DEADBEEF00112233"] * 300, ids, gap=1 / 30, start=8))
    assert watch(profile, fuzzed).only("many_ids").opened < 9


def test_waking_again_and_again_is_a_notice_and_excuses_no_more(profile, drive):
    flickering = with_gaps(drive, [CRC_ID], every=1.2)
    assert watch(profile, flickering).notices == [(["dropout"], ["0x130"])]
    broken = changed(flickering, CRC_ID, DATA ^ pl.lit(1, pl.UInt64), 8, 14)
    assert watch(profile, broken).only("checksum", "0x130").opened < 8.3


def test_power_change_again_and_again_is_a_notice_and_excuses_no_more(small_profile, small_drive):
    flickering = with_gaps(small_drive, [0x130, 0x140, 0x300], every=1.6)
    assert "power_cycling" in checks_of(watch(small_profile, flickering))
    stuck = changed(flickering, 0x120, pl.lit(0x7ABC << 48, pl.UInt64), 25, 35)
    watch(small_profile, stuck).only("frozen", "0x120")


def test_power_change_covers_no_counter_and_no_flood(small_profile, small_drive):
    stopping = without(small_drive, [0x130, 0x140, 0x300], 10, 10.5)
    stuck = changed(stopping, 0x100, DATA // 16 * 16 + 5, 10.2, 11.5)
    watch(small_profile, stuck).only("counter", "0x100")
    flood = sent(["00" * 8] * 1000, "001", gap=0.001, start=10.2)
    assert watch(small_profile, added(stopping, flood)).only("unknown_id").opened < 10.5


def test_one_of_many_is_one_incident_of_the_bus(small_profile, small_drive):
    recorded = small_drive.filter(TIME < 3).with_columns(TIME + 20.003)
    assert watch(small_profile, added(small_drive, recorded)).only("many_conflicts").opened < 20.3


def test_key_off_is_a_notice(small_profile, small_drive):
    seen = watch(small_profile, without(small_drive, [0x100, 0x110, 0x120, 0x130], 10, 30))
    assert not seen.incidents and checks_of(seen) == {"power_down"}


def test_key_off_does_not_cover_a_unit_that_stays_away(small_profile, small_drive):
    parked = without(small_drive, [0x100, 0x110, 0x130, 0x140], 5, 12)
    watch(small_profile, without(parked, [0x120], 5, 40)).only("silence", "0x120")


def test_usual_stop_again_and_again_is_a_notice(small_training, long_drive):
    profile = learn(without(small_training, [0x120], 40, 46))
    assert watch(profile, without(long_drive, [0x120], 10, 16)).is_quiet
    stopping = with_gaps(long_drive, [0x120], every=10, seconds=6)
    assert "repeated_stops" in checks_of(watch(profile, stopping))


def test_usual_stop_that_goes_on_is_a_notice(small_training, small_drive):
    profile = learn(without(small_training, [0x120, 0x200], 40, 44))
    seen = watch(profile, without(small_drive, [0x120, 0x200], 10, 40))
    assert not seen.incidents and checks_of(seen) == {"long_stop"}
    assert checks_of(watch(profile, without(small_drive, [0x120, 0x200], 0, 40))) == {"absent"}


def test_usual_stop_covers_no_id_whose_companion_goes_on(small_training, small_drive):
    profile = learn(without(without(small_training, [0x120], 40, 46), [0x200], 40.3, 46))
    watch(profile, without(small_drive, [0x120], 10, 15)).only("silence", "0x120")


def test_a_third_of_the_frames_missing_is_a_notice(small_profile, small_drive):
    is_dropped = (ID == 0x110) & (TIME > 10) & ((ID == 0x110).cum_sum() % 3 == 0)
    seen = watch(small_profile, small_drive.filter(~is_dropped))
    assert not seen.incidents and seen.notices == [(["thinned"], ["0x110"])]


def test_knocking_out_the_next_frame_hides_no_injection(small_profile, small_drive):
    place = (ID == 0x110).cum_sum() % 10
    is_victim = (ID == 0x110) & (TIME > 10)
    times = small_drive.filter(is_victim & (place == 0))["time"] + 0.0005
    forged = frames(times, "110", "00007F0000000000")
    attacked = added(small_drive.filter(~(is_victim & (place == 1))), forged)
    assert watch(small_profile, attacked).only("conflict", "0x110").opened < 11


def test_a_checksum_that_fails_now_and_then_adds_up(profile, drive):
    every_third = DATA ^ ((ID == CRC_ID).cum_sum() % 3 == 0).cast(pl.UInt64)
    watch(profile, changed(drive, CRC_ID, every_third)).only("checksum", "0x130")


def test_a_command_that_goes_on_for_far_longer_than_ever_is_a_notice(small_training, small_drive):
    def command(seconds):
        return frames(np.arange(10, 10 + seconds, 0.01), "050", "01")

    profile = learn(joined(small_training, command(1.2)))
    assert watch(profile, added(small_drive, command(3))).is_quiet
    assert watch(profile, added(small_drive, command(15))).notices == [(["long_burst"], ["0x050"])]


@pytest.mark.parametrize("kept", [2, 4, 10, 50, 91])
def test_a_starved_sender_is_one_incident(small_profile, small_drive, kept):
    is_dropped = (ID == 0x110) & TIME.is_between(10, 30) & ((ID == 0x110).cum_sum() % kept > 0)
    incident = watch(small_profile, small_drive.filter(~is_dropped)).only("starved", "0x110")
    assert incident.label == "suspension" and incident.opened < (15 if kept == 2 else 14)


def test_lossy_logger_is_a_notice(small_profile, small_drive):
    is_kept = (TIME < 10) | (pl.int_range(pl.len()).over("id") % 4 == 0)
    seen = watch(small_profile, small_drive.filter(is_kept))
    assert not seen.incidents and "lost_frames" in checks_of(seen)


def test_periodic_ids_that_never_come_are_a_notice(small_profile, small_drive):
    seen = watch(small_profile, without(small_drive, [0x120, 0x200], 0, 40))
    assert not seen.incidents and seen.notices == [(["absent"], ["0x120", "0x200"])]


def test_a_bus_that_keeps_pausing_is_a_notice_and_hides_no_forgery(small_profile, small_drive):
    stuttering = small_drive.filter((TIME < 5) | (TIME % 1 > 0.3))
    assert "bus_gaps" in checks_of(watch(small_profile, stuttering))
    stuck = changed(stuttering, 0x100, DATA // 16 * 16 + 5)
    watch(small_profile, stuck).only("counter", "0x100")


def batched(records, seconds):
    return records.with_columns(time=(TIME / seconds).ceil() * seconds)


@pytest.mark.parametrize("seconds", [0.016, 0.05, 0.1])
def test_coarse_times_are_named_and_flag_nothing(profile, drive, seconds):
    seen = watch(profile, batched(drive, seconds))
    assert not seen.incidents and not seen.flagged.any()
    assert checks_of(seen) == {"coarse_times"}
    assert f"batches of {seconds * 1000:.0f}" in seen.summary.notices[0]["reason"]


def test_coarse_times_hide_no_injection(profile, drive):
    copies = drive.filter(ID == RPM_ID, TIME.is_between(10, 13)).with_columns(TIME + 0.004)
    watch(profile, batched(added(drive, copies), 0.05)).only("extra_frames", "0x316")


@pytest.mark.parametrize("pace", [0.98, 1.02])
def test_a_clock_that_is_two_percent_off_is_quiet(small_profile, long_drive, pace):
    assert watch(small_profile, long_drive.with_columns(TIME * pace)).is_quiet


@pytest.fixture(scope="module")
def dbc(tmp_path_factory):
    path = tmp_path_factory.mktemp("database") / "car.dbc"
    path.write_text(
        'VERSION ""\nBU_: ECU\nBO_ 512 Cabin: 8 ECU\n'
        ' SG_ Warmth : 0|8@1+ (1,0) [0|60] "" ECU\nBO_ 1110 Trailer: 8 ECU\n'
    )
    return path


def test_unavailable_for_long_is_a_notice(small_training, small_drive, dbc):
    profile, lost = learn(small_training, dbc=dbc), DATA | pl.lit(0xFF << 56, pl.UInt64)
    assert watch(profile, changed(small_drive, 0x200, lost, 10, 12)).is_quiet
    assert "unavailable" in checks_of(watch(profile, changed(small_drive, 0x200, lost, 10, 30)))


def test_declared_id_has_a_rate(small_training, small_drive, dbc):
    profile = learn(small_training, dbc=dbc)
    assert watch(profile, added(small_drive, sent(["00" * 8] * 30, "456", gap=1))).is_quiet
    often = sent(["00" * 8] * 90, "456", gap=0.3)
    watch(profile, added(small_drive, often)).only("recurring_id", "0x456")


def test_allowed_id_may_not_flood(small_training, small_drive):
    profile = learn(small_training, rules={"allow_ids": ["0x456"]})
    assert watch(profile, added(small_drive, sent(["00" * 8] * 2000, "456", gap=0.01))).is_quiet
    flood = sent(["00" * 8] * 5000, "456", gap=0.001)
    assert watch(profile, added(small_drive, flood)).only("unknown_id").label == "flooding"


def test_standstill_of_many_signals_is_a_notice_after_a_minute(small_profile, long_drive):
    records = long_drive
    for key, moving in (0x100, 0xFF), (0x110, 0), (0x120, 0):
        held = records.filter(key == ID, TIME > 10)["data"][0] & ~moving
        records = changed(records, key, pl.lit(held, pl.UInt64) | DATA & moving, 10, 100)
    assert "many_frozen" in checks_of(watch(small_profile, records))


@pytest.mark.parametrize(
    ("key", "rate", "label"),
    [("123", 20, "spoofing"), ("123", 1000, "flooding"), ("110", 1000, "flooding")],
)
def test_a_class_fits_the_rate(small_profile, small_drive, key, rate, label):
    extra = frames(np.arange(10, 15, 1 / rate), key, "0000FFFF00000000")
    incidents = watch(small_profile, added(small_drive, extra)).incidents
    assert [incident.label for incident in incidents] == [label]


def test_shared_step_leaves_a_notice():
    """The fan steps as it did in training, and the forgery hides behind that."""
    profile, fan = learn(car(0, 150)), offset(500, 21, 40)
    seen = watch(profile, car(5, fan=fan, pedal=offset(300, 21, 40)))
    assert not seen.incidents and "shared_jump" in checks_of(seen)
    watch(profile, car(5, fan=fan, pedal=offset(300, 23, 40))).only("far_jump")


def test_brisk_drive_leaves_a_notice():
    """Another signal is swung faster than ever, to pass for a new manoeuvre."""
    ramp = during(lambda times, true: true + 2000 * (times - 20), end=40)
    swinging = during(lambda times, true: true + 900 * np.sin(3 * (times - 19)), 19, 40)
    drive = car(5, speed=ramp, pedal=lambda times, true: swinging(times, true).clip(0))
    seen = watch(learn(car(0, 150)), drive, mute=["*:disagreement"])
    assert not seen.incidents and "shared_drift" in checks_of(seen)
