"""Frames as NumPy arrays, for the code that walks or edits them."""

from collections.abc import Iterator, Set
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from roadsentry.errors import SettingsError

# A key is an id with these two flags: frames that differ in either are different messages.
EXTENDED = 1 << 29
REMOTE = 1 << 30
ID_MASK = EXTENDED - 1

# Without times, frames are taken to come this far apart: a half-loaded bus of 500 kbit/s.
NOMINAL_SPACING = 0.0005
# Lines between two frames that mean a missing stretch, and not a few blank or torn lines.
HOLE_LINES = 32

# `row` is the record that a frame came from, and -1 for one that was made up.
TRAFFIC = np.dtype(
    [("time", "f8"), ("data", "u8"), ("row", "i8"), ("key", "u4"), ("length", "u1")], align=True
)


class Frames(NamedTuple):
    """Columns for the compiled passes. `tails` has bytes 8 to 63, or no rows without CAN FD."""

    times: np.ndarray
    keys: np.ndarray
    lengths: np.ndarray
    data: np.ndarray
    tails: np.ndarray

    @classmethod
    def of(cls, records: pl.DataFrame, times: np.ndarray) -> Self:
        return cls(
            times=_frozen(times),
            keys=_frozen(keys_of(records)),
            lengths=_frozen(records["length"].to_numpy()),
            data=_frozen(records["data"].to_numpy().view(np.int64)),
            tails=_frozen(tails_of(records)),
        )

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(_frozen(column[rows] if len(column) else column) for column in self))

    def payload(self, row: int) -> bytes:
        return self.payloads(np.array([row]))[0]

    def payloads(self, rows: np.ndarray) -> list[bytes]:
        words = np.c_[self.data[rows], self.tails[rows]] if len(self.tails) else self.data[rows]
        content = words.astype(">i8").tobytes()
        size = 64 if len(self.tails) else 8
        lengths = np.minimum(self.lengths[rows], size).tolist()
        return [content[size * i : size * i + length] for i, length in enumerate(lengths)]


def tails_of(records: pl.DataFrame) -> np.ndarray:
    tails = records["tail"]
    if tails.null_count() == len(tails):
        return np.zeros((0, 7), np.int64)
    padded = pl.select(pl.lit(tails).fill_null(b"") + pl.lit(bytes(56))).to_series().bin.head(56)
    return padded.bin.reinterpret(dtype=pl.Array(pl.Int64, 7), endianness="big").to_numpy()


def _frozen(column: np.ndarray) -> np.ndarray:
    """Polars lends some arrays read-only, and Numba would compile once for each mixture."""
    view = np.ascontiguousarray(column).view()
    view.flags.writeable = False
    return view


def keys_of(records: pl.DataFrame) -> np.ndarray:
    keys = records["id"].to_numpy()
    for column, flag in ("extended", EXTENDED), ("remote", REMOTE):
        if records[column].any():
            keys = keys | records[column].to_numpy() * np.uint32(flag)
    return keys


@lru_cache(maxsize=4096)
def name_of(key: int) -> str:
    return f"0x{key & ID_MASK:0{8 if key & EXTENDED else 3}X}"


def key_of(text: str) -> int:
    """From hexadecimal, as `name_of` writes it: eight digits mean an id of 29 bits."""
    number = int(text, 16)
    digits = len(text.lower().removeprefix("0x"))
    if not 0 <= number <= ID_MASK:
        raise ValueError("an id has at most 29 bits")
    return number | EXTENDED if number > 0x7FF or digits == 8 else number


def spell_id(text: str | int, known: Set[int]) -> str:
    """Logs write ids in hexadecimal without 0x, so bare digits may be that or decimal."""
    word = str(text).strip()
    spellings = [word] if isinstance(text, str) else []
    if word.isdecimal():
        spellings.append(hex(int(word)))
    readings = set()
    for spelling in spellings:
        with suppress(ValueError):
            readings.add(key_of(spelling))
    fitting = readings & known or readings
    if len(fitting) != 1:
        meanings = f"may mean {' or '.join(map(name_of, sorted(fitting)))}"
        raise SettingsError(f"{word!r} {meanings if fitting else 'is no id'}. Write it with 0x.")
    return name_of(fitting.pop())


def has_times(records: pl.DataFrame) -> bool:
    return records["time"][0] is not None


def counted_clock(lines: np.ndarray, previous_line: int) -> np.ndarray:
    """Ticks since the previous line: one for a frame, and all the lines of a hole."""
    steps = np.abs(np.diff(lines, prepend=previous_line))
    return np.cumsum(np.where(steps > HOLE_LINES, steps, 1))


def traffic_of(recording: pl.DataFrame, *, timed: bool = True) -> np.ndarray:
    """One recording's frames, on a clock that starts at zero and never runs backwards."""
    traffic = np.zeros(len(recording), TRAFFIC)
    if timed and has_times(recording):
        steps = recording["time"].forward_fill().diff().fill_null(0).clip(0)
        traffic["time"] = steps.cum_sum().to_numpy()
    else:
        lines = recording["line"].to_numpy()
        traffic["time"] = (counted_clock(lines, lines[0]) - 1) * NOMINAL_SPACING
    traffic["key"] = keys_of(recording)
    traffic["row"] = np.arange(len(recording))
    for column in "data", "length":
        traffic[column] = recording[column].to_numpy()
    return traffic


def frame_columns(traffic: np.ndarray) -> dict[str, pl.Series]:
    """The columns of a frame record that `traffic` holds, apart from its time."""
    columns = {
        "id": traffic["key"] & ID_MASK,
        "extended": traffic["key"] & EXTENDED > 0,
        "remote": traffic["key"] & REMOTE > 0,
        "length": traffic["length"],
        "data": traffic["data"],
    }
    return {name: pl.Series(np.ascontiguousarray(values)) for name, values in columns.items()}


def groups(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct integer, with the ascending positions at which it stands."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


def stretch_edges(values: np.ndarray) -> np.ndarray:
    """The edges of the stretches of equal values: 0 first, and `len(values)` last."""
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])


def bytes_of(data: np.ndarray) -> np.ndarray:
    """Eight bytes for each payload, in the order in which they are sent."""
    return data.astype(">u8").view(np.uint8).reshape(-1, 8)


def payload_mask(length: np.ndarray) -> np.ndarray:
    """The bits of `data` that a frame of each length fills."""
    return ~(np.uint64(2**64 - 1) >> 8 * np.minimum(length, 8).astype(np.uint64))


def queued(times: np.ndarray, frame_seconds: float) -> np.ndarray:
    """When frames that are ready at ascending `times` get a bus that carries one at a time."""
    turns = np.arange(len(times)) * frame_seconds
    return np.maximum.accumulate(times - turns) + turns
