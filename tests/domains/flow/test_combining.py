import numpy as np
import polars as pl
import pytest

from roadsentry.domains.flow.columns import feature_columns
from roadsentry.errors import DataError, SettingsError
from roadsentry.pipeline.training import load_data

FEATURES = ["bytes", "packets", "retries", "service"]
ROW = pl.int_range(pl.len())


@pytest.mark.parametrize(
    "extra",
    [
        {"Source IP": pl.lit("10.0.0.1")},
        {"sport": ROW % 7},
        {"n": ROW},
        {"n": ROW.shuffle(0) + 1000},
        {"seen": 1_700_000_000 + ROW.shuffle(0) * 60},
        {"peer": pl.format("10.0.0.{}", ROW % 5)},
        {"token": pl.format("x{}", ROW)},
        {"bad": (pl.col("Label") != "benign").cast(int)},
        {"category": pl.col("Label").replace({"benign": "green", "flood": "red"})},
        {"category": pl.when(ROW == 7).then(pl.lit("scan")).otherwise("Label")},
        {"bad": ((pl.col("Label") != "benign") ^ (ROW == 7)).cast(int)},
        {"seen": (1_700_000_000_000 + ROW.shuffle(0) * 60_000) * (ROW % 3 > 0)},
        {"seen": pl.when(ROW == 7).then(12).otherwise(1_700_000_000 + ROW.shuffle(0) * 60)},
        {"clock": pl.when(ROW == 70).then(0).otherwise(ROW / 7)},
    ],
)
def test_identifiers_and_second_labels_are_kept_aside(combine, table, extra):
    records, _ = combine(table.with_columns(**extra))
    assert feature_columns(records) == FEATURES
    assert sum(name.startswith("@") for name in records.columns) == 1


def test_a_measurement_that_never_repeats_is_a_feature(combine, table):
    rng = np.random.default_rng(0)
    extra = table.with_columns(rate=rng.random(300), micros=rng.integers(10**7, size=300))
    extra = extra.with_columns(failures=(pl.col("Label") != "benign") * (1 + ROW % 3))
    assert feature_columns(combine(extra)[0]) == [*FEATURES, "rate", "micros", "failures"]


def test_a_column_of_only_some_files_is_left_out(combine, table):
    records, notes = combine(table, table.with_columns(extra=1))
    assert feature_columns(records) == FEATURES
    assert "only some files have them: extra" in notes[0]


def test_a_column_has_one_type_over_files(combine, table):
    records, _ = combine(table.with_columns(Packets=None), table)
    assert records["packets"].dtype == pl.Float32


def test_two_label_columns_need_a_choice(combine, table):
    both = table.with_columns(truth_label=pl.col("Label").replace("flood", "udp"))
    with pytest.raises(DataError, match=r"label, truth_label\. Choose one with --label"):
        combine(both)
    records, _ = combine(both, label="truth_label")
    assert (set(records["label"]), feature_columns(records)) == ({"normal", "udp"}, FEATURES)


def test_the_normal_class_can_be_named(combine, table):
    renamed = table.with_columns(pl.col("Label").replace("benign", "Background"))
    with pytest.raises(DataError, match="--normal"):
        combine(renamed)
    with pytest.raises(SettingsError, match="Background, flood"):
        combine(renamed, normal="quiet")
    assert combine(renamed, normal="background")[0]["label"].equals(combine(table)[0]["label"])


def test_an_empty_label_can_be_the_normal_class(combine, table):
    blank = table.with_columns(pl.col("Label").replace("benign", None))
    with pytest.raises(DataError, match="--normal empty"):
        combine(blank)
    expected = combine(table)[0]["label"]
    assert combine(blank, normal="empty")[0]["label"].equals(expected)
    assert combine(blank.rename({"Label": "Attack type"}))[0]["label"].equals(expected)
    assert combine(blank.fill_null("none"))[0]["label"].equals(expected)


def test_a_column_that_gives_the_label_away_is_named(combine, table):
    sensor = pl.col("Label").replace({"benign": "east", "flood": "west"})
    records, notes = combine(table.with_columns(sensor=sensor))
    assert feature_columns(records) == [*FEATURES, "sensor"]
    assert "alone tells attacks from normal flows: bytes, sensor." in notes[-1]


def test_columns_are_judged_on_the_training_part_alone(table, tmp_path):
    table.with_columns(category="Label", n=ROW).write_csv(train := tmp_path / "train.csv")
    held_out = table.with_columns(category=pl.col("Label").shuffle(0), n=ROW % 2)
    held_out.write_csv(test := tmp_path / "test.csv")
    data = load_data([train], [test])[1]
    assert feature_columns(data.records) == FEATURES
    assert "category is not a feature, as it is a second label." in data.notes
    # Rows that differ only in those columns are one unit, on one side.
    training = data.records.head(len(table))
    assert (
        training.n_unique(FEATURES)
        == training.n_unique([*FEATURES, "part"])
        == training["unit"].n_unique()
    )


def test_one_files_dates_settle_anothers(combine):
    files = (f"time,size,label\n{day}/02/2018 00:00,1,0\n" for day in ("03", "13"))
    assert combine(*files)[0]["time"].to_list() == [1517616000, 1518480000]


def test_one_can_mean_normal(combine):
    records, _ = combine("size,label\n1,1\n2,0\n", normal=1)
    assert records["label"].to_list() == ["normal", "attack"]


def test_a_torn_last_label_is_no_class(combine):
    records, _ = combine("size,label\n1,BENIGN\n2,flood\n3,FLOOD\n4,flood\n5,BENI")
    assert records["label"].to_list() == ["normal", "flood", "flood", "flood", None]


def test_drop(combine, table):
    assert feature_columns(combine(table, drop=["BYTES"])[0]) == FEATURES[1:]
    with pytest.raises(SettingsError, match=r"'Bites'.*bytes"):
        combine(table, drop=["Bites"])
    with pytest.raises(DataError, match="No column is left"):
        combine(table, drop=FEATURES)


def test_units_follow_the_features_alone(flow, combine, table):
    def units(*tables):
        return flow.splitter.units(combine(*tables)[0], flow.options())

    alone = units(table)
    assert len(set(alone)) == table.drop("Label").n_unique()
    reordered = table.select(reversed(table.columns)).with_columns(id=ROW)
    np.testing.assert_array_equal(units(reordered, table.reverse())[:300], alone)


def test_units_never_change(flow):
    """A change here would move users' flows between training and test."""
    sizes = [1.5, 0.0, -0.0, None, np.inf, np.nan]
    units = flow.splitter.units(
        pl.DataFrame({"size": sizes, "proto": "tcp"}), flow.options()
    ).tolist()
    assert units[0] == 4952388120874009360
    assert units[1] == units[2] != units[3] == units[4] == units[5]


@pytest.mark.parametrize(("part", "kept"), [("train", [1, 2, 4, 8]), ("test", [1])])
def test_most_copies_only_give_context(flow, part, kept):
    records = pl.DataFrame({"unit": 7, "label": ["normal"] * 9 + ["flood"], "part": part})
    assert (np.flatnonzero(~flow.splitter.context_only(records, flow.options())) + 1).tolist() == [
        *kept,
        10,
    ]
