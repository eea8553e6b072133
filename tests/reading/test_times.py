from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.reading.times import named_unit, read_dates

SPELLINGS = (
    "{0:%Y-%m-%d %H:%M:%S}",
    "{0:%Y/%m/%dT%H:%M:%S},000Z",
    "{0.year}-{0.month}-{0.day} {0.hour}:{0.minute}:{0.second}.0",
    "{0:%d.%m.%Y %I:%M:%S %p}",
)


@given(st.integers(10**9, 4 * 10**9), st.sampled_from(SPELLINGS))
def test_each_spelling_of_a_date_gives_its_time(seconds, spelling):
    text = spelling.format(datetime.fromtimestamp(seconds, UTC))
    assert read_dates(pl.Series([text]), day_first=None).to_list() == [seconds]


@pytest.mark.parametrize(
    ("column", "unit"),
    [
        ("Time (ms)", "ms"),
        ("sendTime_us", "us"),
        ("timestampinmillis", "ms"),
        ("Elapsed [s]", "s"),
        ("HwTimestampSec", "s"),
        ("ts", None),
        ("hwtimestamps", None),
        ("status", None),
    ],
)
def test_a_column_s_name_may_give_its_unit(column, unit):
    assert named_unit(column) == unit
