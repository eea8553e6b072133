import csv
import io
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadsentry.reading.delimited import Layout, find_layout, read_rows
from roadsentry.reading.sources import Source

SCHEMA = {"name": pl.String, "size": pl.Float32, "time": pl.Float64}
ROWS = [("a b", 1500.5, 1478198376.389427), ("c", -2.0, 0.25)]
CLEAN = "name,size,time\na b,1500.5,1478198376.389427\nc,-2,0.25\n"


def read(text, schema=SCHEMA, piece=1 << 20):
    data = text.encode()
    source = Source("table.csv", lambda: io.BytesIO(data))
    source.pieces = lambda: (data[at : at + piece] for at in range(0, len(data), piece))
    return pl.concat(read_rows(source, find_layout(source), schema))


def parse(text, schema=SCHEMA):
    """Rows below a header, with commas whatever they hold."""
    source = Source("table.csv", lambda: io.BytesIO(b"name,size,time\n" + text))
    chunks = read_rows(source, Layout(",", 0, list(schema)), schema)
    return pl.concat([pl.DataFrame(schema={"line": pl.Int64}), *chunks], how="diagonal")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Flows of Monday,,\n\n" + CLEAN,
        CLEAN.replace("\nc", "\n\ufeffname,size,time\n# second day\nc"),
        CLEAN.replace("name", '"na\nme"'),
        CLEAN.replace("1500.5", '"1,500.5"').replace("1478198376", "1 478 198 376"),
        'name;size;time\n"a\nb";1.500,5;1478198376,389427\n"c";" -2 ";2,5E-1\n',
        'name,size,time\na b,"1500,5","1478198376,389427"\nc,-2,"0,25"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    rows = read(text)
    assert rows.select(*SCHEMA).rows() == ROWS
    assert rows["flaw"].null_count() == 2


def test_bare_numbers_beside_quoted_decimal_commas_stay_apart():
    rows = read("a,b,c\n" + '1,2,"0,5"\n' * 20, dict.fromkeys("abc", pl.Float32))
    assert rows.select("a", "b", "c").unique().rows() == [(1, 2, 0.5)]


def test_a_bad_row_spoils_no_other():
    rows = read(CLEAN + '"stray,1,2\ntorn,3\nlong,1,2,3\nword,many,2\n"fine, too",4,5\n')
    assert rows.select("line", "name", "fields", "flaw").rows()[2:] == [
        (4, '"stray', 3, None),
        (5, "torn", 2, None),
        (6, "long", 4, "the row has 4 cells in place of 3"),
        (7, "word", 3, "size is not a number: many"),
        (8, "fine, too", 3, None),
    ]


def test_a_number_with_two_readings_is_refused():
    rows = read('name,size,time\na,"1,234",1\n')
    assert rows["flaw"].to_list() == ["size is not a number: 1,234"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("Infinity", math.inf), ("-inf", -math.inf), ("NaN", None), ("-", None), ("N/A", None)],
)
def test_words_for_numbers(cell, value):
    rows = parse(f"a,{cell},{cell}".encode())
    assert rows.select("size", "time", "flaw").row(0) == (value, value, None)


@settings(max_examples=100)
@given(
    st.lists(st.floats(-1e30, 1e30) | st.integers(-(10**20), 10**20), min_size=1, max_size=30),
    st.sampled_from(["{}", "{:.3f}", "{:.9f}", "{:E}"]),
)
def test_numbers_are_read_as_python_reads_them(numbers, spelling):
    cells = [spelling.format(number) for number in numbers]
    text = "".join(f"a,{cell},{cell}\n" for cell in cells)
    rows = parse(text.encode())
    expected = np.array([float(cell) for cell in cells])
    np.testing.assert_array_equal(rows["time"], expected)
    np.testing.assert_array_max_ulp(rows["size"].to_numpy(), expected.astype(np.float32), 1)


@given(st.lists(st.text('ab,;"\n é', max_size=8), min_size=1, max_size=12), st.integers(1, 40))
def test_quoted_cells_survive_any_chunking(names, piece):
    text = io.StringIO()
    csv.writer(text).writerows([f"<{name}>", size, 0] for size, name in enumerate(names))
    rows = read(CLEAN + text.getvalue(), piece=piece)[2:]
    assert rows["name"].to_list() == [f"<{name}>".replace("\n", " ") for name in names]
    assert rows["size"].to_list() == list(range(len(names)))


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*b'019,,."\n\r -e\0\xc2\xa0\xef\xff\x1f']), max_size=120))
def test_any_bytes_give_rows_in_order(content):
    text = bytes(content)
    lines = (parse(text)["line"] - 1).to_list()
    assert lines == sorted(set(lines))
    assert all(1 <= line <= text.count(b"\n") + 1 for line in lines)
    unread = parse(text, dict.fromkeys(SCHEMA, pl.Null))
    assert (unread["line"] - 1).to_list() == lines


@settings(max_examples=200)
@given(st.text("0123456789.-e ", max_size=8))
def test_a_long_number_reads_the_same_in_any_column(cell):
    rows = parse(f"{cell},1,{cell}\n".encode(), dict.fromkeys(SCHEMA, pl.Float64))
    assert rows["name"].to_list() == rows["time"].to_list()
