"""Detectors of flows that learn from ordinary traffic alone."""

from threading import Event

import numpy as np
import polars as pl
import pytest

from roadsentry.detection.bundle import load_bundle, save_bundle
from roadsentry.detection.running import run_detector
from roadsentry.detection.streams import open_stream
from roadsentry.detection.watch import Watch
from roadsentry.domains import open_recordings
from roadsentry.domains.flow.endpoints import endpoints_of
from roadsentry.domains.flow.profiles.history import Window
from roadsentry.errors import DataError, SettingsError
from roadsentry.evaluation.files import evaluate_files
from roadsentry.pipeline.training import load_data, train_detector
from roadsentry.registry.gate_criteria import below_floor
from roadsentry.settings import Gate
from roadsentry.workspace.adding import add_dataset
from tests.packets import CHARGERS, CONTROLLER, START, connection, ordinary, pcap, pcapng, scan

TODAY = sorted(
    [
        *ordinary(300, seed=1),
        *connection(50, CHARGERS[0], CHARGERS[1], 3000),
        *scan(150, "10.0.0.66", CHARGERS[2]),
    ]
)


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("depot")
    (folder / "ordinary.pcap").write_bytes(pcap(ordinary(600)))
    options = {"idle_timeout": 5}
    detector = train_detector([folder / "ordinary.pcap"], "novelty", clean=True, options=options)
    save_bundle(detector, folder / "bundle")
    return load_bundle(folder / "bundle")


@pytest.fixture(scope="module")
def today(depot, tmp_path_factory):
    (path := tmp_path_factory.mktemp("today") / "today.pcapng").write_bytes(pcapng(TODAY))
    return open_recordings([path], depot.reading())[0].whole()


def watched(detector, chunks):
    alerts = []
    watch = Watch(detector, "today", alerts.append)
    verdicts = pl.concat(watch.feed(chunk) for chunk in chunks)
    summary = watch.finish()
    return [alert for alert in alerts if alert.status == "closed"], verdicts, summary


def zeek_like(count, seed, hosts=3):
    """Five clients, each with a few servers."""
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "ts": START + np.arange(count) / 4,
            "src_ip": [f"10.0.0.{n}" for n in rng.integers(1, 6, count)],
            "dst_ip": [f"10.1.{n // 200}.{n % 200}" for n in rng.integers(hosts, size=count)],
            "dst_port": 443,
            "proto": "tcp",
            "src_bytes": rng.integers(100, 900, count),
            "dst_pkts": rng.integers(3, 30, count),
        }
    )


def test_incidents_name_both_ends_and_what_was_unusual(depot, today):
    (forged, scanned), _, summary = watched(depot, [today])
    assert forged.reason.startswith("10.0.0.11 to 10.0.0.12 (tcp/502): these hosts never talked")
    assert (scanned.subjects, scanned.records, scanned.label) == (["10.0.0.66"], 200, "unknown")
    assert "ports in a minute" in scanned.reason
    assert not summary.warnings
    assert not any("_ip" in name for name in depot.profile.names)


def test_it_describes_what_it_watches(depot):
    facts, sentences, _ = depot.profile.describe()
    assert facts["contacts"] == [[CONTROLLER, charger, "tcp", "502"] for charger in CHARGERS]
    assert "A new contact raises an incident." in sentences


def test_the_bundle_holds_the_meter(depot, today):
    assert depot.reading().meter == {"idle_timeout": 5, "active_timeout": 60}
    assert today["@meter"][0] == depot.profile.meter


def test_a_file_its_chunks_and_a_pipe_agree(depot, today):
    content, (incidents, verdicts, _) = pcapng(TODAY), watched(depot, [today])
    pieces = (content[start : start + 1001] for start in range(0, len(content), 1001))
    (piped,) = open_stream("-", pieces, Event(), depot.reading())
    for chunks in today.iter_slices(7), piped.chunks():
        again = watched(depot, chunks)
        assert again[0] == incidents and again[1].equals(verdicts)


def test_a_pipe_gives_flows_before_it_ends(depot):
    def pieces():
        yield pcap(ordinary(30))
        assert heard.wait(60)

    heard = Event()
    chunks = open_stream("-", pieces(), Event(), depot.reading())[0].chunks()
    early = len(next(chunks))
    heard.set()
    assert 0 < early < 60 == early + sum(map(len, chunks))


def test_one_odd_flow_is_a_notice_and_many_are_an_incident(depot, today):
    usual = today.filter(pl.col("@src_ip") == CONTROLLER)
    for count in 1, 30:
        odd = pl.int_range(pl.len()).is_between(100, 99 + count)
        flows = usual.with_columns(pl.col("src2dst_packets") + odd)
        incidents, verdicts, summary = watched(depot, [flows])
        assert (verdicts["label"][100 : 100 + count] == "unknown").all()
        assert (len(incidents), len(summary.notices)) == (count > 1, 1)
    assert "src2dst_packets is 4 (normally 3)" in incidents[0].reason


def test_a_window_counts_the_last_minute_of_each_source(flow):
    table = zeek_like(600, 0, 40).with_columns(dst_pkts=pl.col("dst_pkts") % 4)
    records = flow.reader.from_table(table)
    counts = Window().update(records, endpoints_of(records))
    for row in range(0, 600, 23):
        now = table.row(row, named=True)
        recent = table[: row + 1].filter(pl.col("ts") > now["ts"] - 60, src_ip=now["src_ip"])
        failed = (recent["dst_pkts"] < 2).sum()
        assert counts[row].tolist() == [len(recent), recent["dst_ip"].n_unique(), 1, failed]


def test_exempt_sources_may_meet_new_hosts_but_not_scan_them(flow, tmp_path):
    zeek_like(4000, 0, 5000).write_csv(tmp_path / "office.csv")
    detector = train_detector([tmp_path / "office.csv"], "novelty", clean=True)
    usual = zeek_like(2000, 1, 5000)
    incidents, verdicts, summary = watched(detector, [flow.reader.from_table(usual)])
    assert not incidents and (verdicts["label"] != "normal").mean() < 0.03
    assert "new contacts" in summary.unwatched[0]["what"]
    sweep = zeek_like(500, 2, 5000).with_columns(ts=START + 500.0, src_ip=pl.lit("10.0.0.2"))
    (incident,) = watched(detector, [flow.reader.from_table(pl.concat([usual, sweep]))])[0]
    assert incident.subjects == ["10.0.0.2"] and "hosts in a minute" in incident.reason
    with pytest.raises(DataError, match="lack the addresses"):
        watched(detector, [flow.reader.from_table(usual.drop("dst_ip"))])


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    zeek_like(4000, 0).write_csv(file := tmp_path_factory.mktemp("office") / "office.csv")
    return train_detector([file], "novelty", clean=True)


def with_flows(flow, *flows):
    """An ordinary stretch, with these flows in it: each a second, a source, a host, a protocol."""
    usual = zeek_like(2000, 1)
    extra = [
        usual[:1].with_columns(
            ts=START + float(second),
            src_ip=pl.lit(source),
            dst_ip=pl.lit(host),
            proto=pl.lit(proto),
        )
        for second, source, host, proto in flows
    ]
    return flow.reader.from_table(pl.concat([usual, *extra], how="vertical_relaxed").sort("ts"))


@pytest.mark.parametrize(
    ("host", "protocol", "incidents"),
    [
        ("10.0.0.255", "udp", 0),
        ("10.0.255.255", "udp", 0),
        ("224.0.0.251", "udp", 0),
        ("10.0.0.255", "tcp", 1),
        ("10.0.4.255", "udp", 1),
        ("203.0.113.255", "udp", 1),
    ],
)
def test_only_a_true_broadcast_may_be_a_new_contact(office, flow, host, protocol, incidents):
    records = with_flows(flow, (100, "10.0.0.2", host, protocol))
    assert len(run_detector(office, records).incidents) == incidents


def test_broadcasts_have_a_rate(office, flow):
    storm = [(100 + turn / 100, "10.0.0.2", "10.0.0.255", "udp") for turn in range(500)]
    (incident,) = run_detector(office, with_flows(flow, *storm)).incidents
    assert incident.subjects == ["10.0.0.2"] and incident.opened < START + 105


def test_a_source_under_an_incident_alerts_again_for_a_new_victim(office, flow):
    flows = [(second, "10.0.0.66", "10.1.0.1", "tcp") for second in range(100, 400, 5)]
    records = with_flows(flow, *flows, (300.5, "10.0.0.66", "10.1.0.2", "tcp"))
    opened = [incident.opened - START for incident in run_detector(office, records).incidents]
    assert sorted(opened) == [100, 300.5]


@pytest.mark.parametrize("mute", ["fe80::1", "FE80:0:0::0001", "fe80::1:new_contact"])
def test_an_ipv6_address_can_be_muted(office, flow, mute):
    records = with_flows(flow, (100, "fe80::1", "fe80::2", "tcp"))
    assert len(run_detector(office, records).incidents) == 1
    assert run_detector(office, records, mute=[mute]).incidents == []


def test_flows_in_time_order_are_split_by_time_and_others_by_their_features(tmp_path):
    for shuffle in False, True:
        zeek_like(8000, 0).sample(fraction=1, shuffle=shuffle, seed=0).write_csv(tmp_path / "a.csv")
        records = load_data([tmp_path / "a.csv"], clean=True)[1].records
        sides = records.group_by(pl.col("time") // 10).agg(pl.col("part").n_unique())["part"]
        assert (sides.max() > 1) == shuffle


def test_a_table_of_normal_rows_gives_a_detector_within_its_budget(flow_table, flow_file, tmp_path):
    normal = flow_table[flow_table["label"] == "normal"].drop(columns="label")
    normal.to_csv(tmp_path / "normal.csv", index=False)
    settings = {"threshold": {"false_alarms": 0.05}}
    detector = train_detector([tmp_path / "normal.csv"], "novelty", settings=settings, clean=True)
    scores = evaluate_files(detector, [flow_file])
    assert scores["false_alarm_rate"] < 0.08 and scores["recall"] > 0.7
    assert not scores["injected"] and not detector.about["injected"]
    with pytest.raises(SettingsError, match="learns from attacks"):
        train_detector([tmp_path / "normal.csv"], "boosted", clean=True)


def test_the_gate_asks_no_recall_where_there_are_no_attacks():
    scores = {"recall": None, "false_alarm_rate": 0.01, "microseconds_per_record": 1}
    assert [len([*below_floor(scores | {"ordinary": o}, Gate())]) for o in (True, False)] == [0, 1]


def test_under_a_budget_novelty_flags_what_no_label_taught(flow, tmp_path):
    rng = np.random.default_rng(0)
    attack = rng.random(20_000) < 0.2
    table = pl.DataFrame(
        {
            "bytes": rng.normal(500 + 5000 * attack, 50),
            "retries": rng.normal(10, 1, len(attack)),
            "label": np.where(attack, "flood", "normal"),
        }
    )
    table.write_csv(tmp_path / "a.csv")
    settings = {"threshold": {"false_alarms": 0.02}}
    save_bundle(train_detector([tmp_path / "a.csv"], settings=settings), tmp_path / "bundle")
    rows = pl.DataFrame({"bytes": [500.0, 500, 5500], "retries": [10.0, 900, 10]})
    verdicts = watched(load_bundle(tmp_path / "bundle"), [flow.reader.from_table(rows)])[1]
    assert verdicts["label"].to_list() == ["normal", "unknown", "flood"]


def test_a_paper_s_recipe_trains_on_a_labelled_capture(tmp_path):
    (tmp_path / "a.pcap").write_bytes(pcap(TODAY))
    (tmp_path / "a.labels.csv").write_text("src_ip,label\n10.0.0.66,scan\n")
    workspace = add_dataset(tmp_path / "workspace", "depot", [tmp_path / "a.pcap"], [], {})
    detector = train_detector([workspace.raw("depot") / "files"], "forest")
    assert detector.classes == ["normal", "scan"]
    assert evaluate_files(detector, [tmp_path / "a.pcap"])["recall"] > 0.95
