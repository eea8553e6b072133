"""Identity, timing, integrity and signals, with a model that flags nothing."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from roadsentry.components import pack, unpack
from roadsentry.domains.can import simulation
from roadsentry.domains.can.profiles.checks.table import BY_NAME
from roadsentry.domains.can.profiles.tables import BUS_WIDE
from tests.domains.can.bench import (
    DATA,
    ID,
    TIME,
    added,
    attack,
    changed,
    forged,
    frames,
    joined,
    learn,
    small_car,
    watch,
    without,
)

PAYLOAD = "DEADBEEF00112233"


def test_every_check_has_a_test_and_is_in_the_manual():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    manual = (Path(__file__).parents[3] / "docs" / "can-checks.md").read_text()
    assert [name for name in BY_NAME if f'"{name}"' not in tests or f"`{name}`" not in manual] == []


def test_another_drive_is_quiet(small_profile, small_drive, profile, drive):
    assert watch(small_profile, small_drive).is_quiet and watch(profile, drive).is_quiet


@pytest.mark.parametrize("step", [-3600, -0.5, 0.3])
def test_key_cycles_diagnostics_and_clock_steps_raise_no_incident(profile, step):
    rng = np.random.default_rng(3)
    records = pl.concat(simulation.drive(30, rng, start, key_cycle=True) for start in (0, 100))
    seen = watch(profile, records.with_columns(TIME + (TIME > 10) * step))
    assert not seen.incidents and not seen.flagged.any()


def test_a_sustained_unknown_id_is_an_incident_whatever_the_model_says(small_profile, small_drive):
    records = added(small_drive, frames(np.arange(10, 15, 0.01), "123", PAYLOAD))
    seen = watch(small_profile, records)
    incident = seen.only("unknown_id", "0x123")
    assert incident.opened < 10.3 and (incident.start, incident.end) == pytest.approx((10, 14.99))
    assert incident.reason.startswith("0x123 was never seen in training and arrives every 10.0 ms")
    assert seen.flagged[attack(records)].mean() > 0.95 and not seen.flagged[~attack(records)].any()
    assert not seen.notices


def test_short_bursts_of_an_unknown_id_add_up_to_one_incident(small_profile, small_drive):
    times = (np.arange(3, 39, 3)[:, None] + np.arange(6) * 0.01).ravel()
    watch(small_profile, added(small_drive, frames(times, "123", PAYLOAD))).only("recurring_id")


def test_a_rare_id_is_one_notice_however_often_it_comes(small_profile, small_drive):
    seen = watch(small_profile, added(small_drive, frames(np.arange(5, 30, 2.5), "123", PAYLOAD)))
    assert not seen.incidents and seen.notices == [(["rare_id"], ["0x123"])]
    assert seen.summary.notices[0]["times"] == 10


def test_ids_that_come_together_are_one_notice(small_profile, small_drive):
    faults = frames([9, 9.1, 9.3], ["601", "602", "603"], PAYLOAD)
    assert watch(small_profile, added(small_drive, faults)).notices == [
        (["rare_id"], ["0x601", "0x602", "0x603"])
    ]


def test_many_new_ids_are_fuzzing(small_profile, small_drive):
    fuzz = frames(np.arange(200) * 0.02 + 10, [f"{0x400 + i:X}" for i in range(200)], PAYLOAD)
    assert watch(small_profile, added(small_drive, fuzz)).only("many_ids").label == "id-fuzzing"


def test_limits_rise_to_what_held_out_time_shows(small_training, small_drive):
    """A burst of an id that only one quarter of training has is what a new drive brings."""
    burst = frames(np.arange(25) * 0.01 + 30, "555", PAYLOAD)
    profile = learn(joined(small_training, burst))
    assert profile.buses[0].limits["unknown_id"][BUS_WIDE] > 2 * BY_NAME["unknown_id"].limit
    assert not watch(profile, added(small_drive, burst.with_columns(id=0x556))).incidents
    flood = frames(np.arange(100) * 0.01 + 30, "556", PAYLOAD)
    watch(profile, added(small_drive, flood)).only("unknown_id")


def test_a_detector_keeps_its_own_limits(small_profile, small_drive):
    numbers = small_profile.numbers
    lax = replace(small_profile, numbers=numbers | {"unknown_id": {"limit": 16_000}})
    assert not watch(
        lax, added(small_drive, frames(np.arange(10, 12, 0.01), "123", PAYLOAD))
    ).incidents


@pytest.mark.parametrize(("key", "within"), [(0x100, 0.3), (0x200, 1)])
def test_extra_frames_are_an_incident_even_if_they_agree(small_profile, small_drive, key, within):
    copies = small_drive.filter(key == ID, TIME.is_between(10, 13)).with_columns(TIME + 0.004)
    incident = watch(small_profile, added(small_drive, copies)).only("extra_frames", f"0x{key:X}")
    assert incident.opened < 10 + within


def test_slow_injection_adds_up_to_one_incident(small_profile, small_drive):
    slow = frames(np.arange(3, 39, 2.5) + 0.0012, "110", "0000FFFF00000000")
    incident = watch(small_profile, added(small_drive, slow)).only("conflict", "0x110")
    assert incident.reason.endswith("contradict them in bytes 2, 3")


def test_a_bundle_holds_every_number_by_name_and_outlives_a_new_check(small_profile, small_drive):
    arrays = {}
    packed = pack(small_profile, arrays)
    assert small_profile.numbers.keys() == {*BY_NAME, "excuses"}
    assert '"unknown_id": {"fields": {"limit": 16' in json.dumps(packed)
    older = {
        name: numbers for name, numbers in small_profile.numbers.items() if name != "unknown_id"
    }
    flood = added(small_drive, frames(np.arange(10, 12, 0.01), "123", PAYLOAD))
    watch(replace(unpack(packed, arrays), numbers=older, tolerances={}), flood).only("unknown_id")
    with pytest.raises(ValueError, match="knows no telepathy"):
        replace(small_profile, numbers={"telepathy": {"limit": 1}})


@pytest.mark.parametrize("seed", range(3))
def test_a_loggers_batches_stalls_and_losses_are_no_extra_frames(small_profile, seed):
    rng, records = np.random.default_rng(seed), small_car(seed + 2, 40)
    flushes = np.cumsum(rng.choice([0.01, 0.05, 0.4], 3000, p=[0.7, 0.28, 0.02]))
    stamped = records.with_columns(time=flushes[flushes.searchsorted(records["time"])])
    assert not watch(small_profile, stamped.filter(rng.random(len(records)) > 0.05)).incidents


def test_changes_that_a_sender_announces_are_no_extra_frames(small_profile, small_drive):
    """An indicator blinks, which training never saw. A forger's frames are contradicted instead."""
    toggles = np.arange(10, 30, 0.37)
    lamp = [f"{'01' if i % 2 == 0 else '00'}{'00' * 7}" for i in range(len(toggles))]
    events = frames(toggles, "210", lamp)
    state = pl.when((TIME - 10) // 0.37 % 2 == 0).then(pl.lit(1 << 56, pl.UInt64)).otherwise(0)
    assert watch(small_profile, joined(changed(small_drive, 0x210, state, 10, 30), events)).is_quiet
    forgeries = frames(toggles, "210", lamp[0])
    assert watch(small_profile, added(small_drive, forgeries)).incidents[0].subjects == ["0x210"]


def test_a_unit_that_stops_is_one_incident(small_profile, small_drive):
    incident = watch(small_profile, without(small_drive, [0x120, 0x200], 10, 25)).only("silence")
    assert incident.subjects == ["0x120", "0x200"] and incident.label == "suspension"
    assert (incident.start, incident.opened, incident.end) == pytest.approx((10, 15, 25), abs=0.2)


def test_a_stop_that_training_showed_is_usual(small_training, small_drive):
    profile = learn(without(small_training, [0x120, 0x200], 40, 46))
    seen = watch(profile, without(small_drive, [0x120, 0x200], 10, 21))
    assert (
        seen.is_quiet
        and "bus: Times that an id fell silent as it did in training: 2" in seen.summary.notes
    )
    watch(profile, without(small_drive, [0x110], 10, 25)).only("silence", "0x110")


def test_a_few_missed_frames_of_a_slow_id_are_a_notice(small_profile, small_drive):
    seen = watch(small_profile, without(small_drive, [0x210], 10, 18))
    assert not seen.incidents and seen.notices == [(["pause"], ["0x210"])]


def test_with_many_ids_quiet_that_is_said_and_attacks_are_still_found(small_profile, small_drive):
    parked = without(small_drive, [0x130, 0x140, 0x200, 0x300], 5, 40)
    seen = watch(small_profile, parked)
    assert not seen.incidents and [checks for checks, _ in seen.notices] == [["power_down"]]
    flood = frames(np.arange(20, 22, 0.01), "123", "0000000000000000")
    assert watch(small_profile, added(parked, flood)).only("unknown_id").opened < 20.3
    watch(small_profile, forged(parked, 0x100, 0x7F << 56, 20, 25)).only("far_jump", "0x100")


def test_it_is_said_when_only_slow_ids_are_left(small_profile, small_drive):
    seen = watch(small_profile, small_drive.filter((TIME < 10) | ID.is_in([0x200, 0x210])))
    assert [checks for checks, _ in seen.notices] == [["power_down"]]


def test_a_dead_bus_is_a_notice_and_unwatched_time(small_profile, small_drive):
    seen = watch(small_profile, small_drive.filter(~TIME.is_between(10, 20)))
    assert not seen.incidents and seen.notices == [(["bus_silent"], [])]
    assert seen.summary.unwatched[0]["share"] == pytest.approx(0.25, abs=0.01)
    assert "25.0% of the time" in seen.summary.warnings[0]


@pytest.mark.parametrize(
    ("times", "phrase"),
    [
        (TIME * 1000, "of the time, in which the bus was silent or the logger missed it"),
        (-TIME * 10, "whose times are missing or step back"),
    ],
)
def test_times_that_make_no_sense_are_a_warning(small_profile, small_drive, times, phrase):
    summary = watch(small_profile, small_drive.with_columns(time=times)).summary
    assert any(phrase in warning for warning in summary.warnings)


def test_a_stuck_counter_and_a_wrong_checksum_are_incidents(
    small_profile, small_drive, profile, drive
):
    stuck = changed(small_drive, 0x100, DATA // 16 * 16 + 5)
    assert watch(small_profile, stuck).only("counter", "0x100").opened < 8.2
    watch(profile, changed(drive, 0x260, DATA ^ pl.lit(1, pl.UInt64))).only("checksum", "0x260")


def test_a_new_length_is_a_notice(small_profile, small_drive):
    length = pl.when((ID == 0x200) & (TIME > 10)).then(6).otherwise("length").cast(pl.UInt8)
    assert watch(small_profile, small_drive.with_columns(length=length)).notices == [
        (["length"], ["0x200"])
    ]


def test_a_jump_that_a_partner_contradicts_is_flagged_until_it_ends(small_profile, small_drive):
    records = forged(small_drive, 0x100, 0x7F << 56)
    seen = watch(small_profile, records)
    incident = seen.only("disagreement", "0x100")
    assert incident.reason.startswith("0x100 jumped in bytes 0, 1, further than it ever did")
    assert incident.label == "masquerade" and incident.opened < 8.6
    assert seen.flagged[attack(records)].mean() > 0.9 and not seen.flagged[~attack(records)].any()


def test_a_ramp_is_blamed_on_the_partner_that_moved(small_profile, small_drive):
    low = small_drive.filter(ID == 0x100, TIME.is_between(5, 30)).sort("data")["time"][0]
    ramp = ((TIME - low).clip(0, 1) * 1500).cast(pl.UInt64) * 2**48
    seen = watch(small_profile, changed(small_drive, 0x100, DATA + ramp, low, low + 3))
    assert seen.only("disagreement").subjects == ["0x100"]


def test_one_weak_sign_is_a_notice_and_a_second_makes_an_incident(small_profile, small_drive):
    """Without its limits, as in an older bundle, no jump stands alone."""
    signals = small_profile.buses[0].signals.copy()
    signals["far_step"] = signals["far_drift"] = 0
    profile = replace(small_profile, buses=[replace(small_profile.buses[0], signals=signals)])
    jumped = watch(profile, forged(small_drive, 0x120, 0x6E << 56))
    assert not jumped.incidents and jumped.notices == [(["jump"], ["0x120"])]
    stuck = changed(small_drive, 0x120, pl.lit(0x7ABC << 48, pl.UInt64))
    assert watch(profile, stuck).only("frozen").checks == ["jump", "frozen"]


def test_a_noisy_sensor_that_stands_still_is_an_incident(small_profile, small_drive):
    held = small_drive.filter(ID == 0x120, TIME > 9.4)["data"][0]
    watch(small_profile, changed(small_drive, 0x120, pl.lit(held), 9.4, 15)).only("frozen", "0x120")


def test_a_new_value_needs_a_second_sign(small_profile, small_drive):
    records = forged(small_drive, 0x200, 0xFF << 16)
    assert watch(small_profile, records).is_quiet
    delays = np.random.default_rng(0).choice([0, 0.015, 0.03], len(records)) * attack(records)
    seen = watch(small_profile, joined(records.with_columns(TIME + delays)))
    assert seen.only("irregular", "0x200").checks == ["irregular", "new_value"]


def test_a_flag_that_switches_alone_is_a_notice(small_profile, small_drive):
    seen = watch(small_profile, forged(small_drive, 0x130, 1 << 56, 5, 10))
    assert not seen.incidents and seen.notices == [(["flag"], ["0x130"])]
    assert seen.summary.notices[0]["reason"] == "0x130 switched byte 0 without byte 3 of 0x140"


def with_tail(records, make):
    during = records.select((ID == 0x300) & TIME.is_between(8, 14)).to_series()
    return records.with_columns(
        tail=pl.Series([make(t) if d else t for t, d in zip(records["tail"], during, strict=True)])
    )


def test_all_64_bytes_of_can_fd_are_watched(small_profile, small_drive):
    stuck = with_tail(small_drive, lambda tail: tail[:12] + b"\x7a\xbc" + tail[14:])
    assert "jumped in bytes 20, 21" in watch(small_profile, stuck).only("frozen", "0x300").reason
    rng = np.random.default_rng(0)
    scrambled = with_tail(small_drive, lambda tail: tail[:40] + rng.bytes(16))
    watch(small_profile, scrambled).only("erratic", "0x300")
    filled = with_tail(small_drive, lambda tail: tail[:52] + b"\xff" * 4)
    (notice,) = watch(small_profile, filled).summary.notices
    assert notice["checks"] == ["new_value"] and "bytes 60, 61, 62, 63" in notice["reason"]
