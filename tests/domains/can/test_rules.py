"""DBC files, and the rules and mutes that a user states."""

import cantools
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from roadsentry.domains import get_domain
from roadsentry.domains.can.options import CanOptions
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.signals import values_of
from roadsentry.errors import DataError, SettingsError
from roadsentry.settings import Params, check, read_document
from roadsentry.storage.layout import TEMPLATE
from tests.domains.can.bench import (
    DATA,
    ID,
    TIME,
    added,
    changed,
    data_set,
    forged,
    frames,
    joined,
    learn,
    watch,
    without,
)

DBC = """VERSION ""
BU_: ECU
BO_ 256 Request: 8 ECU
 SG_ Torque : 7|16@0+ (0.1,0) [0|500] "Nm" ECU
BO_ 304 Shifter: 8 ECU
 SG_ Reverse : 0|1@1+ (1,0) [0|0] "" ECU
BO_ 512 Coolant: 8 ECU
 SG_ Temperature : 40|8@1+ (1,-40) [0|130] "C" ECU
BO_ 1024 Cells: 8 ECU
 SG_ Cell M : 0|8@1+ (1,0) [0|0] "" ECU
 SG_ First m0 : 8|16@1+ (1,0) [0|0] "" ECU
 SG_ Second m1 : 8|16@1+ (1,0) [0|0] "" ECU
BO_ 1537 Fault: 8 ECU
BA_DEF_ BO_ "GenMsgCycleTime" INT 0 10000;
BA_ "GenMsgCycleTime" BO_ 256 10;
BA_ "GenMsgCycleTime" BO_ 304 200;
"""
SLOW = frames(np.arange(5, 30, 2.5), "123", "DEAD")


@pytest.fixture(scope="module")
def dbc(tmp_path_factory):
    path = tmp_path_factory.mktemp("dbc") / "car.dbc"
    path.write_text(DBC)
    return path


def plan_with(entry, domain="can"):
    document = read_document(TEMPLATE / "params.yaml")
    document["datasets"] = {"car": {"data": {"domain": domain}, **YAML().load(entry)}}
    return check(Params, document).plan("car")


@pytest.fixture
def ruled(small_training, dbc):
    return lambda rules: learn(
        small_training, dbc=dbc, rules=plan_with(f"rules: {rules}").options.rules
    )


@given(st.integers(0, 470), st.integers(1, 32), st.booleans(), st.binary(min_size=64, max_size=64))
def test_signals_are_read_as_cantools_reads_them(tmp_path_factory, start, length, big, payload):
    path = tmp_path_factory.getbasetemp() / "one.dbc"
    path.write_text(
        'VERSION ""\nBU_: E\nBO_ 1 M: 64 E\n'
        f' SG_ S : {start}|{length}@{int(not big)}+ (1,0) [0|0] "" E\n'
    )
    words = np.frombuffer(payload, ">u8").astype(np.uint64)[None]
    expected = cantools.database.load_file(path).decode_message(1, payload)["S"]
    assert values_of(Database.load(path).signals[0], words)[1].tolist() == [expected]


def test_a_dbc_file_gives_names_ranges_and_rare_messages(ruled, small_drive):
    profile = ruled("{}")
    reason = watch(profile, forged(small_drive, 0x100, 0x7F << 56)).incidents[0].reason
    assert reason.startswith("0x100 (Request) jumped in Torque,")
    hot = watch(profile, changed(small_drive, 0x200, DATA + (0x40 << 16)))
    assert not hot.incidents and hot.notices == [(["dbc_range"], ["0x200"])]
    assert watch(profile, added(small_drive, frames([9], "601", "01"))).is_quiet
    watch(profile, added(small_drive, frames(np.arange(9, 10, 0.01), "601", "01"))).only(
        "unknown_id"
    )


def test_multiplexed_signals_are_followed_apart(small_training, small_drive, dbc):
    def cells(seconds, stuck_from=np.inf):
        rng = np.random.default_rng(0)
        times = np.arange(0, seconds, 0.02)
        values = [
            3000 + 20_000 * (i % 2) + int(90 * np.sin(t) + rng.normal(0, 4))
            for i, t in enumerate(times)
        ]
        values = np.where((times > stuck_from) & (np.arange(len(times)) % 2 == 1), 3000, values)
        return frames(
            times, "400", [f"0{i % 2}{v & 255:02X}{v >> 8:02X}" for i, v in enumerate(values)]
        )

    profile = learn(joined(small_training, cells(100)), dbc=dbc)
    assert watch(profile, joined(small_drive, cells(40))).is_quiet
    assert "Second" in watch(profile, joined(small_drive, cells(40, 30))).only("far_jump").reason


def test_a_dbc_file_that_does_not_fit_is_said(small_drive, drive, dbc, tmp_path):
    def notes(records, path=dbc):
        return get_domain("can").splitter.combine([data_set(records)], CanOptions(dbc=path))[1]

    fitting = "".join(notes(small_drive.filter(ID.is_in([0x100, 0x130, 0x200]))))
    assert "has another cycle time for 1 of the 3 ids in the traffic: 0x130" in fitting
    assert "does not fit" not in fitting
    assert "does not fit this traffic" in notes(drive)[-1]
    (tmp_path / "other.dbc").write_text("not a database")
    with pytest.raises(DataError, match="cannot be read as a DBC file"):
        notes(drive, tmp_path / "other.dbc")


@pytest.mark.parametrize(
    ("rules", "fired"),
    [("{forbid_ids: [0x123]}", "forbidden_id"), ("{incidents: [rare_id]}", "rare_id")],
)
def test_a_rule_makes_one_incident_of_a_slow_id(ruled, small_drive, rules, fired):
    assert watch(ruled(rules), added(small_drive, SLOW)).only(fired, "0x123").opened == 5


def test_an_allowed_id_is_quiet_until_it_floods(ruled, small_drive):
    profile = ruled("{allow_ids: [0x123]}")
    assert watch(profile, added(small_drive, frames(np.arange(5, 30, 0.02), "123", "00"))).is_quiet
    watch(profile, added(small_drive, frames(np.arange(5, 6, 0.001), "123", "00"))).only(
        "unknown_id"
    )


@pytest.mark.parametrize("signal", ["signal: reverse", "id: 0x130, start: 0, length: 1"])
def test_a_signals_range_can_depend_on_another(ruled, small_drive, signal):
    rule = f"{{{signal}, range: [0, 0], when: {{signal: Temperature, range: [100, 130]}}}}"
    profile = ruled(f"{{signals: [{rule}]}}")
    assert watch(profile, small_drive).is_quiet
    warm = changed(small_drive, 0x200, DATA + (5 << 16), 10, 30)
    incident = watch(profile, warm).only("signal_rule", "0x130")
    assert "Reverse outside the range" in incident.reason and 15 < incident.opened < 15.1


def test_services_can_be_allowed_and_forbidden_on_any_id(ruled, small_drive):
    profile = ruled("{allow_services: [0x11], forbid_services: [0x22], diagnostic_ids: [0x6F1]}")
    assert watch(profile, added(small_drive, frames([9], "7E0", "021101"))).is_quiet
    watch(profile, added(small_drive, frames([9], "6F1", "0322F190"))).only("service", "0x6F1")


def test_the_size_of_an_incident_is_a_rule(ruled, small_drive):
    burst = added(small_drive, frames(np.arange(30) * 0.001 + 9, "123", "00"))
    assert not watch(ruled("{incident_frames: 50}"), burst).incidents
    assert watch(ruled("{incident_frames: 3}"), burst).only("unknown_id").opened == pytest.approx(
        9.002
    )
    assert not watch(ruled("{limits: {unknown_id: 50}}"), burst).incidents


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("{forbid_ids: [316]}", r"datasets.car.rules.forbid_ids.0: write it in hexadecimal"),
        ("{incidents: [flags]}", "no such check"),
        ("{forbid: [0x1]}", "datasets.car.rules.forbid: no such setting"),
        ("{allow_ids: [0x1], forbid_ids: [0x001]}", "0x1 is in allow_ids and forbid_ids"),
        ("{signals: [{range: [0, 1]}]}", "give either a signal"),
        (
            "{signals: [{signal: Speed, range: [0, 1]}]}",
            "no bus of the training data carries Speed",
        ),
    ],
)
def test_a_wrong_rule_is_explained(ruled, rules, cause):
    with pytest.raises(SettingsError, match=cause):
        ruled(rules)


def test_rules_are_refused_where_they_would_do_nothing():
    with pytest.raises(SettingsError, match="for CAN frames alone"):
        _ = plan_with("rules: {forbid_ids: [0x1]}", "flow").options


@pytest.mark.parametrize(
    "mute", ["0x120", "120", "288", 0x120, "0X0120", "120:silence", "*:silence"]
)
def test_a_mute_is_understood_in_any_spelling(small_profile, small_drive, mute):
    seen = watch(small_profile, without(small_drive, [0x120], 10, 20), [mute])
    assert seen.is_quiet and seen.summary.muted and list(seen.summary.mutes.values()) == [True]


def test_a_mute_of_one_check_leaves_the_others(small_profile, small_drive):
    mutes = plan_with("mute: [{id: 0x120, check: silence}, 0x7FF]").mutes
    copies = small_drive.filter(ID == 0x120, TIME.is_between(30, 32)).with_columns(TIME + 0.01)
    seen = watch(small_profile, added(without(small_drive, [0x120], 10, 20), copies), mutes)
    assert seen.only("extra_frames", "0x120").start > 29
    assert seen.summary.mutes == {"0x120:silence": True, "0x7ff": False}


@pytest.mark.parametrize(
    ("mute", "cause"),
    [("316", "may mean 0x13C or 0x316"), ("gear", "is no id"), ("0x120:quiet", "names no check")],
)
def test_a_mute_that_is_unclear_is_refused(small_profile, small_drive, mute, cause):
    with pytest.raises(SettingsError, match=cause):
        watch(small_profile, small_drive, [mute])
