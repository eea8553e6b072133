"""Decoding a signal for people to read: under its name and unit, if a DBC file gives those."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from roadsentry.domains.can.payload_layout import Field
from roadsentry.domains.can.profiles.dbc import Database, locate
from roadsentry.domains.can.profiles.signals import (
    FRAME_BITS,
    as_sent,
    bits_of,
    byte_masks,
    name_of_bytes,
    new_signal,
    short_way,
    values_of,
)
from roadsentry.domains.can.profiles.tables import Role


@dataclass(frozen=True)
class Decoder:
    name: str
    signal: np.void
    scale: float = 1
    offset: float = 0
    unit: str = ""

    @classmethod
    def declared(cls, database: Database, row: int) -> Self:
        name, *conversion = database.units[row]
        return cls(name, database.signals[row], *conversion)

    @classmethod
    def of(cls, signal: np.void, key: int, database: Database, j1939: bool) -> Self:
        """The DBC file's signal that has most of the bits of a learned one, or else that itself."""
        bits = bits_of(signal)

        def likeness(row: int) -> tuple[float, bool]:
            other = database.signals[row]
            share = (bits_of(other) & bits).bit_count() / (bits_of(other) | bits).bit_count()
            return share, other["mux_bits"] == signal["mux_bits"]

        best = max(database.rows_of(key, j1939).tolist(), key=likeness, default=None)
        if best is not None and likeness(best)[0] > 0.5:
            decoder = cls.declared(database, best)
        else:
            decoder = cls(name_of_bits(bits), signal)
        # Values that went round zero in training are signed, even if a DBC file omits that.
        shown = decoder.signal.copy()
        if signal["wraps"] and not decoder.offset:
            shown["signed"] = True
        return replace(decoder, signal=shown)

    @classmethod
    def raw(cls, start: int, length: int, *, big_endian: bool, signed: bool) -> Self:
        """Bits that a user has counted as a DBC file does."""
        signal = new_signal(*locate(start, length, big_endian=big_endian))
        signal["signed"] = signed
        return cls(name_of_bits(bits_of(signal)), signal)

    @classmethod
    def byte(cls, place: int) -> Self:
        return cls(f"byte {place}", new_signal(place, Field(56, 8)))

    def read(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these payloads carry it, and its value in each of those."""
        sent, raw = values_of(self.signal, words)
        return sent, self._physical(raw)

    def range_of(self, signal: np.void) -> tuple[float, float] | None:
        """What training showed of one of the profile's signals, or what is allowed of it."""
        if signal["role"] == Role.FLAG:
            return None
        if signal["role"] == Role.QUANTITY:
            middle, reach = int(signal["middle"]), float(signal["reach"])
            low, high = middle - np.ceil(reach - 0.5), middle + int(reach)
        else:
            low, high = np.ceil(signal["low"]), np.floor(signal["high"])
        values = self._convert(signal, np.linspace(low, high, 65).round())
        return float(values.min()), float(values.max())

    def step_of(self, signal: np.void) -> float:
        """What one step of one of the profile's signals amounts to."""
        return float(np.diff(self._convert(signal, np.array([0, 4])))[0] / 4)

    def _convert(self, signal: np.void, raw: np.ndarray) -> np.ndarray:
        """Physical values from a signal's raw ones, by way of payloads, as its bits may differ."""
        window = as_sent(signal, raw).astype(">u8")
        frames = np.zeros((len(raw), FRAME_BITS // 8), np.uint8)
        frames[:, signal["offset"] : signal["offset"] + 8] = window.view(np.uint8).reshape(-1, 8)
        plain = self.signal.copy()
        plain["mux_mask"] = plain["mux_bits"] = 0
        return self._physical(values_of(plain, frames.view(">u8").astype(np.uint64))[1])

    def _physical(self, raw: np.ndarray) -> np.ndarray:
        raw = short_way(raw, int(self.signal["width"])) if self.signal["signed"] else raw
        return raw * float(self.scale) + self.offset


def name_of_bits(bits: int) -> str:
    """Such as "bytes 2, 3", with the mask where they are not whole."""
    masks = bytes(byte_masks(bits).values())
    if min(masks) == 0xFF:
        return name_of_bytes(bits)
    return f"{name_of_bytes(bits)} (mask {masks.hex(' ').upper()})"


def as_words(payload: bytes) -> np.ndarray:
    """One payload, as `Decoder.read` takes it."""
    return np.frombuffer(payload.ljust(64, b"\0"), ">u8").astype(np.uint64)[None]
