"""What is particular to each format."""

import io
import json
import struct
import zipfile
from datetime import UTC, datetime

import can
import pytest

from roadsentry.domains import recognise
from roadsentry.domains.can.frame_arrays import EXTENDED
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.errors import DataError
from roadsentry.reading.sources import Source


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


def test_what_python_can_prints(read):
    kinds = [
        {"is_extended_id": True, "data": b"abc", "channel": "can1"},
        {"is_remote_frame": True, "dlc": 2},
        {"is_fd": True, "bitrate_switch": True, "data": bytes(12)},
        {"is_error_frame": True},
    ]
    sent = (can.Message(1.5, 5, **{"is_extended_id": False} | kind) for kind in kinds)
    found = read("".join(f"{message}\n" for message in sent))
    assert found.sound == [(1.5, 5, "616263"), (1.5, 5, ""), (1.5, 5, "00" * 12)]
    assert found["extended"][:2] == [True, False] and found["remote"][:2] == [False, True]
    assert (found["bus"][0], found["problem"][3]) == ("can1", "an error frame")


def test_an_arduino_without_times(read):
    found = read(
        "Ready to listen\nExtended ID: 0x00000005  DLC: 1  Data: 0x0A\n"
        "Standard ID: 0x006  DLC: 2  Data: REMOTE REQUEST FRAME\nID: 0x7 Len: 2 Data: 0B 0C\n"
    )
    assert found.sound == [(None, 5, "0a"), (None, 6, ""), (None, 7, "0b0c")]
    assert found["extended"] == [True, False, False] and found["remote"] == [False, True, False]


def test_a_trace_that_does_not_state_its_version(read):
    found = read(";  |    |   Type\n;--+-- --+-- -+-\n  1)  1500.0  Rx  01C2  2  0A 0B\n")
    assert (found.format, found.sound) == ("trc", [(1.5, 0x1C2, "0a0b")])


def test_cabana_writes_ids_without_0x_in_decimal(read):
    assert read("time,addr,bus,data\n1.5,450,0,0a0b\n")["id"] == [450]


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
    assert (found["label"], found.bad_lines) == (["speedometer", "normal", "normal"], [3])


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


def test_notes_after_frames_are_no_classes(read):
    found = read("(4.0) a 101#01\n(4.1) a 102#02\t\thorn pressed\n(4.2) a 101#03 1 beep\n")
    assert (len(found.sound), found["label"]) == (3, [None] * 3)
    assert "taken as notes" in found.warnings[0]


def test_classes_after_frames_stand_beside_normal(read):
    found = read("(4.0) a 101#01 normal\n(4.1) a 102#02 id fuzzing\n(4.2) a 101#03\n")
    assert (found["label"], found.warnings) == (["normal", "id fuzzing", None], [])


def test_odd_lines_of_a_screen_are_no_remote_frames(read):
    rests = ["[2]  7A 01", "[8]  7A 01 1", "[2]  01111010 00000001", "[2]  01`7A", "[3]  7A 01 T"]
    found = read("".join(f" (3.{n})  can1  2C4   {rest}\n" for n, rest in enumerate(rests)))
    assert (found.sound, found.bad_lines) == (
        [(3.0, 0x2C4, "7a01"), (3.2, 0x2C4, "7a01")],
        [2, 4, 5],
    )


def test_a_screen_with_colours_dlcs_and_explained_errors(read):
    eight = " 5A" * 8
    found = read(
        f" (3.0)  \x1b[1m\x1b[32mcan1  2C4   [1]  07\x1b[0m\n (3.1)  can1  2C4   {{8}} {eight}\n"
        f" (3.2)  can1  2C4   {{E}} {eight}\n (3.3)  can1  20000040   [8] {eight}   ERRORFRAME\n"
        "\tbus-off\n\terror-counter-tx-rx{{255}{0}}\n(3.4) RX0 7E [1] 09\\\n"
    )
    assert [frame[2] for frame in found.sound] == ["07", "5a" * 8, "5a" * 8, "09"]
    assert (found.bad_lines, found["problem"][3], found["time"][3]) == ([4], "an error frame", 3.3)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(("version", "flags", "zeros"), [(3, "00000004", "000"), (2, "0004", "")])
def test_can_hackers_clock_turns_each_minute(read, live, version, flags, zeros):
    times = ["59,500", "00,250", "30,000", "59,750", "00,500"]
    lines = [
        f"{time}{zeros}\t1\t{flags}\t{n}5\t1\t07   \t00000000\t  \t" for n, time in enumerate(times)
    ]
    found = read("\r".join([f"@ TEXT @ {version} @ 64 @ 0 @", *lines, ""]), live=live)
    assert found["time"] == [59.5, 60.25, 90, 119.75, 120.5]


def test_a_time_of_day_goes_on_past_midnight(read):
    found = read("23:59:59:5000 Rx 1 0x1 s 0\n00:00:00:2500 Rx 1 0x18FEF100 x 1 05\n")
    assert (found["time"], found["extended"]) == ([86399.5, 86400.25], [False, True])


@pytest.mark.parametrize(
    ("text", "frames"),
    [
        (
            "base hex\n1.0 1 Brake Rx d 1 05  Length = 9 ID = 291\n"
            "1.5 1 ADC Rx d 1 06  Length = 9 ID = 292\n2.0 1 ADC Rx d 1 07\n2.5 1 C8 Rx d 1 08\n",
            [(1.0, 0x123, "05"), (1.5, 0x124, "06"), (2.5, 0xC8, "08")],
        ),
        ("base hex\n-0.5 1 12 Rx d 1 05\n0.5 1 12 Rx d 0\n", [(-0.5, 18, "05"), (0.5, 18, "")]),
        (
            "base hex  timestamps relative\n0.5 1 12 Rx d 1 05\n0.25 1 Statistic: D 0 R 0\n"
            "0.25 1 ErrorFrame\n0.25 1 12 Rx d 1 06\n",
            [(0.5, 18, "05"), (1.25, 18, "06")],
        ),
        ("base dec\n0.5 1 291 Rx d 2 16 255\n", [(0.5, 0x123, "10ff")]),
        ("base hex\n0.5 CANFD 2 Rx 12 0 0 0 0 9000 70 203000 e000\n", [(0.5, 18, "")]),
        ("***BUSMASTER***\n***DEC***\n0:0:1:0 Rx 1 291 s 2 16 255\n", [(1, 0x123, "10ff")]),
        (
            "***BUSMASTER***\n***RELATIVE MODE***\n" + "0:0:0:2500 Rx 1 0x12 s 0\n" * 2,
            [(0.25, 18, ""), (0.5, 18, "")],
        ),
        ("Time ID DLC Data Comment\n40,250 7E0 2 01 0C\n", [(40.25, 0x7E0, "010c")]),
    ],
)
def test_editions_of_a_format(read, text, frames):
    found = read(text)
    assert found.sound == frames and not any(found["remote"])


@pytest.mark.parametrize(
    "text",
    [
        "1.5 1R29 00000123 07\n",
        "0 00000123 X 1 07 1.500000 R\nLogging stopped.\n",
        "0:0:1:5000 Rx 1 0x123 x 1 07\n***[STOP LOGGING SESSION]***\n",
        "# Logger type: CL2000\n# Time format: 3\nTimestamp;Type;ID;Data\n000001500;1;123;07\n",
    ],
)
def test_a_flag_makes_a_small_id_29_bit(read, text):
    found = read(text)
    assert (found.sound, found["extended"]) == ([(1.5, 0x123, "07")], [True])


def test_a_torn_time_of_a_cl2000_is_unreadable(read):
    header = "# Logger type: CL2000\n# Time format: 6\nTimestamp;Type;ID;Data\n"
    found = read(header + "2026/01/05 00:01:02.500;0;12;07\n02.750;0;12;08\n")
    assert (found.sound, found.bad_lines) == ([(62.5, 0x12, "07")], [5])


def test_zlg_in_its_own_encoding(read):
    text = "序号,CAN通道,ID号,数据\r\n"
    text += '0,="00:00:01.500",0x1,ch1,接收,0x0123,数据帧,标准帧,0x01,x| 07 \r\n'
    found = read(text.encode("gbk"))
    assert (found.sound, found.bad_lines) == ([(1.5, 0x123, "07")], [])


def packet(word, data, order=">"):
    return struct.pack(f"{order}IB3x", word, len(data)) + data.ljust(8, b"\0")


WORDS = [(0x123, b"\1\2"), (1 << 31 | 5, bytes(range(12))), (1 << 30 | 7, b""), (1 << 29, b"\0")]
LINKS = {227: b"", 113: bytes(14) + b"\0\x0c", 276: b"\0\x0d" + bytes(18), 1: bytes(14)}


def packets(link):
    return [LINKS[link] + packet(*frame, ">" if link == 227 else "<") for frame in WORDS]


def pcap(link, order):
    magic, half = (0xA1B2C3D4, 500_000) if order == "<" else (0xA1B23C4D, 500_000_000)
    head = struct.pack(f"{order}IHH8xII", magic, 2, 4, 65535, link)
    records = enumerate(packets(link))
    return head + b"".join(
        struct.pack(f"{order}4I", n, half, *[len(p)] * 2) + p for n, p in records
    )


def pcapng(link, order):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + size + body + size

    options = struct.pack(f"{order}HH5s3xHHB3x4x", 2, 5, b"vcan7", 9, 1, 3)
    blocks = [
        block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack(f"{order}H6x", 1)),
        block(1, struct.pack(f"{order}H6x", link) + options),
    ]
    for n, content in enumerate(packets(link)):
        header = struct.pack(f"{order}5I", 1, 0, 1000 * n + 500, *[len(content)] * 2)
        blocks.append(block(6, header + content))
    return b"".join([*blocks, block(5, bytes(12))])


@pytest.mark.parametrize("save", [pcap, pcapng])
@pytest.mark.parametrize("link", [227, 113, 276])
@pytest.mark.parametrize("order", "<>")
def test_captures_of_socketcan(read, save, link, order):
    found = read(save(link, order))
    assert found.sound == [(0.5, 0x123, "0102"), (1.5, 5, bytes(range(12)).hex()), (2.5, 7, "")]
    assert (found["extended"][:3], found["remote"][2]) == ([False, True, False], True)
    assert (found["problem"][3], found.warnings) == ("an error frame", [])
    assert found["bus"][0] == ("vcan7" if save is pcapng else "")


@pytest.mark.parametrize("save", [pcap, pcapng])
def test_a_damaged_capture_is_read_up_to_the_damage(read, save):
    content = save(227, "<")
    whole = read(content).sound
    for end in range(1, len(content)):
        found = read(content[:end])
        assert not found.format or found.sound == whole[: len(found.sound)]
        spoilt = read(content[:end] + b"\xfe" + content[end + 1 :])
        assert not spoilt.format or len(spoilt.frames) <= 4
    assert "damaged after frame 3" in read(content[: -30 if save is pcapng else -3]).warnings[0]


@pytest.mark.parametrize("save", [pcap, pcapng])
def test_a_capture_of_other_packets_is_of_flows(save):
    assert recognise(Source("lan.pcap", lambda: io.BytesIO(save(1, "<"))))[0] == "flow"


@pytest.mark.parametrize(("kind", "name"), [(3, "(CCVS, PGN 65265 from 0x17)"), (1, "")])
def test_a_j1939_database_names_a_group_on_any_bus(tmp_path, kind, name):
    number = 1 << 31 | 0x18FEF1FE
    (tmp_path / "truck.dbc").write_text(
        f'VERSION ""\nBU_: Cab\nBO_ {number} CCVS: 8 Cab\n'
        'BA_DEF_ BO_ "VFrameFormat" ENUM "StandardCAN","ExtendedCAN","reserved","J1939PG";\n'
        f'BA_DEF_DEF_ "VFrameFormat" "ExtendedCAN";\nBA_ "VFrameFormat" BO_ {number} {kind};\n'
    )
    described = Database.load(tmp_path / "truck.dbc").describe(EXTENDED | 0x0CFEF117, j1939=False)
    assert described == f"0x0CFEF117 {name}".strip()
