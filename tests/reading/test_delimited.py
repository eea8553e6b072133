import csv
import io
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadsentry.reading.delimited import Layout, find_layout, read_rows
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.sources import Source

SCHEMA = {"name": pl.String, "size": pl.Float32, "time": pl.Float64}
ROWS = [("a b", 1500.5, 1478198376.389427), ("c", -2.0, 0.25)]
CLEAN = "name,size,time\na b,1500.5,1478198376.389427\nc,-2,0.25\n"


def read(text, schema=SCHEMA, piece=1 << 20):
    data = text.encode()
    source = Source("table.csv", lambda: io.BytesIO(data))
    source.pieces = lambda: (data[at : at + piece] for at in range(0, len(data), piece))
    return pl.concat(read_rows(source, find_layout(source), schema), how="vertical_relaxed")


def parse(text, schema=SCHEMA):
    """Rows below a header, with commas whatever they hold."""
    source = Source("table.csv", lambda: io.BytesIO(b"name,size,time\n" + text))
    chunks = read_rows(source, Layout(",", 0, list(schema)), schema)
    return pl.concat([pl.DataFrame(schema={"line": pl.Int64}), *chunks], how="diagonal_relaxed")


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
        CLEAN.replace("a b", '"a b" ').replace("-2", ' "-2"'),
        "\n".join(",".join(f'"{cell}"' for cell in row.split(",")) for row in CLEAN.splitlines()),
        CLEAN.replace("1500.5", '"1,500.5"').replace("1478198376", "1 478 198 376"),
        'name;size;time\n"a\nb";1.500,5;1478198376,389427\n"c";" -2 ";2,5E-1\n',
        'name,size,time\na b,"1500,5","1478198376,389427"\nc,-2,"0,25"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    rows = read(text)
    assert rows.select(*SCHEMA).rows() == ROWS
    assert rows["problem"].null_count() == 2


def test_bare_numbers_beside_quoted_decimal_commas_stay_apart():
    rows = read("a,b,c\n" + '1,2,"0,5"\n' * 20, dict.fromkeys("abc", pl.Float32))
    assert rows.select("a", "b", "c").unique().rows() == [(1, 2, 0.5)]


def test_a_bad_row_spoils_no_other():
    rows = read(CLEAN + '"stray,1,2\ntorn,3\nlong,1,2,3\nword,many,2\n"fine, too",4,5\n')
    assert rows.select("line", "name", "size", "problem").rows()[2:] == [
        (4, '"stray', "1.0", None),
        (5, "torn", "3.0", "the row has 2 of its 3 cells"),
        (6, "long", "1.0", "the row has 4 cells in place of 3"),
        (7, "word", "many", None),
        (8, "fine, too", "4.0", None),
    ]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("blank", ["", " ", "\t", "\xa0", "\ufeff", "\r"])
def test_texts_lose_their_padding(blank, end):
    schema = dict.fromkeys(SCHEMA, pl.String)
    for row in f"{blank}a b,c,", f"a b{blank},c,", f"a b,{blank}c,", f"a b,c,{blank}":
        rows = parse(f"{row}{end}x,y,z{end}{row}".encode(), schema)
        assert rows.select(*schema).rows() == [
            ("a b", "c", None),
            ("x", "y", "z"),
            ("a b", "c", None),
        ]


def test_two_stray_quotes_swallow_no_row():
    rows = read(CLEAN + '"open,1,2\nbetween,3,4\nclose",5,6\n')
    assert rows["size"].to_list()[2:] == [1, 3, 5]


@pytest.mark.parametrize("unread", [None, "name", "size", "time"])
def test_a_short_row_and_a_long_one_do_not_cancel_out(unread):
    schema = SCHEMA | ({unread: pl.Null} if unread else {})
    rows = parse(b"a,1,2\nb,1\nc,1,2,3\n", schema)
    assert rows["problem"].is_null().to_list() == [True, False, False]


def test_a_number_with_two_readings_is_not_guessed():
    source = Source("table.csv", lambda: io.BytesIO(b'name,size,time\na,"1,234",1\n'))
    [rows] = read_rows(source, layout := find_layout(source), SCHEMA)
    assert read_numbers(rows["size"])[0].to_list() == [None]
    assert "1,234 have two readings, and are not read" in layout.warning


@pytest.mark.parametrize(
    ("separator", "size", "time"), [(";", "1.250", "0,5"), ("\t", "1,250", "0.5")]
)
def test_thousands_marks_are_told_by_the_other_numbers(separator, size, time):
    rows = read(separator.join(SCHEMA) + f"\na{separator}{size}{separator}{time}" * 5)
    assert rows.select("size", "time").unique().rows() == [(1250, 0.5)]


@settings(max_examples=150)
@given(
    separator=st.sampled_from(";\t"),
    size=st.sampled_from(["1.250", "1,250"]),
    others=st.lists(st.sampled_from(["7", "0,5", "0.5", "1.234,5"]), min_size=1, max_size=7),
    changed=st.sampled_from(["7", "0,5", "0.5", "1,234.5"]),
)
def test_one_cell_never_changes_another_by_a_thousand(separator, size, others, changed):
    def value(times):
        lines = [SCHEMA, *(["a", size, time] for time in times)]
        return read_numbers(read("\n".join(map(separator.join, lines)))["size"])[0][0]

    assert {value(others), value([changed, *others[1:]])} != {1.25, 1250}


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("Infinity", math.inf),
        ("-inf", -math.inf),
        ("NaN", None),
        ("-", None),
        ("N/A", None),
        ("0x1f", 31),
    ],
)
def test_words_for_numbers(cell, value):
    rows = parse(f"a,{cell},{cell}".encode())
    assert rows.select("size", "time", "problem").row(0) == (value, value, None)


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
    unread = parse(text, SCHEMA | {"name": pl.Null, "time": pl.Null})
    assert (unread["line"] - 1).to_list() == lines


@settings(max_examples=300)
@given(st.lists(st.text('0123456789.-+eE"\r\t nafix_#\xa0', max_size=6), min_size=3, max_size=3))
def test_a_row_reads_the_same_beside_a_torn_one(cells):
    """The one block is regular, and the other is not."""
    line = ",".join(cells).encode() + b"\n"
    alone, beside = parse(b"a,1,2\n" + line), parse(b"a,1,2\n" + line + b"torn,word\n")
    for name in ("size", "time"):
        found = (read_numbers(rows[name], SCHEMA[name])[0].to_list() for rows in (alone, beside))
        assert next(found) == next(found)[:-1]
    assert alone["name", "line", "problem"].rows() == beside["name", "line", "problem"].rows()[:-1]
