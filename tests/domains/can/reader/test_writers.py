"""Frames that are written, or given in memory, come back the same."""

import can
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.domains.can.reader import writing
from roadsentry.domains.can.reader.frames import FRAME, TABLE_COLUMNS, from_messages, from_table
from roadsentry.errors import DataError


@st.composite
def recordings(draw, plain=False):
    messages, labels = [], []
    for step in range(draw(st.integers(1, 6))):
        extended = draw(st.booleans())
        length = draw(st.sampled_from([*range(9), 12, 64]))
        message = can.Message(
            timestamp=(1478198376_000001 + step * 333) / 1e6,
            arbitration_id=draw(st.integers(0, 0x1FFFFFFF if extended else 0x7FF)),
            is_extended_id=extended,
            is_remote_frame=not plain and draw(st.booleans()),
            channel=None if plain else draw(st.sampled_from([None, "can0", "1"])),
            data=draw(st.binary(min_size=length, max_size=length)),
        )
        messages.append(message)
        classes = ["DoS"] if plain else ["attack", "id fuzzing", 'a,"b"', None]
        labels.append(draw(st.sampled_from(["normal", *classes])))
    # Words after a few frames would be notes, and several short 29-bit ids a logger's padding.
    labels[0], messages[0].is_extended_id, messages[0].arbitration_id = "normal", False, 5
    return from_messages(messages).with_columns(label=pl.Series(labels, dtype=pl.String))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


@pytest.mark.parametrize("name", ["flood.csv", "flood.log"])
@given(frames=recordings())
def test_written_frames_are_read_back(read_file, folder, name, frames):
    writing.write(frames, folder / name)
    assert read_file(folder / name).frames.drop("line").rows() == frames.drop("line").rows()


@given(frames=recordings(plain=True))
def test_car_hacking_is_read_back(read_file, folder, frames):
    writing.write_car_hacking(frames, folder / "DoS.csv")
    assert read_file(folder / "DoS.csv").frames.rows() == frames.rows()


@given(frames=recordings())
def test_a_written_table_can_be_given_in_memory(folder, frames):
    writing.write(frames, folder / "table.csv")
    table = pl.read_csv(folder / "table.csv", infer_schema=False).select(list(TABLE_COLUMNS))
    assert from_table(table).drop("label").rows() == frames.drop("label").rows()


@pytest.mark.parametrize("name", ["noted.csv", "noted.log"])
@given(frames=recordings())
def test_a_note_is_no_record(read_file, folder, name, frames):
    writing.write(frames, folder / name, 'Attacks were added to "a, b.log" at 1.5 s (0x1A4#00)')
    assert read_file(folder / name).frames.drop("line").rows() == frames.drop("line").rows()


def test_frames_without_times_are_written_only_as_a_table(read_file, folder):
    frames = from_table(pl.DataFrame({"id": [5], "data": [b"\1"]}))
    writing.write(frames, folder / "timeless.csv")
    assert read_file(folder / "timeless.csv").sound == [(None, 5, "01")]
    with pytest.raises(DataError, match="no times"):
        writing.write(frames, folder / "timeless.log")


def test_each_row_of_a_table_is_one_frame():
    table = pl.DataFrame({"ID": ["316", None, "1\n2", "10"], "Data": ["0a0B", None, "00", "0"]})
    frames = from_table(table)
    assert frames.schema == FRAME and frames.select("id", "length").row(0) == (0x316, 2)
    assert frames["problem"].is_null().to_list() == [True, False, False, False]


@pytest.mark.parametrize(
    ("columns", "cause"), [({"id": ["1"]}, "lacks data"), ({"id": [1], "data": [11]}, "numbers")]
)
def test_an_unusable_table_is_refused(columns, cause):
    with pytest.raises(DataError, match=cause):
        from_table(pl.DataFrame(columns))


@pytest.mark.parametrize(
    "ids", [["1A0", "0x7FF", "800", "000001A0", "0x1FFFFFFF"], [416, 2047, 2048, 10**7, 2**29 - 1]]
)
def test_a_plain_table_reads_as_it_does_above_an_odd_row(ids):
    """The scanner reads a table only if all its rows are plain."""
    table = pl.DataFrame(
        {
            "time": [0.1, None, 1.7e9 + 1 / 3, 4.0, 5.0],
            "id": ids,
            "data": ["05 21 68 ", "", None, "0a" * 12, "FF" * 8],
            "bus": ["can0", "-", None, " a", "can0"],
        }
    )
    with_remote = pl.concat([table, table[:1].with_columns(data=pl.lit("R"))])
    assert_frame_equal(from_table(table), from_table(with_remote)[:-1])
