"""The record of the CAN domain, and the ways to make one: from a table, arrays or messages."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.can.reader.fields import (
    CONTROLLER,
    ERROR_FRAME,
    EVENT,
    LOST_ARBITRATION,
    NO_BUS,
    NO_TIME,
    OVERFLOW,
    OVERFLOWS,
    Spelling,
    from_fields,
    run_unplanned,
)
from roadsentry.domains.can.reader.plain_lines import look_up, scan_block, tail_column
from roadsentry.errors import DataError
from roadsentry.reading.columns import constant, plain_name, translate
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
# A table's row as a line for the scanner, and the lines that it reads just as `from_fields` would.
_LINE = pl.concat_str("id", pl.col("data").fill_null(""), separator=",")
_PLAIN_LINE = r"^(0x)?[[:xdigit:]]+,([[:xdigit:]]{2} ?)*$"
_AS_TEXT = {
    "is_plain": pl.col("line").str.contains(_PLAIN_LINE).all(ignore_nulls=False),
    "text": pl.col("line").str.join("\n").cast(pl.Binary),
}


class Payloads(NamedTuple):
    """A row of bytes for each frame, of any width, and how many of each row are the frame's."""

    rows: np.ndarray
    lengths: np.ndarray


def from_table(table: pl.DataFrame) -> pl.DataFrame:
    """Frames from the columns of `TABLE_COLUMNS`, of which `time` and `bus` may be absent.

    `id` is hex text or a number. `data` is hex text or bytes, or R for a remote frame.
    """
    named = {plain_name(column.name): column for column in table}
    columns = {name: column for name, column in named.items() if name in TABLE_COLUMNS}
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
    frames = _from_plain_fields(fields)
    if frames is None:
        if fields["id"].dtype.is_numeric():
            fields["number"] = fields.pop("id")
        lines = pl.Series(np.arange(1, len(table) + 1))
        frames = from_fields(pl.DataFrame({"line": lines, **fields}), Spelling())
    return needing_times(frames) if "time" in columns and columns["time"].count() else frames


def _from_plain_fields(fields: dict[str, pl.Series]) -> pl.DataFrame | None:
    """The frames by the scanner, which is faster than `from_fields`, if it can read every row."""
    times, ids = fields.get("time"), fields["id"]
    if times is not None and not _are_seconds(times):
        return None
    cells = pl.DataFrame({"id": ids, "data": fields["data"]})
    is_plain, text = run_unplanned(cells.lazy().select(line=_LINE).select(**_AS_TEXT)).row(0)
    if not is_plain:
        return None
    spelling = Spelling(id_base=10, padded=True) if ids.dtype.is_numeric() else Spelling()
    frames = scan_block(Block(1, text), "{id},{data},", spelling, lambda word: None).frames
    if len(frames) != len(cells):
        return None
    if times is not None:
        frames.replace_column(frames.get_column_index("time"), times.alias("time"))
    if "bus" in fields:
        buses = translate(fields["bus"], lambda bus: "" if bus == NO_BUS else bus, pl.Categorical)
        frames.replace_column(frames.get_column_index("bus"), buses.alias("bus"))
    return frames


def _are_seconds(times: pl.Series) -> bool:
    return times.dtype == pl.Float64 and math.isfinite(times.sum())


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
    payloads: Payloads,
) -> pl.DataFrame:
    """Frames without `line`. A bus is a number, or -1."""
    lengths = np.where(remote, 0, payloads.lengths).astype(np.uint8)
    width = min(payloads.rows.shape[1], lengths.max(initial=0))
    is_data = np.arange(width, dtype=np.uint8) < lengths[:, None]
    kept = np.zeros((len(times), 8 if width <= 8 else 64), np.uint8)
    kept[:, :width] = payloads.rows[:, :width] * is_data
    numbers, codes = np.unique(buses, return_inverse=True)
    frames = {
        "problem": look_up([None, ERROR_FRAME], error.astype(np.uint8), pl.String),
        "label": constant(None, pl.String, len(times)),
        "time": times,
        "bus": look_up(["" if bus < 0 else str(bus) for bus in numbers], codes, pl.Categorical),
        "id": ids.astype(np.uint32),
        "extended": extended,
        "remote": remote,
        "length": lengths,
        "data": kept.view(">u8")[:, 0].astype(np.uint64),
        "tail": tail_column(kept[:, 8:], lengths),
    }
    return pl.DataFrame(frames)


def from_messages(messages: Sequence["Message"], first_line: int = 1) -> pl.DataFrame:
    """Frames from python-can's messages, numbered from `first_line`."""
    payloads = [
        b"" if message.is_remote_frame else bytes(message.data[:64]) for message in messages
    ]
    columns = {
        "line": range(first_line, first_line + len(messages)),
        "problem": [_error_of(message) if message.is_error_frame else None for message in messages],
        "label": [None] * len(messages),
        "time": [float(message.timestamp) for message in messages],
        "bus": ["" if message.channel is None else str(message.channel) for message in messages],
        "id": [message.arbitration_id & ID_BITS for message in messages],
        "extended": [bool(message.is_extended_id) for message in messages],
        "remote": [bool(message.is_remote_frame) for message in messages],
        "length": [len(payload) for payload in payloads],
        "data": [int.from_bytes(payload[:8].ljust(8, b"\0")) for payload in payloads],
        "tail": [payload[8:] or None for payload in payloads],
    }
    return pl.DataFrame([pl.Series(name, list(columns[name]), FRAME[name]) for name in FRAME])


def _error_of(message: "Message") -> str:
    if message.arbitration_id & ID_BITS == CONTROLLER and message.data[1:2] in OVERFLOWS:
        return OVERFLOW
    return EVENT if message.arbitration_id & ID_BITS == LOST_ARBITRATION else ERROR_FRAME
