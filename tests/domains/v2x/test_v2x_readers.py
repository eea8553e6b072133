import json
import shutil

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.domains import open_recordings
from roadsentry.domains.v2x.beacons import BEACON, CLAIMS
from roadsentry.domains.v2x.classes import class_named
from roadsentry.domains.v2x.reader import logs as log_reader
from roadsentry.domains.v2x.reader.order import SOUND
from roadsentry.errors import DataError
from roadsentry.reading import sorting, spill_buffer
from roadsentry.reading.options import ReadOptions
from roadsentry.storage.layout import TEMPLATE
from roadsentry.validation import check_recording

HEADER = "sendTime,sender,senderPseudo,messageID,class,posx,posy,spdx,spdy,aclx,acly,hedx,hedy"
ROWS = [
    "1.5,9,1092,1,0,10.5,20.5,3.5,0.0,0.0,0.0,1.0,0.0",
    "2.5,9,1092,3,0,14.0,20.5,3.5,0.0,0.0,0.0,1.0,0.0",
    "1.75,15,10152,2,13,50.5,60.5,0.0,2.5,0.0,0.5,0.0,1.0",
]
TABLE = "\n".join([HEADER, *ROWS, ""])


def read(path, **options):
    (recording,) = open_recordings([path], ReadOptions(**options))
    records = recording.whole()
    assert records.schema == BEACON
    return records, " ".join(recording.warnings)


def read_text(folder, text, **options):
    (folder / "file").write_bytes(text.encode())
    return read(folder / "file", **options)


def line(sender, time, message, x=1.0, kind=3):
    vectors = {"pos": [x, 2.0, 0.0], "pos_noise": [4.0, 4.0, 0.0], "spd": [3.0, 0.0, 0.0]}
    vectors |= {"acl": [0.0, -1e-05, 0.0], "hed": [1.0, 0.0, 0.0]}
    ids = {"sendTime": time, "sender": sender, "senderPseudo": sender * 100, "messageID": message}
    return json.dumps({"type": kind, "rcvTime": time, **({} if kind == 2 else ids), **vectors})


def write_logs(folder, logs):
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in logs.items():
        (folder / f"{name}.json").write_text("".join(f"{text}\n" for text in lines))


def test_a_table_listed_by_vehicle_is_read_in_time_order(tmp_path):
    records, warnings = read_text(tmp_path, TABLE)
    assert records.select("line", "time", "pseudonym", "label", "posx").rows() == [
        (2, 1.5, "1092", "normal", 10.5),
        (4, 1.75, "10152", "DoS", 50.5),
        (3, 2.5, "1092", "normal", 14.0),
    ]
    assert not warnings


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t").upper(),
        "Beacons of Monday\n\n" + TABLE + "\n,,,\n",
        TABLE.replace("\n", ",\n"),
        TABLE.replace("posx", "pos_x").replace(",13,", ",A13,").replace(",9,", ",9.0,"),
        "\n".join(",".join(f'"{c}"' for c in row.split(",")[::-1]) for row in TABLE.split()),
        "\n".join([f"{HEADER},posx_n,note", *(f"{row},4.1,fine" for row in ROWS)]),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, saved):
    records, clean = read_text(tmp_path, saved)[0], read_text(tmp_path, TABLE)[0]
    assert_frame_equal(records.drop("line"), clean.drop("line"))


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("3.5,9,1092,4,0,17.5", "6 of its 13 cells"),
        ("3.5,9,1092,4,0,7,17.5,20.5,3.5,0,0,0,1,0", "14 cells"),
        ("3.5,9,1092,4,0,east,20.5,3.5,0,0,0,1,0", "posx is not a number"),
        ("3.5,9,1092,4,0,17.5,20.5,inf,0,0,0,1,0", "spdx"),
        (",9,1092,4,0,17.5,20.5,3.5,0,0,0,1,0", "sendTime is missing"),
        ("3.5,9,,4,0,17.5,20.5,3.5,0,0,0,1,0", "senderPseudo is missing"),
        ("0.5,9,1092,4,0,17.5,20.5,3.5,0,0,0,1,0", "time runs backwards"),
        (ROWS[1].replace("2.5", "2.5000003", 1), "same broadcast"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(tmp_path, row, problem):
    records, _ = read_text(tmp_path, "\n".join([HEADER, *ROWS[:2], row, ROWS[2]]))
    ((place, found),) = records.drop_nulls("problem").select("line", "problem").rows()
    assert (place, len(records)) == (4, 4)
    assert problem in found


@given(st.text("0123456789,.-eE ax", min_size=1).filter(lambda text: text.strip(", ")))
def test_no_line_spoils_another(tmp_path_factory, text):
    records, _ = read_text(tmp_path_factory.mktemp("fuzz"), "\n".join([HEADER, text, *ROWS]))
    assert records.filter(pl.col("line") > 2)["problem"].to_list() == [None] * 3


def test_missing_columns_are_listed(tmp_path):
    with pytest.raises(DataError, match="no column aclx, hedy"):
        read_text(tmp_path, TABLE.replace("aclx", "a").replace("hedy", "b"))
    with pytest.raises(DataError, match="no column 'verdict'"):
        read_text(tmp_path, TABLE, label="verdict")


def test_a_table_may_call_its_label_attacker_type(tmp_path):
    records, _ = read_text(tmp_path, TABLE.replace("class", "attackerType").replace("sx", "s_x"))
    assert records["label"].to_list() == ["normal", "DoS", "normal"]


@pytest.mark.parametrize("last", ["attack,attack_type", "ReceiverID,AttackerType"])
def test_beacons_without_a_sender_are_refused(tmp_path, last):
    vectors = ",".join(f"{name}_{axis}" for name in ("pos", "spd", "acl", "hed") for axis in "01")
    with pytest.raises(DataError, match="beacons without a sender"):
        read_text(tmp_path, f"rcvTime,{vectors},{last}\n7.5,4,5,6,0,0,0,1,0,1,DoS\n")


def test_beacons_in_degrees_are_not_taken_for_flows(tmp_path):
    with pytest.raises(DataError, match=r"--column posx=COLUMN.*--domain flow"):
        read_text(tmp_path, "time,station_id,latitude,longitude,speed,label\n1,7,48.1,11.5,9,0\n")


def test_a_table_of_what_several_receivers_logged(tmp_path):
    """As pandas writes the logs: whole vectors, own readings, and a broadcast once for each."""
    rows = ["type,rcvTime,sender,messageID,pos,spd,receiver,attack,attack_type"]
    for receiver in (3, 4):
        rows.append(f'2,1.0,,,"[0, 0, 0]","[0, 0, 0]",{receiver},0,RandomPos')
        for time, (sender, attack) in enumerate([(7, 0), (8, 1), (7, 0)]):
            vectors = f'"[{time}.5, 2.0, 0.0]","[0.0, 3.0, 0.0]"'
            rows.append(f"3,{time},{sender},{time},{vectors},{receiver},{attack},RandomPos")
    records, warnings = read_text(tmp_path, "\n".join(rows))
    assert records.select("problem", "label", "posx", "posy", "aclx", "hedy").rows() == [
        (None, label, x, 2, 0, 1)
        for label, x in [("normal", 0.5), ("RandomPos", 1.5), ("normal", 2.5)]
    ]
    assert "own readings" in warnings and "no acceleration" in warnings


def test_columns_can_be_named(tmp_path):
    text = TABLE.replace("sendTime", "tick").replace("class", "truth")
    records, _ = read_text(tmp_path, text, columns={"time": "1"}, label="truth", time_unit="ms")
    assert records.select("time", "label").row(1) == (0.00175, "DoS")
    with pytest.raises(DataError, match="no field 'speed'"):
        read_text(tmp_path, text, columns={"speed": "8"})


@pytest.mark.parametrize(("unit", "factor"), [("ms", 1e3), ("us", 1e6), ("ns", 1e9)])
def test_the_unit_of_time_is_told_by_the_speeds(v2x, beacons, tmp_path, unit, factor):
    v2x.injector.write(beacons.with_columns(pl.col("time") * factor), path := tmp_path / "out.csv")
    records, warnings = read(path)
    assert np.allclose(records["time"], beacons["time"].sort())
    assert f"read in {unit}," in warnings


def test_a_stream_that_turns_out_to_be_in_milliseconds_is_stopped(tmp_path):
    lines = [f"{n}000,9,1092,{n},0,{5 * n},0,5,0,0,0,1,0\n" for n in range(1, 9)]
    (tmp_path / "live").write_text(first := f"{HEADER}\n{lines[0]}")
    (recording,) = open_recordings([tmp_path / "live"])
    arriving = map(str.encode, [first, *lines[1:]])
    recording.source.live, recording.source.pieces = True, lambda: arriving
    with pytest.raises(DataError, match="--time-unit ms"):
        recording.whole()


@given(st.integers(0, 2), st.lists(st.sampled_from(["1", "0,5", "9000", '"', "13"]), min_size=1))
def test_under_fixed_options_no_line_changes_another(tmp_path_factory, place, cells):
    rows = [row.replace(",13,", ",1,") for row in ROWS]
    changed = [*rows[:place], ",".join((cells * 13)[:13]), *rows[place + 1 :]]
    before, after = (
        read_text(tmp_path_factory.mktemp("fixed"), "\n".join([HEADER, *lines]), fixed=True)[0]
        for lines in (rows, changed)
    )
    others = pl.col("line") != place + 2
    assert_frame_equal(before.filter(others), after.filter(others))


@pytest.mark.parametrize("with_truth", [False, True])
def test_the_first_veremi(tmp_path, with_truth):
    def old(sender, second, **more):
        claims = {"pos": [3.0 * second, 8.0, 1.9], "spd": [0.0, -3.0, 0.0]}
        return json.dumps({"sender": sender, "messageID": sender * 10 + second, **claims, **more})

    classes = {19: 0, 25: 1, 31: 16}
    logs = {
        f"JSONlog-{n}-{receiver}-A{classes[receiver]}": [
            old(sender, second, type=3, rcvTime=second + 0.01, sendTime=second)
            for second in range(3)
            for sender in classes.keys() - {receiver}
        ]
        for n, receiver in enumerate(list(classes)[: 2 if with_truth else 3])
    }
    truth = [old(sender, 0, type=4, time=0, attackerType=kind) for sender, kind in classes.items()]
    write_logs(tmp_path, logs | ({"GroundTruthJSONlog": truth} if with_truth else {}))
    records, warnings = read(tmp_path)
    assert (len(records), records["problem"].count()) == (9, 0)
    labels = {"19": "normal", "25": "ConstPos", "31": "EventualStop"}
    assert dict(records.select("pseudonym", "label").rows()) == labels
    assert records.select("aclx", "hedx", "hedy").unique().rows() == [(0, 0, -1)]
    assert "no heading" in warnings


@given(st.integers(0, 200), st.integers(0, 9), st.text('{}[]",:1e\\u', max_size=4))
def test_no_log_line_spoils_another(tmp_path_factory, at, cut, put):
    damaged = line(15, 2.0, 2)[:at] + put + line(15, 2.0, 2)[at + cut :]
    lines = [line(9, 1.0, 7001), damaged, line(9, 3.0, 7003)]
    write_logs(folder := tmp_path_factory.mktemp("fuzz"), {"traceJSON-21-19-A0-1-7": lines})
    records = read(folder)[0].filter(pl.col("line") != 2)
    assert records.select("time", "problem").rows() == [(1, None), (3, None)]


def test_labels():
    texts = ["0", "13.0", "a16", "Const_Pos", "Teleport", "-1", "25", ""]
    names = ["normal", "DoS", "GridSybil", "ConstPos", "Teleport", None, None, None]
    assert list(map(class_named, texts)) == names


def test_written_beacons_read_back_also_when_shuffled(v2x, beacons, tmp_path):
    v2x.injector.write(beacons.sample(fraction=1, shuffle=True, seed=0), tmp_path / "out.csv.gz")
    records, warnings = read(tmp_path / "out.csv.gz")
    assert "shuffled" in warnings
    assert records["time"].is_sorted()
    assert_frame_equal(records.drop("line"), beacons.drop("line"), check_row_order=False)


@pytest.mark.parametrize("key", ["sender", "posx"])
def test_small_blocks_give_the_same_beacons(v2x, beacons, tmp_path, monkeypatch, key):
    v2x.injector.write(beacons.sort(key, maintain_order=True), path := tmp_path / "out.csv")
    path.write_text(path.read_text() + path.read_text().splitlines()[-500] + "\n")
    whole, warnings = read(path)
    monkeypatch.setattr("roadsentry.reading.sources.BLOCK_BYTES", 30_000)
    monkeypatch.setattr("roadsentry.reading.sorting.SPAN_ROWS", 300)
    monkeypatch.setattr("roadsentry.reading.spill_buffer.MOST_IN_MEMORY", 1000)
    in_blocks, same_warnings = read(path)
    assert_frame_equal(in_blocks.filter(SOUND), whole.filter(SOUND))
    assert in_blocks.drop_nulls("problem")["line"].to_list() == [len(beacons) + 2]
    assert same_warnings == warnings


def test_a_live_source_is_read_as_it_arrives(tmp_path):
    lines = [f"{HEADER}\n{ROWS[0]}\n", f"{ROWS[1]}\n", f"{ROWS[1]}\n", f"{ROWS[0]}\n"]
    (tmp_path / "live").write_text("".join(lines))
    (recording,) = open_recordings([tmp_path / "live"])
    arriving = iter(lines)
    recording.source.live, recording.source.pieces = True, lambda: map(str.encode, arriving)
    chunks = recording.chunks()
    assert next(chunks)["time"].to_list() == [1.5]
    assert arriving.__length_hint__() == 3
    sound, repeat, late = pl.concat(chunks)["problem"]
    assert (sound, "same broadcast" in repeat, "backwards" in late) == (None, True, True)


@pytest.mark.parametrize("zipped", [False, True])
def test_logs_of_all_hours_are_one_recording_labelled_by_file_names(tmp_path, zipped):
    scenario = tmp_path / "DoS_0709"
    first = {"traceJSON-9-7-A13-1-7": [line(9, 1.0, 0, kind=2), line(15, 2.0, 2)]}
    second = {
        "traceJSON-15-13-A0-1-8": [line(9, 1.0, 1), line(33, 3.0, 3), line(27, 4.0, 4)],
        "traceJSON-21-19-A0-1-8": [line(9, 1.0000003, 1), line(15, 2.0, 2)],
        "traceJSON-27-25-A4-1-8": [],
    }
    for hour, logs in {"VeReMi_0_3600_2022": first, "VeReMi_3600_7200_2022": second}.items():
        write_logs(scenario / hour, logs)
        if zipped:
            shutil.make_archive(scenario / hour, "zip", scenario, hour)
            shutil.rmtree(scenario / hour)
    records, warnings = read(shutil.make_archive(scenario, "zip", scenario) if zipped else scenario)
    labels = [("9", "DoS"), ("15", "normal"), ("33", None), ("27", "RandomPosOffset")]
    assert records.select("sender", "label").rows() == labels
    assert records.select(CLAIMS).row(0) == (1, 2, 3, 0, 0, -1e-05, 1, 0)
    assert "1 beacons from 1 senders have no known class" in warnings


def test_logs_that_wait_on_disk_give_the_same_beacons(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    logs = {
        f"traceJSON-{receiver}-0-A{receiver % 2}-1-7": [
            line(
                n % 5,
                1 + n / 10 + receiver / 1e6,
                f"m{n}" if n % 7 else n,
                kind=3 + (receiver == 4),
            )
            for n in np.flatnonzero(rng.random(600) < 0.5).tolist()
        ]
        for receiver in range(5)
    }
    write_logs(tmp_path, logs)
    whole, said = read(tmp_path)
    monkeypatch.setattr(log_reader, "BLOCK_BYTES", 100)
    monkeypatch.setattr(sorting, "SPAN_ROWS", 100)
    monkeypatch.setattr(spill_buffer, "MOST_IN_MEMORY", 50)
    spilt, warnings = read(tmp_path)
    heard = {json.loads(text)["messageID"] for log in [*logs.values()][:4] for text in log}
    assert (len(spilt), warnings) == (len(heard), said)
    assert_frame_equal(spilt, whole)


def test_each_scenario_has_its_own_labels_and_a_vehicle_one_unit(v2x, tmp_path):
    for name, number in {"a": 0, "b": 13}.items():
        write_logs(tmp_path / name, {f"traceJSON-9-7-A{number}-1-7": [line(9, 1.0, 1)]})
    records = pl.concat(chunk for r in open_recordings([tmp_path]) for chunk in r.chunks())
    assert records["label"].to_list() == ["normal", "DoS"]
    assert len(set(v2x.splitter.units(records, None))) == 1


def test_bad_log_lines_are_reported_with_file_and_line(tmp_path):
    torn, lacking = line(9, 3.0, 3)[:-20], line(9, 4.0, 4).replace('"spd"', '"other"')
    lines = [line(9, 2.0, 2), torn, lacking, "", line(9, 1.0, 1), line(9, 5.0, 5)]
    write_logs(tmp_path, {"traceJSON-15-13-A0-1-7": lines})
    records = read(tmp_path)[0].sort("line")
    problems = dict(records.drop_nulls("problem").select("line", "problem").rows())
    assert (list(problems), len(records)) == ([2, 3, 5], 5)
    for problem, cause in zip(problems.values(), ["JSON", "spdx", "backwards"], strict=True):
        assert cause in problem
        assert "traceJSON-15-13-A0-1-7.json" in problem


def test_ground_truth_is_used_only_without_logs(tmp_path):
    truth = [line(9, 1.0, 1, kind=4), line(9, 2.0, 2, kind=4)]
    write_logs(tmp_path, {"traceGroundTruthJSON-7": truth})
    records, warnings = read(tmp_path)
    assert records["label"].to_list() == [None, None]
    assert "no attack shows" in warnings
    write_logs(tmp_path, {"traceJSON-15-13-A0-1-7": [line(9, 1.0, 1, x=700.0)]})
    records, warnings = read(tmp_path)
    assert records["posx"].to_list() == [700.0]
    assert "1 with other values than were sent" in warnings


def test_sumo_output_becomes_one_noisy_beacon_a_second(tmp_path):
    steps = "".join(
        f'<timestep time="{t / 2}">\n<vehicle id="car" x="{5 * t}" y="7" angle="90" speed="10"/>\n'
        "</timestep>\n"
        for t in range(20)
    )
    text = f'<fcd-export>\n{steps}<timestep time="10">\n<vehicle id="car" x="3'
    records, _ = read_text(tmp_path, text)
    assert records.drop_nulls("problem")["line"].to_list() == [63]
    sound = records.filter(pl.col("problem").is_null())
    assert np.allclose(np.diff(sound["time"]), np.ones(9))
    assert 0 < np.abs(sound["posx"].to_numpy() - 10 * np.arange(10)).max() < 5
    assert np.allclose(sound.select("spdx", "spdy"), [10, 0], atol=0.1)
    with pytest.raises(DataError, match="metres"):
        read_text(tmp_path, '<!-- <fcd-output.geo value="true"/> -->' + text)


def test_damaged_xml_costs_only_its_line(tmp_path):
    steps = [
        f'<timestep time="{t}">\n<vehicle id="a&amp;b" x="{t}" y="7" angle="90" speed="1"/>\n'
        "</timestep>\n"
        for t in range(4)
    ]
    steps[1] = steps[1].replace('y="7"', "y=7")
    comment = '<!-- <vehicle id="no" x="1" y="1" angle="0" speed="0"/> -->'
    records, _ = read_text(tmp_path, f"<fcd-export>{comment}\n{''.join(steps)}</fcd-export>\n")
    assert records.filter(~SOUND)["line"].to_list() == [6]
    sound = records.filter(SOUND).select("line", "sender", pl.col("time").floor())
    assert sound.rows() == [(3, "a&b", 0), (9, "a&b", 2), (12, "a&b", 3)]


def test_the_suite_passes_attacks_and_stops_headings_in_degrees(town, beacons):
    def failed(records):
        results = check_recording(records, open_recordings([town])[0], TEMPLATE / "expectations")
        return [result["check"] for result in results if not result["passed"]]

    assert not failed(beacons)
    assert "unit vectors" in failed(beacons.with_columns(hedx=90.0))[0]


def test_real_logs(real_data):
    records, _ = read(real_data / "v2x/logs/DoS_8")
    assert not records["problem"].count()
    assert records.select(pl.col("time").diff().over("sender").min()).item() > 0.2
    assert set(records["label"]) == {"normal", "DoS", None}
