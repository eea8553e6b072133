"""What each check observed, beside what it expected."""

from typing import Any

import numpy as np

from roadsentry.domains.can.checks.reasons import Cause
from roadsentry.domains.can.checks.table import Check
from roadsentry.domains.can.decoding import Decoder, as_words
from roadsentry.domains.can.layout import Checksum, Field
from roadsentry.domains.can.signals import in_frame, short_way, values_of
from roadsentry.domains.can.traffic import bytes_of, name_of
from roadsentry.domains.evidence import Measurement, measurement

# What was measured, the observed and the expected value, and their unit.
Values = tuple[str, Any, Any, str]

NEW_IDS = {
    "recurring_id": "frames so far",
    "rare_id": "frames so far",
    "many_ids": "new ids in quick succession",
    "power_down": "ids that fell silent",
}
OF_SIGNALS = ("jump", "frozen", "disagreement", "flag", "dbc_range", "signal_rule")


def measure(cause: Cause) -> list[Measurement]:
    subject = name_of(cause.found.key) if cause.found.key >= 0 else ""
    return [measurement(check.name, subject, *_values(check, cause)) for check in cause.checks]


def suspect_bits(cause: Cause) -> int:
    """As bits of a whole frame."""
    found, name = cause.found, cause.checks[0].name
    if name in ("counter", "checksum"):
        return in_frame(_integrity(cause, name)[0].mask, 8 * found.word)
    if name == "conflict" and not found.bits:
        differing = (found.before ^ int(_data(cause)[0])) & int(_word(cause)["content"])
        return in_frame(differing, 8 * found.word)
    return cause.bits


def _values(check: Check, cause: Cause) -> Values:
    found, name = cause.found, check.name
    if name in NEW_IDS:
        return NEW_IDS[name], round(found.observed), 0, ""
    if name in ("unknown_id", "extra_frames", "irregular", "silence", "pause", "bus_silent"):
        return _of_timing(name, cause)
    if name in OF_SIGNALS and cause.signal is not None:
        return _of_signal(name, cause, cause.signal)
    if name in ("counter", "checksum"):
        field, expected = _integrity(cause, name)
        return name, field.read(_data(cause))[0], expected, ""
    if name == "length":
        return "length", found.observed, found.expected, "bytes"
    if name == "conflict":
        length, before = int(_word(cause)["length"]), np.array([found.before]).view(np.uint64)
        return "payload", _spell(before, length), _spell(_data(cause), length), ""
    if name == "erratic":
        return "recent frames that jumped", round(found.observed), [None, found.expected], ""
    if name == "new_value":
        places = np.flatnonzero(bytes_of(np.array([found.bits]).view(np.uint64))[0])
        place = int(places[0]) if len(places) else 0
        seen = [f"{value:02X}" for value in np.flatnonzero(_word(cause)["seen"][place])]
        usual = (
            ", ".join(seen) if len(seen) <= 6 else f"{len(seen)} values, {seen[0]} to {seen[-1]}"
        )
        value = bytes_of(_data(cause))[0, place]
        return f"byte {8 * found.word + place}", f"{value:02X}", usual, ""
    if found.observed:
        return "frames in quick succession", round(found.observed), [None, found.expected], ""
    return "frame", found.detail or "sent", "not sent", ""


def _of_timing(name: str, cause: Cause) -> Values:
    found = cause.found
    if not cause.timed:
        return "rate", "high", "never sent" if found.number < 0 else "lower", ""
    gap = {"irregular": found.gap, "silence": found.time - found.since}.get(name, found.observed)
    if name == "bus_silent" and cause.profile:
        return "silence of the bus", 1000 * gap, [None, 1000 * cause.profile.hole[0]], "ms"
    usual = "never sent" if found.number < 0 else 1000 * cause.usual_gap
    return "gap between frames", 1000 * gap, usual, "ms"


def _of_signal(name: str, cause: Cause, signal: np.void) -> Values:
    found = cause.found
    decoder = Decoder.of(signal, found.key, cause.database, cause.j1939)
    if name == "frozen":
        longest = [None, round(signal["longest_hold"])]
        return f"standstill of {decoder.name}", found.still, longest, "frames"
    if name == "disagreement":
        step = decoder.step_of(signal)
        what = f"change of {decoder.name}, against its partner's"
        return what, found.travel * step, found.implied * step, decoder.unit
    value = next(iter(decoder.read(as_words(found.payload))[1]), None)
    if name == "flag":
        return decoder.name, value, "no switch without its partner", ""
    ends = decoder.range_of(signal)
    if name == "jump" and ends and value is not None and ends[0] <= value <= ends[1]:
        raw = values_of(signal, as_words(found.payload))[1] - found.before
        leap, step = short_way(raw, int(signal["width"]))[0], abs(decoder.step_of(signal))
        usual = [None, signal["largest_step"] * step]
        return f"jump of {decoder.name}", abs(leap) * step, usual, decoder.unit
    return decoder.name, value, ends, decoder.unit


def _integrity(cause: Cause, name: str) -> tuple[Field, int]:
    """Where the counter or the checksum stands, and its right value."""
    word = _word(cause)
    if name == "checksum":
        checksum = Checksum(*(int(word[f"sum_{part}"]) for part in Checksum._fields))
        return checksum.field, checksum.field.read(checksum.mend(_data(cause), word["length"]))[0]
    shift, mask = int(word["counter_shift"]), int(word["counter_mask"])
    return Field(shift, mask.bit_length()), (cause.found.before >> shift) + word[
        "counter_step"
    ] & mask


def _word(cause: Cause) -> np.void:
    assert cause.profile
    return cause.profile.words[
        cause.profile.messages["first_word"][cause.found.number] + cause.found.word
    ]


def _data(cause: Cause) -> np.ndarray:
    return as_words(cause.found.payload)[:, cause.found.word]


def _spell(data: np.ndarray, length: int) -> str:
    return bytes_of(data)[0, :length].tobytes().hex(" ").upper()
