"""The record of the CAN domain, and the ways to make one: from text, a table or messages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.can import scanner
from roadsentry.errors import DataError
from roadsentry.reading.delimited import plain_name
from roadsentry.reading.recordings import COMMON
from roadsentry.reading.sources import Block

if TYPE_CHECKING:
    from can import Message

FRAME = pl.Schema(
    {
        **COMMON,
        "bus": pl.Categorical(),  # as the file names it; "" where it names none
        "id": pl.UInt32(),
        "extended": pl.Boolean(),
        "remote": pl.Boolean(),
        "length": pl.UInt8(),  # bytes of data, 0 to 64
        "data": pl.UInt64(),  # the first eight bytes, the first one highest, padded with zeros
        "tail": pl.Binary(),  # a CAN FD frame's bytes past the eighth; otherwise null
    }
)

TABLE_COLUMNS: dict[str, Literal["number", "text"]] = {
    "time": "number",
    "id": "text",
    "data": "text",
    "bus": "text",
}

NO_BUS = "-"  # for text that cannot leave the bus out


class Step(NamedTuple):
    """One field of a line: a kind from `scanner`, and the character that ends it."""

    kind: int
    end: str
    argument: int = 0


@dataclass(frozen=True)
class Line:
    """How a format lays out a frame.

    `label` turns the text of a label field into a label, or raises ValueError with the problem.
    """

    steps: Sequence[Step]
    label: Callable[[str], str | None] = lambda text: text or None

    @cached_property
    def program(self) -> np.ndarray:
        return np.array([(kind, ord(end), argument) for kind, end, argument in self.steps])

    def has(self, *kinds: int) -> bool:
        return any(step.kind in kinds for step in self.steps)


def from_text(block: Block, line: Line) -> pl.DataFrame:
    """A frame for each line of `block` that is not empty."""
    text = block.text if block.text.endswith(b"\n") else block.text + b"\n"
    characters = np.frombuffer(text, np.uint8)
    most = np.count_nonzero(characters == ord("\n"))
    types = (np.int64, np.uint8, np.float64, np.uint32, np.uint8, np.uint8, np.uint64)
    columns: list[np.ndarray] = [np.empty(most, dtype) for dtype in types]
    tails, codes = np.empty((most, 56), np.uint8), np.empty((2, most), np.uint32)
    words, payload = np.zeros((2, scanner.MAX_WORDS, 2), np.int64), np.zeros(64, np.uint8)
    rows = scanner.scan(characters, line.program, *columns, tails, codes, words, payload)
    lines, faults, times, ids, flags, lengths, data = (column[:rows] for column in columns)
    bus_codes, label_codes = codes[:, :rows]

    buses = ["" if word == NO_BUS else word for word in _words(text, words[0], bus_codes)]
    labels, objections = zip(
        *(_label(word, line) for word in _words(text, words[1], label_codes)), strict=True
    )
    problems = _look_up(scanner.PROBLEMS, faults, pl.String)
    if any(objections[label_codes.min() :] if rows else ()):
        problems = problems.fill_null(_look_up(objections, label_codes, pl.String))
    return pl.DataFrame(
        {
            "line": lines + (block.first_line - 1),
            "problem": problems,
            "label": _look_up(labels, label_codes, pl.String),
            "time": pl.Series(times, nan_to_null=bool(np.isnan(times).any())),
            "bus": _look_up(buses, bus_codes, pl.Categorical),
            "id": ids,
            "extended": flags & scanner.EXTENDED > 0,
            "remote": flags & scanner.REMOTE > 0,
            "length": lengths,
            "data": data,
            "tail": _tails(tails[:rows], lengths),
        }
    )


def _look_up(
    values: Sequence[str | None], codes: np.ndarray, dtype: type[pl.DataType]
) -> pl.Series:
    if len(codes) and codes.min() == codes.max():
        return _repeat(values[codes[0]], dtype, len(codes))
    return pl.Series(values, dtype=dtype)[codes]


def _repeat(value: str | None, dtype: type[pl.DataType], rows: int) -> pl.Series:
    """Most columns hold one value throughout a block, and a slice of a kept one costs nothing."""
    return _constant(value, dtype, 1 << rows.bit_length()).slice(0, rows)


@lru_cache(maxsize=32)
def _constant(value: str | None, dtype: type[pl.DataType], rows: int) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, rows)


def _words(text: bytes, places: np.ndarray, codes: np.ndarray) -> list[str]:
    spans = places[: codes.max(initial=0) + 1].tolist()
    words = (text[at : at + size].decode(errors="replace").strip() for at, size in spans)
    return [word[1:-1].replace('""', '"').strip() if word[:1] == '"' else word for word in words]


def _label(word: str, line: Line) -> tuple[str | None, str | None]:
    try:
        return line.label(word), None
    except ValueError as error:
        return None, str(error)


def _tails(tails: np.ndarray, lengths: np.ndarray) -> pl.Series:
    if lengths.max(initial=0) <= 8:
        return _repeat(None, pl.Binary, len(lengths))
    length = pl.lit(pl.Series(lengths)).cast(pl.Int64)
    tail = pl.lit(pl.Series(tails)).arr.to_list().list.head(length - 8).cast(pl.Binary)
    return pl.select(pl.when(length > 8).then(tail)).to_series()


def from_table(table: pl.DataFrame) -> pl.DataFrame:
    """Frames from the columns of `TABLE_COLUMNS`, of which `time` and `bus` may be absent.

    `id` is hex text or a number. `data` is hex text or bytes, or R for a remote frame.
    """
    columns = {plain_name(column.name): column for column in table}
    if missing := [name for name in ("id", "data") if name not in columns]:
        raise DataError(
            f"The table of frames lacks {' and '.join(missing)}. Give the columns "
            "time (seconds), id and data (hex text), and bus if there are several."
        )
    if columns["data"].dtype.is_numeric() and columns["data"].count():
        raise DataError("The column data holds numbers. Give it as hex text, such as '05 21 68'.")
    if columns["data"].dtype == pl.Binary:
        columns["data"] = columns["data"].bin.encode("hex")
    if "time" in columns and not columns["time"].count():
        del columns["time"]
    elif "time" in columns and columns["time"].dtype == pl.Datetime:
        columns["time"] = columns["time"].dt.epoch("us") / 1e6
    steps = {
        "time": Step(scanner.TIME, ","),
        "id": Step(scanner.ID, ",", 10 if columns["id"].dtype.is_numeric() else 16),
        "data": Step(scanner.DATA, ","),
        "bus": Step(scanner.BUS, ","),
    }
    steps = {name: step for name, step in steps.items() if name in columns}
    if nested := [name for name in steps if columns[name].dtype.is_nested()]:
        raise DataError(f"The column {nested[0]} holds lists. Give one value in each row.")
    # The row's number keeps an empty row from being passed over, and NUL ends it for now, so that
    # a newline within a cell cannot.
    cells = pl.DataFrame({name: columns[name] for name in steps}).with_row_index()
    text = cells.write_csv(include_header=False, line_terminator="\0\n").encode()
    text = text.replace(b"\n", b" ").replace(b"\0 ", b"\n")
    return from_text(Block(1, text), Line([Step(scanner.SKIP, ","), *steps.values()]))


def from_messages(messages: Sequence["Message"], first_line: int = 1) -> pl.DataFrame:
    """Frames from python-can's messages, numbered from `first_line`."""
    payloads = [b"" if m.is_remote_frame else bytes(m.data[:64]) for m in messages]
    error_frame = scanner.PROBLEMS[scanner.ERROR_FRAME]
    columns = {
        "line": range(first_line, first_line + len(messages)),
        "problem": [error_frame if m.is_error_frame else None for m in messages],
        "label": [None] * len(messages),
        "time": [float(m.timestamp) for m in messages],
        "bus": ["" if m.channel is None else str(m.channel) for m in messages],
        "id": [m.arbitration_id & 0x1FFFFFFF for m in messages],
        "extended": [bool(m.is_extended_id) for m in messages],
        "remote": [bool(m.is_remote_frame) for m in messages],
        "length": [len(payload) for payload in payloads],
        "data": [int.from_bytes(payload[:8].ljust(8, b"\0")) for payload in payloads],
        "tail": [payload[8:] or None for payload in payloads],
    }
    return pl.DataFrame([pl.Series(name, list(columns[name]), FRAME[name]) for name in FRAME])
