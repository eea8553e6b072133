"""The formats of tables of frames: those of tools and data sets, and any other.

A table is read as a text log whose patterns are made from its header.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from roadsentry.domains.can.reader import scanner
from roadsentry.domains.can.reader.fields import Spelling
from roadsentry.domains.can.reader.table_header import (
    ANY,
    BLANKS,
    BYTE,
    NAMES,
    Header,
    find_header,
    is_hex,
    mostly,
    shows,
)
from roadsentry.domains.can.reader.table_recognition import frames_header, may_hold_frames
from roadsentry.domains.can.reader.text_logs import AROUND, LogFormat, header_says, is_json
from roadsentry.domains.can.reader.time_sanity import DAY, Clock
from roadsentry.errors import DataError
from roadsentry.reading.columns import check_fields, no_such_column
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source
from roadsentry.reading.times import named_unit

_HINT = (
    "Name its columns, by their headers or by their numbers from 1, as in `--column time=1 "
    "--column id=2 --column length=3 --column data=4`. Give a column for each byte as `--column "
    "data=4-11`, and if need be `--time-unit s|ms|us|ns` and `--id-base 10|16`. If its rows "
    "are not frames, give `--domain flow`."
)
# In hex these would be too high for 11 bits and too short for 29, or too high for 29.
_DECIMAL_ID = r"(([89]|1\d|20)\d\d|[2-9]\d{7}|\d{9})(\.0)?"
# The digits of each of a CL2000's time formats, and the seconds after which those read start again.
_STAMPS = [(3, 1), (5, 60), (7, 3600), (9, DAY), (11, DAY), (13, DAY), (17, DAY)]


@dataclass(frozen=True)
class TableFormat:
    """A kind of table, known by the `names` that it must have. Without any, it is any table."""

    names: tuple[str, ...] = ()
    spelling: Spelling = field(default_factory=Spelling)
    stated: bool = True  # whether the unit of its times is certain
    byte_base: int = 16  # where the digits do not tell
    coding: str | None = None  # of its data, if it has only one
    columns: Mapping[str, str] = field(default_factory=dict)  # which it names in its own way
    banner: str = ""  # starts a line above its header

    def format(self, name: str) -> Format:
        takes = ("label", "columns", "time_unit", "id_base")
        return Format(name, self.recognises, self.read, takes=takes)

    def recognises(self, source: Source) -> bool:
        if is_json(source):
            return False
        if not (header := frames_header(source)):
            return not self.names and may_hold_frames(source)
        return (
            set(self.names) <= set(header.names)
            and (not self.coding or header.coding() == self.coding)
            and (not self.banner or bool(header_says(source, self.banner)))
        )

    def read(self, recording: Recording) -> Iterator[pl.DataFrame]:
        header = self._header(recording)
        if not (coding := self.coding or header.coding(self.byte_base)):
            cells = header.cells_of("data")
            if not recording.source.live and len(cells) > 4:
                raise DataError(
                    f"{recording.name} is taken for CAN frames, but its data is not bytes in hex "
                    f"or in decimal: it starts with {cells[0][:60]!r}. Write the bytes as in "
                    f"`05 21 68`, unless another column has them. {_HINT}"
                )
            coding = "data"
        if coding == "data" and (header.byte_places or header.data_spills):
            coding = "bytes"
        spelling, clock, time = self._time(header, recording)
        id_base = recording.options.id_base or self._id_base(header, coding, recording)
        padded = spelling.padded or "extended" in header.places
        renamed = {"time": time, "data": coding}
        groups = {place: renamed.get(name, name) for name, place in header.places.items()}
        groups |= {place: f"{coding}_{byte:02}" for byte, place in enumerate(header.byte_places)}
        # Vehicle Spy lists a frame's signals after its last column.
        ragged = bool(recording.options.columns) or header.data_spills or "signals" in header.names
        return LogFormat(
            # Quotes make a pattern three times slower, so lines without any are tried first.
            [_pattern(header, groups, ragged=ragged, quoted=quoted) for quoted in (False, True)],
            _steps(header, groups),
            other=r"\W+".join(r"\W*".join(name) for name in header.names[:3] if name),
            spelling=replace(spelling, id_base=id_base, padded=padded),
            clock=clock,
            table_start=header.lines,
            first_eight=len(header.byte_places) == 8,
        ).read(recording)

    def _header(self, recording: Recording) -> Header:
        options, name = recording.options, recording.name
        chosen = options.chosen_columns
        check_fields(chosen, NAMES, name)
        header = find_header(recording.source, {**self.columns, **chosen}, fixed=options.fixed)
        if not header:
            start = next(filter(str.strip, recording.source.head_lines), "")[:100]
            raise DataError(
                f"{name} is taken for CAN frames, but its columns of ids and of data were not "
                f"found. It starts with {start!r}. {_HINT}"
            )
        widest = max(len(header.names), len(header.columns))
        for wanted, column in chosen.items():
            if wanted not in header.places or (header.columns and header.places[wanted] >= widest):
                names = header.names if any(header.names) else [f"1 to {widest}"]
                raise no_such_column(name, wanted, column, names)
        read = [*header.places.values(), *header.byte_places[1:]]
        if len(set(read)) < len(read):
            raise DataError(f"Two fields of {name} are given one column. Give each its own.")
        if "time" not in header.places and options.time_unit:
            raise DataError(f"{name} has no times for --time-unit. Give --column time=COLUMN too.")
        if "time" not in header.places and not self.names and len(read) < widest:
            recording.warn(
                f"{name} is read without times. If it has some, give --column time=NAME."
            )
        return header

    def _time(self, header: Header, recording: Recording) -> tuple[Spelling, Clock, str]:
        """How the times are spelt, their clock, and the name of their kind in `fields`."""
        cells = header.cells_of("time")
        seconds = replace(self.spelling, unit="s")
        stamps = header_says(recording.source, r"# Time format: ([0-6])")
        if stamps or (cells and mostly(cells, r".*\d:\d.*")):
            if recording.options.time_unit not in (None, "s"):
                raise DataError(f"{recording.name} has times of day. Leave --time-unit out.")
            if stamps:
                digits, wrap = _STAMPS[int(stamps[1])]
                return replace(seconds, stamp_digits=digits), Clock(wrap=wrap), "stamp"
            if shows(cells, r"\d{4}[-/].*"):  # dates, which never start again
                return seconds, Clock(), "time"
            return seconds, Clock(wrap=3600 if mostly(cells, r"\d+:[\d.,]+") else DAY), "time"
        if unit := named_unit(header.name("time")):
            return replace(self.spelling, unit=unit), Clock(), "time"
        is_whole = self.stated or mostly(cells, r"-?\d+([.,]0|[.,]\d+e\+?\d+)?")
        return self.spelling if is_whole else seconds, Clock(stated=self.stated), "time"

    def _id_base(self, header: Header, coding: str, recording: Recording) -> int:
        name = recording.name
        ids = [cell.strip(AROUND) for cell in header.cells_of("id")]
        if header.name("id").endswith(("hex", "dec")) or is_hex(ids):
            return 10 if header.name("id").endswith("dec") else 16
        usual = 10 if coding == "decimal" else self.spelling.id_base
        if shows(ids, _DECIMAL_ID):
            if usual == 16:
                recording.warn(f"{name} has ids that cannot be hex, so all are read as decimal.")
            return 10
        if ids and not self.names:
            recording.warn(
                f"{name} has ids that may be hex or decimal. They are read in base {usual}. "
                f"If that is wrong, give --id-base {10 if usual == 16 else 16}."
            )
        return usual


def _steps(header: Header, groups: dict[int, str]) -> str:
    """The scanner's steps for a row, or "" if it cannot read such rows."""
    kinds = {"bytes_": "hex", "decimal_": "decimal", "bytes": "", "decimal": ""}
    names = (groups.get(place, "skip") for place in range(max(max(groups) + 1, len(header.names))))
    steps = [kinds.get(name.rstrip("0123456789"), name) for name in names]
    is_plain = set(steps) <= set(scanner.KINDS) and header.byte_places == sorted(header.byte_places)
    if not is_plain or header.separator in (BLANKS, ANY):
        return ""
    return "".join(f"{{{kind}}}{header.separator}" for kind in steps)


def _pattern(header: Header, groups: dict[int, str], *, ragged: bool, quoted: bool) -> str:
    """A row may end before its last bytes, but not before any other field.

    `groups` names the columns that are read. A `ragged` row may go on after its last column.
    """
    first_byte, spills = header.places["data"], header.data_spills
    signs = {BLANKS: r"\s", ANY: r",;|\s"}.get(header.separator, re.escape(header.separator))
    gap = {BLANKS: r"\s+", ANY: r"(?: *[,;|\t] *|\s+)"}.get(header.separator, signs)
    cell = rf' *"(?:[^"]|"")*"\s*|[^{signs}]*' if quoted else f'[^{signs}"]*'
    if spills:  # the columns after it are numbered as in a row of eight bytes, or of one
        groups = {at - 7 if at >= first_byte + 8 else at: name for at, name in groups.items()}
    width = max(max(groups) + 1, 0 if spills else len(header.names))
    last_needed = max(place for place in groups if place not in header.byte_places)
    if last_needed == first_byte and "length" in groups.values():
        last_needed -= 1
    pattern = "^" if gap == signs else r"^\s*"
    for place in range(width):
        name = groups.get(place)
        start = gap if place else ""
        if name in ("extended", "remote", "error"):
            column = f'{start}(?:[" ]*(?<{name}>[{scanner.TRUE}])[^{signs}]*|{cell})'
        elif spills and place == first_byte:
            most = 64 if place == width - 1 and len(header.names) <= first_byte + 8 else 8
            column = f'(?<{name}>(?:(?:^|{gap})[" ]*(?:{BYTE})?"?){{0,{most}}})'
        else:
            column = f"{start}(?<{name}>{cell})" if name else f"{start}(?:{cell})"
        pattern += column if place <= last_needed else f"(?:{column})?"
    return pattern + (rf"(?:{gap}.*)?\s*$" if ragged else rf'[{signs}\s"]*$')


# Tried in order, with a header and a row of each.
TABLES = {
    # timestamp,CAN_ID,DLC,PAYLOAD_HEX,PAYLOAD_BIN,ANOMALY    9e-06,1D0,16,0061,00...01,False
    "daga": TableFormat(("canid", "payloadhex", "anomaly"), Spelling(length_unit=8)),
    # timestamp,arbitration_id,extended,remote,error,dlc,data    1483389946.197,0x1a0,0,0,0,2,CQg=
    "python-can-csv": TableFormat(("arbitrationid", "data"), coding="base64"),
    # Time Stamp,ID,Extended,Dir,Bus,LEN,D1,...,D8    166064000,0000021A,false,Rx,0,3,FE,36,...
    "savvycan": TableFormat(("timestamp", "extended", "d1"), Spelling("us"), stated=False),
    # ID,Data Bytes    000002B0,0A 0B 0C
    "savvycan-generic": TableFormat(
        ("id", "databytes"), Spelling(padded=True), stated=False, banner=r"\W*id\b"
    ),
    # Timestamp,Arbitration_ID,DLC,Data,Class,SubClass    1597759320.125,366,1,31,Attack,Replay
    "hcrl-challenge": TableFormat(("arbitrationid", "dlc", "data", "class")),
    # ID,DATA_0,...,DATA_7,label,category,specific_class    513,0,...,125,ATTACK,SPOOFING,GAS
    "ciciov2024": TableFormat(("data0", "specificclass"), byte_base=10),
    # ParserFlags Ch Counter T/R Time Flags CAN ID Len Data    1 0 4 RX 412000130  0x000003c1 1 0xf0
    "canrunner": TableFormat(("parserflags", "canid"), Spelling("ms", padded=True)),
    # Line,Abs Time(Sec),...,Network,Node,Arb ID,Remote,Xtd,B1,...,B8
    "vehicle-spy": TableFormat(("abstimesec", "arbid", "b1")),
    # Bus,MessageID,Message,MessageLength,Time    0,0x2b0,0x0a0b0c,3,0.035000
    "panda": TableFormat(("messageid", "message", "messagelength")),
    # time,addr,bus,data    12.510,0x2b0,0,0x0A0B0C
    "cabana": TableFormat(("time", "addr", "bus", "data"), Spelling(id_base=10)),
    # Timestamp;Type;ID;Data    05T093000010;0;2b0;0a0b0c
    "cl2000": TableFormat(
        ("timestamp", "id"), columns={"extended": "type"}, banner="# Logger type"
    ),
    # time,id,data,bus,label    12.000250,0x316,05 21 68,can0,normal
    "can-csv": TableFormat(stated=False),
}
