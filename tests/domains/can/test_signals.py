"""Forged values in signals that have no counter or checksum to give them away."""

import struct

import cantools
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.decoding import Decoder, as_words
from tests.domains.can.bench import added, frames, joined, learn, watch

START, END = 20, 25


def wave(times, seed):
    """Between -1 and 1."""
    phase = np.random.default_rng(seed).uniform(0, 6)
    return 0.7 * np.sin(times / 2 + phase) + 0.3 * np.sin(times * 1.1)


def car(seed, seconds=40, **changes):
    """A lone pedal, a speed in three messages, a fan that stepped once, and eight one-byte levels.

    Each of `changes` maps the times and a signal's true values to those that are sent.
    """
    times = np.arange(0, seconds, 0.02)
    speed = 5000 + 2000 * wave(times, seed)
    true = {
        "pedal": 1000 + 400 * wave(times * 1.7, seed + 1),
        "speed": speed,
        "front": speed * 0.8,
        "rear": speed * 0.6,
        "fan": 1000 + 400 * wave(times * 2.9, seed + 2) + 500 * (abs(times - 80) < 20),
        **{f"level{n}": 100 + 30 * wave(times * (3.3 + n / 3), seed + n) for n in range(8)},
    }
    sent = {
        name: changes.get(name, lambda _, same: same)(times, values).round().astype(int)
        for name, values in true.items()
    }
    payloads = {
        key: [f"{value:04X}FFFF" for value in sent[name]]
        for key, name in enumerate(["pedal", "speed", "front", "rear", "fan"], 0x101)
    }
    levels = np.stack([sent[f"level{n}"] for n in range(8)], axis=1)
    payloads[0x106] = [bytes(row.tolist()).hex() for row in levels]
    return joined(
        *(frames(times + key % 16 / 1000, f"{key:X}", data) for key, data in payloads.items())
    )


def during(change, start=START, end=END):
    return lambda times, true: np.where((start <= times) & (times < end), change(times, true), true)


def offset(amount, start=START, end=END):
    return during(lambda _, true: true + amount, start, end)


@pytest.fixture(scope="module")
def profile():
    return learn(car(0, 150))


def test_another_drive_is_quiet(profile):
    assert watch(profile, car(5)).is_quiet


@pytest.mark.parametrize("amount", [300, -300, 800])
def test_a_lone_jump_stands_alone(profile, amount):
    incident = watch(profile, car(5, pedal=offset(amount))).only("far_jump", "0x101")
    assert START + 0.5 <= incident.opened < START + 0.6
    assert incident.label == "masquerade"


@pytest.mark.parametrize("level", range(8))
def test_every_signal_of_a_message_is_followed(profile, level):
    seen = watch(profile, car(5, **{f"level{level}": offset(70)}))
    assert f"byte {level}" in seen.only("far_jump", "0x106").reason


def test_a_small_jump_is_no_incident(profile):
    assert not watch(profile, car(5, pedal=offset(100))).incidents


def test_a_signal_that_jumped_on_clean_time_must_jump_further(profile):
    assert not watch(profile, car(5, fan=offset(500))).incidents
    watch(profile, car(5, fan=offset(1000))).only("far_jump", "0x105")


def test_a_signal_that_training_barely_moved_does_not_stand_alone():
    def dithering(times, true):
        return 1000 + np.random.default_rng(0).integers(8, size=len(times))

    profile = learn(car(0, 60, pedal=dithering))
    forged = car(5, pedal=lambda times, true: offset(800)(times, dithering(times, true)))
    incidents = watch(profile, forged).incidents
    assert "far_jump" not in [check for incident in incidents for check in incident.checks]
    (pedal,) = (entry for entry in profile.describe().facts["ids"] if entry["id"] == "0x101")
    assert "a jump of a signal that training moved too little" in pedal["unprotected"]


def test_a_message_that_reacts_to_a_forgery_does_not_excuse_it(profile):
    seen = watch(profile, car(5, pedal=offset(3000), level0=offset(70, START + 0.1, 40)))
    assert seen.incidents[0].subjects[0] == "0x101" and "far_jump" in seen.incidents[0].checks
    assert len(seen.incidents) == 1


def test_a_drift_is_found_while_it_lasts(profile):
    ramp = during(lambda times, true: true + 2000 * (times - START))
    seen = watch(profile, car(5, speed=ramp), mute=["*:disagreement"])
    assert seen.only("drift", "0x102").opened < END - 1


@pytest.mark.parametrize("seconds", [0.04, 0.5, 3])
def test_a_ramp_of_a_signal_without_a_partner_is_a_notice(profile, seconds):
    ramp = during(
        lambda times, true: true + 3000 * np.minimum((times - START) / seconds, 1), end=40
    )
    assert watch(profile, car(5, pedal=ramp)).notices[0][1] == ["0x101"]


def test_an_unavailable_value_before_a_forgery_leaves_a_notice(profile):
    forged = during(lambda times, true: np.where(times < START + 0.01, 0xFFFF, true + 3000), end=40)
    assert watch(profile, car(5, pedal=forged)).notices[0] == (["fast_change"], ["0x101"])


def test_a_plateau_is_found_against_two_partners(profile):
    plateau = during(lambda times, true: true[times.searchsorted(START)], end=32)
    seen = watch(profile, car(5, speed=plateau), mute=["*:disagreement", "*:frozen"])
    assert seen.only("drift", "0x102").opened < 31


@pytest.mark.parametrize("gap", [0.0005, 0.5])
def test_a_burst_and_a_trickle_add_up(profile, gap):
    times = START + 0.0015 + gap * np.arange(10)
    seen = watch(profile, added(car(5), frames(times, "101", "0900FFFF")), mute=["*:conflict"])
    seen.only("outliers", "0x101")
    assert not watch(profile, added(car(5), frames(times[:3], "101", "0900FFFF"))).incidents


def test_one_glitch_of_the_sender_is_no_incident(profile):
    assert not watch(profile, car(5, pedal=offset(800, START, START + 0.3))).incidents


def test_zeros_in_place_of_bits_that_were_always_set_are_an_incident(profile):
    drive = car(5)
    blank = (drive["id"] == 0x101) & drive["time"].is_between(15, 19)
    seen = watch(profile, drive.with_columns(data=drive["data"] * ~blank), mute=["*:far_jump"])
    seen.only("blank_frames", "0x101")


def dbc_file(folder, *signals, more=""):
    lines = "".join(f' SG_ {signal} "" E\n' for signal in signals)
    path = folder / "car.dbc"
    path.write_text(f'VERSION ""\nBU_: E\nBO_ 1024 M: 16 E\n{lines}{more}')
    return path


def decoded(path, payload):
    """By name, the signals that this payload carries."""
    database, words = Database.load(path), as_words(payload)
    decoders = [Decoder.declared(database, row) for row in range(len(database.signals))]
    return {decoder.name: value for decoder in decoders for value in decoder.read(words)[1]}


@given(st.floats(-1e6, 1e6, width=32), st.sampled_from(["<f", ">f", "<d", ">d"]))
def test_floats_are_read_as_cantools_reads_them(tmp_path_factory, value, form):
    bits, is_big = 8 * struct.calcsize(form), form[0] == ">"
    path = dbc_file(
        tmp_path_factory.getbasetemp(),
        f"S : {15 if is_big else 8}|{bits}@{int(not is_big)}- (2,1) [0|0]",
        more=f"SIG_VALTYPE_ 1024 S : {bits // 32};\n",
    )
    payload = (b"\xff" + struct.pack(form, value)).ljust(16, b"\xff")
    expected = cantools.database.load_file(path).decode_message(1024, payload)
    assert decoded(path, payload) == pytest.approx(expected, abs=1e-5)


@given(st.integers(0, 60), st.integers(33, 64), st.booleans(), st.integers(0, 2**32))
def test_wide_signals_are_read_as_cantools_writes_them(tmp_path_factory, start, bits, big, value):
    path = dbc_file(
        tmp_path_factory.getbasetemp(), f"S : {start}|{bits}@{int(not big)}+ (1,0) [0|0]"
    )
    payload = cantools.database.load_file(path).encode_message(1024, {"S": value})
    assert decoded(path, payload) == {"S": value}


@pytest.mark.parametrize("outer", [0, 1])
@pytest.mark.parametrize("inner", [0, 1])
def test_nested_multiplexers_select_as_in_cantools(tmp_path, outer, inner):
    path = dbc_file(
        tmp_path,
        "Outer M : 0|8@1+ (1,0) [0|0]",
        "Plain m0 : 8|16@1+ (1,0) [0|0]",
        "Inner m1M : 8|8@1+ (1,0) [0|0]",
        "First m0 : 16|8@1+ (1,0) [0|0]",
        "Second m1 : 16|8@1+ (1,0) [0|0]",
        more="SG_MUL_VAL_ 1024 Plain Outer 0-0;\nSG_MUL_VAL_ 1024 Inner Outer 1-1;\n"
        "SG_MUL_VAL_ 1024 First Inner 0-0;\nSG_MUL_VAL_ 1024 Second Inner 1-1;\n",
    )
    payload = bytes([outer, inner, 7]).ljust(16, b"\0")
    assert decoded(path, payload) == cantools.database.load_file(path).decode_message(1024, payload)


def test_a_signal_that_cannot_be_read_is_named(tmp_path):
    path = dbc_file(tmp_path, "S : 4|64@1- (1,0) [0|0]", more="SIG_VALTYPE_ 1024 S : 2;\n")
    assert Database.load(path).left_out == ["S"]


@pytest.mark.parametrize("form", ["<f", "<d"])
def test_a_float_is_followed_and_a_flag_that_never_moved_is_a_notice(tmp_path, form):
    bits = 8 * struct.calcsize(form)
    path = dbc_file(
        tmp_path,
        f"Yaw : 0|{bits}@1- (1,0) [0|0]",
        "Reverse : 64|1@1+ (1,0) [0|0]",
        more=f"SIG_VALTYPE_ 1024 Yaw : {bits // 32};\n",
    )

    def drive(seed, seconds, yaw=0, reverse=False):
        times = np.arange(0, seconds, 0.02)
        is_forged = (times >= START) & (times < END)
        values = zip(0.4 * wave(times, seed) + yaw * is_forged, is_forged & reverse, strict=True)
        payloads = [
            struct.pack(form, v).ljust(8, b"\0") + bytes([int(flag)] + [0] * 7)
            for v, flag in values
        ]
        return joined(car(seed, seconds), frames(times, "400", [data.hex() for data in payloads]))

    profile = learn(drive(0, 80), dbc=path)
    assert watch(profile, drive(5, 40)).is_quiet
    assert "jumped in Yaw" in watch(profile, drive(5, 40, yaw=0.5)).only("far_jump").reason
    reversing = watch(profile, drive(5, 40, reverse=True))
    assert not reversing.incidents and reversing.notices == [(["new_state"], ["0x400"])]
    assert "Reverse" in reversing.summary.notices[0]["reason"]


def test_j1939_names_its_signals_without_a_dbc_file():
    def truck(seed, seconds, rise=0):
        times = np.arange(0, seconds, 0.02)
        rpm = 1200 + 400 * wave(times, seed) + rise * ((times >= START) & (times < END))
        speeds = (int(8 * value).to_bytes(2, "little").hex() for value in rpm)
        return frames(times, "0CF00400", [f"F07D7D{speed}00FFFF" for speed in speeds])

    incident = watch(learn(truck(0, 80)), truck(5, 40, rise=2000)).only("far_jump")
    assert "jumped in engine speed" in incident.reason
    assert incident.evidence[0]["unit"] == "rpm"
