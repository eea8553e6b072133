"""One suite for every text format. Each sample holds the same three frames."""

import random
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from roadsentry.domains.can.reader import scanner
from roadsentry.domains.can.reader.formats import FORMATS
from roadsentry.errors import DataError

FRAMES = [(1.5, 0x1A0, "0102030405060708"), (1.75, 0x2B, "a0ff"), (2.0, 0x1A0, "f1f2f3f4f5f6f7f8")]
SAMPLES = {
    "car-hacking": """\
1.500000,01a0,8,01,02,03,04,05,06,07,08,R
1.750000,002b,2,a0,ff,T
2.000000,01a0,8,f1,f2,f3,f4,f5,f6,f7,f8,R
""",
    "car-hacking-unlabelled": """\
1.500000,01a0,8,01,02,03,04,05,06,07,08
1.750000,002b,2,a0,ff
2.000000,01a0,8,f1,f2,f3,f4,f5,f6,f7,f8
""",
    "daga": """\
timestamp,CAN_ID,DLC,PAYLOAD_HEX,PAYLOAD_BIN,ANOMALY
1.5,1A0,64,0102030405060708,0,FALSE
175e-02,2B,16,A0FF,1010000011111111,True
2.0,1A0,64,F1F2F3F4F5F6F7F8,0,False
""",
    "savvycan": """\
Time Stamp,ID,Extended,Dir,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8
1500000,000001A0,false,Rx,0,8,01,02,03,04,05,06,07,08,
1750000,0000002B,false,Rx,0,2,A0,FF,77,00,00,00,00,00,
2000000,000001A0,false,Rx,0,8,F1,F2,F3,F4,F5,F6,F7,F8,
""",
    "hcrl-challenge": """\
Timestamp,Arbitration_ID,DLC,Data,Class,SubClass
1.5,1A0,8,01 02 03 04 05 06 07 08,Normal,Normal
1.75,2B,2,A0 FF,Attack,DoS
2.0,1A0,8,F1 F2 F3 F4 F5 F6 F7 F8,Normal,Normal
""",
    "can-csv": """\
time,id,data,bus,label
1.5,0x1A0,01 02 03 04 05 06 07 08,,normal
1.75,0x02B,A0 FF,,DoS
2.0,0x1A0,F1 F2 F3 F4 F5 F6 F7 F8,,normal
""",
    "candump": """\
(1.500000) can0 1A0#0102030405060708 False\tFalse
(1.750000) can0 02B#A0FF             1\tFalse
(2.000000) can0 1A0#F1F2F3F4F5F6F7F8 False\tFalse
""",
    "candump-screen": """\
 (001.500000)  can0  1A0   [8]  01 02 03 04 05 06 07 08
 (001.750000)  can0  02B   [2]  A0 FF
 (002.000000)  can0  1A0   [8]  F1 F2 F3 F4 F5 F6 F7 F8
""",
    "otids": """\
Timestamp:    1.500000    ID: 01a0    000    DLC: 8    01 02 03 04 05 06 07 08
Timestamp:    1.750000    ID: 002b    000    DLC: 2    a0 ff
Timestamp:    2.000000    ID: 01a0    000    DLC: 8    f1 f2 f3 f4 f5 f6 f7 f8
""",
    "python-can-text": """\
Timestamp:   1.500000    ID:      1a0    S Rx         DL:  8    01 02 03 04 05 06 07 08
Timestamp:   1.750000    ID:      02b    S Tx         DL:  2    a0 ff
Timestamp:   2.000000    ID:      1a0    S Rx         DL:  8    f1 f2 f3 f4 f5 f6 f7 f8
""",
    "arduino": """\
00:00:01.500 -> Standard ID: 0x1A0    DLC: 8  Data: 0x01 0x02 0x03 0x04 0x05 0x06 0x07 0x08
00:00:01.750 -> Standard ID: 0x02B    DLC: 2  Data: 0xA0 0xFF
00:00:02.000 -> Standard ID: 0x1A0    DLC: 8  Data: 0xF1 0xF2 0xF3 0xF4 0xF5 0xF6 0xF7 0xF8
""",
    "canhacker": """\
@ TEXT @ 3 @ 64 @ 0 @ 3 @ 500 @ 00:00:00.500 @
1,500000\t1\t00000004\t1A0\t8\t01 02 03 04 05 06 07 08\t00000000\t        \t
1,750000\t1\t00000004\t02B\t2\tA0 FF                  \t00000000\t"       \t
2,000000\t1\t00000004\t1A0\t8\tF1 F2 F3 F4 F5 F6 F7 F8\t00000000\t        \t
""",
    "asc": """\
date Mon Jan 5 10:00:00.000 2026
base hex  timestamps absolute
   0.000000 Start of measurement
   1.500000 1  1A0  Rx   d 8 01 02 03 04 05 06 07 08
   1.600000 1  Statistic: D 0 R 0 XD 0 XR 0 E 0 O 0 B 0.00%
   1.750000 1  2B   Rx   d 2 A0 FF
   2.000000 1  1A0  Rx   d 8 F1 F2 F3 F4 F5 F6 F7 F8
""",
    "trc": """\
;$FILEVERSION=1.1
;
     1)      1500.0  Rx     01A0  8  01 02 03 04 05 06 07 08
     2)      1750.0  Rx     002B  2  A0 FF
     3)      2000.0  Rx     01A0  8  F1 F2 F3 F4 F5 F6 F7 F8
""",
    "python-can-csv": """\
timestamp,arbitration_id,extended,remote,error,dlc,data
1.5,0x1a0,0,0,0,8,AQIDBAUGBwg=
1.75,0x2b,0,0,0,2,oP8=
2.0,0x1a0,0,0,0,8,8fLz9PX29/g=
""",
    "canrunner": """\
ParserFlags\tCh\tCounter\tT/R\tTime\tFlags\tCAN ID\tLen\tData\tParser Name\tdefault
1\t0\t1\tRX\t1500\t\t0x000001a0\t8\t0x01 02 03 04 05 06 07 08 \tDefault Parser\t
1\t0\t2\tRX\t1750\t\t0x0000002b\t2\t0xa0 ff \tDefault Parser\t
1\t0\t3\tRX\t2000\t\t0x000001a0\t8\t0xf1 f2 f3 f4 f5 f6 f7 f8 \tDefault Parser\t
""",
    "panda": """\
Bus,MessageID,Message,MessageLength,Time
1,0x1a0,0x0102030405060708,8,1.500000
1,0x2b,0xa0ff,2,1.750000
1,0x1a0,0xf1f2f3f4f5f6f7f8,8,2.000000
""",
    "cabana": """\
time,addr,bus,data
1.500,0x1a0,2,0x0102030405060708
1.750,0x2b,2,0xA0FF
2.000,0x1a0,2,0xF1F2F3F4F5F6F7F8
""",
    "vehicle-spy": """\
Vehicle Spy 3 Bus Traffic File
Save Date,1/5/2026

Network Description,Hardware,Network,Protocol,Baud Rate,
MS CAN,Default,MS CAN,CAN,125000,

Line,Abs Time(Sec),Er,Tx,Description,Network,Arb ID,Remote,Xtd,B1,B2,B3,B4,B5,B6,B7,B8,Signals
Line,Abs Time(Sec),Er,Tx,Description,Network,PT,Trgt,Src,B1,B2,B3,B4,B5,B6,B7,B8,Signals
1,1.5,F,F,MS CAN $1A0,MS CAN,1A0,F,F,01,02,03,04,05,06,07,08,Speed,12,km/h
2,1.75,F,F,MS CAN $2B,MS CAN,2B,F,F,A0,FF,,,,,,,
3,2.0,F,F,MS CAN $1A0,MS CAN,1A0,F,F,F1,F2,F3,F4,F5,F6,F7,F8,
""",
    "cl2000": """\
# Logger type: CL1000
# Time format: 4
Timestamp;Type;ID;Data
21T000001500;0;1a0;0102030405060708
21T000001750;0;2b;a0ff
21T000002000;0;1a0;f1f2f3f4f5f6f7f8
""",
    "busmaster": """\
***BUSMASTER Ver 3.1.0***
***START DATE AND TIME 5:1:2026 0:0:1:0***
***HEX***
00:00:01:5000 Rx 2 0x1A0 s 8 01 02 03 04 05 06 07 08
0:0:1:750 Tx 2 0x02B s 2 A0 FF
00:00:02:0000 Rx 2 0x1A0 s 8 F1 F2 F3 F4 F5 F6 F7 F8
""",
    "crtd": """\
1.250000 CXX Info Type:crtd
1.500000 2R11 1A0 01 02 03 04 05 06 07 08
1.750000 2T11 0000002B a0 ff
2.000000 2R11 1A0 f1 f2 f3 f4 f5 f6 f7 f8
""",
    "kvaser": """\
Chn Identifier Flg   DLC  D0...1...2...3...4...5...6..D7       Time     Dir
 1    000001A0         8  01  02  03  04  05  06  07  08       1.500000 R
 1    0000002B         2  A0  FF                               1.750000 T
 1    000001A0         8  F1  F2  F3  F4  F5  F6  F7  F8       2.000000 R
""",
    "microchip": """\
//-----------------
Microchip Technology Inc.
CAN BUS Analyzer
//-----------------
1500;RX;0x1A0;8;0x01;0x02;0x03;0x04;0x05;0x06;0x07;0x08;
1750;TX;0x2B;2;0xA0;0xFF;
2000;RX;0x1A0;8;0xF1;0xF2;0xF3;0xF4;0xF5;0xF6;0xF7;0xF8;
""",
    "vector-canlog": """\
;Timestamp [s],Timediff[us],Trigger Type,Event Type,Data,Data
0.000000,+0us,On/Off,BUS INFO (4c2),ch:2,Baudrate:500, Silent:1
1.500000,+9us,On/Off,CAN (4a8),RX ch:2,Dlc:8,idx:,1a0,data:,01,02,03,04,05,06,07,08,
1.750000,+9us,On/Off,CAN (4a8),RX ch:2,Dlc:2,idx:,2b,data:,a0,ff,
2.000000,+9us,On/Off,CAN (4a8),RX ch:2,Dlc:8,idx:,1a0,data:,f1,f2,f3,f4,f5,f6,f7,f8,
""",
    "zlg": """\
序号,系统时间,时间标识,CAN通道,传输方向,ID号,帧类型,帧格式,长度,数据
00000,="00:00:01.500",0x3A98,ch2,接收,0x01A0,数据帧,标准帧,0x08,x| 01 02 03 04 05 06 07 08
00001,="00:00:01.750",0x445C,ch2,接收,0x002B,数据帧,标准帧,0x02,x| A0 FF
00002,="00:00:02.000",0x4E20,ch2,接收,0x01A0,数据帧,标准帧,0x08,x| F1 F2 F3 F4 F5 F6 F7 F8
""",
    "usb-can": """\
NO  Direction  Time Scale  Frame Type  Frame Format  Frame ID  Length  \0 Data
0 \0Receive \00000:00:01:500 \0Data frame \0Standard frame 000001a0 8 01 02 03 04 05 06 07 08 \0
1 \0Send \00000:00:01:750 \0Data frame \0Standard frame 0000002b 2 a0 ff \0
2 \0Receive \00000:00:02:000 \0Data frame \0Standard frame 000001a0 8 f1 f2 f3 f4 f5 f6 f7 f8 \0
""",
    "dearborn": """\
Dearborn Group Technology.

Msg ID     Time Stamp        Channel\tDLC        Data                  Tx/Rx
------------------------------
1A0\t00:00:01:500:000\tCH#2\t8\t01 02 03 04 05 06 07 08\tRX
2B\t00:00:01:750:000\tCH#2\t2\tA0 FF\tTX
1A0\t00:00:02:000:000\tCH#2\t8\tF1 F2 F3 F4 F5 F6 F7 F8\tRX
""",
    "pp2can": """\
CAN speed 1: 250k Id format: HEX | Data format: HEX | Id29 format: 29
>\t0\t   00:00:01.500:0.00\tSt\t0x1A0\t0\t8\t01\t02\t03\t04\t05\t06\t07\t08\tp:1
>\t1\t   00:00:01.750:0.00\tSt\t0x02B\t0\t2\tA0\tFF\t \t \t \t \t \t \tp:1
>\t2\t   00:00:02.000:0.00\tSt\t0x1A0\t0\t8\tF1\tF2\tF3\tF4\tF5\tF6\tF7\tF8\tp:1
""",
    "recan": "".join(
        f"{time:.6f},can1,{id_:03X},{len(data) // 2},{int(data, 16):0{4 * len(data)}b}\n"
        for time, id_, data in FRAMES
    ),
    "serial": """\
1.500  1A0  8  1 2 3 4 5 6 7 8\x20
1.750  2B  2  A0 FF\x20
2.000  1A0  8  F1 F2 F3 F4 F5 F6 F7 F8\x20
""",
}
LABELLED = ["car-hacking", "daga", "hcrl-challenge", "can-csv", "candump"]
TABLES = ["car-hacking", "daga", "savvycan", "hcrl-challenge", "can-csv", "python-can-csv"]
TABLES += ["panda", "cabana", "vehicle-spy", "vector-canlog", "recan"]
each_format = pytest.mark.parametrize("name", SAMPLES)


@each_format
def test_a_sample_is_recognised_and_read(read, name):
    found = read(SAMPLES[name], "DoS_dataset.csv")
    assert (found.format, found.sound, found.bad_lines) == (name, FRAMES, [])
    assert found["label"] == (["normal", "DoS", "normal"] if name in LABELLED else [None] * 3)
    assert not any(found["extended"]) and not found.warnings


@each_format
def test_single_lines_give_the_same_frames(read, name):
    assert read(SAMPLES[name], live=True).frames.equals(read(SAMPLES[name]).frames)


@each_format
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r") + "\n",
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.removesuffix("\n"),
        lambda text: "Monday's drive\n\n" + text,
        lambda text: "# a note\n" + text + "# and another\n",
        # Letter case is part of base 64.
        lambda text: text if "g=" in text else text.upper(),
        lambda text: text if "g=" in text else text.lower(),
    ],
)
def test_line_ends_titles_and_case_do_not_matter(read, name, save):
    found = read(save(SAMPLES[name]))
    assert (found.sound, found.bad_lines) == (FRAMES, [])


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
        lambda text: "Monday's drive,,,\n,,,\n" + text + ",,,\n",
        lambda text: text.replace("\n", ",,\n"),
    ],
)
def test_a_table_as_people_save_it(read, name, save):
    found = read(save(SAMPLES[name]))
    assert (found.format, found.sound, found.bad_lines) == (name, FRAMES, [])


@pytest.mark.parametrize("name", ["canrunner", "cl2000", "microchip", "dearborn", "pp2can"])
@pytest.mark.parametrize("between", [",", ";", "\t", '","'])
def test_a_log_saved_with_another_separator(read, name, between):
    quote = between[:1] * ('"' in between)
    lines = (re.sub("[;\t]", between, line) for line in SAMPLES[name].splitlines())
    found = read("".join(f"{quote}{line}{quote}\n" for line in lines))
    assert (found.format, found.sound, found.bad_lines) == (name, FRAMES, [])


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
@pytest.mark.parametrize("text", ["", "Dear reader,\nnothing; to see\n1,2\n", "\0\xff" * 40])
def test_a_named_format_refuses_other_text_or_finds_no_frame(read, format, text):
    try:
        assert read(text, format=format.name).sound == []
    except DataError as error:
        assert "log.txt" in str(error)


@each_format
@settings(max_examples=20, derandomize=True)
@given(data=st.data())
def test_under_fixed_options_one_line_changes_no_other_record(read, name, data):
    lines = SAMPLES[name].splitlines()
    lines += lines[-1:] * 2 + lines[-2:]
    place = data.draw(st.integers(len(lines) - 7, len(lines) - 1))
    characters = st.text('0189AFx.,;:#"-= \t', max_size=6)
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(lines[place]))] * 2)))
    edited = lines[place][:start] + data.draw(characters) + lines[place][end:]
    odd = ["base dec", "# Time format: 0", "id;data", "***DEC***", "1,5;1201;200;1"]
    changed = [*lines[:place], data.draw(st.sampled_from([edited] * 9 + odd)), *lines[place + 1 :]]
    if place and changed[place] in odd and not lines[place - 1].strip()[0].isdigit():
        return  # just under a header, it is part of the header
    before, after = (
        read("\n".join(text) + "\n", format=name, fixed=True).frames.filter(
            pl.col("line") != place + 1
        )
        for text in (lines, changed)
    )
    assert before["problem"].null_count() >= 6
    assert before.rows() == after.rows()


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "trc"])
def test_the_scanner_and_the_patterns_agree_on_damaged_lines(read, name, monkeypatch):
    """Two readers that share no code: what the scanner accepts, Polars must read the same."""
    rng, lines = random.Random(7), SAMPLES[name].splitlines()
    for _ in range(1500):
        line = list(rng.choice(SAMPLES[name].splitlines()[-3:]))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(line))
            line[at : at + rng.randint(0, 3)] = rng.choices(
                "0189aFx.,;#-eR[( \t", k=rng.randint(0, 2)
            )
        lines.append("".join(line))
    text = "\n".join(lines) + "\n"
    both = read(text, format=name, fixed=True).frames
    scan = scanner.scan

    def refuse(text, steps, *rest):
        ids = np.zeros(2, scanner.STEP)
        ids["kind"], ids["end"], ids["scale"] = scanner.KINDS.index("id"), 1, 16
        return scan(text, ids, *rest)

    monkeypatch.setattr(scanner, "scan", refuse)
    alone = read(text, format=name, fixed=True).frames.filter(pl.col("problem").is_null())
    same = both.filter(pl.col("line").is_in(alone["line"].implode()))
    assert len(alone) > 50
    # A stray separator beside a bus's name is part of that name only for the scanner.
    assert_frame_equal(same.drop("bus"), alone.drop("bus"), rel_tol=1e-15, abs_tol=0)


@each_format
def test_a_last_line_cut_anywhere_is_never_misread(read, name):
    text = SAMPLES[name]
    whole = read(text)
    for end in range(text.rindex("\n", 0, -1) + 2, len(text)):
        found = read(text[:end])
        assert found.sound in (FRAMES, FRAMES[:2]), text[:end]
        if len(found.sound) == 3:
            assert found["label"] == whole["label"], text[:end]


@each_format
def test_a_bad_line_is_one_record(read, name):
    lines = SAMPLES[name].splitlines(keepends=True)
    found = read("".join([*lines[:-1], "17 %?!\n", lines[-1]]))
    assert (found.sound, found.bad_lines) == (FRAMES, [len(lines)])


@pytest.mark.parametrize("name", ["car-hacking", "candump", "candump-screen", "otids"])
def test_a_torn_first_line_is_one_record(read, name):
    found = read(SAMPLES[name][22:])
    assert (found.format, found.sound, found.bad_lines) == (name, FRAMES[1:], [1])


@each_format
@settings(max_examples=20, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=3)), max_size=4))
def test_damage_is_counted_or_refused(read, name, edits):
    text = bytearray(SAMPLES[name].encode())
    for place, new in edits:
        text[place % len(text) : place % len(text) + 1] = new
    try:
        found = read(bytes(text))
    except DataError as error:
        assert "log.txt" in str(error)
        return
    if found.format:
        sound = found.frames.filter(pl.col("problem").is_null())
        assert (sound["id"] < 1 << 29).all() and (sound["length"] <= 64).all()
        assert found["line"] == sorted(set(found["line"]))


@pytest.mark.parametrize(
    "text",
    [
        "id,duration,bytes,label\n1,0.5,20,normal\n2,0.1,30,dos\n",
        "a,b,c,d,e,f,g,h,i,label\n" + "7,1,2,3,4,5,6,7,8,0\n" * 5,
        "duration,port,packets,flags\n" + "0.5,80,1,12\n" * 5,
        "id,data,label\n" + "".join(f"{row},42,normal\n" for row in range(30)),
        "0,tcp,http,SF,181,5450,0,0,0,0,normal,21\n" * 3,
        "type,sendTime,sender,messageID,class,posx\n4,10.5,9,77,0,1.5\n",
        '{"type":3,"sendTime":10.5,"sender":9}\n',
    ],
)
def test_other_data_is_not_taken_for_frames(read, text):
    assert read(text).format is None
