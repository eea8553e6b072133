"""Several buses, under any names and on any clocks."""

import numpy as np
import polars as pl
import pytest

from roadsentry.domains import get_domain
from roadsentry.domains.can.injector.injection import inject
from roadsentry.domains.can.options import CanOptions
from tests.domains.can.bench import ID, TIME, TWO_BUSES, added, data_set, frames, watch, without

BUS = pl.col("bus")


def renamed(records, **names):
    return records.with_columns(BUS.cast(pl.String).replace(names).cast(pl.Categorical))


@pytest.fixture(scope="module")
def two_buses(drive):
    return drive.with_columns(bus=TWO_BUSES)


def test_swapped_and_renamed_buses_are_matched_by_their_ids(two_bus_profile, two_buses):
    records = renamed(two_buses, can0="can1", can1="vcan7")
    assert watch(two_bus_profile, records).is_quiet
    watch(two_bus_profile, without(records, [0x316], 5, 12)).only("silence", "0x316")


def test_an_early_flood_does_not_blind_a_renamed_bus(two_bus_profile, two_buses):
    flood = frames(np.arange(0, 3, 0.0002) - 0.3, "000", "00" * 8, "can1")
    records = renamed(without(added(two_buses, flood), [0x316], 10, 17), can0="a", can1="b")
    first, second = watch(two_bus_profile, records).incidents
    assert (first.subjects, second.subjects) == (["0x000"], ["0x316"]) and first.opened < 1


def test_a_known_id_on_a_new_bus_name_is_an_incident(profile, drive):
    stray = drive.filter(ID == 0x316, TIME > 10).with_columns(bus=pl.lit("can7"))
    incident = watch(profile, added(drive, stray)).only("wrong_bus", "0x316")
    assert incident.reason == "0x316 belongs on another bus, and arrives on can7"


def test_a_second_adapter_on_the_same_bus_is_no_attack(profile, drive):
    mirror = drive.filter(TIME > 10).with_columns(bus=pl.lit("can7"))
    assert watch(profile, added(drive, mirror)).is_quiet


def test_a_bus_that_training_lacked_is_a_warning_and_still_checked_for_diagnostics(profile, drive):
    records = added(drive, drive.with_columns(ID + 1, TIME - 0.0001, bus=pl.lit("body")))
    seen = watch(profile, records)
    assert seen.is_quiet and not seen.flagged.any()
    assert seen.summary.warnings == [
        "bus: not watched: 50.0% of the frames, on body, which is no bus of training"
    ]
    watch(profile, added(records, frames([9], "7E0", "021101", "body"))).only("service")


@pytest.mark.parametrize("chunk", [3, 100_000])
def test_each_bus_has_its_own_clock(two_bus_profile, two_buses, chunk):
    flood = frames(np.arange(5, 6, 0.01), "123", "00" * 8, "can0")
    records = without(added(two_buses, flood), [0x316], 2, 8).filter(TIME < 9)
    seen = watch(two_bus_profile, records.with_columns(TIME + 60 * (BUS == "can1")), chunk=chunk)
    assert sorted((incident.subjects, round(incident.opened)) for incident in seen.incidents) == [
        (["0x123"], 5),
        (["0x316"], 67),
    ]
    assert not seen.summary.warnings


def test_training_joins_buses_by_their_ids_and_puts_them_on_one_clock(two_buses):
    other = renamed(two_buses.with_columns(TIME + 60 * (BUS == "can1")), can0="can1", can1="x")
    recordings = data_set(two_buses, other).partition_by("recording")
    records, notes = get_domain("can").splitter.combine(recordings, CanOptions())
    first, second = records.partition_by("recording")
    assert second["bus"].to_list() == first["bus"].to_list() and "'x' is 'can1'" in notes[0]
    assert second["time"].diff().abs().max() < 0.1


def test_another_vehicle_is_one_incident_and_a_warning_and_an_attack_is_not(profile, drive):
    seen = watch(profile, drive.with_columns(ID + 1))
    assert [incident.label for incident in seen.incidents] == ["unknown"]
    assert "another vehicle" in seen.summary.warnings[0]
    requests = drive.with_columns(id=0x7DF, data=0x02010C << 40, time=TIME * 10).cast(drive.schema)
    assert "OBD port" in watch(profile, requests).summary.warnings[0]
    for kind in "flooding", "id-fuzzing", "payload-fuzzing":
        seen = watch(profile, inject(drive, [kind], np.random.default_rng(0)))
        assert seen.incidents and not seen.summary.warnings
