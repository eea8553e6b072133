import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.can.injector import augmentation
from roadsentry.domains.can.injector.attacks import ATTACKS
from roadsentry.domains.can.injector.injection import inject
from roadsentry.errors import DataError, SettingsError
from roadsentry.pipeline.training import load_data

FRAME = ["time", "id", "length", "data"]


@pytest.mark.parametrize("kind", list(ATTACKS)[:5])
def test_added_frames_leave_the_genuine_ones_as_they_were(drive, kind):
    attacked = inject(drive, [kind], np.random.default_rng(0))
    assert attacked.filter(label="normal").equals(drive)
    assert len(attacked.filter(label=kind)) >= 12 and attacked["time"].is_sorted()


def test_a_masquerade_changes_payloads_alone(drive):
    attacked = inject(drive, ["masquerade"], np.random.default_rng(0))
    assert attacked.drop("data", "label").equals(drive.drop("data", "label"))
    forged = attacked["label"] == "masquerade"
    assert forged.any() and forged.equals(attacked["data"] != drive["data"], check_names=False)


def test_a_suspension_takes_frames_out(drive):
    attacked = inject(drive.head(6000), ["suspension"], np.random.default_rng(0))
    assert drive.head(6000).join(attacked, on="line", how="anti")["id"].n_unique() == 1


@given(seed=st.integers(0, 1000), count=st.integers(350, 3000), timed=st.booleans())
def test_any_recording_gets_sound_frames(drive, seed, count, timed):
    records = drive.head(count).with_columns(
        time=pl.when(timed).then("time"),
        bus=pl.when(pl.col("id") < 0x300).then(pl.lit("a")).otherwise(pl.lit("b")),
    )
    attacked = inject(records.cast(drive.schema), [], np.random.default_rng(seed))
    assert attacked.schema == drive.schema and attacked["bus"].null_count() == 0
    assert attacked["time"].null_count() == (0 if timed else len(attacked))
    for length, data in attacked.select("length", "data").unique().rows():
        assert data % 2 ** (64 - 8 * length) == 0


def test_bad_requests_are_refused(drive):
    with pytest.raises(SettingsError, match="Choose from flooding"):
        inject(drive, ["flood"], np.random.default_rng(0))
    with pytest.raises(DataError, match="too few"):
        inject(drive.head(20), [], np.random.default_rng(0))


@pytest.fixture
def clean(drive, data_set, monkeypatch):
    monkeypatch.setattr(augmentation, "COPIED_FRAMES", 100_000)
    is_test = pl.col("unit") % 3 == 1
    return data_set(drive).with_columns(
        part=pl.when(is_test).then(pl.lit("test")).otherwise("part")
    )


def test_augmentation_holds_every_learnable_kind_and_warns_when_short(clean):
    copies, notes = augmentation.augment(clean, np.random.default_rng(0))
    assert set(copies.filter(~pl.col("context_only"))["label"]) == {
        "normal",
        *augmentation.ATTACK_MIX,
    }
    assert copies["injected"].all() and "too short to trust (19 s)" in notes[0]
    assert copies.join(clean, on=["line", "unit", "part"], how="anti").is_empty()


def test_augmentation_draws_nothing_from_the_test_part(clean):
    other = clean.with_columns(
        data=pl.when(part="test").then(pl.col("data") // 3).otherwise("data")
    )
    first, second = (
        augmentation.augment(records, np.random.default_rng(0))[0]
        .filter(part="train")
        .select(FRAME)
        for records in (clean, other)
    )
    assert first.equals(second)


def test_a_long_recording_is_sampled(training_drive, data_set, monkeypatch):
    monkeypatch.setattr(augmentation, "COPIED_FRAMES", 20_000)
    copies, _ = augmentation.augment(data_set(training_drive), np.random.default_rng(0))
    assert 0 < len(copies.filter(label="normal")) <= 20_000


def test_the_sample_is_seeded_and_reads_as_car_hacking(tmp_path):
    for folder in "a", "b":
        get_domain("can").simulate(tmp_path / folder, 3, 0.3)
    labels = set()
    for recording in open_recordings([tmp_path / "a"]):
        name = recording.source.path.name
        assert "simulated" in name
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
        labels |= set(pl.concat(recording.chunks())["label"])
    assert labels == {"normal", "DoS", "Fuzzy", "Gear", "RPM", "replay"}


def test_a_jump_of_the_clock_gets_no_attack_laid_over_it(drive, tmp_path):
    jumps = pl.int_range(pl.len()) // 500 * 1e8
    get_domain("can").injector.write(
        drive.head(5000).with_columns(pl.col("time") + jumps), tmp_path / "a.log"
    )
    records = load_data([tmp_path / "a.log"], clean=True)[1].records
    assert (records["time"] % 1e8 < 100).all()
