"""Which column of a table holds which field: by name, in any order and spelling, or as given."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, takewhile

from roadsentry.domains.can.reader.lines import is_title
from roadsentry.errors import DataError
from roadsentry.reading.delimited import find_layout, plain_name
from roadsentry.reading.options import TimeUnit
from roadsentry.reading.sources import Source

# Patterns for names without case or punctuation. Of several for one field, the first is read.
UNITS: dict[TimeUnit, str] = {
    "s": "s|secs?|seconds",
    "ms": "ms|msec|millis(econds)?",
    "us": "[uμ]s|usec|micros(econds)?",
    "ns": "ns",
}
TIME = "(abs|rel)?(timestamps?|time|ts|t|elapsed|elapsedtime|uptime)(epoch|offset)?(in)?"
_CAN_ID = "(can|arbitration|arb)id(hex|dec)?"
NAMES = {
    "time": (f"{TIME}({'|'.join(UNITS.values())})?", "millis|micros|datetime|ms|us|seconds"),
    "id": (_CAN_ID, "(frame|msg|message)?id(hex|dec)?", "identifier|addr"),
    "length": ("(data|message)len(gth)?", "len|length", "dlc"),
    "data": ("(payload|data)hex", "data(field|bytes)?", "payload|message"),
    "bus": ("bus", "buschannel|channel|ch|chn", "interface|iface|network"),
    "extended": ("extended|isextended(id)?|ide|xtd",),
    "remote": ("remote|isremote(frame)?|rtr",),
    "error": ("error|iserror(frame)?|er",),
    "label": (
        *("specificclass", "subclass", "label", "class", "flag", "anomaly", "attack"),
        *("is(attack|anomaly|malicious|injected)|injected", "attack(type|class|name|label)"),
    ),
}
_BYTE_NAME = re.compile(r"(?:data(?:byte)?|byte|db?|b|payload)(\d\d?)")
BYTE = r"(?:0x)?[\da-f]{1,2}|[12]?\d?\d(?:\.0)?"
# How a cell of data looks, by the name that such a column has in `fields`.
_CODINGS = {
    "bits": r"([01]{8} ?){3,64}",
    "decimal": r"\[[\d, ]*\]",
    "data": r"((0x)?[\da-f]{2}[ :-]?){1,64}|r|0x",
    "bytes": r"[\[']*((0x)?[\da-f]{1,2}[ ,;']+){1,63}(0x)?[\da-f]{1,2}['\]]*",
    "base64": r"[\w+/]+=*",
}
_SPACED = r"((0x)?[\da-f]{2} ){2,}\w+"
BLANKS, ANY = " ", ""  # as separators


@dataclass
class Header:
    """`places` has each field's column from 0. `rows` are the first few, where they have a say."""

    separator: str
    lines: int
    names: list[str]
    places: dict[str, int]
    byte_places: list[int]
    rows: list[list[str]]
    is_given: bool = False  # whether the user chose the column of data

    def name(self, field: str) -> str:
        return dict(enumerate(self.names)).get(self.places.get(field, -1), "")

    def cells(self, *places: int | None) -> list[str]:
        """The filled cells of some columns."""
        cells = (row[p] for row in self.rows for p in places if p is not None and p < len(row))
        return list(filter(None, cells))

    @property
    def is_run(self) -> bool:
        """Whether the data goes on into further columns, for as many bytes as a frame has."""
        first = self.places["data"]
        if self.byte_places or not self.rows:
            return not self.byte_places and self.separator in (BLANKS, ANY)
        named = len(list(filter(None, self.names)))
        overflows = any(any(row[named:]) for row in self.rows)
        may_run = overflows or (self.is_given and first + 1 not in self.places.values())
        following = self.cells(first + 1) if may_run else []
        return bool(following) and mostly(self.cells(first), BYTE) and mostly(following, BYTE)

    @property
    def numbers_rows(self) -> bool:
        """Whether the ids are no more than the rows' numbers."""
        ids = self.cells(self.places["id"])
        return len(ids) > 20 and len(set(ids)) == len(ids) and all(map(str.isdigit, ids))

    def coding(self, byte_base: int = 16) -> str | None:
        """`byte_base` is for a column of each byte whose digits do not tell."""
        first = self.places["data"]
        if self.byte_places or self.is_run:
            cells = self.cells(*self.byte_places or range(first, first + 8))
            if not mostly(cells, rf"{BYTE}|--?|-1(\.0)?|nan"):
                return None
            is_decimal = shows(cells, r"[12]\d\d(\.0)?") or (byte_base == 10 and not is_hex(cells))
            return "decimal" if is_decimal else "bytes"
        cells = self.cells(first)
        if shows(cells, r"(\d{1,3} )*[12]\d\d( \d{1,3})+"):
            return "decimal"
        if shows(cells, r"([\da-f]{1,2} )*[\da-f]( [\da-f]{1,2})+"):  # without leading zeros
            return "bytes"
        if not is_hex(cells) and mostly(cells, r"\d+") and shows(cells, r"\d(\d\d){2,}"):
            return None  # one number, whose bytes may be in either order
        found = next((name for name, p in _CODINGS.items() if mostly(cells, p)), None)
        # Only its padding tells base 64 from words.
        return None if found == "base64" and not shows(cells, ".*=") else found if cells else "data"


def mostly(cells: list[str], pattern: str) -> bool:
    return 2 * _count(cells, pattern) >= len(cells)


def shows(cells: list[str], pattern: str) -> bool:
    """Whether more than a stray cell fits."""
    return 50 * _count(cells, pattern) > len(cells)


def is_hex(cells: list[str]) -> bool:
    return shows(cells, r"0\w+|\d*[a-f][\da-f]*|[\da-f]+[hx]")


def _count(cells: list[str], pattern: str) -> int:
    return sum(map(bool, map(re.compile(pattern, re.IGNORECASE).fullmatch, cells)))


def _key(name: str) -> str:
    """asammdf puts the name of the channel's group before each column's."""
    return plain_name(name).replace("_", "").replace("candataframe", "")


def _split(line: str, separator: str) -> list[str]:
    line = line[:4000].replace("\r", "").replace("\0", "")
    if separator == BLANKS:
        return line.split()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _separator(header: str) -> str:
    return max(",;\t|", key=header.count) if re.search("[,;\t|]", header) else BLANKS


def _locate(names: list[str], given: Mapping[str, str]) -> tuple[dict[str, int], list[int]]:
    """The places of the fields and of the bytes, with the user's before those found by name."""
    places, byte_places = {}, []
    for field, column in given.items():
        if field == "data" and (run := re.fullmatch(r"([1-9]\d?)-([1-9]\d?)", column)):
            byte_places = list(range(int(run[1]) - 1, int(run[2])))[:64]
        elif re.fullmatch(r"[1-9]\d{0,2}", column):
            places[field] = int(column) - 1
        elif _key(column) in names:
            places[field] = names.index(_key(column))
    found = sorted((int(m[1]), i) for i, n in enumerate(names) if (m := _BYTE_NAME.fullmatch(n)))
    if 8 <= len(found) <= 64 and ("data" not in given or places.get("data") == found[0][1]):
        byte_places = [place for _, place in found]
    if byte_places:
        places["data"] = byte_places[0]
    for field, patterns in NAMES.items():
        free = [(i, n) for i, n in enumerate(names) if i not in (*places.values(), *byte_places)]
        named = [place for p in patterns for place, name in free if re.fullmatch(p, name)]
        if named and field not in given:
            places.setdefault(field, named[0])
    return places, byte_places


def find_header(source: Source, given: Mapping[str, str], fixed: bool) -> Header | None:
    """The first line that names the id and the data, unless the user has numbered both."""
    lines, numbered = source.head_lines, _locate([], given)[0]
    if {"id", "data"} <= numbered.keys():
        above = takewhile(lambda line: is_title(line) or not re.search(r"\w", line), lines)
        titles = [line if is_title(line) else "" for line in above][: 1 if fixed else None]
        last = max(numbered["id"], numbered["data"])
        fitting = (s for s in "\t;|,#" if 2 * sum(x.count(s) >= last for x in lines) > len(lines))
        separator = ANY if fixed else next(fitting, BLANKS)
        candidates = [(len(titles), next(filter(None, reversed(titles)), ""))]
    else:
        separator = None
        candidates = [x for x in enumerate(lines, 1) if given or re.search("(?i)id|addr", x[1])]
    for number, line in candidates[:100]:
        names = [_key(cell) for cell in _split(line, separator or _separator(line))]
        places, byte_places = _locate(names, given)
        if {"id", "data"} <= places.keys():
            separator = _separator(line) if separator is None else separator
            rows = [] if fixed else [_split(line, separator) for line in lines[number:]]
            rows = list(filter(any, rows))
            header = Header(separator, number, names, places, byte_places, rows, "data" in given)
            if "id" not in given and header.numbers_rows:
                others = ["" if n == places["id"] else name for n, name in enumerate(names)]
                places["id"] = _locate(others, given)[0].get("id", places["id"])
            return header
    return None


@lru_cache(maxsize=1)  # each kind of table asks in turn
def frames_header(source: Source) -> Header | None:
    """Other tables have an id too, but it numbers their rows, or they have many more columns."""
    if not (header := find_header(source, {}, False)):
        return None
    if re.fullmatch(_CAN_ID, header.name("id")) or "dlc" in header.names:
        return header
    if not header.coding():
        return None
    ids, data = header.cells(header.places["id"]), header.cells(header.places["data"])
    unread = sum(map(bool, header.names)) - len(header.byte_places) - len(header.places)
    is_wide = unread > len(header.byte_places) + len(header.places)
    if header.numbers_rows or (is_wide and not is_hex(data)):
        return None
    return header if mostly(ids, r"(0x)?[\da-f]{1,9}(\.0|h|x)?") or shows(data, _SPACED) else None


def _has_counted_bytes(columns: list[list[str]]) -> bool:
    """Whether a narrow table has a length that is mostly 8, and then eight bytes in decimal."""
    runs = (columns[place : place + 9] for place in range(1, len(columns) - 8))
    return len(columns) <= 16 and any(
        mostly(length, "8") and all(re.fullmatch(BYTE, cell) for cell in chain(*data))
        for length, *data in runs
    )


def may_hold_frames(source: Source) -> bool:
    """Whether a table has ids that repeat and payloads, whatever it calls them."""
    if not (layout := find_layout(source)) or len(layout.cells) > 40:
        return False
    if "id" in layout.names and {"signal1", "signal1ofid"} & set(map(_key, layout.names)):
        raise DataError(
            f"{source.name} holds signals that were decoded from CAN frames, as in SynCAN and "
            "ROAD's signal files. Roadsentry needs the frames' bytes, so give the raw log. "
            "To learn from its rows as from any table, give --domain flow."
        )
    rows = [_split(line, layout.separator) for line in source.head_lines[layout.title_lines + 1 :]]
    table = Header(layout.separator, 0, [], {}, [], rows)
    columns = [cells for place in range(len(layout.cells)) if (cells := table.cells(place))]
    if "info" in layout.names and any(mostly(c, "can(fd)?") for c in columns):
        raise DataError(
            f"{source.name} is Wireshark's list of CAN packets. Save the capture itself, as "
            "pcap or pcapng, and give that."
        )
    if len(rows) > 20 and _has_counted_bytes(columns):
        return True
    packed = [c for c in columns if mostly(c, r"(0x)?([\da-f]{2}){3,8}") and is_hex(c)]
    spaced = [c for c in columns if mostly(c, _SPACED)]
    single = [c for c in columns if mostly(c, r"(0x)?[\da-f]{1,2}")]
    has_bytes = len(single) >= 8 and any(shows(c, r"0x\w+|\d[a-f]|[a-f]\d") for c in single)
    ids = [c for c in columns if mostly(c, r"(0x)?([\da-f]{3,4}|[01][\da-f]{7})") and is_hex(c)]
    ids = [cells for cells in ids if len(set(cells)) < len(cells)]
    return bool(ids and (spaced or has_bytes or any(c is not ids[0] for c in packed)))
