import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.reading import json_lines
from roadsentry.reading.numbers import read_numbers
from roadsentry.reading.sources import Block

SCHEMA = {"name": pl.String, "size": pl.Float64, "way": pl.List(pl.Float64)}
PLAIN = '{"name":"a","size":1.5,"way":[1,2],"other":{"x":true}}'
# Each with its name, size and way, or None if it is no object.
LINES = {
    PLAIN: ("a", 1.5, [1, 2]),
    f"\ufeff {PLAIN},\r": ("a", 1.5, [1, 2]),
    '{"name":7,"size":"2.5","way":["3"]}': ("7", 2.5, [3]),
    '{"name":true,"size": true,"way":[1,false]}': ("true", None, [1, None]),
    '{"name":[true],"size":NaN,"way":{}}': ("[true]", None, None),
    '{"size":1e999,"way":[[1]]}': (None, float("inf"), [None]),
    "{}": (None, None, None),
    **dict.fromkeys([PLAIN[:20], PLAIN * 2, f"{PLAIN},{PLAIN}", "null", "3", "[{}]"]),
    **dict.fromkeys(['{"way":[1', "2]}", "[" * 5000]),
}


def numbers(cells):
    return None if cells is None else read_numbers(cells, pl.Float64)[0].to_list()


@given(st.lists(st.lists(st.sampled_from([*LINES, "", " "]), max_size=8), max_size=3))
def test_a_line_is_read_alike_whatever_stands_near_it(texts):
    blocks = [Block(5, "\n".join(lines).encode()) for lines in texts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_lines, "PIECE_BYTES", 150)
        patch.setattr(json_lines, "NEAR_LINES", 2)
        rows = json_lines.read_objects(blocks, SCHEMA)
    values = zip(rows["name"], numbers(rows["size"]), map(numbers, rows["way"]), strict=True)
    found = [None if bad else value for value, bad in zip(values, rows["problem"], strict=True)]
    assert list(zip(rows["block"], rows["line"], found, strict=True)) == [
        (block, number, LINES[line])
        for block, lines in enumerate(texts)
        for number, line in enumerate(lines, 5)
        if line.strip()
    ]


@given(st.text(), st.floats(allow_nan=False, allow_infinity=False))
def test_values_are_those_of_pythons_parser(name, size):
    text = json.dumps({"name": name, "size": size}, ensure_ascii=False).encode()
    assert json_lines.read_objects([Block(1, text)], SCHEMA).row(0)[:2] == (name, size)
