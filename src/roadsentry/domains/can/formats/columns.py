"""Tables of frames with a header. Columns are found by name, in any order and spelling."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from roadsentry.domains.can import scanner
from roadsentry.domains.can.formats.labels import labeller
from roadsentry.domains.can.formats.lines import read_lines
from roadsentry.domains.can.frames import Line, Step
from roadsentry.errors import DataError
from roadsentry.reading.delimited import Layout, find_layout, plain_name
from roadsentry.reading.recordings import Format, Recording
from roadsentry.reading.sources import Source

# Names without case or punctuation. Where a table has several for one field, the first is read.
NAMES = {
    "time": ("time", "timestamp", "timestampepoch", "times", "timems", "timeus"),
    "id": ("canid", "arbitrationid", "id", "identifier"),
    "length": ("datalength", "len", "length", "dlc"),
    "data": ("payloadhex", "data", "datafield", "databytes", "payload"),
    "bus": ("bus", "buschannel", "channel", "interface"),
    "extended": ("extended", "isextendedid", "ide"),
    "remote": ("remote", "isremoteframe", "rtr"),
    "error": ("error", "iserrorframe"),
    "label": ("specificclass", "subclass", "label", "class", "flag", "anomaly", "attack"),
}
_BYTE = re.compile(r"(?:data|byte|d|b)(\d\d?)")
_POWERS = {"timems": -3, "timeus": -6}


@dataclass(frozen=True)
class Header:
    layout: Layout
    names: list[str]
    rows: list[list[str]]  # the first few

    def place(self, field: str) -> int | None:
        return next((self.names.index(n) for n in NAMES[field] if n in self.names), None)

    @property
    def byte_places(self) -> list[int]:
        found = [(int(m[1]), i) for i, n in enumerate(self.names) if (m := _BYTE.fullmatch(n))]
        return [place for _, place in sorted(found)] if 8 <= len(found) <= 64 else []

    @property
    def has_base64(self) -> bool:
        """Only its padding tells base 64 from words."""
        cells = self.cells(self.place("data"))
        return any(cell.endswith("=") for cell in cells) and _mostly(cells, r"[\w+/]+={0,2}")

    def cells(self, *places: int | None) -> list[str]:
        """The filled cells of some columns, in the first rows."""
        cells = (row[p] for row in self.rows for p in places if p is not None and p < len(row))
        return [cell.strip() for cell in cells if cell.strip()]


def _key(name: str) -> str:
    return plain_name(name).replace("_", "")


@lru_cache(maxsize=1)  # each kind of table asks in turn
def find_header(source: Source) -> Header | None:
    """The header of a table whose names and cells are those of CAN frames."""
    layout = find_layout(source)
    names = [_key(cell) for cell in layout.cells] if layout else []
    if not layout or set(names).isdisjoint(NAMES["id"]):
        return None
    lines = (line[:2000].replace("\r", "") for line in source.head_lines[layout.title_lines + 1 :])
    header = Header(layout, names, [*csv.reader(lines, delimiter=layout.separator)])
    return header if _holds_frames(header) else None


def _holds_frames(header: Header) -> bool:
    """Other tables have an id too, but it numbers their rows, or they have many more columns."""
    ids = header.cells(header.place("id"))
    numbers_rows = len(ids) > 20 and len(set(ids)) == len(ids) and all(map(str.isdigit, ids))
    known = len(header.byte_places) + sum(header.place(field) is not None for field in NAMES)
    if numbers_rows or len(list(filter(None, header.names))) > 2 * known + 2:
        return False
    if not _mostly(ids, r"(0x)?[\da-f]{1,9}(\.0)?"):
        return False
    if header.byte_places:
        return _mostly(header.cells(*header.byte_places), r"(0x)?[\da-f]{1,2}|[12]?\d?\d(\.0)?")
    place = header.place("data")
    is_hex = place is not None and _mostly(header.cells(place), r"(0x)?([\da-f]{2} ?){1,64}|r")
    return is_hex or header.has_base64


def _mostly(cells: list[str], pattern: str) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, cell, re.I)) for cell in cells) >= len(cells)


def _base(cells: list[str], otherwise: int) -> int:
    """Hex where numbers show letters or leading zeros."""
    hexadecimal = sum(bool(re.fullmatch(r"0\w+|\d*[a-f][\da-f]*", c, re.I)) for c in cells)
    return 16 if 50 * hexadecimal > len(cells) else otherwise


@dataclass(frozen=True)
class Table:
    """A kind of table, known by the `columns` that it must have."""

    columns: Collection[str] = ()
    length_unit: int = 1  # 8 where the length is in bits
    whole_time_power: int = 0  # -6 where times without a fraction are microseconds
    base: int = 16  # of ids and bytes whose digits do not tell
    base64: bool = False  # whether it must have its data in base 64

    def format(self, name: str) -> Format:
        return Format(name, self.recognises, self.read)

    def recognises(self, source: Source) -> bool:
        header = find_header(source)
        if header is None or (self.base64 and not header.has_base64):
            return False
        return all(name in header.names for name in self.columns)

    def read(self, recording: Recording) -> Iterator[pl.DataFrame]:
        header = find_header(recording.source)
        assert header
        fields = self._fields(header, recording)
        end = header.layout.separator
        kinds = (fields.get(place, (scanner.SKIP, 0)) for place in range(len(header.names)))
        steps = [Step(kind, end, argument) for kind, argument in kinds]
        line = Line(steps, labeller(recording.source))
        return read_lines(recording, line, header.layout.title_lines + 1)

    def _fields(self, header: Header, recording: Recording) -> dict[int | None, tuple[int, int]]:
        """The kind and argument of each column that is read, by its place."""
        places = header.byte_places
        cells = header.cells(*places)
        decimal = 50 * sum(bool(re.fullmatch(r"[12]\d\d(\.0)?", c)) for c in cells) > len(cells)
        base = 10 if decimal else _base(cells, self.base)
        byte = scanner.HEX_BYTE if base == 16 else scanner.DECIMAL_BYTE
        ids = header.cells(header.place("id"))
        # In hex these would be too high for 11 bits, and too short for 29.
        telling = any(re.fullmatch(r"([89]|1\d|20)\d\d(\.0)?", cell) for cell in ids)
        id_base = _base(ids, 10 if telling else base)
        return {
            header.place("time"): self._time(header),
            header.place("id"): (scanner.ID, id_base),
            header.place("length"): (scanner.LENGTH, self.length_unit),
            None if places else header.place("data"): (scanner.DATA, header.has_base64),
            **{place: (byte, index) for index, place in enumerate(places)},
            header.place("bus"): (scanner.BUS, 0),
            header.place("extended"): (scanner.FLAG, scanner.EXTENDED),
            header.place("remote"): (scanner.FLAG, scanner.REMOTE),
            header.place("error"): (scanner.FLAG, scanner.ERROR),
            _label_place(header, recording): (scanner.LABEL, 0),
        }

    def _time(self, header: Header) -> tuple[int, int]:
        place = header.place("time")
        times = header.cells(place)
        if place is None or (header.rows and not times):
            return scanner.SKIP, 0
        if times and _mostly(times, r"\d{4}-\d\d-\d\d.*"):
            return scanner.DATE, 0
        power = self.whole_time_power if _mostly(times, r"-?\d+([.,]0|[.,]\d+e\+?\d+)?") else 0
        return scanner.TIME, _POWERS.get(header.names[place], power)


def _label_place(header: Header, recording: Recording) -> int | None:
    if recording.options.label is None:
        return header.place("label")
    if _key(recording.options.label) not in header.names:
        raise DataError(
            f"{recording.name} has no column {recording.options.label!r}. "
            f"Choose the label from: {', '.join(header.layout.cells)}."
        )
    return header.names.index(_key(recording.options.label))
