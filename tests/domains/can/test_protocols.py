"""ISO-TP, UDS and error frames, with a model that flags nothing."""

import numpy as np
import polars as pl
import pytest

from roadsentry.domains import open_recordings
from roadsentry.domains.can.reader import fields
from tests.domains.can.bench import TIME, added, frames, joined, learn, sent, watch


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


@pytest.mark.parametrize(
    ("payload", "what"),
    [
        ("0735002200004000", "an upload of a unit's memory"),
        ("0736010011223344", "a block of a download"),
        ("0486010211", "a service to run at an event"),
        ("0484001101", "a service whose request is encrypted"),
        ("02A501", "a programming mode"),
        ("023103", "a routine to run"),  # in KWP2000
        ("04AE020100", "control of a device"),
        ("020801", "control of an on-board system"),
        ("028502", "fault codes to be switched off"),
        ("4D03288301000000", "communication to stop"),  # to the unit with the address 0x4D
    ],
)
def test_reading_out_programming_and_silencing_are_incidents(seen, payload, what):
    assert what in seen(sent([payload], "750")).only("service", "0x750").reason


@pytest.mark.parametrize("payload", ["020820", "03280003", "028501", "043103020A", "042F41AB00"])
def test_sub_functions_that_list_read_or_restore_are_quiet(seen, payload):
    assert seen(sent([payload.ljust(16, "0")])).is_quiet


@pytest.mark.parametrize(("key", "payload"), [("7E0", "0414FFFF33"), ("7DF", "0104")])
def test_erasing_fault_codes_is_a_notice(seen, key, payload):
    outcome = seen(sent([payload], key))
    assert not outcome.incidents and outcome.notices == [(["cleared_codes"], [f"0x{key}"])]


def test_one_read_of_memory_is_a_notice_and_a_dump_is_an_incident(seen):
    reads = [f"072314{0x8000 + 64 * block:08X}40" for block in range(300)]
    assert seen(sent(reads[:1])).notices == [(["memory_read"], ["0x7E0"])]
    assert seen(sent(reads)).only("memory_dump", "0x7E0").label == "diagnostic"


def test_polling_with_extended_addressing_is_quiet(seen):
    ids = ["750", "758", "750", "758"]
    poll = ["4002210600000000", "40100A6106111213", "4030000000000000", "4021141516171800"]
    assert seen(*(sent(poll, ids, 0.01, start) for start in range(5, 35))).is_quiet


@pytest.mark.parametrize("key", ["7DF", "7A5"])
def test_a_plain_request_is_not_taken_for_one_with_an_address(seen, key):
    assert seen(sent([f"0201{pid:02X}0000000000" for pid in range(256)], key)).is_quiet


@pytest.mark.parametrize(
    "payloads",
    [
        ["042D00", "042EF19001000000"],
        ["03013E", "03110100A1B2C3D4"],
        ["10023E0000000000", "10142EF190010203"],
        ["0102110100"],
    ],
)
def test_no_other_reading_of_a_frame_hides_its_request(seen, payloads):
    seen(sent(payloads, "750")).only("service", "0x750")


def test_a_lost_first_frame_is_quiet(seen):
    pieces = transfer(b"\x61\x01" + bytes(200))
    answers = [
        sent(pieces[1:] if start == 12 else pieces, "7EC", 0.005, start) for start in range(10, 15)
    ]
    assert seen(sent(["022101"] * 5, "7E4", 1, 9.99), *answers).is_quiet


def test_reading_the_fault_codes_of_many_units_is_no_scan(seen):
    asked, answering = ([f"{first + unit:X}" for unit in range(24)] for first in (0x720, 0x7A0))
    requests = sent(["031902AF00000000"] * 24, asked, 0.15)
    assert seen(requests, sent(["035902FF00000000"] * 24, answering, 0.15, 10.02)).is_quiet
    seen(requests).only("scan")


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


def test_guessing_at_authentication_is_an_incident(seen):
    seen(sent([f"072903{proof:010X}" for proof in range(60)], gap=0.2)).only("key_guessing")


def test_accepted_keys_are_no_guessing_though_forged_answers_do_not_hide_it(seen):
    def unlocking(times, gap):
        ids, dialogue = ["7E0", "7E8"] * 2, ["022701", "0467015A5A", "042702C3C3", "026702"]
        return [sent(dialogue, ids, 0.01, 5 + turn * gap) for turn in range(times)]

    assert seen(*unlocking(4, gap=5)).is_quiet
    seen(*unlocking(30, gap=0.5)).only("key_guessing")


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
    seen = watch(small_profile, joined(small_drive, errors(np.arange(1, 39, 0.4))), chunk=chunk)
    assert not seen.incidents and seen.notices == [(["some_errors"], [])]


@pytest.mark.parametrize("size", [1, 100])
def test_error_frames_in_a_log_keep_their_time(small_profile, tmp_path, size):
    lines = ["(5.0) can0 100#00", *(f"({6 + i / 100}) can0 20000004#{'00' * 8}" for i in range(40))]
    log = tmp_path / "drive.log"
    log.write_text("\n".join(lines) + "\n")
    (recording,) = open_recordings([log])
    assert watch(small_profile, recording.whole(), chunk=size).only("error_frames").start == 6


@pytest.mark.parametrize("report", ["20000002#0300000000000000", "20000004#0001000000000000"])
def test_lost_arbitration_and_an_overflow_are_no_errors_on_the_wire(
    small_profile, tmp_path, report
):
    lines = ["(5.0) can0 100#00", *(f"({6 + i / 100}) can0 {report}" for i in range(80))]
    log = tmp_path / "drive.log"
    log.write_text("\n".join(lines) + "\n")
    (recording,) = open_recordings([log])
    assert not watch(small_profile, recording.whole()).incidents


def test_memory_that_is_read_through_defined_identifiers_is_a_dump(seen):
    requests = [
        request for page in range(40) for request in (f"072C02F20011{page:02X}08", "0322F200")
    ]
    seen(sent(requests)).only("memory_dump", "0x7E0")
