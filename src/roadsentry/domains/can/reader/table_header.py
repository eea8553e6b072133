"""The header of a table of frames: which column holds which field, and how its data is written."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile, zip_longest

from roadsentry.domains.can.reader.text_logs import is_title
from roadsentry.reading.columns import bare_name, find_column
from roadsentry.reading.delimited import SEPARATORS, split_line
from roadsentry.reading.sources import Source
from roadsentry.reading.times import TIME_WORDS, UNIT_WORDS

# Patterns for names without case or punctuation. Of several for one field, the first is read.
CAN_ID = "(can|arbitration|arb)id(hex|dec)?"
NAMES = {
    "time": (
        f"{TIME_WORDS}({'|'.join(UNIT_WORDS.values())})?",
        "millis|micros|datetime|ms|us|seconds",
    ),
    "id": (CAN_ID, "(frame|msg|message)?id(hex|dec)?", "identifier|addr"),
    "length": ("(data|message)len(gth)?", "len|length", "dlc"),
    "data": ("(payload|data)hex", "data(field|bytes)?", "payload|message"),
    "bus": ("bus", "buschannel|channel|ch|chn", "interface|iface|network"),
    "extended": ("extended|isextended(id)?|ide|xtd",),
    "remote": ("remote|isremote(frame)?|rtr",),
    "error": ("error|iserror(frame)?|er",),
    "label": (
        "specificclass",
        "subclass",
        "label",
        "class",
        "flag",
        "anomaly",
        "attack",
        "is(attack|anomaly|malicious|injected)|injected",
        "attack(type|class|name|label)",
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
# Beside a single sign, a separator may be any run of blanks, or any of the usual separators.
BLANKS, ANY = " ", ""


@dataclass(frozen=True)
class Header:
    separator: str
    lines: int  # down to the header's own
    names: list[str]
    places: dict[str, int]  # each field's column, from 0
    byte_places: list[int]  # where each byte has a column
    columns: list[list[str]]  # the filled cells of the first rows, where those have a say
    is_data_chosen: bool  # whether the user chose the column of data

    def name(self, field: str) -> str:
        place = self.places.get(field, len(self.names))
        return self.names[place] if place < len(self.names) else ""

    def cells(self, *places: int) -> list[str]:
        return [cell for at in places if at < len(self.columns) for cell in self.columns[at]]

    def cells_of(self, field: str) -> list[str]:
        return self.cells(self.places[field]) if field in self.places else []

    @cached_property
    def data_spills(self) -> bool:
        """Whether the data goes on into further columns, for as many bytes as a frame has."""
        if self.byte_places:
            return False
        if not self.columns:
            return self.separator in (BLANKS, ANY)
        first = self.places["data"]
        has_unnamed_cells = any(self.columns[sum(map(bool, self.names)) :])
        is_next_free = self.is_data_chosen and first + 1 not in self.places.values()
        following = self.cells(first + 1) if has_unnamed_cells or is_next_free else []
        return bool(following) and mostly(self.cells(first), BYTE) and mostly(following, BYTE)

    @property
    def ids_number_rows(self) -> bool:
        """Whether the ids are no more than the rows' numbers."""
        ids = self.cells_of("id")
        return len(ids) > 20 and len(set(ids)) == len(ids) and all(map(str.isdigit, ids))

    def coding(self, byte_base: int = 16) -> str | None:
        """How the data is written, by its name in `fields`, or None if it is not bytes.

        `byte_base` is for a column of each byte whose digits do not tell.
        """
        if self.byte_places or self.data_spills:
            return self._byte_coding(byte_base)
        return self._cell_coding

    def _byte_coding(self, base: int) -> str | None:
        first = self.places["data"]
        cells = self.cells(*(self.byte_places or range(first, first + 8)))
        if not mostly(cells, rf"{BYTE}|--?|-1(\.0)?|nan"):
            return None
        is_decimal = shows(cells, r"[12]\d\d(\.0)?") or (base == 10 and not is_hex(cells))
        return "decimal" if is_decimal else "bytes"

    @cached_property
    def _cell_coding(self) -> str | None:
        if not (cells := self.cells_of("data")):
            return "data"
        if shows(cells, r"(\d{1,3} )*[12]\d\d( \d{1,3})+"):
            return "decimal"
        if shows(cells, r"([\da-f]{1,2} )*[\da-f]( [\da-f]{1,2})+"):  # without leading zeros
            return "bytes"
        if not is_hex(cells) and mostly(cells, r"\d+") and shows(cells, r"\d(\d\d){2,}"):
            return None  # one number, whose bytes may be in either order
        coding = next((name for name, pattern in _CODINGS.items() if mostly(cells, pattern)), None)
        # Only its padding tells base 64 from words.
        return None if coding == "base64" and not shows(cells, ".*=") else coding


def mostly(cells: list[str], pattern: str) -> bool:
    return 2 * _count(cells, pattern) >= len(cells)


def shows(cells: list[str], pattern: str) -> bool:
    """Whether more than a stray cell fits."""
    return 50 * _count(cells, pattern) > len(cells)


def is_hex(cells: list[str]) -> bool:
    return shows(cells, r"0\w+|\d*[a-f][\da-f]*|[\da-f]+[hx]")


def _count(cells: list[str], pattern: str) -> int:
    return sum(map(bool, map(re.compile(pattern, re.IGNORECASE).fullmatch, cells)))


def name_key(name: str) -> str:
    """asammdf puts the name of the channel's group before each column's."""
    return bare_name(name).replace("candataframe", "")


def _split(line: str, separator: str) -> list[str]:
    line = line[:4000].replace("\r", "").replace("\0", "")
    return line.split() if separator == BLANKS else split_line(line, separator)


def filled_columns(lines: list[str], separator: str) -> list[list[str]]:
    """The cells of each column that are not empty."""
    rows = filter(any, (_split(line, separator) for line in lines))
    return [list(filter(None, cells)) for cells in zip_longest(*rows)]


def _separator(line: str) -> str:
    separator = max(SEPARATORS, key=line.count)
    return separator if separator in line else BLANKS


def _chosen_places(names: list[str], chosen: Mapping[str, str]) -> tuple[dict[str, int], list[int]]:
    """The places of the fields and of the bytes that the user gave, by number or by name."""
    places = {}
    byte_places = []
    for field, column in chosen.items():
        if field == "data" and (span := re.fullmatch(r"([1-9]\d?)-([1-9]\d?)", column)):
            byte_places = list(range(int(span[1]) - 1, int(span[2])))[:64]
            if byte_places:
                places[field] = byte_places[0]
        elif re.fullmatch(r"[1-9]\d{0,2}", column):
            places[field] = int(column) - 1
        elif name_key(column) in names:
            places[field] = names.index(name_key(column))
    return places, byte_places


def _locate(names: list[str], chosen: Mapping[str, str]) -> tuple[dict[str, int], list[int]]:
    """The places of the fields and of the bytes, with the user's before those found by name."""
    places, byte_places = _chosen_places(names, chosen)
    matches = enumerate(map(_BYTE_NAME.fullmatch, names))
    named_bytes = [at for _, at in sorted((int(match[1]), at) for at, match in matches if match)]
    is_first_chosen = not byte_places and [places.get("data")] == named_bytes[:1]
    if 8 <= len(named_bytes) <= 64 and ("data" not in chosen or is_first_chosen):
        byte_places = named_bytes
        places["data"] = byte_places[0]
    for field, patterns in NAMES.items():
        if field not in chosen and field not in places:
            place = find_column(names, patterns, taken={*places.values(), *byte_places})
            if place is not None:
                places[field] = place
    return places, byte_places


def find_header(source: Source, chosen: Mapping[str, str], *, fixed: bool) -> Header | None:
    """The first line that names the id and the data, unless the user has numbered both.

    With `fixed`, no row has a say.
    """
    return _find_header(source, tuple(chosen.items()), fixed)


@lru_cache(maxsize=1)  # reading a table follows recognising it
def _find_header(
    source: Source, choices: tuple[tuple[str, str], ...], fixed: bool
) -> Header | None:
    chosen, lines = dict(choices), source.head_lines
    for number, line, separator in _candidates(lines, chosen, fixed=fixed):
        names = [name_key(cell) for cell in _split(line, separator or _separator(line))]
        if "id" not in chosen and find_column(names, NAMES["id"]) is None:
            continue
        places, byte_places = _locate(names, chosen)
        if {"id", "data"} <= places.keys():
            columns = [] if fixed else filled_columns(lines[number:], separator)
            header = Header(
                separator, number, names, places, byte_places, columns, "data" in chosen
            )
            return header if "id" in chosen else _with_real_ids(header, chosen)
    return None


def _candidates(
    lines: list[str], chosen: Mapping[str, str], *, fixed: bool
) -> list[tuple[int, str, str]]:
    """The number, the text and the separator of each line that may be the header."""
    numbered = _chosen_places([], chosen)[0]
    if not {"id", "data"} <= numbered.keys():
        return [
            (number, line, _separator(line))
            for number, line in enumerate(lines, 1)
            if chosen or "id" in line.lower() or "addr" in line.lower()
        ][:100]
    above = takewhile(lambda line: is_title(line) or not re.search(r"\w", line), lines)
    titles = [line if is_title(line) else "" for line in above][: 1 if fixed else None]
    last_title = next(filter(None, reversed(titles)), "")
    last_place = max(numbered["id"], numbered["data"])
    return [(len(titles), last_title, ANY if fixed else _separator_of_rows(lines, last_place))]


def _separator_of_rows(lines: list[str], last_place: int) -> str:
    """The first that gives most lines a cell at `last_place`."""
    for separator in "\t;|,#":
        if 2 * sum(line.count(separator) >= last_place for line in lines) > len(lines):
            return separator
    return BLANKS


def _with_real_ids(header: Header, chosen: Mapping[str, str]) -> Header:
    """Where the column taken for the ids only numbers the rows, another may have them."""
    if not header.ids_number_rows:
        return header
    numbers = header.places["id"]
    others = ["" if place == numbers else name for place, name in enumerate(header.names)]
    ids = _locate(others, chosen)[0].get("id", numbers)
    return replace(header, places=header.places | {"id": ids})
