"""ISO-TP, UDS, J1939 and error frames, with a model that flags nothing."""

import numpy as np
import polars as pl
import pytest

from roadsentry.domains import open_recordings
from roadsentry.domains.can import fields
from roadsentry.domains.can.checks.j1939 import group_of
from tests.domains.can.bench import ID, TIME, added, frames, joined, learn, watch

ENGINE_NAME = "F4B84E0100000000"


def sent(payloads, ids="7E0", gap=0.05, start=10):
    return frames(start + gap * np.arange(len(payloads)), ids, payloads)


def transfer(message, size=8):
    """The first frame and the consecutive ones of a message, in frames of `size` bytes."""
    head = (
        (0x1000 + len(message)).to_bytes(2)
        if len(message) < 4096
        else b"\x10\0" + len(message).to_bytes(4)
    )
    pieces, rest = [head + message[: size - len(head)]], message[size - len(head) :]
    for number, at in enumerate(range(0, len(rest), size - 1), 1):
        pieces.append(bytes([0x20 + number % 16]) + rest[at : at + size - 1])
    return [piece.ljust(size, b"\xaa").hex() for piece in pieces]


@pytest.fixture
def seen(small_profile, small_drive):
    return lambda *extra: watch(small_profile, added(small_drive, *extra))


@pytest.mark.parametrize(("size", "length"), [(8, 4000), (64, 4000), (64, 70_000)])
def test_a_valid_transfer_is_harmless(seen, size, length):
    answer = sent(transfer(b"\x62\xf1\x90" + bytes(length), size), "7E8", gap=0.0005)
    request = frames([9.99, 10.0002], "7E0", ["0322F190", "300000"])
    outcome = seen(request, answer)
    assert outcome.is_quiet and not outcome.flagged.any()


def test_lost_frames_and_a_long_single_frame_are_harmless(seen):
    pieces = transfer(b"\x62" + bytes(2000))
    lossy = sent([piece for i, piece in enumerate(pieces) if i % 10], "7E8", gap=0.001)
    assert seen(lossy, sent(["000A22F190F191F192F193F1"], start=20)).is_quiet


@pytest.mark.parametrize(
    ("payloads", "fault"),
    [
        (["1FFF620000000000"] + ["2100000000000000"] * 6600, "the sequence number stays at 1"),
        (
            ["1010620000000000"] + [f"2{i % 16:X}{'00' * 7}" for i in range(1, 500)],
            "more frames come than were announced",
        ),
    ],
)
def test_a_broken_transfer_is_an_incident(seen, payloads, fault):
    outcome = seen(sent(payloads, "7E8", gap=0.001))
    assert outcome.only("transport", "0x7E8").opened < 10.1 and fault in outcome.incidents[0].reason
    assert outcome.flagged.sum() > 0.9 * len(payloads)


@pytest.mark.parametrize("key", ["7E0", "79B", "18DA10F1"])
@pytest.mark.parametrize(
    ("payload", "what"),
    [
        ("021101", "a reset"),
        ("021002", "a programming session"),
        ("100B340044000000", "a download"),
        ("03280301", "communication to stop"),
        ("052F01020301", "control of an input or output"),
        ("0431010203", "a routine to run"),
    ],
)
def test_one_intrusive_request_is_an_incident(seen, key, payload, what):
    incident = seen(sent([payload], key)).only("service", f"0x{key}")
    assert what in incident.reason and (incident.label, incident.opened) == ("diagnostic", 10)


def test_reading_is_no_incident(seen):
    reads = ["021003", "023E00", "020902", "03190208", "022701", "0427021234"]
    reads += [f"0322F1{low:02X}" for low in range(0x80, 0xA0)] + [f"0201{p:02X}" for p in range(96)]
    answers = sent(["025101", "037F1131", "025002"], "7E8")
    assert seen(sent(reads), answers).is_quiet


def test_a_service_that_training_held_is_usual_on_its_id(small_training, small_drive):
    profile = learn(joined(small_training, sent(["0431010203"])))
    assert watch(profile, added(small_drive, sent(["0431010203"]))).is_quiet
    watch(profile, added(small_drive, sent(["0431010203"], "7E1"))).only("service")


def test_an_ordinary_message_may_have_a_diagnostic_id(small_training, small_drive):
    status = sent(["2500000000000000"] * 1000, "7E5", gap=0.1, start=0)
    profile = learn(joined(small_training, status))
    assert watch(profile, joined(small_drive, status.filter(TIME < 40))).is_quiet


def test_guessing_keys_is_an_incident(seen):
    tries = [payload for key in range(5) for payload in ("022701", f"042702{key:04X}")]
    seen(sent(tries, gap=2)).only("key_guessing")


@pytest.mark.parametrize(
    ("what", "requests"),
    [
        ("addresses", lambda: sent(["023E00"] * 64, [f"{0x700 + i:X}" for i in range(64)])),
        ("services", lambda: sent([f"01{service:02X}" for service in range(0xA0, 0xC0)])),
        ("data identifiers", lambda: sent([f"0322{number:04X}" for number in range(200)])),
    ],
)
def test_a_scan_is_an_incident(seen, what, requests):
    assert f"a scan of {what}" in seen(requests()).only("scan").reason


def test_floods_on_a_diagnostic_id_are_incidents(seen):
    seen(sent(["02010C"] * 2000, "7DF", gap=0.0004)).only("request_flood")
    seen(sent(["FF" * 8] * 500, "7E0", gap=0.01)).only("unknown_id")


@pytest.mark.parametrize("chunk", [50, 100_000])
def test_a_storm_of_error_frames_is_an_incident(small_profile, small_drive, chunk):
    def errors(times):
        problem = pl.lit(fields.ERROR_FRAME)
        return frames(times, "000", "00").with_columns(problem=problem)

    assert watch(
        small_profile, joined(small_drive, errors(np.arange(1, 39.0))), chunk=chunk
    ).is_quiet
    seen = watch(small_profile, joined(small_drive, errors(np.arange(10, 11, 0.002))), chunk=chunk)
    assert seen.only("error_frames").opened == pytest.approx(10.03, abs=0.005)
    assert seen.summary.unreadable == 500


@pytest.mark.parametrize("size", [1, 100])
def test_error_frames_in_a_log_keep_their_time(small_profile, tmp_path, size):
    lines = ["(5.0) can0 100#00", *(f"({6 + i / 100}) can0 20000004#{'00' * 8}" for i in range(40))]
    (log := tmp_path / "drive.log").write_text("\n".join(lines) + "\n")
    (recording,) = open_recordings([log])
    assert watch(small_profile, recording.whole(), chunk=size).only("error_frames").start == 6


def truck(seconds):
    periods = {"0CF00400": 0.02, "18FEF100": 0.1, "0CF00203": 0.01, "18FEBF0B": 0.1}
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
    (dbc := tmp_path / "j1939.dbc").write_text(
        f'VERSION ""\nBU_: ECU\nBO_ {0x8C0000FE} TSC1: 8 ECU\nBO_ {0x8CF004FE} EEC1: 8 ECU\n'
    )
    records = added(truck(20), sent(["00" * 8] * 100, "0C00030B", gap=0.01)).filter(TIME < 15)
    reason = watch(learn(truck(30), dbc=dbc), records).only("unknown_id").reason
    assert reason.startswith("0x0C00030B (TSC1, PGN 0 from 0x0B, the brakes)")
