import json

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roadsentry.components import pack, unpack
from roadsentry.domains.flow.profiles.tabular import ColumnProfile
from roadsentry.errors import DataError


@pytest.fixture
def learn(combine):
    return lambda *files, **options: ColumnProfile.learn(combine(*files, **options)[0], None)


@pytest.fixture
def profile(learn, table):
    arrays = {}
    return unpack(pack(learn(table), arrays), arrays)


def watch(profile, records):
    tracker = profile.tracker()
    return tracker, tracker.update(records)


def test_missing_and_unseen_values_are_counted(profile, read):
    text = "Service,Retries,Packets,Bytes\nDNS,0,Infinity,1\nquic,NaN,2,3\n"
    tracker, features = watch(profile, read(text)[0])
    assert profile.categories == {"service": ["http", "dns", "ssh"]}
    np.testing.assert_array_equal(features, [[1, np.nan, 0, 1], [3, 2, np.nan, -1]])
    assert [note.partition(": ")[2] for note in tracker.notes()] == [
        "2 (packets, retries).",
        "1 (service).",
    ]


def test_an_older_profile_takes_todays_names_of_its_columns(learn, read, table):
    table = table.rename({"Service": "Dst Pt", "Retries": "Unit"})
    profile = learn(table)
    assert profile.columns == ["bytes", "dst_port", "packets", "unit_"]
    arrays = {}
    stored = json.loads(json.dumps(pack(profile, arrays)).replace("dst_port", "dst_pt"))
    del stored["fields"]["meter"]
    records = read(table)[0]
    upgraded = unpack(stored, arrays)
    np.testing.assert_array_equal(watch(upgraded, records)[1], watch(profile, records)[1])


def test_missing_columns_are_listed(profile, read, table):
    with pytest.raises(DataError, match="lack 2 of the model's 4 columns: bytes, service"):
        watch(profile, read(table.drop("Bytes", "Service"))[0])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(size=st.integers(1, 300))
def test_a_file_and_a_table_in_any_chunks_agree(flow, profile, read, table, size):
    tracker = profile.tracker()
    chunks = [tracker.update(flow.reader.from_table(chunk)) for chunk in table.iter_slices(size)]
    whole = watch(profile, read(table)[0])[1]
    assert whole.dtype == np.float32 and whole.flags.c_contiguous
    np.testing.assert_array_equal(np.vstack(chunks), whole)


def test_a_category_that_looks_like_a_number(flow, learn, table):
    profile = learn(table.with_columns(pl.col("Service").replace("dns", "53")))
    assert watch(profile, flow.reader.from_table(table.with_columns(Service=53.0)))[1][0, -1] == 1


def test_only_the_learned_rows_shape_the_profile(combine, table):
    learned = np.arange(600) < 300
    records, _ = combine(table, table.with_columns(Bytes=0.5, Service=pl.lit("quic")))
    profile, _ = ColumnProfile.learn_and_extract(records, learned, learned, None)
    np.testing.assert_equal(vars(profile), vars(ColumnProfile.learn(records.head(300), None)))


def test_an_attack_is_explained_and_is_no_mismatch(profile, read, table):
    records = read(table.filter(Label="flood"))[0]
    tracker, features = watch(profile, records)
    assert tracker.explain(records, features).reason.startswith("bytes is 50,0")
    assert tracker.mismatch() is None


def test_other_units_are_a_mismatch(profile, read, table):
    records = read(table.with_columns(pl.selectors.numeric() / 1000))[0]
    assert "bytes, packets, retries" in watch(profile, records)[0].mismatch()


@pytest.mark.parametrize(
    ("training", "watched", "foreign"),
    [
        ("cicids2017/pool.csv.gz", "cicids2017/monday_head.csv", False),
        ("cicids2017/pool.csv.gz", "formats/cicflowmeter_python.csv", True),
        ("nsl-kdd/KDDTrain+.txt.gz", "nsl-kdd/KDDTest+.txt", False),
    ],
)
def test_mismatch_on_public_files(learn, read, real_data, *, training, watched, foreign):
    tracker, _ = watch(learn(real_data / "flow" / training), read(real_data / "flow" / watched)[0])
    assert bool(tracker.mismatch()) == foreign


def test_zeek_is_scored_by_a_ton_iot_model(learn, read, real_data):
    ton_iot = real_data / "flow/ton-iot/train_test_network.csv.gz"
    conn = read(real_data / "flow/formats/zeek_conn.log")[0]
    with pytest.raises(DataError, match="zeek_columns"):
        watch(learn(ton_iot), conn)
    tracker, features = watch(learn(ton_iot, zeek_columns=True), conn)
    assert features.shape == (360, 12) and not np.isnan(features).any()
    assert tracker.mismatch() is None
