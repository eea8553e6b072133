"""What a check observed, beside what it expected. The table gives each check one of these."""

from collections.abc import Callable

import numpy as np

from roadsentry.domains.can.frame_arrays import bytes_of
from roadsentry.domains.can.profiles.checks.causes import Cause, Values
from roadsentry.domains.can.profiles.signals import short_way, values_of
from roadsentry.domains.can.profiles.tables import SECONDS, layout_of

VALUES_LISTED = 6


def level_of(what: str, unit: str = "") -> Callable[[Cause], Values]:
    """Measure the level of the check's bucket, against its limit."""

    def measure(cause: Cause) -> Values:
        level = round(cause.firing["level"], 1 if unit else None)
        return what, level, [None, cause.firing["limit"]], unit

    return measure


def frame_sent(cause: Cause) -> Values:
    return "frame", cause.detail or "sent", "not sent", ""


def frames_so_far(cause: Cause) -> Values:
    return "frames so far", cause.seen["frame"], 0, ""


def length(cause: Cause) -> Values:
    return "length", cause.seen["observed"], cause.seen["expected"], "bytes"


def frame_gap(cause: Cause) -> Values:
    """Measure the mean gap between the id's frames, since the evidence was last reported."""
    return _gap(cause, cause.firing["gap"])


def last_gap(cause: Cause) -> Values:
    return _gap(cause, cause.seen["observed"])


def _gap(cause: Cause, seconds: float) -> Values:
    usual = cause.usual_gap
    if not cause.timed:
        return "gap between frames", "few frames", "more of them" if usual else "never sent", ""
    return "gap between frames", 1000 * seconds, 1000 * usual if usual else "never sent", "ms"


def burst(cause: Cause) -> Values:
    return "burst", round(cause.seen["observed"], 1), [None, round(cause.seen["expected"], 1)], "s"


def resolution(cause: Cause) -> Values:
    finest = [None, 1000 * cause.seen["expected"]]
    return "resolution of the times", 1000 * cause.seen["amount"], finest, "ms"


def bus_silence(cause: Cause) -> Values:
    assert cause.profile
    longest = [None, 1000 * cause.profile.hole[SECONDS]]
    return "silence of the bus", 1000 * cause.seen["amount"], longest, "ms"


def silent_ids(cause: Cause) -> Values:
    return "ids that fell silent", cause.seen["expected"], 0, ""


def payloads(cause: Cause) -> Values:
    """Measure the payload of the frame in between, against its sender's."""
    size = int(cause.word["length"])
    between = np.array([cause.seen["before"]]).view(np.uint64)
    observed, expected = (
        bytes_of(data)[0, :size].tobytes().hex(" ").upper() for data in (between, _data(cause))
    )
    return "payload", observed, expected, ""


def counter(cause: Cause) -> Values:
    learned = layout_of(cause.word).counter
    due = learned.advanced(np.array([cause.seen["before"]]).view(np.uint64), 1)
    return "counter", learned.field.read(_data(cause))[0], learned.field.read(due)[0], ""


def checksum(cause: Cause) -> Values:
    layout = layout_of(cause.word)
    field = layout.checksum_field
    words, data = cause.words, _data(cause).copy()
    words[:, cause.seen["word"]] &= ~np.uint64(field.mask)
    due = layout.checksum.values(words, layout.counter.field.read(data))
    return "checksum", field.read(data)[0], due[0] % (1 << field.width), ""


def new_value(cause: Cause) -> Values:
    places = np.flatnonzero(bytes_of(np.array([cause.seen["bits"]]).view(np.uint64))[0])
    place = int(places[0]) if len(places) else 0
    held = [f"{value:02X}" for value in np.flatnonzero(cause.word["seen"][place])]
    usual = ", ".join(held)
    if len(held) > VALUES_LISTED:
        usual = f"{len(held)} values, {held[0]} to {held[-1]}"
    value = bytes_of(_data(cause))[0, place]
    return f"byte {8 * cause.seen['word'] + place}", f"{value:02X}", usual, ""


def signal_value(cause: Cause) -> Values:
    """Measure a signal's value, against its range."""
    decoder, signal = cause.decoder, cause.signal
    assert signal is not None
    value = next(iter(decoder.read(cause.words)[1]), None)
    return decoder.name, value, decoder.range_of(signal), decoder.unit


def jump(cause: Cause) -> Values:
    """Measure the value if it has left its range, and otherwise the step."""
    name, value, ends, unit = signal_value(cause)
    if value is None or not ends[0] <= value <= ends[1]:
        return name, value, ends, unit
    signal = cause.signal
    assert signal is not None
    raw = values_of(signal, cause.words)[1] - cause.seen["before"]
    step = short_way(raw, int(signal["width"]))[0]
    scale = abs(cause.decoder.step_of(signal))
    return f"jump of {name}", abs(step) * scale, [None, signal["largest_step"] * scale], unit


def flag(cause: Cause) -> Values:
    name, value, *_ = signal_value(cause)
    return name, value, "no switch without its partner", ""


def standstill(cause: Cause) -> Values:
    longest = [None, round(cause.seen["expected"])]
    return f"standstill of {cause.decoder.name}", cause.seen["observed"], longest, "frames"


def divergence(cause: Cause) -> Values:
    decoder, signal = cause.decoder, cause.signal
    assert signal is not None
    scale = decoder.step_of(signal)
    what = f"change of {decoder.name}, against its partner's"
    return what, cause.seen["observed"] * scale, cause.seen["expected"] * scale, decoder.unit


def change(cause: Cause) -> Values:
    decoder, signal = cause.decoder, cause.signal
    assert signal is not None
    scale = abs(decoder.step_of(signal))
    fastest = [None, cause.seen["expected"] * scale]
    return f"change of {decoder.name}", abs(cause.seen["observed"]) * scale, fastest, decoder.unit


def _data(cause: Cause) -> np.ndarray:
    return cause.words[:, cause.seen["word"]]
