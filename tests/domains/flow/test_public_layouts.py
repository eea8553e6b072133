"""Invented flows in the layouts of public data sets and of flow meters."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.domains.flow.columns import feature_columns
from roadsentry.domains.flow.editions import CICIDS_HEADER, UNSW_HEADER
from roadsentry.domains.flow.profiles.tabular import ColumnProfile
from roadsentry.domains.flow.reader.labels import family
from roadsentry.errors import DataError

fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes "
    "conn_state missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes tunnel_parents"
).replace(" ", "\t")
CONN = "1600000000.5 C7 10.1.1.1 5123 10.1.1.2 22 tcp ssh 0.25 31 - S1 0 Sh 4 200 1 40 (empty)"
CONN = CONN.replace(" ", "\t")
METER = list(dict.fromkeys(map(str.strip, CICIDS_HEADER.split(","))))[1:-1]


def zeek(more_fields, *ends):
    rows = "".join(f"{CONN}{end}\n" for end in ends)
    return f"#separator \\x09\n#fields\t{FIELDS}{more_fields}\n#types\ttime\n{rows}"


def unsw(port="25", kind="", label=0):
    counts = ",".join(["3"] * 14 + ["1421000000"] * 2 + ["0"] * 17)
    return f"10.2.0.1,999,10.2.0.2,{port},tcp,FIN,0.5,1,2,3,4,5,6,smtp,{counts},{kind},{label}\n"


def eve(kind="flow", packets=6):
    counts = {"pkts_toserver": packets, "pkts_toclient": 1, "bytes_toserver": 400}
    counts |= {"bytes_toclient": 60, "start": "2020-09-13T14:26:40.500000+0200", "alerted": True}
    ends = {"src_ip": "10.3.0.1", "src_port": 999, "dest_ip": "10.3.0.2", "dest_port": 22}
    return (
        json.dumps({"event_type": kind, "flow_id": 5, **ends, "proto": "TCP", "flow": counts})
        + "\n"
    )


def labels(records):
    assert not records["problem"].count()
    return Counter(records["label"])


IOT_23 = zeek("   label   detailed-label", "   Benign   -", "   Malicious   Mirai", "   benign   -")


@pytest.mark.parametrize("separator", ["\t", ","])
def test_iot_23(read, separator):
    text = IOT_23 if separator == "\t" else IOT_23.partition("#fields\t")[2].replace("\t", ",")
    records, _ = read(text.replace("#types,time\n", ""))
    assert labels(records) == {"normal": 2, "Mirai": 1}
    assert feature_columns(records) == feature_columns(read(zeek("", ""))[0])


def test_a_model_of_a_labelled_conn_log_scores_a_plain_one(read, combine):
    ends = "\tBenign\tFrom_benign-Camera", "\tMalicious\tFrom_malicious-Beacon"
    records, _ = combine(zeek("\tlabel\tdetailedlabel", *ends))
    assert labels(records) == {"normal": 1, "From_malicious-Beacon": 1}
    features = ColumnProfile.learn(records, None).tracker().update(read(zeek("", ""))[0])
    assert features.shape == (1, 13)


def test_zeeks_fields_may_change_within_a_file(read):
    records, recording = read(zeek("", "") + zeek("\tip_proto", "\t6", "\t6") + zeek("", ""))
    assert records["line"].to_list() == [4, 8, 9, 13]
    assert records.drop("line").n_unique() == 1
    assert "change at line 6" in recording.warnings[0]


@pytest.mark.parametrize("header", ["", f"{UNSW_HEADER}\n"])
@pytest.mark.parametrize("label", [None, "attack_cat"])
def test_unsw_nb15(read, header, label):
    rows = unsw(), unsw("0x20"), unsw("-", " Worms ", 1), unsw(kind="Generic", label=1)
    records, recording = read(header + "".join(rows), label)
    assert labels(records) == {"normal": 2, "Worms": 1, "Generic": 1}
    assert records["dsport"].to_list() == [25, 32, None, 25]
    assert (recording.format.name, records["time"][0]) == ("unsw-nb15", 1421000000)


def test_edge_iiotset_keeps_the_words_in_its_columns_of_zeros(combine):
    header = "ip.src_host,http.request.method,tcp.len,Attack_label,Attack_type\n"
    rows = [f"10.4.0.1,{'0' if n % 2 else '0.0'},{n},0,Normal\n" for n in range(18)]
    records, _ = combine("".join([header, *rows, "10.4.0.9,TRACE,5,1,XSS\n10.4.0.9,0,5,1,MITM\n"]))
    assert labels(records) == {"normal": 18, "XSS": 1, "MITM": 1}
    assert ColumnProfile.learn(records, None).categories == {"http_request_method": ["0", "trace"]}


@pytest.mark.parametrize("label", [None, "Attack"])
def test_cicevse(read, label):
    rows = "11/28/2023 9:15,41,none,none,benign\n11/28/2023 9:16,77,udp-flood,DoS,attack\n"
    records, _ = read(f"time,power_mW,Attack,Attack-Group,Label\n{rows}", label)
    assert (records["label"][0], feature_columns(records)) == ("normal", ["power_mw"])
    assert records["label"][1] == ("udp-flood" if label else "DoS")
    assert records["time"][0] == 1701162900


def test_a_flag_and_a_class_that_clash_give_no_label(read):
    records, _ = read("size,label,attack_type\n1,1,Normal\n2,1,\n3,0,Scan\n")
    assert records["label"].to_list() == [None, "1", "normal"]


@pytest.mark.parametrize(
    "times",
    [
        "bidirectional_first_seen_ms,dst2src_last_seen_ms",
        "FLOW_START_MILLISECONDS,FLOW_END_MILLISECONDS",
    ],
)
def test_nfstream_and_netflow_times_are_no_features(read, times):
    records, _ = read(f"{times},IN_BYTES,Label,Attack\n1600000000750,0,90,1,Theft\n")
    assert feature_columns(records) == ["in_bytes"]
    assert records.select("time", "label").row(0) == (1600000000.75, "Theft")


def test_ciciot2023(read):
    records, _ = read("Rate,IAT,Number,Weight,label\n2.5,83.1,9.5,141.5,BenignTraffic\n")
    assert feature_columns(records) == ["rate", "iat", "number", "weight"]
    names = ["DDoS-SlowLoris", "DDoS-UDP_Flood", "DoS-SYN_Flood", "Mirai-udpplain"]
    assert list(map(family, names)) == names
    assert {family("DDOS attack-LOIC-UDP"), family("DoS attacks-Slowloris")} == {"DoS"}


def test_argus(read):
    header = "StartTime,Dur,Proto,SrcAddr,Sport,DstAddr,Dport,sTos,TotPkts,TotBytes,SrcBytes,Label"
    kinds = {"53": "From-Normal-V3-Desk", "0x0103": "From-Botnet-V3-ICMP", "80": "To-Background"}
    rows = [
        f"2020/09/13 12:26:40.500000,1.5,udp,10.5.0.1,0x0003,10.5.0.2,{port},0,2,99,40,flow={kind}"
        for port, kind in kinds.items()
    ]
    records, recording = read("\n".join([header, *rows]))
    assert records.select("label", "dport").rows() == [("normal", 53), ("Botnet", 259), (None, 80)]
    assert (records["time"][0], recording.format.name) == (1600000000.5, "argus")
    assert "--normal empty" in recording.warnings[0]


@pytest.mark.parametrize(("date", "time"), [("23/02/2018", 1519376400), ("02/03/2018", 1519981200)])
def test_cse_cic_ids2018_has_the_day_first(read, date, time):
    header = ",".join(["Dst Port", "Timestamp", *METER, "Label"])
    assert read(f"{header}\n22,{date} 09:00:00,{'4,' * 76}Benign\n")[0]["time"][0] == time


def test_cicflowmeter_without_a_header(read):
    numbers = ",".join(map(str, range(76)))
    row = f"a-b-9-22-6,10.6.0.1,9,10.6.0.2,22,6,23/02/2018 09:00:00 AM,{numbers},No Label\n"
    records, recording = read(row * 3)
    header = ["Flow ID", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp"]
    headed, _ = read(",".join([*header, *METER, "Label\n"]) + row * 3)
    assert_frame_equal(records.drop("line"), headed.drop("line"))
    assert "no header" in recording.warnings[0]


def test_suricata(read):
    records, recording = read(eve("stats") + eve() + eve("alert") + eve()[:50] + "\n" + eve())
    assert records["line"].to_list() == [2, 4, 5]
    assert records["problem"].is_null().to_list() == [True, False, True]
    assert records.select("time", "dst_port", "pkts_toserver").row(0) == (1600000000.5, 22, 6)
    assert "alerted" not in records
    assert "not flows" in recording.warnings[0]
    with pytest.raises(DataError, match="holds no records"):
        read(eve("alert"))


@fuzz
@given(
    st.sampled_from([eve() * 3, IOT_23 + IOT_23.splitlines()[-1], unsw() * 3]),
    st.integers(0, 250),
    st.integers(0, 9),
    st.text('{}[]",\t:1e\\u#', max_size=4),
)
def test_a_damaged_line_spoils_no_other(read, text, at, cut, put):
    *above, line, last = text.splitlines()
    damaged = "\n".join([*above, line[:at] + put + line[at + cut :], last, ""])
    kept = pl.col("line") != len(above) + 1
    assert_frame_equal(read(damaged)[0].filter(kept), read(text)[0].filter(kept))


CELLS = ["1.250", "1,250", "0,5", "0.5", "word", '"', '"a', "", "benign", "none", "13/02/2018 1:00"]


@fuzz
@given(
    rows=st.lists(st.lists(st.sampled_from(CELLS), min_size=4, max_size=4), min_size=2, max_size=8),
    other=st.lists(st.sampled_from([*CELLS, "a\tb\tc\td\te\tf"]), max_size=6),
    label=st.sampled_from(["label", "attack_type", "type"]),
    data=st.data(),
)
def test_under_fixed_options_no_line_changes_another(read, combine, *, rows, other, label, data):
    profile = ColumnProfile.learn(combine("size,kind,label\n1,word,0\n2,0.5,1\n")[0], None)
    place = data.draw(st.integers(0, len(rows) - 1))

    def others(lines):
        lines = [["time", "size", "kind", label], *lines, ["02/03/2018 1:00", "1", "word", "0"]]
        records = read("\n".join(map(";".join, lines)), format="table", fixed=True)[0]
        records = records.filter(pl.col("line") != place + 2)
        return records["line", "problem", "label", "time"].rows(), profile.tracker().update(records)

    np.testing.assert_equal(others([*rows[:place], other, *rows[place + 1 :]]), others(rows))


@pytest.mark.parametrize("first", [unsw(), "1;2;3\n", '"\n', unsw(kind="x,y")])
def test_under_fixed_options_a_format_gives_the_missing_header(read, first):
    records, _ = read(first + unsw("53"), format="unsw-nb15", fixed=True)
    assert records.select("line", "problem", "label", "dsport").row(-1) == (2, None, "normal", 53)


def test_cidds_shortens_large_counts_and_describes_its_attacks(read):
    header = "Src Pt,Dst Pt,Bytes,class,attackType,attackID,attackDescription\n"
    text = header + "999,22,  70,normal,---,---,---\n" * 9 + "999,80,  2.5 M,attacker,dos,4,x\n"
    records, _ = read(text)
    assert feature_columns(records) == ["dst_port", "bytes"]
    assert records.select("bytes", "label").row(-1) == (2.5e6, "dos")


def test_bot_iot_has_its_classes_beside_a_flag(read):
    text = "dur,attack,category,subcategory\n0.5,1,Theft,Keylogging\n0.7,1,DoS,UDP\n"
    assert read(text)[0]["label"].to_list() == ["Theft", "DoS"]
    assert read(text + "0.1,0,Normal,Normal\n")[0]["label"][-1] == "normal"
    assert read(text, "attack")[0]["label"].to_list() == ["1", "1"]
