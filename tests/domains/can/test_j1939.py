"""J1939's requests, transfers and address claims, with a model that flags nothing."""

import numpy as np
import pytest

from roadsentry.domains.can.profiles.protocols.j1939 import group_of
from tests.domains.can.bench import ID, TIME, added, frames, joined, learn, sent, watch, without

ENGINE_NAME = "F4B84E0100000000"


def truck(seconds):
    periods = {"0CF00400": 0.02, "18FEF100": 0.1, "0CF00203": 0.01, "18FEBF0B": 0.1}
    periods["18FECA0B"] = 1  # DM1, the active fault codes
    return joined(*(frames(np.arange(0, seconds, p), key, "01" * 8) for key, p in periods.items()))


@pytest.fixture(scope="module")
def on_truck():
    profile = learn(joined(truck(60), frames([5], "18EEFF00", ENGINE_NAME)))
    return lambda *extra, base=None: watch(
        profile, added(truck(20) if base is None else base, *extra)
    )


def test_a_pgn_leaves_out_priority_source_and_destination():
    assert [group_of(key) for key in (0x0CF00400, 0x18EA00F9, 0x19FEF131)] == [61444, 59904, 130801]


def test_a_j1939_message_is_its_group_and_source_at_any_priority(on_truck):
    promoted = truck(20).with_columns(ID.replace(0x18FEF100, 0x0CFEF100))
    assert on_truck(base=promoted).is_quiet
    incident = on_truck(sent(["01" * 8] * 100, "0CF004F9", gap=0.02)).only("unknown_id")
    named = "engine speed and torque EEC1, PGN 61444 from 0xF9, a service tool"
    assert incident.reason.startswith(f"0x0CF004F9 ({named}) was never seen")


def test_a_tools_claim_requests_and_transfers_are_harmless(on_truck):
    packets = [f"{number:02X}{'00' * 7}" for number in range(1, 101)]
    assert on_truck(
        frames(
            [8, 8.1, 8.2], ["18EAFFFE", "18EEFF00", "18EEFFF9"], ["00EE00", ENGINE_NAME, "11" * 8]
        ),
        sent(["EBFE00"] * 8, "18EA00F9", gap=0.4, start=9),
        frames([12.9, 12.95], ["1CECF900", "1CEC00F9"], ["10BC0264FFEBFE00", "116401FFFFEBFE00"]),
        sent(packets, "1CEBF900", gap=0.005, start=13),
    ).is_quiet


def test_a_second_fault_code_moves_dm1_into_a_broadcast_and_is_quiet(on_truck):
    ids = ["1CECFF0B", "1CEBFF0B", "1CEBFF0B"]
    packets = ["200A0002FFCAFE00", "0104FF1503020116", "02030501FFFFFFFF"]
    moved = [sent(packets, ids, start=second) for second in range(10, 60)]
    silent = without(truck(60), [0x18FECA0B], 10, 60)
    assert on_truck(*moved, base=silent).is_quiet
    on_truck(base=silent).only("silence", "0x18FECA0B")


def test_a_broadcast_does_not_stand_in_for_a_message_that_controls_the_vehicle(on_truck):
    ids = ["1CECFF00", "1CEBFF00", "1CEBFF00"]
    packets = ["200A0002FF04F000", "0100000000000000", "02000000FFFFFFFF"]
    moved = [sent(packets, ids, 0.005, start) for start in np.arange(5, 20, 0.04)]
    on_truck(*moved, base=without(truck(20), [0x0CF00400], 5, 20)).only("silence", "0x0CF00400")


def test_another_slow_message_that_moves_into_a_broadcast_is_a_notice():
    hours = frames(np.arange(60), "18FEE500", "01" * 8)
    ids = ["1CECFF00", "1CEBFF00", "1CEBFF00"]
    packets = ["200A0002FFE5FE00", "0100000000000000", "02000000FFFFFFFF"]
    moved = [sent(packets, ids, start=second) for second in range(10, 60)]
    seen = watch(learn(joined(truck(60), hours)), added(joined(truck(60), hours[:10]), *moved))
    assert not seen.incidents and seen.notices == [(["moved"], ["0x18FEE500"])]


def test_answers_to_requests_are_quiet(on_truck):
    units, stored = ("00", "03", "0B", "21", "27"), []
    for turn, group in enumerate(["CB", "CE", "D4", "CF", "B5"]):
        ids = ["18EAFFF9", *(f"18FE{group}{unit}" for unit in units)]
        stored.append(sent([f"{group}FE00", *["00FF00000000FFFF"] * 5], ids, 0.003, 5 + turn / 3))
    polls = [
        sent(["E5FE00", "A086010040420F00"], ["18EA00F9", "18FEE500"], 0.01, start)
        for start in np.arange(2, 58, 0.5)
    ]
    assert on_truck(*stored, *polls, base=truck(60)).is_quiet


def test_devices_may_answer_in_fast_packets(on_truck):
    packets = [f"{number:02X}{'41' * 7}" for number in range(20)]
    asking = [
        sent(["14F001", *packets], [f"18EA{unit:02X}F9", *[f"19F014{unit:02X}"] * 20], 0.02, start)
        for start, unit in enumerate(range(0x40, 0x48), 5)
    ]
    assert on_truck(*asking).is_quiet


def test_a_forger_who_asks_for_its_own_frames_is_found(on_truck):
    def asking(group, key):
        dialogue = [group, "00" * 8], ["18EAFFF9", key]
        return [sent(*dialogue, 0.002, start) for start in np.arange(5.003, 10, 0.025)]

    on_truck(*asking("E5FE00", "18FEE500")).only("answers", "0x18FEE500")
    on_truck(*asking("000000", "0C00000B")).only("unknown_id", "0x0C00000B")
    assert on_truck(*asking("F1FE00", "18FEF100")).incidents[0].subjects[0] == "0x18FEF100"


def test_extended_transport_is_quiet(on_truck):
    ids = ["1CC82681", "1CC88126", "1CC82681"]
    opening = sent(["14F906000000E700", "15FF01000000E700", "16FF00000000E700"], ids, 0.01)
    packets = [f"{number:02X}{'55' * 7}" for number in range(1, 256)]
    assert on_truck(opening, sent(packets, "1CC72681", 0.002, 10.03)).is_quiet


def test_a_unit_without_an_address_may_say_so(on_truck):
    ids = ["18EAFFF9", "18EEFF00", "18EEFF03", "18EEFFFE"]
    assert on_truck(sent(["00EE00", ENGINE_NAME, "64" * 8, "27" * 8], ids, 0.02)).is_quiet


def test_erasing_fault_codes_and_a_first_claim_out_of_turn_are_notices(on_truck):
    assert on_truck(sent(["D3FE00"], "18EA00F9")).notices == [(["cleared_codes"], ["0x18EA00F9"])]
    assert on_truck(sent(["02" + "00" * 7], "18EEFF0B")).notices == [
        (["new_claim"], ["0x18EEFF0B"])
    ]


def test_claiming_the_address_of_a_unit_is_an_incident(on_truck):
    assert (
        on_truck(sent(["00" * 7 + "01"], "18EEFF00")).only("address_claim", "0x18EEFF00").opened
        == 10
    )
    # Training holds no claim of the gearbox, so its giving up is the evidence.
    contest = frames([10, 10.01], ["18EEFF03", "18EEFFFE"], ["01" + "00" * 7, "64" * 8])
    on_truck(contest).only("address_claim", "0x18EEFF03")


def test_j1939_floods_and_abuses_are_incidents(on_truck):
    assert (
        on_truck(sent(["EBFE00"] * 900, "1CEA00F9", gap=0.001)).only("request_flood").opened < 10.1
    )
    on_truck(sent(["FF" * 8], "18DFFFF9")).only("service")
    opened = frames([9.9], "1CECF900", "10140003FFEBFE00")
    leak = on_truck(opened, sent(["11FF06FFFFEBFE00"] * 20, "1CEC00F9")).only("transport")
    assert "255 packets from number 6 are asked for, of 3" in leak.reason


def test_a_j1939_database_names_a_group_from_any_source(tmp_path):
    dbc = tmp_path / "j1939.dbc"
    dbc.write_text(
        f'VERSION ""\nBU_: ECU\nBO_ {0x8C0000FE} TSC1: 8 ECU\nBO_ {0x8CF004FE} EEC1: 8 ECU\n'
    )
    records = added(truck(20), sent(["00" * 8] * 100, "0C00030B", gap=0.01)).filter(TIME < 15)
    reason = watch(learn(truck(30), dbc=dbc), records).only("unknown_id").reason
    assert reason.startswith("0x0C00030B (TSC1, PGN 0 from 0x0B, the brakes)")


@pytest.mark.parametrize(
    "announcement",
    ["10090002FF000000", "10090002FFF1FE00", "10090002FF00DA00", "100900FFFFE3FE00"],
)
def test_a_transfer_that_no_unit_makes_is_a_notice(on_truck, announcement):
    assert on_truck(sent([announcement], "1CEC00F9")).notices == [
        (["odd_transfer"], ["0x1CEC00F9"])
    ]


@pytest.mark.parametrize(
    ("key", "payload", "what"),
    [
        ("1CEC00F9", "10090002FF00DF00", "DM13"),
        ("1CEC00F9", "10F906FFFF00D700", "DM16"),
        ("18E300F9", "F6FFFFFFFFFFFFFF", "DM7"),
    ],
)
def test_an_intrusive_message_is_an_incident_in_any_form(on_truck, key, payload, what):
    assert what in on_truck(sent([payload], key)).only("service").reason


def test_answers_that_keep_being_asked_for_are_a_notice(on_truck):
    requests = sent(["6CFE00"] * 150, "18EAFFF9", gap=0.1, start=2)
    answers = sent(["FF" * 8] * 150, "0CFE6CEE", gap=0.1, start=2.01)
    assert on_truck(requests, answers).notices == [(["polled"], ["0x0CFE6CEE"])]


def test_forged_refusals_held_transfers_and_claims_are_incidents(on_truck):
    on_truck(sent(["01FFFFFFF9E3FE00"] * 200, "18E8FF00", gap=0.02)).only("answers")
    on_truck(sent(["1100FFFFFFE3FE00"] * 40, "1CEC00F9", gap=0.4, start=2)).only("transport")
    on_truck(sent(["11" * 8] * 120, [f"18EEFF{a:02X}" for a in range(128, 248)])).only("scan")
    on_truck(sent([ENGINE_NAME], "18EEFF80")).only("address_claim")
