"""The readers of ASC, TRC and CSV agree with python-can's."""

import can
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.domains.can.frames import from_messages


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
    with can.LogReader(path) as reader:
        theirs = [message for message in reader if not message.is_error_frame]
    for message in theirs if path.suffix == ".asc" else []:
        message.channel += 1  # python-can counts from 0, and the file from 1
    ours = found.frames.filter(found.frames["problem"].ne_missing("an error frame"))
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
    paths = [*(real_data / "can/formats/python-can").glob("*.[at][sr]c")]
    assert len(paths) > 10
    for path in paths:
        assert_agreement(read_file(path), path)
