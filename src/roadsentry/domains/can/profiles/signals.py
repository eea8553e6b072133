"""Where a signal stands in a payload, and reading its raw values from payloads.

A signal is a row of `tables.SIGNAL`, whether it was learned or comes from a DBC file or a rule.
"""

from collections.abc import Sequence

import numpy as np

from roadsentry.domains.can.payload_layout import Field
from roadsentry.domains.can.profiles.tables import FLOAT_STEP, MOST_SIGNAL_BITS, SIGNAL, Role

FRAME_BITS = 8 * 72  # a CAN FD frame, and a word more for a signal near its end

Page = tuple[int, Field, int]  # a multiplexer's offset and bits, and one of its values


def new_signal(offset: int, field: Field, role: Role = Role.QUANTITY) -> np.void:
    signal = np.zeros(1, SIGNAL)[0]
    signal["role"] = role
    signal["partner"] = signal["second"] = -1
    signal["offset"] = offset
    signal["shift"], signal["width"], signal["swapped"] = field
    return signal


def lay_out(rows: list[np.void], messages: np.ndarray) -> np.ndarray:
    """The table of these signals, in the order of `messages`, which is told where its signals are.

    A flag stays only if it has a partner, or is one.
    """
    signals = np.array(rows, SIGNAL)
    kept = (signals["role"] != Role.FLAG) | (signals["partner"] >= 0)
    kept[signals["partner"][signals["partner"] >= 0]] = True
    order = np.flatnonzero(kept)[signals["message"][kept].argsort(kind="stable")]
    places = np.full(len(signals) + 1, -1)
    places[order] = np.arange(len(order))
    signals = signals[order]
    for name in "partner", "second":
        signals[name] = places[signals[name]]
    messages["signals"] = np.bincount(signals["message"], minlength=len(messages))
    messages["first_signal"] = messages["signals"].cumsum() - messages["signals"]
    return signals


def field_of(signal: np.void) -> Field:
    width = signal["float_bits"] or signal["width"]
    return Field(int(signal["shift"]), int(width), bool(signal["swapped"]))


def select(signal: np.void, pages: Sequence[Page]) -> bool:
    """Have it sent only while each of these multiplexers holds its value.

    Return whether they lie within eight bytes, as they must.
    """
    first = min(offset for offset, *_ in pages)
    mask = bits = 0
    for offset, field, value in pages:
        held = int(field.write(np.zeros(1, np.uint64), np.array([value]))[0])
        mask |= in_frame(field.mask, offset - first)
        bits |= in_frame(held, offset - first)
    signal["mux_offset"] = first
    window = np.array([mask >> FRAME_BITS - 64, bits >> FRAME_BITS - 64], np.uint64)
    signal["mux_mask"], signal["mux_bits"] = window.view(np.int64)
    return not mask % (1 << FRAME_BITS - 64)


def bits_of(signal: np.void) -> int:
    """Its bits in a whole frame, with the first byte highest."""
    return in_frame(field_of(signal).mask, int(signal["offset"]))


def in_frame(mask: int, offset: int) -> int:
    """Bits of the eight bytes from `offset`, as bits of a whole frame."""
    return mask % 2**64 << FRAME_BITS - 64 - 8 * offset


def byte_masks(bits: int) -> dict[int, int]:
    """For each byte of a frame that holds some of these bits, which of them it holds."""
    return {place: mask for place, mask in enumerate(bits.to_bytes(FRAME_BITS // 8)) if mask}


def name_of_bytes(bits: int) -> str:
    """The bytes that hold these bits of a frame, counted from 0, as in "bytes 2, 3"."""
    places = byte_masks(bits)
    noun = "bytes" if len(places) > 1 else "byte"
    return f"{noun} {', '.join(map(str, places))}"


def values_of(signal: np.void, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of these payloads carry the signal, and its raw value in each of those."""
    pages = _window(words, signal["mux_offset"]).view(np.int64)
    sent = pages & signal["mux_mask"] == signal["mux_bits"]
    bits = field_of(signal).read(_window(words, signal["offset"]))[sent]
    if not signal["float_bits"]:
        return sent, bits
    size = signal["float_bits"] // 8
    top = 2.0 ** (MOST_SIGNAL_BITS - 2)
    with np.errstate(all="ignore"):
        steps = bits.astype(f"i{size}").view(f"f{size}").astype(float) / FLOAT_STEP
    steps = np.where(np.abs(steps) < top, steps, top)
    return sent, np.rint(steps).astype(np.int64) % (1 << MOST_SIGNAL_BITS)


def as_sent(signal: np.void, values: np.ndarray) -> np.ndarray:
    """Raw values as the eight bytes from the signal's offset, with zeros around them."""
    bits = values.astype(np.int64)
    if size := signal["float_bits"] // 8:
        bits = (short_way(bits, MOST_SIGNAL_BITS) * FLOAT_STEP).astype(f"f{size}").view(f"i{size}")
    return field_of(signal).write(np.zeros(len(bits), np.uint64), bits)


def short_way(steps: np.ndarray, width: int) -> np.ndarray:
    """Differences of raw values, so that signed and overflowing ones move smoothly."""
    half = 1 << width - 1
    return (steps + half) % (2 * half) - half


def raw_ends(signal: np.void) -> tuple[int, int]:
    """The lowest and the highest value that its bits can hold."""
    span = 1 << int(signal["width"])
    return (-span // 2, span // 2 - 1) if signal["signed"] else (0, span - 1)


def is_inside(signal: np.void, values: np.ndarray) -> np.ndarray:
    values = short_way(values, int(signal["width"])) if signal["signed"] else values
    return (signal["low"] <= values) & (values <= signal["high"])


def _window(words: np.ndarray, offset: int) -> np.ndarray:
    """The eight bytes from `offset` of each payload, with zeros past its end."""
    first, bytes_into = divmod(int(offset), 8)
    word, next_word = (
        words[:, place] if place < words.shape[1] else np.zeros(len(words), np.uint64)
        for place in (first, first + 1)
    )
    if not bytes_into:
        return word
    return (word << 8 * bytes_into) | (next_word >> 64 - 8 * bytes_into)
