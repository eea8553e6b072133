import gzip
import io
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

from roadsentry.domains import open_recordings
from roadsentry.domains.flow.columns import feature_columns
from roadsentry.domains.flow.reader import rewriter
from roadsentry.errors import DataError
from roadsentry.reading.packets import DAMAGE, read_packets
from tests.packets import START, connection, ethernet, ordinary, pcap, pcapng, scan

MIXED = [
    *connection(0, "10.0.0.1", "10.0.0.2", 2000),
    *connection(1, "fd00::1", "fd00::2", 2001, port=15118, size=900),
]
ARP = bytes(12) + b"\x08\x06" + bytes(28)


def rewritten(content):
    records = []
    packets = enumerate(read_packets(io.BytesIO(content)), 1)
    rewriter.PacketRewriter(15, 60).rewrite(packets, records.append)
    return records


def test_flows_have_their_ends_times_and_first_packets(read):
    packets = [(START, ARP), *((t, ethernet(p, b"\x88\xa8\0\5\x81\0\0\7")) for t, p in MIXED)]
    flows, recording = read(pcap(packets, frame=lambda frame: frame[:96]), name="a.pcap")
    assert flows.select("line", "time", "@src_ip", "@dst_ip", "dst_port", "@vlan_id").rows() == [
        (2, START, "10.0.0.1", "10.0.0.2", 502, "7"),
        (8, START + 1, "fd00::1", "fd00::2", 15118, "7"),
    ]
    assert flows["src2dst_bytes"].to_list() == [3 * 40 + 12, 3 * 60 + 900]
    assert not any("_ip" in name or "mac" in name for name in feature_columns(flows))
    (warning,) = recording.warnings
    assert "1 of the 13 packets" in warning and "ARP (1)" in warning


@pytest.mark.parametrize(
    "content",
    [
        pcapng(MIXED),
        pcap(MIXED, order=">"),
        pcap(MIXED[:6]) + pcap(MIXED[6:], 101, bytes),
        pcap(MIXED, 0, lambda packet: b"\2\0\0\0" + packet),
        pcap(MIXED, 113, lambda packet: bytes(2) + ethernet(packet)),
        pcap(MIXED, 276, lambda packet: ethernet(packet)[12:14] + bytes(18) + packet),
        pcap(MIXED, frame=lambda packet: bytes(12) + b"\x88\x47\0\0\1\0" + packet),
    ],
    ids=["pcapng", "big-endian", "joined raw", "loopback", "cooked", "cooked 2", "mpls"],
)
def test_the_meter_gets_the_same_from_every_link(content):
    assert rewritten(content) == rewritten(pcap(MIXED))


@pytest.mark.parametrize("save", [pcap, pcapng])
def test_any_damage_ends_the_reading_or_is_counted(save):
    rng = np.random.default_rng(0)
    for _ in range(500):
        spoilt = np.frombuffer(save(MIXED), np.uint8)[: rng.integers(4, 2000)].copy()
        spoilt[rng.integers(len(spoilt), size=3)] = rng.integers(256, size=3)
        counted = rewriter.PacketRewriter(15, 60)
        with suppress(*DAMAGE):
            counted.rewrite(enumerate(read_packets(io.BytesIO(spoilt.tobytes())), 1), len)
        assert counted.passed + counted.left_out.total() == counted.read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_capture_is_read_up_to_where_it_is_cut(read, pack):
    whole = pack(pcap(ordinary(600)))
    flows, recording = read(whole[: len(whole) * 9 // 10], name="a.pcap")
    assert 900 < len(flows) < 1100
    assert "is damaged after packet" in recording.warnings[0]


def test_a_capture_without_ip_is_refused(read):
    with pytest.raises(DataError, match=r"No packet of .* makes a flow: ARP \(1\)"):
        read(pcap([(START, ARP)], frame=bytes), name="a.pcap")


def test_a_flood_and_a_clock_step_end_all_flows(read, monkeypatch):
    monkeypatch.setattr(rewriter, "MOST_OPEN", 50)
    flows, recording = read(pcap([*scan(100, "10.0.0.9", "10.0.0.2"), *MIXED]), name="a.pcap")
    assert flows["line"].to_list() == [*range(1, 202), 207]
    assert flows["time"][-2:].to_list() == [START, START + 1]
    assert ["clock" in recording.warnings[0], "at once" in recording.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("labels", "attack"),
    [
        ("1;0\r\n9;1\r\n", "attack"),
        ("packet,label\n10,forged\n", "forged"),
        ("src_ip,dst_port,label\nFD00:0::2,,probe\n10.0.0.1,80,probe\n", "probe"),
        (f"start,end,label\n2023-11-14 22:13:21,{START + 9},late\n", "late"),
    ],
)
def test_a_file_beside_the_capture_labels_its_flows(tmp_path, labels, attack):
    (tmp_path / "a.pcap").write_bytes(pcap(MIXED))
    (tmp_path / "a.labels.csv").write_text(labels)
    (recording,) = open_recordings([tmp_path])
    assert recording.whole()["label"].to_list() == ["normal", attack]
    assert ["line 3" in warning for warning in recording.warnings] == (
        [True] if attack == "probe" else []
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("host,label\n10.0.0.1,x\n", "has the columns host, label"),
        ("src_ip,label\n10.0.1,x\n", "line 2"),
        ("start,label\nnoon,x\n", "line 2: its start is no time"),
    ],
)
def test_bad_labels_are_named_with_their_place(read, tmp_path, labels, message):
    (tmp_path / "a.labels.csv").write_text(labels)
    with pytest.raises(DataError, match=message):
        read(pcap(MIXED), name="a.pcap")


def test_the_modbus_captures_have_their_attacks(real_data):
    for recording in open_recordings([real_data / "pcap/modbus"]):
        attacks = recording.whole().filter(label="attack")
        packets = attacks.select(pl.col("src2dst_packets") + pl.col("dst2src_packets")).sum()
        assert packets.item() == (6719 if "character" in recording.name else 10)
