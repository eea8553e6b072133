"""One suite for every text format. Each sample holds the same three frames."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
}
LABELLED = ["car-hacking", "daga", "hcrl-challenge", "can-csv", "candump"]
TABLES = ["car-hacking", "daga", "savvycan", "hcrl-challenge", "can-csv", "python-can-csv"]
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
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.removesuffix("\n"),
    ],
)
def test_line_ends_do_not_matter(read, name, save):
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
        # Letter case is part of base 64.
        lambda text: text.replace("timestamp", "TIMESTAMP") if "=" in text else text.lower(),
    ],
)
def test_a_table_as_people_save_it(read, name, save):
    found = read(save(SAMPLES[name]))
    assert (found.format, found.sound, found.bad_lines) == (name, FRAMES, [])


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
    found = read("".join([*lines[:-1], "17 \0?!\n", lines[-1]]).replace("\0", "%"))
    assert (found.sound, found.bad_lines) == (FRAMES, [len(lines)])


@pytest.mark.parametrize("name", ["car-hacking", "candump", "candump-screen", "otids"])
def test_a_torn_first_line_is_one_record(read, name):
    found = read(SAMPLES[name][22:])
    assert (found.format, found.sound, found.bad_lines) == (name, FRAMES[1:], [1])


@each_format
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
