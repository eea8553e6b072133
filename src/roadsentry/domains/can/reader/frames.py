"""The record of the CAN domain, and the ways to make one: from text, a table, arrays, messages."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from roadsentry.domains.can.reader import scanner
from roadsentry.domains.can.reader.fields import (
    CONTROLLER,
    ERROR_FRAME,
    EVENT,
    LOST_ARBITRATION,
    NO_BUS,
    NO_TIME,
    OVERFLOW,
    OVERFLOWS,
    POWERS,
    Spelling,
    from_fields,
)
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
ID_BITS = 0x1FFFFFFF
_LACKS_TIME = pl.col("time").is_null() & pl.col("problem").is_null()

# Turns the text of a label field into a label, or raises ValueError with the problem.
Labeller = Callable[[str], str | None]


def from_text(
    block: Block, steps: str, spelling: Spelling, labeller: Labeller
) -> tuple[pl.DataFrame, list[int], list[bytes]]:
    """The frames that the scanner reads, and the numbers and texts of the other filled lines.

    `steps` has each kind of field in braces, and then the character that ends it.
    """
    text = block.text if block.text.endswith(b"\n") else block.text + b"\n"
    characters = np.frombuffer(text, np.uint8)
    most = np.count_nonzero(characters == ord("\n"))
    types = (np.int64, np.float64, np.uint32, np.uint8, np.uint8, np.uint64)
    columns: list[np.ndarray] = [np.empty(most, dtype) for dtype in types]
    tails, codes = np.empty((most, 56), np.uint8), np.empty((2, most), np.uint32)
    others, words = np.empty((most, 3), np.int64), np.zeros((2, scanner.MAX_WORDS, 2), np.int64)
    how = (POWERS[spelling.unit], spelling.id_base, 8 * (not spelling.padded), spelling.length_unit)
    outputs, payload = (*columns, tails, codes, others), np.zeros(64, np.uint8)
    rows, rest = scanner.scan(characters, _program(steps), how, outputs, words, payload)
    lines, times, ids, flags, lengths, data = (column[:rows] for column in columns)
    bus_codes, label_codes = codes[:, :rows]
    buses = ["" if word == NO_BUS else word for word in _words(text, words[0], bus_codes)]
    labels = (label_of(word, labeller) for word in _words(text, words[1], label_codes))
    classes, objections = zip(*labels, strict=True)
    if not any(objections[label_codes.min() :] if rows else ()):
        problems = _repeat(None, pl.String, rows)
    else:
        problems = _look_up(objections, label_codes, pl.String)
    frames = {
        "line": lines + block.first_line,
        "problem": problems,
        "label": _look_up(classes, label_codes, pl.String),
        "time": pl.Series(times, nan_to_null=bool(np.isnan(times).any())),
        "bus": _look_up(buses, bus_codes, pl.Categorical),
        "id": ids,
        "extended": flags & scanner.EXTENDED > 0,
        "remote": flags & scanner.REMOTE > 0,
        "length": lengths,
        "data": data,
        "tail": _tails(tails[:rows], lengths),
    }
    texts = [text[start:end] for start, end in others[:rest, 1:].tolist()]
    return pl.DataFrame(frames), (others[:rest, 0] + block.first_line).tolist(), texts


@lru_cache(maxsize=64)
def _program(steps: str) -> np.ndarray:
    found = re.findall(r"(?s)\{(\w+)\}(.)", steps)
    return np.array([(scanner.KINDS.index(kind), ord(end)) for kind, end in found])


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
    return [unquoted(text[at : at + size].decode(errors="replace")) for at, size in spans]


def unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == '"' else cell


def label_of(word: str, labeller: Labeller) -> tuple[str | None, str | None]:
    """The label, and the problem."""
    try:
        return labeller(word), None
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
    columns = {name: c for c in table if (name := plain_name(c.name)) in TABLE_COLUMNS}
    if missing := [name for name in ("id", "data") if name not in columns]:
        raise DataError(
            f"The table of frames lacks {' and '.join(missing)}. Give the columns "
            "time (seconds), id and data (hex text), and bus if there are several."
        )
    if nested := [name for name, column in columns.items() if column.dtype.is_nested()]:
        raise DataError(f"The column {nested[0]} holds lists. Give one value in each row.")
    if columns["data"].dtype.is_numeric() and columns["data"].count():
        raise DataError("The column data holds numbers. Give it as hex text, such as '05 21 68'.")
    fields = {name: _field(name, column) for name, column in columns.items()}
    if fields["id"].dtype.is_numeric():
        fields["number"] = fields.pop("id")
    lines = pl.Series(np.arange(1, len(table) + 1))
    frames = from_fields(pl.DataFrame({"line": lines, **fields}), Spelling())
    return needing_times(frames) if "time" in columns and columns["time"].count() else frames


def _field(name: str, column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if name == "time" and dtype == pl.Datetime:
        return column.dt.epoch("us") / 1e6
    if name == "time" and dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if name == "time" and dtype.is_numeric():
        return column.cast(pl.Float64)
    if name == "id" and dtype.is_numeric():
        return column if dtype.is_integer() else column.set(column % 1 != 0, None)
    return column.bin.encode("hex") if dtype == pl.Binary else column.cast(pl.String)


def needing_times(frames: pl.DataFrame) -> pl.DataFrame:
    """Among frames with times, one that has none is unreadable."""
    if not frames["time"].has_nulls() or not frames.select(_LACKS_TIME.any()).item():
        return frames
    timeless = pl.when(_LACKS_TIME).then(pl.lit(NO_TIME))
    return frames.with_columns(pl.col("problem").fill_null(timeless))


def from_arrays(
    *,
    times: np.ndarray,
    buses: np.ndarray,
    ids: np.ndarray,
    extended: np.ndarray,
    remote: np.ndarray,
    error: np.ndarray,
    lengths: np.ndarray,
    payloads: np.ndarray,
) -> pl.DataFrame:
    """Frames without `line`. A bus is a number, or -1. A payload is a row of bytes of any width."""
    lengths = np.where(remote, 0, lengths).astype(np.uint8)
    width = min(payloads.shape[1], lengths.max(initial=0))
    kept = np.zeros((len(times), 8 if width <= 8 else 64), np.uint8)
    kept[:, :width] = payloads[:, :width] * (np.arange(width, dtype=np.uint8) < lengths[:, None])
    numbers, codes = np.unique(buses, return_inverse=True)
    frames = {
        "problem": _look_up([None, ERROR_FRAME], error.astype(np.uint8), pl.String),
        "label": _repeat(None, pl.String, len(times)),
        "time": times,
        "bus": _look_up(["" if n < 0 else str(n) for n in numbers], codes, pl.Categorical),
        "id": ids.astype(np.uint32),
        "extended": extended,
        "remote": remote,
        "length": lengths,
        "data": kept.view(">u8")[:, 0].astype(np.uint64),
        "tail": _tails(kept[:, 8:], lengths),
    }
    return pl.DataFrame(frames)


def from_messages(messages: Sequence["Message"], first_line: int = 1) -> pl.DataFrame:
    """Frames from python-can's messages, numbered from `first_line`."""
    payloads = [b"" if m.is_remote_frame else bytes(m.data[:64]) for m in messages]
    columns = {
        "line": range(first_line, first_line + len(messages)),
        "problem": [_error_of(m) if m.is_error_frame else None for m in messages],
        "label": [None] * len(messages),
        "time": [float(m.timestamp) for m in messages],
        "bus": ["" if m.channel is None else str(m.channel) for m in messages],
        "id": [m.arbitration_id & ID_BITS for m in messages],
        "extended": [bool(m.is_extended_id) for m in messages],
        "remote": [bool(m.is_remote_frame) for m in messages],
        "length": [len(payload) for payload in payloads],
        "data": [int.from_bytes(payload[:8].ljust(8, b"\0")) for payload in payloads],
        "tail": [payload[8:] or None for payload in payloads],
    }
    return pl.DataFrame([pl.Series(name, list(columns[name]), FRAME[name]) for name in FRAME])


def _error_of(message: "Message") -> str:
    if message.arbitration_id & ID_BITS == CONTROLLER and message.data[1:2] in OVERFLOWS:
        return OVERFLOW
    return EVENT if message.arbitration_id & ID_BITS == LOST_ARBITRATION else ERROR_FRAME
