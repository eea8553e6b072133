"""What is particular to each format."""

import json
import zipfile
from datetime import UTC, datetime

import can
import pytest

from roadsentry.errors import DataError


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("DoS_dataset.csv", "DoS"),
        ("fuzzy/gear_dataset.csv.gz", "Gear"),
        ("RPM_dataset.csv", "RPM"),
        ("Malfunction153_dataset_KIA.txt", "Malfunction"),
        ("PayloadFuzzing_ID_1.can.zip/ID_1.can.txt", "payload fuzzing"),
        ("DoS.zip/inner/SingleIDReplay.txt", "single-id replay"),
        ("DoS/kudos.csv", "attack"),
    ],
)
def test_the_class_comes_from_the_name(read, name, label):
    assert read("1.5,0001,1,00,T\n", name)["label"] == [label]


def test_car_hacking_copies_add_a_header_padding_and_commas(read):
    found = read("Timestamp,CAN ID,DLC,Flag\n1.5,0001,1,0a,R,,\n1.6,2,1,b,0,0,0,0,0,0,0,R\n")
    assert (found.sound, found["line"]) == ([(1.5, 1, "0a"), (1.6, 2, "0b")], [2, 3])


def test_whole_seconds_are_not_used_as_times(read):
    found = read("1478198376,316,2,5,0b,R\n" * 5 + "1478198376,2.00E+00,1,5,R\n")
    assert (found.sound, found.bad_lines) == ([(None, 0x316, "050b")] * 5, [6])
    assert "Timing is gone" in found.warnings[-1]


def test_candump_has_every_kind_of_frame(read):
    found = read(
        "(1.0) a 00000005#11 T\n(1.1) b 005#R3\n(1.2) a 20000004#0004000000000000\n"
        f"(1.3) b 1FFFFFFF##1{'AB' * 12}\n(1.4) a 006#\n(1.5) a 007#{'00' * 8}_C\n"
        "(1.6) a 008#123\n(1.7) a 009\n(1.8) a 00A#11 (1.9) a 00B#22\n"
    )
    assert found.sound == [
        *[(1.0, 5, "11"), (1.1, 5, ""), (1.3, 0x1FFFFFFF, "ab" * 12)],
        *[(1.4, 6, ""), (1.5, 7, "00" * 8)],
    ]
    assert (found.bad_lines, found["problem"][2]) == ([3, 7, 8, 9], "an error frame")
    assert found["extended"][:2] == [True, False] and found["remote"][:2] == [False, True]
    assert found["bus"][:2] == ["a", "b"] and not any(found["label"])


def test_candump_screen_without_times(read):
    found = read(
        "  can0  RX - -  123   [2]  41 42   'AB'\n  can1  RX - -  124   [3]  remote request\n"
        f"  can0  RX B -  125  [12] {' 07' * 12}\n"
    )
    assert found.sound == [(None, 0x123, "4142"), (None, 0x124, ""), (None, 0x125, "07" * 12)]
    assert found["remote"] == [False, True, False]


def test_candump_screen_with_dates(read):
    found = read(" (2024-02-29 23:59:58.250000)  can0  123   [1]  41\n")
    assert found["time"] == [datetime(2024, 2, 29, 23, 59, 58, 250000, UTC).timestamp()]


def test_candump_screen_with_gaps(read):
    text = "".join(f" (000.{gap:06})  can0  123   [1]  41\n" for gap in (0, 900, 200, 700, 100))
    assert read(text, live=True)["time"] == pytest.approx([0, 9e-4, 11e-4, 18e-4, 19e-4])


def test_otids_marks_remote_frames(read):
    assert read("Timestamp: 0.5   ID: 0153    100    DLC: 0\n")["remote"] == [True]


def test_daga_writes_id_1_as_a_decimal(read):
    found = read("timestamp,CAN_ID,DLC,PAYLOAD_HEX,ANOMALY\n9e-06,1.0,8,0A,False\n")
    assert found.sound == [(9e-6, 1, "0a")]


def test_ciciov_is_decimal_and_has_several_labels(read):
    header = ",".join(["ID", *(f"DATA_{i}" for i in range(8)), "label,category,specific_class"])
    text = f"{header}\n513,0,0,0,0,0,0,16,12,ATTACK,SPOOFING,GAS\n"
    assert (read(text).sound, read(text)["label"]) == ([(None, 513, "000000000000100c")], ["GAS"])
    assert read(text, label="Category")["label"] == ["SPOOFING"]
    with pytest.raises(DataError, match="no column 'kind'"):
        read(text, label="kind")


@pytest.mark.parametrize(("second", "first"), [("1201", 316), ("4B1", 0x316), ("401", 0x316)])
def test_ids_in_a_table_are_hex_unless_they_cannot_be(read, second, first):
    assert read(f"id,data\n316,00\n{second},00\n")["id"][0] == first


def test_road_without_times(read):
    found = read("208,1,2,3,4,5,6,7,255,1.0\n14,0,0,0,0,0,0,0,0,0.0\n14,0,0\n", "speedometer.csv")
    assert found.sound[0] == (None, 208, "01020304050607ff")
    assert (found["label"], found.bad_lines) == (["speedometer", "normal", None], [3])


@pytest.fixture
def road(tmp_path):
    frames = ["0D0#00FF", "0D0#11FF", "0D0#11FE", "0D1#11FF", "0D0#22FF", "0D0#22FF"]
    log = tmp_path / "max_speedometer_attack_1.log"
    log.write_text("".join(f"({1000 + i}.5) can0 {frame}\n" for i, frame in enumerate(frames)))
    entry = {"injection_id": "0xd0", "injection_data_str": "XXFF", "injection_interval": [1, 4]}
    (tmp_path / "capture_metadata.json").write_text(json.dumps({log.stem: entry}))
    return log


def test_road_metadata_labels_a_log_named_alone(read_file, road):
    assert [label == "speedometer" for label in read_file(road)["label"]] == [0, 1, 0, 0, 1, 0]


def test_road_metadata_is_found_in_an_archive(read_file, road, tmp_path):
    with zipfile.ZipFile(tmp_path / "road.zip", "w") as archive:
        archive.write(road, "attacks/a.log")
        archive.writestr("attacks/capture_metadata.json", '{"a": {}}')
    assert set(read_file(tmp_path / "road.zip")["label"]) == {"normal"}


def test_broken_road_metadata_is_refused(read_file, road):
    road.with_name("capture_metadata.json").write_text("{")
    with pytest.raises(DataError, match=r"capture_metadata\.json cannot label"):
        read_file(road)


MESSAGES = [
    can.Message(1.7e9, 0x123, is_extended_id=False, data=b"\1\2", channel=0),
    can.Message(1.7e9 + 1, 0x1234567, data=bytes(range(16)), is_fd=True, channel=1),
    can.Message(1.7e9 + 2, 0x124, is_extended_id=False, is_remote_frame=True, dlc=2, channel=0),
    can.Message(1.7e9 + 3, is_error_frame=True, channel=0),
]


def log(path, messages):
    with can.Logger(path) as logger:
        for message in messages:
            logger(message)
    return path.read_bytes()


@pytest.mark.parametrize("suffix", ["asc", "blf", "mf4"])
def test_logs_that_python_can_writes(read, tmp_path, suffix):
    found = read(log(tmp_path / f"drive.{suffix}", MESSAGES))
    expected = [(0x123, "0102"), (0x1234567, bytes(range(16)).hex()), (0x124, "")]
    assert (found.format, [frame[1:] for frame in found.sound]) == (suffix, expected)
    assert found["problem"][3] == "an error frame" and found["bus"][0] != found["bus"][1]
    assert found["extended"][:3] == [False, True, False] and found["remote"][2]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", ["blf", "mf4"])
def test_a_binary_log_cut_at_its_start_is_refused(read, tmp_path, suffix):
    with pytest.raises(DataError, match="cut short or damaged"):
        read(log(tmp_path / f"drive.{suffix}", MESSAGES)[:50])


def test_a_blf_cut_later_is_read_with_a_warning(read, tmp_path):
    content = log(tmp_path / "drive.blf", MESSAGES[:1] * 9000)
    found = read(content[: len(content) // 2])
    assert 0 < len(found.frames) < 9000 and "cut short" in found.warnings[0]


def test_an_unknown_edition_of_trc_is_refused(read):
    with pytest.raises(DataError, match=r"version 3\.0"):
        read(";$FILEVERSION=3.0\n")
