import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadsentry.detection import verdicts
from roadsentry.reading import sorting, spill_buffer


@pytest.fixture(autouse=True, scope="module")
def small_spans():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "SAMPLED", 1)
        patch.setattr(sorting, "SPAN_ROWS", 4)
        patch.setattr(verdicts, "SPAN_ROWS", 4)
        patch.setattr(spill_buffer, "MOST_IN_MEMORY", 6)
        yield


def records(times):
    return pl.DataFrame({"time": times}, {"time": pl.Float64}).with_columns(
        line=pl.int_range(pl.len()), problem=pl.when(pl.col("time").is_null()).then(pl.lit("torn"))
    )


def cut(table, sizes):
    ends = np.cumsum([0, *sizes])
    return [table.slice(start, size) for start, size in zip(ends, [*sizes, None], strict=True)]


SIZES = st.lists(st.integers(0, 9), max_size=12)


@settings(max_examples=200)
@given(st.lists(st.none() | st.floats(0, 0.2) | st.integers(0, 9), min_size=1), SIZES, SIZES)
def test_any_order_in_any_chunks_gives_a_stable_sort(times, sizes, other_sizes):
    table = records(times)
    surveyed = [chunk["time"] for chunk in cut(table, other_sizes)]
    found = pl.concat(sorting.sort_by_time(cut(table, sizes), surveyed))
    assert found.sort("line").equals(table)
    assert found.drop_nulls("time").equals(table.drop_nulls("time").sort("time", "line"))


def test_a_file_listed_by_vehicle_is_passed_on_long_before_its_end():
    table = records([start + second for start in range(100) for second in range(5)])
    chunks = list(table.iter_slices(10))
    next(sorting.sort_by_time(unread := iter(chunks), [chunk["time"] for chunk in chunks]))
    assert unread.__length_hint__() > 45


@settings(max_examples=200)
@given(st.lists(st.integers(1, 9).flatmap(lambda n: st.permutations(range(n))), min_size=1), SIZES)
def test_verdicts_are_written_in_the_order_of_their_files(tmp_path_factory, files, sizes):
    path, count = tmp_path_factory.mktemp("verdicts") / "out.csv", 0
    with verdicts.writing_verdicts(path, ["=1+1"], live=False) as file:
        for order in files:
            table = pl.DataFrame({"record": np.add(order, count + 1), "label": "=1+1", "score": 1})
            for chunk in cut(table, sizes):
                file.write(chunk)
            count += len(order)
    assert pl.read_csv(path).rows() == [(record + 1, "'=1+1", 1) for record in range(count)]
