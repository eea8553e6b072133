"""What a DBC file says of messages and signals, in a form that a bundle can hold."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from roadsentry.components import Component
from roadsentry.domains.can.frame_arrays import EXTENDED, REMOTE, name_of
from roadsentry.domains.can.payload_layout import Field
from roadsentry.domains.can.profiles.protocols.j1939 import GROUPS, SOURCES, group_of
from roadsentry.domains.can.profiles.signals import (
    Page,
    bits_of,
    name_of_bytes,
    new_signal,
    raw_ends,
    select,
)
from roadsentry.domains.can.profiles.standard_signals import PARAMETERS
from roadsentry.domains.can.profiles.tables import FLOAT_STEP, MOST_SIGNAL_BITS, SIGNAL, Role
from roadsentry.errors import DataError


@dataclass
class Database(Component, kind="can.database"):
    """`messages` has each one's key, name, length and cycle time in seconds (0 for none).

    In `signals`, `message` is a key and the range is raw; an empty one stands for none. `units`
    has each signal's name, scale, offset and unit. `j1939` is whether the file says so.
    """

    messages: list[list[Any]] = field(default_factory=list)
    signals: np.ndarray = field(default_factory=lambda: np.zeros(0, SIGNAL))
    units: list[list[Any]] = field(default_factory=list)
    j1939: bool = False
    left_out: list[str] = field(default_factory=list)  # the signals that cannot be read

    @classmethod
    def load(cls, path: Path) -> Self:
        import cantools  # only those who have a DBC file need it

        try:
            database: Any = cantools.database.load_file(path, "dbc", strict=False)
        except (OSError, cantools.database.UnsupportedDatabaseFormatError) as error:
            raise DataError(
                f"{path} cannot be read as a DBC file ({str(error)[:200]}). "
                "Check the path, or export the file again."
            ) from error
        messages, signals, units, left_out = [], [], [], []
        for message in database.messages:
            key = message.frame_id | (EXTENDED if message.is_extended_frame else 0)
            messages.append([key, message.name, message.length, (message.cycle_time or 0) / 1000])
            for declared in message.signals:
                rows = list(_rows(declared, message))
                if not rows:
                    left_out.append(declared.name)
                for signal in rows:
                    signal["message"] = key
                    signals.append(signal)
                    units.append(
                        [declared.name, _scale(declared), declared.offset, declared.unit or ""]
                    )
        j1939 = any(message.protocol == "j1939" for message in database.messages)
        return cls(messages, np.array(signals, SIGNAL), units, j1939, left_out)

    def with_standard_signals(self, keys: list[int]) -> Self:
        """With what J1939 states of these messages, where the file does not have them."""
        messages, signals, units = list(self.messages), list(self.signals), list(self.units)
        lacking = {
            group_of(key): key for key in keys if key & EXTENDED and not self.find(key, j1939=True)
        }
        for group in sorted(lacking.keys() & PARAMETERS.keys()):
            key = lacking[group] & ~REMOTE
            name, parameters = PARAMETERS[group]
            messages.append([key, name, 8, 0])
            for parameter in parameters:
                place = locate(8 * (parameter.byte - 1), 8 * parameter.size, big_endian=False)
                signals.append(new_signal(*place, Role.DECLARED))
                signals[-1]["message"] = key
                units.append([parameter.name, parameter.scale, parameter.offset, parameter.unit])
        return replace(self, messages=messages, signals=np.array(signals, SIGNAL), units=units)

    def find(self, key: int, j1939: bool) -> list[Any] | None:
        """A J1939 database names a parameter group, whoever sends it."""
        key &= ~REMOTE
        has_group = (j1939 or self.j1939) and key & EXTENDED
        by_group = self._by_group.get(group_of(key)) if has_group else None
        return self._by_key.get(key, by_group)

    def cycle(self, key: int) -> float:
        """The seconds between a message's frames, or 0 if the file does not say."""
        message = self.find(key, j1939=False)
        return message[3] if message and not key & REMOTE else 0

    def rows_of(self, key: int, j1939: bool) -> np.ndarray:
        message = self.find(key, j1939)
        return np.flatnonzero(self.signals["message"] == (message[0] if message else -1))

    def rows_named(self, name: str, key: int, j1939: bool) -> list[int]:
        """The rows of a message's signal, whose name may be in any case."""
        rows = self.rows_of(key, j1939).tolist()
        return [row for row in rows if self.units[row][0].casefold() == name.casefold()]

    def signals_of(self, key: int, j1939: bool) -> np.ndarray:
        return self.signals[self.rows_of(key, j1939)]

    def describe(self, key: int, j1939: bool) -> str:
        message = self.find(key, j1939)
        about = [message[1]] if message else []
        if (j1939 or self.j1939) and key & EXTENDED:
            group, source = group_of(key), key & 0xFF
            if not message and group in GROUPS:
                about.append(GROUPS[group])
            unit = f", {SOURCES[source]}" if source in SOURCES else ""
            about.append(f"PGN {group} from 0x{source:02X}{unit}")
        described = f"{name_of(key)} ({', '.join(about)})" if about else name_of(key)
        return f"a remote request for {described}" if key & REMOTE else described

    def place(self, key: int, bits: int, j1939: bool) -> str:
        """The signals that hold most of these bits of a frame, or else their bytes, from 0."""
        shared = {
            self.units[row][0]: (bits_of(self.signals[row]) & bits).bit_count()
            for row in self.rows_of(key, j1939)
        }
        if most := max(shared.values(), default=0):
            return ", ".join([name for name, count in shared.items() if count * 2 > most][:3])
        return name_of_bytes(bits) if bits else "its payload"

    @cached_property
    def _by_key(self) -> dict[int, list[Any]]:
        return {message[0]: message for message in self.messages}

    @cached_property
    def _by_group(self) -> dict[int, list[Any]]:
        return {group_of(key): message for key, message in self._by_key.items() if key & EXTENDED}


def locate(start: int, length: int, *, big_endian: bool) -> tuple[int, Field]:
    """A DBC counts bits from each byte's low end, and starts a big-endian signal at its top bit."""
    if big_endian:
        return start // 8, Field(57 + start % 8 - length, length)
    return start // 8, Field(start % 8, length, swapped=True)


def raw_range(low: float, high: float, scale: float, offset: float) -> list[float]:
    """A range in raw values, a millionth of a step wider so that no rounding shuts out an end."""
    low, high = sorted((limit - offset) / (scale or 1) for limit in (low, high))
    return [low - 1e-6, high + 1e-6]


def _rows(declared: Any, message: Any) -> Iterator[np.void]:
    """A declared signal, once for each page of a multiplexed message on which it is sent."""
    offset, where = _place(declared)
    if not (where.width > 0 and offset < 64 and 0 <= where.shift <= 64 - where.width):
        return
    signal = new_signal(offset, where, Role.DECLARED)
    signal["signed"] = declared.is_signed or declared.is_float
    if declared.is_float:
        signal["float_bits"], signal["width"] = declared.length, MOST_SIGNAL_BITS
    if declared.minimum is not None and declared.maximum is not None:
        low, high = raw_range(declared.minimum, declared.maximum, _scale(declared), declared.offset)
        lowest, highest = raw_ends(signal)
        if low > lowest or high < highest:
            signal["low"], signal["high"] = low, high
    for pages in _pages(declared, message, seen=()):
        paged = signal.copy()
        if not pages or select(paged, pages):
            yield paged


def _pages(declared: Any, message: Any, seen: tuple[str, ...]) -> Iterator[list[Page]]:
    """Each choice of values that selects it, for its multiplexer and for those above that one."""
    if not (declared.multiplexer_ids and declared.multiplexer_signal):
        yield []
    elif declared.name not in seen:
        multiplexer = message.get_signal_by_name(declared.multiplexer_signal)
        for outer in _pages(multiplexer, message, (*seen, declared.name)):
            for value in declared.multiplexer_ids:
                yield [*outer, (*_place(multiplexer), value)]


def _place(declared: Any) -> tuple[int, Field]:
    """Where a signal stands. A whole number that is too wide is followed by its low bits."""
    start, length = declared.start, declared.length
    is_big = declared.byte_order == "big_endian"
    excess = length - MOST_SIGNAL_BITS
    if excess > 0 and not declared.is_float:
        length -= excess
        if is_big:  # its bits run down each byte, and on into the next
            start = (start ^ 7) + excess ^ 7
    return locate(start, length, big_endian=is_big)


def _scale(declared: Any) -> float:
    return declared.scale * FLOAT_STEP if declared.is_float else declared.scale
