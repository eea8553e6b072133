"""Tables of any layout, and the options that describe them."""

import pytest

from roadsentry.errors import DataError

FRAMES = [(1.5, 0x1C2, "0102030405060708"), (1.75, 0x2D, "a00b"), (2.0, 0x1C2, "f1f2f3f4f5f6f7f8")]
SAVVYCAN = "Time Stamp,ID,Extended,Bus,LEN,D1,D2,D3,D4,D5,D6,D7,D8\n"


def rows(line, between=" ", byte="{:02X}", pad=0):
    def data(text):
        words = [byte.format(value) for value in bytes.fromhex(text)]
        return between.join(words + [""] * (pad - len(words)))

    return "".join(
        line.format(t=t, ms=round(t * 1000), id=id_, n=len(text) // 2, data=data(text)) + "\n"
        for t, id_, text in FRAMES
    )


def numbered(**places):
    return {"format": "can-csv", "columns": {field: str(place) for field, place in places.items()}}


@pytest.mark.parametrize(
    "text",
    [
        "Data,CAN ID,Time [ms]\n" + rows("{data},{id:X},{ms}", ":"),
        "time,id,dlc,data\n" + rows("{t},{id:X},{n},{data}", ","),
        "time,id,dlc,data\n" + rows("{t},{id:X},{n},{data}", byte="{:X}"),
        "time,id,data\n" + rows("{t},{id:X},{data}", byte="0x{:02x}"),
        "time,id,data\n" + rows("{t},{id:X},{data}", "", "{:08b}"),
        "time,id,data\n" + rows('{t},{id},"[{data}]"', ", ", "{}"),
        "time,id,"
        + ",".join(f"b{n}" for n in range(8))
        + "\n"
        + rows("{t},{id},{data}", ",", "{}.0", 8),
        "Time   ID   DLC   Data\n" + rows("  {t}   {id:X}   {n}   {data}"),
        "timestamp,id,data\n" + rows("1970-01-01 00:00:0{t},{id:X},{data}"),
        "timestamp,id,data\n" + rows("1970-01-01T02:00:0{t}+02:00,{id:X},{data}"),
        "timestamp,id,data\n" + rows("05/03/2026 00:00:0{t},{id:X}h,{data}"),
        "timestamp,id,data\n" + rows("00:00:0{t},{id:X},{data}"),
        "timestamp,id,data\n" + rows("5/3/2026 12:00:0{t} AM,{id:X},{data}"),
        "timestamp,id,data\n" + rows("00:{t:06.3f},{id:X},{data}"),
        "ms,id,data\n" + rows("{ms},{id:X},{data}"),
        "elapsed_ms,id,data\n" + rows("{ms},{id:X},{data}"),
        "Time Offset (ms),id,data\n" + rows("{ms},{id:X},{data}"),
        "time,id,data\n" + rows('{t},{id:X},"[{data}]"', ", ", "'{:#x}'"),
        "timestamps,CAN_DataFrame.ID,CAN_DataFrame.DataBytes\n"
        + rows("{t},{id},[{data}]", byte="{:3}"),
    ],
)
def test_tables_that_need_no_option(read, text):
    found = read(text)
    assert (found.format, found.sound, found.bad_lines) == ("can-csv", FRAMES, [])


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "Zeit;Kennung;Nutzdaten\n" + rows("{ms};{id};{data}"),
            numbered(time="zeit", id="Kennung", data="Nutzdaten")
            | {"time_unit": "ms", "id_base": 10},
        ),
        (
            "Zeit;Kennung;Nutzdaten\n" + rows("{t};{id:X};{data}", ""),
            numbered(time=1, id=2, data="Nutzdaten"),
        ),
        (rows("({t}) ID: {id:X}, [{n}] {data}"), numbered(time=1, id=3, length=4, data=5)),
        (rows("RX {id:X} {t} {n} {data}"), numbered(time=3, id=2, length=4, data=5)),
        (rows("{id:X} {n} {data} {t} rx"), numbered(time=11, id=1, length=2, data=3)),
        (rows("{id:X},{data},{t}", ",", pad=8), numbered(time=10, id=1, data="2-9")),
        (rows("{t};{id:X};{n};{data};", ";", "0x{:X}"), numbered(time=1, id=2, length=3, data=4)),
    ],
)
def test_tables_that_options_describe(read, text, options, fixed):
    found = read(text, fixed=fixed, **options)
    assert (found.sound, found.bad_lines, found.warnings) == (FRAMES, [], [])


@pytest.mark.parametrize(
    "text",
    [
        "My logger\n\n" + rows("{t}\tx\t{id:X}\t{data}", ""),
        "when,where,who,what\n" + rows("{t},x,{id:X},{data}", "", "{:08b}"),
        rows("{t} x {id:X} {data}", ""),
    ],
)
def test_numbered_columns_under_a_title_or_a_header(read, text):
    found = read(text, **numbered(time=1, bus=2, id=3, data=4))
    assert (found.sound, found.bad_lines, found["bus"]) == (FRAMES, [], ["x"] * 3)


def test_named_columns_after_one_byte_of_data_are_no_bytes(read):
    assert read("can_id,data,speed,gear\n1C2,0A,55,3\n").sound == [(None, 0x1C2, "0a")]


def test_the_first_of_eight_columns_stands_for_them_all(read):
    text = "t,id,eins,b,c,d,e,f,g,h,count\n" + rows("{t},{id:X},{data},17", ",", pad=8)
    assert read(text, **numbered(data="eins")).sound == FRAMES


def test_a_label_after_a_run_of_bytes(read):
    found = read(rows("{t} {id:X} {data} 0"), label="11", **numbered(time=1, id=2, data=3))
    assert (found.sound, found["label"]) == (FRAMES, ["normal"] * 3)


@pytest.mark.parametrize(
    "text",
    [
        "Zeit,Kennung,Nutzdaten\n" + rows("{t},{id:03X},{data}"),
        "when,who,what,verdict\n" + rows("{t},0x{id:03x},{data},ok", ""),
        "t,frame," + ",".join("abcdefgh") + "\n" + rows("{t},{id:03X},{data}", ",", pad=8),
    ],
)
def test_frames_under_unknown_names_are_refused_with_the_options(read, text):
    with pytest.raises(DataError, match=r"log\.txt .*--column id=2.*--time-unit"):
        read(text)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": {"speed": "1"}}, "has no field 'speed'"),
        ({"columns": {"bus": "port"}}, "no column 'port'"),
        ({"columns": {"bus": "9"}}, "no column '9'"),
        ({"columns": {"bus": "1", "time": "1"}}, "given one column"),
        ({"columns": {"id": "absent"}}, "were not found"),
        ({"columns": {"bus": "time"}, "time_unit": "ms"}, "no times"),
    ],
)
def test_options_that_do_not_fit_are_refused(read, options, cause):
    with pytest.raises(DataError, match=cause):
        read("time,id,data\n" + rows("{t},{id:X},{data}"), **options)


def test_what_is_guessed_or_left_unread_is_said(read):
    found = read("when,id,data\n5,316,00\n")
    assert "--column time=" in found.warnings[0] and "--id-base 10" in found.warnings[1]


@pytest.mark.parametrize("signal", ["Signal_{}_of_ID", "Signal{}_of_ID"])
def test_decoded_signals_are_named(read, signal):
    header = ",".join(["Label,Time,ID", *map(signal.format, (1, 2))])
    with pytest.raises(DataError, match="signals that were decoded"):
        read(f"{header}\n0,10.5,id3,0.5,\n0,11.5,id7,0.25,0.75\n")


def test_a_wide_table_of_j1939_in_decimal(read):
    notes = "priority,pdu_format,pdu_specific,pdu_type,pgn,pgn_label,source,rule_name,rule_type"
    row = "{},can1,419361024,2,00ff,6,254,241,PDU2,65265,Speed,0,,,{}\n"
    found = read(
        f"timestamp,iface,can_id,dlc,data,{notes},label\n"
        + row.format(0.1, "normal")
        + row.format(0.2, "anomalous")
    )
    assert found.sound == [(0.1, 0x18FEF100, "00ff"), (0.2, 0x18FEF100, "00ff")]
    assert found["label"] == ["normal", "anomalous"]


def test_savvycans_generic_table_pads_its_ids(read):
    found = read("ID,Data Bytes\n0000012C,07 08 \n")
    assert (found.sound, found["extended"]) == ([(None, 0x12C, "0708")], [False])


def test_canrunner_with_nine_columns(read):
    header = "ParserFlags\tCh\tCounter\tT/R\tTime\tFlags\tCAN ID\tLen\tData\t\n"
    found = read(header + rows("1\t0\t1\tRX\t{ms}\t\t0x{id:08x}\t{n}\t0x{data} \t"))
    assert (found.sound, found["extended"]) == (FRAMES, [False] * 3)


def test_savvycan_has_eight_bytes_of_a_longer_frame(read):
    found = read(SAVVYCAN + "5000,0000012C,false,0,24,1,2,3,4,5,6,7,8,\n")
    assert found.sound == [(0.005, 0x12C, "0102030405060708")]
    assert "only the first 8 bytes" in found.warnings[0]


def test_an_id_that_a_spreadsheet_spoilt(read):
    found = read(SAVVYCAN + "5000,12c,0,0,1,7,0,0,0,0,0,0,0\n9000,2.00E+05,0,0,1,7,0,0,0,0,0,0,0\n")
    assert found.bad_lines == [3] and "spreadsheet" in found["problem"][1]
    assert "spreadsheet" in found.warnings[0]


def test_a_row_without_a_time_among_others_is_unreadable(read):
    assert read("time,id,data\n,0x1,00\n1.5,0x1,00\nsoon,0x1,00\n2.5,0x1,00\n").bad_lines == [2, 4]


def test_a_hash_may_part_the_id_from_the_data(read):
    found = read(rows("{id:X}#{data}", ""), **numbered(id=1, data=2))
    assert found.sound == [(None, id_, data) for _, id_, data in FRAMES]


def test_afternoons_follow_mornings(read):
    found = read("time,id,data\n11:59:59.5 AM,1A,00\n12:00:00.5 PM,1A,00\n1:00:00.5 PM,1B,00\n")
    assert found["time"] == [43199.5, 43200.5, 46800.5]


def test_minutes_and_seconds_go_on_past_the_hour(read):
    assert read("time,id,data\n59:59.75,1A,00\n00:00.25,1A,00\n")["time"] == [3599.75, 3600.25]


@pytest.mark.parametrize("names", ["id,frame_id", "frame_id,id"])
def test_a_column_that_numbers_the_rows_is_not_the_id(read, names):
    text = f"{names},data\n" + "".join(f"{row},1C2,0A 0B\n" for row in range(30))
    assert read(text)["id"] == [0x1C2] * 30


@pytest.mark.parametrize(
    ("name", "cells", "labels"),
    [
        ("flag", ("Rx", "Tx"), [None, None]),
        ("is_attack", ("0", "1"), ["normal", "attack"]),
        ("Attack Type", ("Normal", "Replay"), ["normal", "Replay"]),
    ],
)
def test_columns_that_may_hold_labels(read, name, cells, labels):
    assert read(f"id,data,{name}\n" + "".join(f"1A,00,{c}\n" for c in cells))["label"] == labels


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("time,can_id,data", "1.5,450,bytearray(b'ab')", "is not bytes"),
        ("time,id,dlc,data", "1.5,450,8,72623859790382856", "is not bytes"),
        ("Time,PID,Size,A,B,C,D,E,F,G,H", "1.5,450,8,1,2,3,4,5,6,7,200", "--column data=4-11"),
        ("No.,Time,Protocol,Length,Info", "1,1.5,CAN,16,STD: 0x1c2 0a 0b", "pcapng"),
    ],
)
def test_frames_that_cannot_be_read_are_not_left_to_pass_for_flows(read, header, row, cause):
    with pytest.raises(DataError, match=cause):
        read(f"{header}\n" + f"{row}\n" * 30)


def test_a_length_that_is_taken_for_a_byte_is_noticed(read):
    found = read(rows("{t},{id:X},{n},{data}", ","), **numbered(time=1, id=2, data=3))
    assert "--column length=" in found.warnings[-1]
