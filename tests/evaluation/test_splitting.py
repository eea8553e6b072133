import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.evaluation.splitting import assign_folds, split_units
from roadsentry.settings import Split

sizes = st.lists(st.integers(1, 40), min_size=1, max_size=5)


def recording(name, class_sizes, first_unit=0):
    """Each class has so many units of three records."""
    labels = np.repeat([f"class {i}" for i in range(len(class_sizes))], class_sizes)
    units = np.arange(len(labels), dtype=np.uint64) + first_unit
    table = pl.DataFrame({"unit": units.repeat(3), "label": labels.repeat(3)})
    return table.with_columns(recording=pl.lit(name), time=pl.int_range(pl.len()) / 10)


def split(records, seed=0, with_test=True, **settings):
    return records.with_columns(split_units(records, Split(**settings), seed, with_test))


@given(sizes, st.integers(0, 99))
def test_a_unit_has_one_side_and_a_class_every_side_that_it_can(class_sizes, seed):
    records = split(recording("a", class_sizes), seed)
    assert records.n_unique(["unit", "part"]) == records.n_unique("unit")
    for (_,), rows in records.group_by("label"):
        assert rows.n_unique("part") == min(rows.n_unique("unit"), 4)
        assert "train" in rows["part"]


@given(sizes, sizes, st.integers(0, 30), st.integers(0, 99))
def test_a_unit_keeps_its_side_when_a_file_is_added(first, second, overlap, seed):
    old = recording("a", first)
    shared = old.tail(3 * overlap).with_columns(recording=pl.lit("b"))
    new = pl.concat([shared, recording("b", second, sum(first))])
    assert split(pl.concat([old, new]), seed).head(len(old)).equals(split(old, seed))


@given(st.integers(0, 99))
def test_a_short_attack_in_a_copy_of_a_clean_drive_reaches_every_side(seed):
    clean = recording("clean", [30])
    attacked = recording("attacked", [26, 4])
    assert split(pl.concat([clean, attacked]), seed).tail(12).n_unique("part") == 4


def test_the_shares_are_kept():
    records = recording("a", [20_000])
    for with_test, expected in ((True, [0.6, 0.2, 0.1, 0.1]), (False, [0.8, 0, 0.1, 0.1])):
        sides = split(records, with_test=with_test)["part"].to_physical().to_numpy()
        assert np.allclose(np.bincount(sides) / len(sides), expected, atol=0.01)


def test_units_keep_their_side_when_the_test_part_becomes_a_file_of_its_own():
    rest = split(recording("a", [2000])).filter(pl.col("part") != "test")
    assert split(rest, with_test=False).equals(rest)


def test_a_chronological_split_tests_on_the_end():
    parts = split(recording("a", [50, 50]), order="chronological")["part"]
    assert parts.rle().struct["value"].to_list() == ["train", "validation", "selection", "test"]


@given(sizes, st.integers(2, 10))
def test_folds_keep_units_whole_and_spread_each_class(class_sizes, folds):
    records = recording("a", class_sizes)
    records = records.with_columns(fold=assign_folds(records, folds, seed=0))
    assert records.n_unique(["unit", "fold"]) == records.n_unique("unit")
    for (_,), rows in records.group_by("label"):
        assert rows.n_unique("fold") == min(rows.n_unique("unit"), folds)
