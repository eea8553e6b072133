"""The readers of ASC, TRC, CSV, BLF and MF4 agree with python-can's."""

import random
from dataclasses import replace

import can
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.domains.can.reader import blf, mf4
from roadsentry.domains.can.reader.frames import from_messages
from roadsentry.domains.can.reader.loggers import LOGS
from roadsentry.reading.sources import Block


@st.composite
def messages(draw, lengths):
    extended, length = draw(st.booleans()), draw(st.sampled_from([*range(9), 12, 64][:lengths]))
    return can.Message(
        timestamp=draw(st.integers(1_700_000_000_000, 1_700_000_100_000)) / 1000,
        arbitration_id=draw(st.integers(0, 0x1FFFFFFF if extended else 0x7FF)),
        is_extended_id=extended,
        is_fd=length > 8,
        channel=draw(st.integers(0, 3)),
        data=draw(st.binary(min_size=length, max_size=length)),
    )


def assert_agreement(found, path):
    is_binary = path.suffix.lower() in (".blf", ".mf4")
    with can.LogReader(path) as reader:
        theirs = [m for m in reader if is_binary or not m.is_error_frame]
    for message in theirs if path.suffix in (".asc", ".blf") else []:
        message.channel += 1  # python-can counts from 0, and the file from 1
    ours = found.frames.filter(found.frames["problem"].ne_missing("an error frame") | is_binary)
    assert_frame_equal(
        ours.drop("line"), from_messages(theirs).drop("line"), rel_tol=0, abs_tol=1e-6
    )


@pytest.mark.parametrize(("suffix", "lengths"), [("asc", None), ("trc", 9), ("csv", None)])
@given(data=st.data())
def test_written_logs(read_file, tmp_path_factory, suffix, lengths, data):
    path = tmp_path_factory.mktemp("logs") / f"drive.{suffix}"
    written = data.draw(st.lists(messages(lengths), max_size=5))
    with can.Logger(path) as log:
        for message in [can.Message(1_700_000_000, data=b"\1", channel=0), *written]:
            log(message)
    assert_agreement(read_file(path), path)


def mixed_traffic(seed, count):
    """Every kind of frame on three buses, with times that tie and now and then step back."""
    rng = random.Random(seed)
    for number in range(count):
        kind, extended = rng.choice(["plain", "plain", "fd", "remote", "error"]), rng.random() < 0.5
        lengths = {"fd": [0, 8, 12, 48, 64], "remote": [0]}.get(kind, range(9))
        yield can.Message(
            timestamp=1.7e9 + (number and max(number // 3 - rng.choice([0] * 9 + [7]), 0)) / 100,
            arbitration_id=rng.getrandbits(29 if extended else 11),
            is_extended_id=extended,
            is_remote_frame=kind == "remote",
            is_error_frame=kind == "error",
            is_fd=kind == "fd",
            channel=rng.randrange(3),
            data=rng.randbytes(rng.choice(lengths)),
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("suffix", ["blf", "mf4"])
def test_binary_logs_in_small_chunks(read_file, tmp_path, monkeypatch, suffix, seed):
    monkeypatch.setattr(blf, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(mf4, "CHUNK_FRAMES", 30)
    monkeypatch.setattr(mf4, "SMALLEST_CHUNK", 5)
    with can.Logger(path := tmp_path / f"drive.{suffix}", compression_level=seed) as log:
        log.max_container_size = 333  # so that objects lie across containers
        for message in mixed_traffic(seed, 300):
            log(message)
    found = read_file(path)
    assert found["line"] == list(range(1, 301))
    assert_agreement(found, path)


@pytest.mark.parametrize("damage", [b"LOBX", b"LOBJ\x20\0\1\0\0\0\0\0"])
def test_a_damaged_object_ends_a_blf_with_a_warning(read, tmp_path, damage):
    with can.Logger(path := tmp_path / "drive.blf", compression_level=0) as log:
        for message in mixed_traffic(0, 50):
            log(message)
    content = path.read_bytes()
    at = content.rindex(b"LOBJ")
    found = read(content[:at] + damage + content[at + len(damage) :])
    assert len(found.frames) == 49 and "damaged after frame 49" in found.warnings[0]


@given(data=st.text("AQgw/+9=", max_size=9) | st.sampled_from(["A" * 86 + "==", "A" * 88]))
def test_base64_is_read_alike_in_plain_and_odd_lines(read, data):
    """A letter after the id keeps a line from the scanner."""
    rows = ["timestamp,arbitration_id,data", *["1.0,0x1a0,CQg="] * 3, f"2.0,1a0,{data}"]
    found = read("\n".join([*rows, f"2.0,1a0h,{data}\n"]), format="python-can-csv").frames
    assert_frame_equal(found[3].drop("line"), found[4].drop("line"))


def test_the_scanner_reads_asc_as_the_patterns_do():
    words = [
        ["0.5", " 12.000250", "-1", "1e-3", "x"],
        ["1", "12", "CANFD", "Li"],
        ["1A0", "1A0x", "CF00400x", "18F00E00x", "ACC", "A", "0x12", "1.0", "7FFFFFFF", "1A0y"],
        ["Rx d", "Tx   d", "Rx r", "TxRq d", "Rxd"],
        ["0", "2 01 FF", "2 01", "1 01 02", "2 1 2", "3" + " 0A" * 8, "12" + " 0A" * 12, "1 AB Cd"],
        ["", "\r", " Length = 1 BitCount = 2 ID = 416", "Z", " 7", " (x)"],
    ]
    rng = random.Random(0)
    lines = (
        " ".join(rng.choice(choices[:2] * 2 + choices) for choices in words) for _ in range(5000)
    )
    block, log = Block(1, "\n".join(lines).encode()), LOGS["asc"]
    scanned = log._parse(block, lambda _: None)
    matched = replace(log, steps="")._parse(block, lambda _: None)
    assert 1000 < scanned["problem"].null_count() < 4000
    assert_frame_equal(scanned, matched)


@pytest.mark.parametrize("time", ["1\u06634.5", "1.5.5"])
def test_a_time_that_is_no_number_spoils_one_line(read, time):
    lines = [f"{at} 1 1A0 Rx d 1 01" for at in ("1.0", time, "2.0")]
    assert read("\n".join(lines)).bad_lines == [2]


@pytest.mark.parametrize(
    ("rest", "problem"), [("4 ERROR 00 19 08 08", "error frame"), ("2 01 ZZ 02", "line")]
)
def test_a_word_among_a_traces_bytes_spoils_the_frame(read, rest, problem):
    found = read(f"1) 1841 0001 1 00\n2) 1842 0008 {rest}\n3) 1843 0100 3 RTR\n")
    assert found.frames["problem"].is_null().to_list() == [True, False, True]
    assert problem in found.frames["problem"][1]


def test_its_own_samples(read_file, real_data):
    paths = [*(real_data / "can/formats/python-can").glob("*.[atb][srl][cf]")]
    assert len(paths) > 10
    for path in paths:
        assert_agreement(read_file(path), path)
