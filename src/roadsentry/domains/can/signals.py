"""Rows of the table of signals, outside the compiled passes: making and reading them."""

import numpy as np

from roadsentry.domains.can.layout import Field
from roadsentry.domains.can.tables import SIGNAL, Role

FRAME_BITS = 8 * 72  # a CAN FD frame, and a word more for a signal near its end


def new_signal(offset: int, field: Field, role: Role = Role.QUANTITY) -> np.void:
    signal = np.zeros(1, SIGNAL)[0]
    signal["role"], signal["offset"], signal["partner"] = role, offset, -1
    signal["shift"], signal["width"], signal["swapped"] = field
    return signal


def field_of(signal: np.void, prefix: str = "") -> Field:
    shift, width, swapped = (int(signal[prefix + name]) for name in Field._fields)
    return Field(shift, width, bool(swapped))


def bits_of(signal: np.void) -> int:
    """Its bits in a whole frame, with the first byte highest."""
    return in_frame(field_of(signal).mask, int(signal["offset"]))


def in_frame(mask: int, offset: int) -> int:
    """Bits of the eight bytes from `offset`, as bits of a whole frame."""
    return mask % 2**64 << FRAME_BITS - 64 - 8 * offset


def values_of(signal: np.void, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of these payloads carry the signal, and its raw value in each of those."""
    sent = np.ones(len(words), bool)
    if signal["mux_width"]:
        sent = field_of(signal, "mux_").read(_window(words, signal["mux_offset"]))
        sent = sent == signal["mux_value"]
    return sent, field_of(signal).read(_window(words, signal["offset"]))[sent]


def short_way(steps: np.ndarray, width: int) -> np.ndarray:
    """Differences of raw values, so that signed and overflowing ones move smoothly."""
    half = 1 << width - 1
    return (steps + half) % (2 * half) - half


def is_inside(signal: np.void, values: np.ndarray) -> np.ndarray:
    values = short_way(values, int(signal["width"])) if signal["signed"] else values
    return (signal["low"] <= values) & (values <= signal["high"])


def _window(words: np.ndarray, offset: int) -> np.ndarray:
    first, into = int(offset) // 8, 8 * (int(offset) % 8)
    own, after = (
        words[:, place] if place < words.shape[1] else np.zeros(len(words), np.uint64)
        for place in (first, first + 1)
    )
    return own << into | after >> 64 - into if into else own
