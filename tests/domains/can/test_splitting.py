import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.domains.can import simulation
from roadsentry.domains.can.injector.injection import inject
from roadsentry.domains.can.splitter import blocks


def split(records):
    records = records.with_columns(unit=blocks.units(records, "auto"))
    sides = pl.when(pl.col("unit") % 5 == 0).then(pl.lit("test")).otherwise(pl.lit("train"))
    records = records.with_columns(part=sides)
    return records.with_columns(context_only=blocks.context_only(records))


@given(start=st.integers(0, 20_000), shift=st.floats(-1e6, 1e6), attacked=st.booleans())
def test_a_shared_stretch_is_never_used_on_two_sides(
    training_drive, data_set, start, shift, attacked
):
    copy = training_drive.slice(start, 15_000).with_columns(pl.col("time") + shift)
    if attacked:
        copy = inject(copy, [], np.random.default_rng(start))
    used = split(data_set(training_drive, copy)).filter(~pl.col("context_only"), label="normal")
    sides = used.group_by("line").agg(pl.col("part").n_unique())["part"]
    # Where a side begins is found to within a few frames.
    assert (sides > 1).sum() <= 20


def test_a_copy_at_another_time_has_the_same_units_and_only_gives_context(training_drive, data_set):
    records = split(data_set(training_drive, training_drive.with_columns(pl.col("time") + 77)))
    first, second = records.partition_by("recording")
    assert first["unit"].equals(second["unit"])
    assert second["context_only"].all() and first["context_only"].mean() < 0.05


def test_another_drive_is_no_repeat(training_drive, drive, data_set):
    assert split(data_set(training_drive, drive)).tail(len(drive))["context_only"].mean() < 0.05


def test_units_stay_when_files_are_added_and_without_times(training_drive, drive, data_set):
    alone = blocks.units(data_set(drive), "auto")
    assert np.array_equal(
        blocks.units(data_set(training_drive, drive), "auto")[-len(drive) :], alone
    )
    timeless = drive.with_columns(time=pl.lit(None, pl.Float64))
    assert np.array_equal(blocks.units(data_set(timeless), "auto"), alone)


def test_one_short_attack_spans_enough_blocks(training_drive, data_set):
    during = pl.col("line").is_between(30_000, 30_600) & (pl.col("id") == simulation.RPM_ID)
    records = training_drive.with_columns(
        label=pl.when(during).then(pl.lit("RPM")).otherwise("label")
    )
    records = split(data_set(records))
    assert records.filter(label="RPM")["unit"].n_unique() >= 8
    assert records["unit"].n_unique() < 100


def test_a_guard_follows_each_change_of_side(training_drive, data_set):
    records = split(data_set(training_drive))
    crossings = records.filter(pl.col("part") != pl.col("part").shift())
    assert len(crossings) > 3 and crossings["context_only"].all()


@pytest.mark.parametrize("count", [1, 2, 40, 30_000])
def test_constant_frames_are_cut_too(training_drive, data_set, count):
    records = training_drive.head(count).with_columns(data=pl.lit(0, pl.UInt64))
    units = split(data_set(records, records))["unit"]
    assert len(units) == 2 * count and units.n_unique() >= min(count // 1000, 12)


def test_enough_drives_are_kept_whole(data_set):
    rng = np.random.default_rng(0)
    records = data_set(*(simulation.drive(2, rng) for _ in range(blocks.ENOUGH_DRIVES)))
    assert len(set(blocks.units(records, "auto"))) == blocks.ENOUGH_DRIVES
    assert len(set(blocks.units(records, "blocks"))) > 5 * blocks.ENOUGH_DRIVES
