import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadsentry.domains.flow.columns import column_name, feature_columns
from roadsentry.domains.flow.editions import NSL_KDD_HEADER
from roadsentry.domains.flow.reader.labels import family
from roadsentry.errors import DataError
from roadsentry.reading.labels import class_name

KDD_ROW = "0,tcp,http,SF,181,5450," + "0," * 35
CONN = {
    **{"ts": 1700000000.5, "uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": 40000},
    **{"id.resp_h": "10.0.0.2", "id.resp_p": 443, "proto": "tcp", "service": "ssl,http"},
    **{"duration": None, "orig_bytes": 10, "resp_bytes": None, "conn_state": "S0"},
    **{"missed_bytes": 0, "history": "S", "orig_pkts": 1, "orig_ip_bytes": 60},
    **{"resp_pkts": 0, "resp_ip_bytes": 0},
}


@pytest.mark.parametrize(
    "spellings",
    [
        (" Total Fwd Packets", "Tot Fwd Pkts", "Total Fwd Packet", "TotalFwdPackets"),
        ("Init_Win_bytes_forward", "Init Fwd Win Byts", "FWD Init Win Bytes"),
        ("Fwd Avg Bytes/Bulk", "Fwd Byts/b Avg", "Fwd Bytes/Bulk Avg"),
        (" Destination Port", "Dst Port", "id.resp_p"),
    ],
)
def test_spellings_of_one_column(spellings):
    assert len(set(map(column_name, spellings))) == 1


@pytest.mark.parametrize(
    "dash", [b"-", b"\x96", *(dash.encode() for dash in ("\u2013", "\ufffd", "ï¿½"))]
)
def test_spellings_of_the_dash(read, dash):
    records, _ = read(b"size,Label\n1,BENIGN\n2,Web Attack " + dash + b" XSS\n")
    assert records["label"].to_list() == ["normal", "Web Attack - XSS"]


def test_classes_and_families():
    assert {class_name(text) for text in ("BENIGN", "normal.", "0", "0.0", "False")} == {"normal"}
    assert class_name("NeedManualLabel") is None
    names = ["DDoS", "Heartbleed", "SSH-Patator", "Bot", "neptune", "rootkit", "ddos", "mine"]
    families = ["DoS", "DoS", "Brute Force", "Botnet", "DoS", "U2R", "ddos", "mine"]
    assert list(map(family, names)) == families


def test_the_sample_is_seeded_and_has_the_dirt_of_cicids(flow, read, sample, tmp_path):
    flow.simulate(tmp_path, 0, 0.25)
    assert (tmp_path / sample.name).read_bytes() == sample.read_bytes()
    records, recording = read(sample)
    assert (recording.format.name, len(feature_columns(records))) == ("cicids2017", 77)
    assert records["problem"].count() == 0
    assert records["flow_packets_s"].is_infinite().any()
    assert 0.7 < (records["label"] == "normal").mean() < 0.85


def test_nsl_kdd_as_text_and_as_arff(read):
    text, recording = read(f"{KDD_ROW}normal,21\n{KDD_ROW}smurf,3\n")
    attributes = "".join(f"@attribute '{n}' real\n" for n in NSL_KDD_HEADER.split(",")[:42])
    arff, _ = read(f"@relation x\n{attributes}@data\n{KDD_ROW}normal\n% note\n{KDD_ROW}smurf\n")
    assert (recording.format.name, len(feature_columns(text))) == ("nsl-kdd", 41)
    assert_frame_equal(text.drop("line", "@difficulty"), arff.drop("line"))


def test_zeek_in_both_forms(flow, read):
    cells = "\t".join("-" if value is None else str(value) for value in CONN.values())
    tabs, _ = read("#separator \\x09\n#fields\t" + "\t".join(CONN) + f"\n{cells}\n#close\tx\n")
    line = json.dumps({key: value for key, value in CONN.items() if value is not None})
    lines, _ = read(f"{line}\n\n{line[:70]}\n{line}\n")
    assert_frame_equal(tabs.drop("line"), lines.drop("line").head(1))
    assert lines["problem"].is_null().to_list() == [True, False, True]
    assert lines["line"].to_list() == [1, 3, 4]
    assert tabs.select("time", "dst_bytes", "service").row(0) == (1700000000.5, 0, "ssl;http")
    assert flow.grouping.subjects(tabs).to_list() == ["10.0.0.1"]


def test_parquet_gives_what_csv_gives(read, table, tmp_path):
    table.write_parquet(path := tmp_path / "flows.parquet")
    assert_frame_equal(read(path)[0].drop("line"), read(table)[0].drop("line"))
    with pytest.raises(DataError, match="damaged Parquet"):
        read(path.read_bytes()[:-30])


def test_bad_rows_have_a_problem(read):
    records, _ = read(
        "kind,a,b,label\n" + "x,1,2,0\n" * 9 + "x,1\nx,oops,2,0\nTotal,9,18,\n,-,-,\n"
    )
    assert records["problem"].drop_nulls().to_list() == [
        "the row has 2 of its 4 cells",
        "a row of totals is not a flow",
        "the row has none of its numbers",
    ]


def test_a_class_that_has_words_for_all_its_numbers_is_kept(read):
    records, _ = read("a,b,label\n" + "1,2,0\n" * 20 + "timeout,timeout,jam\nA,B,Label\n")
    assert records.select("label", "problem").rows()[-2:] == [
        ("jam", None),
        ("Label", "the row has none of its numbers"),
    ]


def test_users_columns_do_not_collide_with_ours(read):
    records, _ = read("unit,part,problem,time,line,flaw,label\n1,2,3,4,5,6,benign\n")
    assert feature_columns(records) == ["unit_", "part_", "problem_", "flaw_"]
    assert records.select("line", "problem").row(0) == (2, None)


@pytest.mark.parametrize(
    "time",
    [
        "1499072158",
        "1499072158000",
        "2017-07-03 08:55:58",
        "2017-07-03T10:55:58+02:00",
        "2017/07/03 08:55:58",
        "03.07.2017 08:55:58",
        "03.07.17 8:55:58 AM",
        "2017-07-03 08:55:58.000 UTC",
        "1499072158000000000",
    ],
)
def test_times(read, time):
    assert read(f"timestamp,size\n{time},1\n")[0]["time"].to_list() == [1499072158]


def test_a_date_with_two_readings_is_not_guessed(read):
    records, recording = read("timestamp,size\n03/07/2017 08:55,1\n")
    assert records["time"].to_list() == [None]
    assert "placed by row" in recording.warnings[0]


@pytest.mark.parametrize("settling", ["25/07/2017 1:00 PM", "07/25/2017 13:00"])
def test_any_date_in_a_file_settles_day_and_month(read, settling, monkeypatch):
    monkeypatch.setattr("roadsentry.reading.sources.BLOCK_BYTES", 200)
    first = settling.replace("25", "03")
    records, recording = read("timestamp,size\n" + f"{first},1\n" * 99 + f"{settling},1\n")
    assert records["time"].to_list() == [1499086800] * 99 + [1499086800 + 22 * 86400]
    assert not recording.warnings


@pytest.mark.parametrize("place", [0, 150, 299])
def test_a_word_among_numbers_costs_no_row(read, combine, table, place, monkeypatch):
    monkeypatch.setattr("roadsentry.reading.sources.BLOCK_BYTES", 1000)
    packets = table["Packets"].cast(pl.String).scatter(place, "many")
    records, recording = read(table.with_columns(packets))
    assert (len(records), records["problem"].count()) == (300, 0)
    assert recording.warnings[0].startswith(f"Line {place + 2}: packets holds 'many'")
    expected = table["Packets"].cast(pl.Float32).scatter(place, None)
    assert combine(table.with_columns(packets))[0]["packets"].equals(expected)


def test_a_word_in_a_public_tables_numbers_is_missing(read):
    records, recording = read(f"{KDD_ROW}normal,21\n{KDD_ROW.replace('181', 'oops')}smurf,3\n")
    assert records["src_bytes"].is_nan().to_list() == [False, True]
    assert records.select("problem", "label").row(1) == (None, "smurf")
    assert "Line 2: src_bytes holds 'oops'" in recording.warnings[0]


def test_columns_and_the_unit_of_time_can_be_named(flow, read):
    text = "timestamp,tick,peer,size,judged\n1499072158,1500,a,1,0\n1499072159,2500,b,2,flood\n"
    records, recording = read(text, "5", columns={"time": "Tick", "src_ip": "3"}, time_unit="ms")
    assert records.select("time", "label").rows() == [(1.5, "normal"), (2.5, "flood")]
    assert flow.grouping.subjects(records).to_list() == ["a", "b"]
    assert flow.reader.describe(records, recording) == {
        "label_column": "judged",
        "features": ["size"],
        "set_aside": {
            **dict.fromkeys(["timestamp", "src_ip"], "is an identifier"),
            "ts": "holds the flows' times",
        },
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"tme": "size"}}, "no field 'tme'"),
        ({"columns": {"time": "9"}}, "no column '9'"),
        ({"time_unit": "ms"}, "--column time=COLUMN"),
        ({"format": "ton-iot"}, "--format table"),
        ({"format": "parquet"}, "Parquet"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(read, options, cause):
    with pytest.raises(DataError, match=cause):
        read("size,label\n1,0\n", **options)


def test_a_table_without_a_header_is_read_by_numbers(read):
    records, recording = read("1,2,0\n3,4,1\n", "3", format="table")
    assert records.select("column_2", "label").rows() == [(2, "normal"), (4, "1")]
    assert "no header" in recording.warnings[0]


def test_the_label_column_can_be_named(read):
    assert read("size,Urteil\n1,0\n2,1\n", "urteil")[0]["label"].to_list() == ["normal", "1"]
    with pytest.raises(DataError, match=r"no column 'verdict'.*Urteil"):
        read("size,Urteil\n1,0\n", "verdict")


def test_refusals(read):
    with pytest.raises(DataError, match="no known format"):
        read("Hello, and welcome.\nThis file, as you see, is prose.\nIt has commas, too.\n")
    with pytest.raises(DataError, match="limit of 2,000"):
        read(",".join(f"c{n}" for n in range(2001)) + "\n" + "1," * 2000 + "1\n")


@pytest.mark.parametrize(
    ("path", "format", "rows"),
    [
        ("cicids2017/pool.csv.gz", "cicids2017", 50_031),
        ("cicids2017/webattacks_resaved.csv", "cicids2017", 10_180),
        ("formats/cicflowmeter_java.csv", "cicids2017", 1_084),
        ("formats/zeek_conn.log", "zeek", 360),
        ("formats/zeek_conn.json.log", "zeek-json", 50),
        ("nsl-kdd/KDDTest+.arff", "nsl-kdd", 22_544),
        ("nsl-kdd/KDDTrain+.txt.gz", "nsl-kdd", 125_973),
        ("ton-iot/train_test_network.csv.gz", "ton-iot", 211_043),
    ],
)
def test_public_files(read, real_data, path, format, rows):
    records, recording = read(real_data / "flow" / path)
    assert (recording.format.name, len(records), records["problem"].count()) == (format, rows, 0)
