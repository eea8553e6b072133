"""Tables of frames. Columns are found by name, in any order and spelling, or as the user says."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import cast

import polars as pl

from roadsentry.domains.can import scanner
from roadsentry.domains.can.fields import Spelling
from roadsentry.domains.can.formats.lines import Log, is_title, stated
from roadsentry.domains.can.formats.sense import DAY, Clock
from roadsentry.errors import DataError
from roadsentry.reading.delimited import find_layout, plain_name
from roadsentry.reading.options import TimeUnit
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

# Patterns for names without case or punctuation. Of several for one field, the first is read.
_UNITS = {"s": "s|sec|secs|seconds", "ms": "ms|msec|millis", "us": "[uμ]s|usec|micros", "ns": "ns"}
_TIME = f"(?:abs)?(?:time|timestamp|ts|t)(?:epoch)?({'|'.join(_UNITS.values())})?|(millis|micros)"
NAMES = {
    "time": (_TIME, "datetime"),
    "id": (
        "(can|arbitration|arb)id(hex|dec)?",
        "(frame|msg|message)?id(hex|dec)?",
        "identifier|addr",
    ),
    "length": ("(data|message)len(gth)?", "len|length", "dlc"),
    "data": ("(payload|data)hex", "data(field|bytes)?", "payload|message|bytes"),
    "bus": ("bus", "buschannel|channel|ch|chn", "interface|iface|network"),
    "extended": ("extended|isextended(id)?|ide|xtd",),
    "remote": ("remote|isremote(frame)?|rtr",),
    "error": ("error|iserror(frame)?|er",),
    "label": ("specificclass", "subclass", "label", "class", "flag", "anomaly", "attack"),
}
_BYTE_NAME = re.compile(r"(?:data(?:byte)?|byte|db?|b|payload)(\d\d?)")
_BYTE = r"(?:0x)?[\da-f]{1,2}|[12]?\d?\d(?:\.0)?"
# How a cell of data looks in each way of writing it, by the name that it has in `fields`.
_CODINGS = {
    "bits": r"([01]{8} ?){3,64}|[01]{8}( [01]{8})",
    "decimal": r"\[[\d, ]*\]|(\d{1,3} )*[12]\d\d( \d{1,3})+",
    "data": r"((0x)?[\da-f]{2}[ :-]?){1,64}|r|0x",
    "bytes": r"((0x)?[\da-f]{1,2}[ ,;]+){1,63}(0x)?[\da-f]{1,2}",
    "base64": r"([\w+/]{4})*[\w+/]{2}[\w+/=]=",  # only its padding tells it from words
}
_HINT = (
    "Name its columns, by their headers or by their numbers from 1, as in `--column time=1 "
    "--column id=2 --column length=3 --column data=4`. Give a column for each byte as `--column "
    "data=4-11`, and if need be `--time-unit s|ms|us|ns` and `--id-base 10|16`."
)


@dataclass
class Header:
    """`places` has each field's column from 0. A space as the separator stands for any blanks."""

    separator: str
    lines: int
    names: list[str]
    places: dict[str, int]
    byte_places: list[int]
    rows: list[list[str]] = field(default_factory=list)  # the first few, where they have a say

    def cells(self, *places: int | None) -> list[str]:
        """The filled cells of some columns."""
        cells = (row[p] for row in self.rows for p in places if p is not None and p < len(row))
        return list(filter(None, cells))

    def coding(self) -> str | None:
        cells = self.cells(self.places.get("data"))
        fitting = [name for name, pattern in _CODINGS.items() if _mostly(cells, pattern)]
        if any(re.search(r"(?i)(^|[ ,])[\da-f][ ,]", cell) for cell in cells) and "data" in fitting:
            return "bytes"
        if any(re.fullmatch(_CODINGS["base64"], cell) for cell in cells) and not fitting:
            return "base64" if _mostly(cells, r"[\w+/]+=*") else None
        return next(iter(fitting), None) if cells else "data"


def _key(name: str) -> str:
    return plain_name(name).replace("_", "")


def _mostly(cells: list[str], pattern: str) -> bool:
    return 2 * sum(map(bool, map(re.compile(pattern, re.I).fullmatch, cells))) >= len(cells)


def _split(line: str, separator: str) -> list[str]:
    line = line[:4000].replace("\r", "").replace("\0", "")
    if separator == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _located(names: list[str], given: Mapping[str, str]) -> tuple[dict[str, int], list[int]]:
    """The places of the fields and of the bytes, with the user's before those found by name."""
    places, byte_places = {}, []
    for name, column in given.items():
        if name == "data" and (run := re.fullmatch(r"([1-9]\d?)-([1-9]\d?)", column)):
            byte_places = list(range(int(run[1]) - 1, int(run[2])))[:64]
        elif re.fullmatch(r"[1-9]\d{0,2}", column):
            places[name] = int(column) - 1
        elif _key(column) in names:
            places[name] = names.index(_key(column))
    found = sorted((int(m[1]), i) for i, n in enumerate(names) if (m := _BYTE_NAME.fullmatch(n)))
    if 8 <= len(dict(found)) == len(found) <= 64 and places.get("data", found[0][1]) == found[0][1]:
        byte_places = byte_places or [place for _, place in found]
    for name in [name for name in NAMES if name not in given]:
        free = [(i, n) for i, n in enumerate(names) if i not in (*places.values(), *byte_places)]
        for place in [i for p in NAMES[name] for i, n in free if re.fullmatch(p, n)][:1]:
            places[name] = place
    if byte_places:
        places["data"] = byte_places[0]
    return places, byte_places


def _find_header(source: Source, given: Mapping[str, str], fixed: bool) -> Header | None:
    """The first line that names the id and the data, or else the columns that the user numbered."""
    lines, header = source.head_lines, None
    numbered = _located([], given)
    is_numbered = {"id", "data"} <= numbered[0].keys()
    tried = lines[:1] if fixed and is_numbered else lines[:100]
    for number, line in enumerate(tried, 1):
        if not (is_title(line) if is_numbered else given or re.search("(?i)id|addr", line)):
            continue
        separator = max(",;\t|", key=line.count) if re.search("[,;\t|]", line) else " "
        names = [_key(cell) for cell in _split(line, separator)]
        places, byte_places = _located(names, given)
        if {"id", "data"} <= places.keys() and len(names) > max(places["id"], places["data"]):
            header = Header(separator, number, names, places, byte_places)
            break
    if not header and is_numbered:
        layout = None if fixed else find_layout(source)
        separator = layout.separator if layout else "" if fixed else " "
        header = Header(separator, layout.title_lines if layout else 0, [], *numbered)
    if header and not fixed:
        rows = (_split(line, header.separator) for line in lines[header.lines :])
        header.rows = [row for row in rows if any(row)]
    return header


@lru_cache(maxsize=1)  # each kind of table asks in turn
def _frames_header(source: Source) -> Header | None:
    """Other tables have an id too, but it numbers their rows, or they have many more columns."""
    if not (header := _find_header(source, {}, False)):
        return None
    ids, data = header.cells(header.places["id"]), header.cells(header.places["data"])
    if header.byte_places:
        fits = _mostly(header.cells(*header.byte_places), rf"{_BYTE}|--?|-1(\.0)?|nan")
    else:
        fits = header.coding() is not None or _mostly(data, _BYTE)
    if re.fullmatch(NAMES["id"][0], header.names[header.places["id"]]):
        return header if fits else None
    numbers_rows = len(ids) > 20 and len(set(ids)) == len(ids) and all(map(str.isdigit, ids))
    known = len(header.byte_places) + len(header.places)
    few = len(list(filter(None, header.names))) <= 2 * known
    plain = not header.byte_places and all(re.fullmatch(r"[\d.]{1,15}", cell) for cell in data)
    if numbers_rows or (plain and (not few or header.names[header.places["data"]] == "bytes")):
        return None
    return header if fits and _mostly(ids, r"(0x)?[\da-f]{1,9}(\.0)?[xh]?") else None


def _may_hold_frames(source: Source) -> bool:
    """Whether a table has hex ids that repeat and hex payloads, whatever it calls them."""
    if not (layout := find_layout(source)):
        return False
    names = " ".join(layout.names)
    if re.search(r"\bid\b", names) and re.search(r"\bsignal_?1(_of_id)?\b", names):
        raise DataError(
            f"{source.name} holds signals that were decoded from CAN frames, as in SynCAN and "
            "ROAD's signal files. Roadsentry needs the frames' bytes, so give the raw log. "
            "To learn from its rows as from any table, give --domain flow."
        )
    rows = [_split(line, layout.separator) for line in source.head_lines[layout.title_lines + 1 :]]
    table = Header(layout.separator, 0, [], {}, [], rows)
    columns = [cells for p in range(len(layout.cells)) if len(cells := table.cells(p)) > 1]
    if len(columns) > 30:  # packets, with a payload among their many fields
        return False

    def count(pattern: str, telling: str) -> int:
        fitting = [" ".join(cells) for cells in columns if _mostly(cells, pattern)]
        return len(fitting) * any(re.search(telling, cells, re.I) for cells in fitting)

    payloads = count(r"(0x)?([\da-f]{2}){4,8}|((0x)?[\da-f]{2} ){2,}\w+", r"[a-f]|\b\d\d \d\d\b")
    payloads = payloads or count(r"(0x)?[\da-f]{1,2}", r"\b(\d[a-f]|[a-f]\d)\b") >= 8
    columns = [cells for cells in columns if len(set(cells)) < len(cells)]
    return bool(payloads and count(r"(0x)?([\da-f]{2,4}|[01][\da-f]{7})", r"0x|\d[a-f]|\b0\d\d"))


@dataclass(frozen=True)
class Table:
    """A kind of table, known by the `names` that it must have. Without any, it is any table."""

    names: tuple[str, ...] = ()
    spelling: Spelling = Spelling()  # noqa: RUF009 - it is frozen
    stated: bool = True  # whether the unit of its times is certain
    byte_base: int = 16  # where the digits do not tell
    coding: str = "data"
    columns: Mapping[str, str] = field(default_factory=dict)  # which it names in its own way
    mark: str = ""  # starts a line above its header

    def format(self, name: str) -> Format:
        takes = ("label", "columns", "time_unit", "id_base")
        return Format(name, self.recognises, self.read, takes=takes)

    def recognises(self, source: Source) -> bool:
        if not (header := _frames_header(source)):
            return not self.names and _may_hold_frames(source)
        fits = self.coding == "data" or header.coding() == self.coding
        fits = fits and (not self.mark or bool(stated(source, self.mark)))
        return fits and all(name in header.names for name in self.names)

    def read(self, recording: Recording) -> Iterator[pl.DataFrame]:
        header = self._header(recording)
        spelling, clock, time = self._time(header, recording)
        coding = self._coding(header)
        spelling = replace(
            spelling,
            id_base=recording.options.id_base or self._id_base(header, coding, recording),
            padded=spelling.padded or "extended" in header.places,
        )
        kinds = {place: time if name == "time" else name for name, place in header.places.items()}
        kinds[header.places["data"]] = coding
        kinds |= {place: f"{coding}_{n:02}" for n, place in enumerate(header.byte_places)}
        steps, pattern = _line(header, kinds, _is_run(header), bool(recording.options.columns))
        repeat = r"\W+".join(r"\W*".join(name) for name in header.names[:3] if name)
        log = Log([pattern], steps, "", repeat, spelling, clock, table=True, heading=header.lines)
        return replace(log, first_eight=len(header.byte_places) == 8).read(recording)

    def _header(self, recording: Recording) -> Header:
        options, name = recording.options, recording.name
        given = options.columns | ({"label": options.label} if options.label else {})
        if unknown := sorted(given.keys() - NAMES.keys()):
            raise DataError(f"A frame has no {unknown[0]}. --column takes {', '.join(NAMES)}.")
        header = _find_header(recording.source, {**self.columns, **given}, options.fixed)
        start = next(filter(str.strip, recording.source.head_lines), "")[:100]
        if not header:
            raise DataError(
                f"{name} is taken for CAN frames, but its columns of ids and of data were not "
                f"found. It starts with {start!r}. {_HINT}"
            )
        widest = max(map(len, [header.names, *header.rows])) or len(NAMES) << 10
        for own, column in given.items():
            if header.places.get(own, widest) >= widest:
                choice = ", ".join(filter(None, header.names)) or f"1 to {widest}"
                raise DataError(
                    f"{name} has no column {column!r}. Choose the {own} from: {choice}."
                )
        if len(set(header.places.values())) < len(header.places):
            raise DataError(f"Two fields of {name} are given one column. Give each its own.")
        read = len(header.places) + len(header.byte_places[1:])
        if "time" not in header.places and not self.names and read < len(header.names):
            recording.warn(
                f"{name} is read without times. If it has some, give --column time=NAME."
            )
        return header

    def _time(self, header: Header, recording: Recording) -> tuple[Spelling, Clock, str]:
        """The last is the name in `fields` of what the column of times holds."""
        place, spelling = header.places.get("time"), self.spelling
        if found := stated(recording.source, r"# Time format: (\d)"):  # a CL2000, from its ms up
            return spelling, Clock(wrap={"0": 1, "1": 60, "2": 3600}.get(found[1], DAY)), "stamp"
        cells = header.cells(place)
        if cells and _mostly(cells, r".*\d:\d.*"):
            if recording.options.time_unit:
                raise DataError(f"{recording.name} has clock times. Leave --time-unit out.")
            wrap = DAY * _mostly(cells, r"[\d:.,]+")
            return replace(spelling, unit="s"), Clock(wrap=wrap), "clock"
        name = header.names[place] if place is not None and place < len(header.names) else ""
        said = (found[1] or found[2] or "") if (found := re.fullmatch(_TIME, name)) else ""
        for unit in [unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, said)]:
            return replace(spelling, unit=cast(TimeUnit, unit)), Clock(), "time"
        if not _mostly(cells, r"-?\d+([.,]0|[.,]\d+e\+?\d+)?") and not self.stated:
            spelling = replace(spelling, unit="s")
        return spelling, Clock(stated=self.stated), "time"

    def _coding(self, header: Header) -> str:
        """The name in `fields` of what the data's columns hold."""
        if not (header.byte_places or _is_run(header)):
            return header.coding() or self.coding if self.coding == "data" else self.coding
        first = header.places["data"]
        cells = header.cells(*header.byte_places or range(first, first + 8))
        if 50 * sum(bool(re.fullmatch(r"[12]\d\d(\.0)?", cell)) for cell in cells) > len(cells):
            return "decimal"
        return "bytes" if self.byte_base == 16 or _shows_hex(cells) else "decimal"

    def _id_base(self, header: Header, coding: str, recording: Recording) -> int:
        place = header.places["id"]
        ids, name = header.cells(place), "".join(header.names[place : place + 1])
        usual = 10 if coding == "decimal" else self.spelling.id_base
        if name.endswith(("hex", "dec")) or _shows_hex(ids):
            return 10 if name.endswith("dec") else 16
        # In hex these would be too high for 11 bits and too short for 29, or too high for 29.
        telling = sum(
            bool(re.fullmatch(r"(([89]|1\d|20)\d\d|[2-9]\d{7}|\d{9})(\.0)?", i)) for i in ids
        )
        if usual == 16 and 50 * telling > len(ids):
            recording.warn(
                f"{recording.name} has ids that cannot be hex, so all are read as decimal."
            )
            return 10
        if ids and not self.names:
            recording.warn(
                f"{recording.name} has ids that may be hex or decimal. They are read in base "
                f"{usual}. If that is wrong, give --id-base {26 - usual}."
            )
        return usual


def _shows_hex(cells: list[str]) -> bool:
    """Letters or leading zeros, in more than a stray cell."""
    shown = sum(bool(re.fullmatch(r"0\w+|\d*[a-f][\da-f]*", cell, re.I)) for cell in cells)
    return 50 * shown > len(cells)


def _is_run(header: Header) -> bool:
    """Whether the data goes on into further columns, for as many bytes as a frame has."""
    first = header.places["data"]
    if header.byte_places or (header.separator.strip(" ") and first + 1 in header.places.values()):
        return False
    own, following = header.cells(first), header.cells(first + 1)
    if not header.rows:
        return not header.separator.strip(" ")
    return bool(following) and _mostly(own, _BYTE) and _mostly(following, _BYTE)


def _line(header: Header, kinds: dict[int, str], run: bool, ragged: bool) -> tuple[str, str]:
    """The scanner's steps, if it can read such lines, and the pattern."""
    first, marks = header.places["data"], re.escape(header.separator) or r",;|\s"
    end = {" ": r"\s+", "": r"(?:\ *[,;|\t]\ *|\s+)"}.get(header.separator, marks)
    cell = rf'\ *"(?:[^"]|"")*"\s*|[^{marks}]*' if header.separator != " " else r"\S+"
    if run:  # the columns after it are numbered as in a row of eight bytes, or of one
        kinds = {p - 7 if p >= first + 8 else p: kind for p, kind in kinds.items()}
    width = max(max(kinds) + 1, 0 if run else len(header.names))
    needed = max(p for p, kind in kinds.items() if "_" not in kind and (p != first or not run))
    needed -= needed == first and "length" in kinds.values()
    pattern = r"^\s*" if end != marks else "^"
    for place in range(width):
        kind, start = kinds.get(place), end * bool(place)
        if kind in ("extended", "remote", "error"):
            part = rf'{start}(?:["\ ]*(?<{kind}>[{scanner.TRUE}])[^{marks}]*|{cell})'
        elif run and place == first:
            most = 64 if place == width - 1 else 8
            part = rf'(?<{kind}>(?:(?:^|{end})["\ ]*(?:{_BYTE})?["\ ]*){{0,{most}}})'
        else:
            part = (
                f"{start}(?<{kind.replace('clock', 'time')}>{cell})"
                if kind
                else f"{start}(?:{cell})"
            )
        pattern += part if place <= needed else f"(?:{part})?"
    free = ragged or run or "signals" in header.names  # Vehicle Spy lists them after each row
    pattern += rf"(?:{end}.*)?\s*$" if free else rf'[{marks}\s"]*$'
    own = (kinds.get(place, "skip") for place in range(width))
    steps = [re.sub(r"bytes_\d+", "hex", re.sub(r"(?<=decimal)_\d+", "", kind)) for kind in own]
    plain = (
        not run and header.separator.strip(" ") and header.byte_places == sorted(header.byte_places)
    )
    plain = plain and set(steps) <= set(scanner.KINDS) and kinds[first] not in ("bytes", "decimal")
    return "".join(f"{{{kind}}}{header.separator}" for kind in steps if plain), pattern


# Tried in order, with a header and a row of each.
TABLES = {
    # timestamp,CAN_ID,DLC,PAYLOAD_HEX,PAYLOAD_BIN,ANOMALY    9e-06,1D0,16,0061,00...01,False
    "daga": Table(("canid", "payloadhex", "dlc"), Spelling(length_unit=8)),
    # timestamp,arbitration_id,extended,remote,error,dlc,data    1483389946.197,0x1a0,0,0,0,2,CQg=
    "python-can-csv": Table(("arbitrationid", "data"), coding="base64"),
    # Time Stamp,ID,Extended,Dir,Bus,LEN,D1,...,D8    166064000,0000021A,false,Rx,0,3,FE,36,...
    "savvycan": Table(("timestamp", "extended", "d1"), Spelling("us"), stated=False),
    # ID,Data Bytes    000002B0,0A 0B 0C
    "savvycan-generic": Table(("id", "databytes"), Spelling(padded=True), stated=False),
    # Timestamp,Arbitration_ID,DLC,Data,Class,SubClass    1597759320.125,366,1,31,Attack,Replay
    "hcrl-challenge": Table(("arbitrationid", "dlc", "data", "class")),
    # ID,DATA_0,...,DATA_7,label,category,specific_class    513,0,...,125,ATTACK,SPOOFING,GAS
    "ciciov2024": Table(("data0", "specificclass"), byte_base=10),
    # ParserFlags Ch Counter T/R Time Flags CAN ID Len Data    1 0 4 RX 412000130  0x000003c1 1 0xf0
    "canrunner": Table(("parserflags", "canid"), Spelling("ms", padded=True)),
    # Line,Abs Time(Sec),...,Network,Node,Arb ID,Remote,Xtd,B1,...,B8
    "vehicle-spy": Table(("abstimesec", "arbid", "b1")),
    # Bus,MessageID,Message,MessageLength,Time    0,0x2b0,0x0a0b0c,3,0.035000
    "panda": Table(("messageid", "message", "messagelength")),
    # time,addr,bus,data    12.510,0x2b0,0,0x0A0B0C
    "cabana": Table(("time", "addr", "bus", "data")),
    # Timestamp;Type;ID;Data    05T093000010;0;2b0;0a0b0c
    "cl2000": Table(("timestamp", "id"), columns={"extended": "type"}, mark="# Logger type"),
    # time,id,data,bus,label    12.000250,0x316,05 21 68,can0,normal
    "can-csv": Table(stated=False),
}
