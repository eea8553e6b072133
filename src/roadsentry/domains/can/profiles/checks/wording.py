"""A finding in plain words, which are made from its measurement."""

from collections.abc import Sequence
from typing import Any

from roadsentry.domains.can.frame_arrays import name_of
from roadsentry.domains.can.profiles.checks.causes import Cause
from roadsentry.domains.can.profiles.checks.check import Check
from roadsentry.domains.can.profiles.signals import bits_of
from roadsentry.domains.evidence import Explanation, Measurement, measurement, spell_value


def explain(causes: Sequence[tuple[Check, Cause]]) -> Explanation:
    """Word the finding of one check, or of two that back each other up on one frame."""
    first = causes[0][1]
    subject = name_of(first.key) if first.key >= 0 else ""
    measured = []
    for check, cause in causes:
        what, observed, expected, unit = check.measure(cause)
        measured.append(measurement(check.name, subject, what, observed, expected, unit=unit))
    text = ", and ".join(
        check.reason.format_map(_placeholders(cause, values))
        for (check, cause), values in zip(causes, measured, strict=True)
    )
    if not subject:
        return Explanation(text[0].upper() + text[1:], measured)
    return Explanation(f"{first.database.describe(first.key, first.j1939)} {text}", measured)


def _placeholders(cause: Cause, measured: Measurement) -> dict[str, str]:
    database, j1939 = cause.database, cause.j1939
    texts = {key: _spell(measured[key], measured["unit"]) for key in ("observed", "expected")}
    texts["detail"] = cause.detail
    if cause.profile and cause.seen["number"] >= 0:
        texts["place"] = database.place(cause.key, cause.bits, j1939)
    if (partner := cause.partner) is not None:
        key = cause.key_of(partner)
        place = database.place(key, bits_of(partner), j1939)
        texts["partner"] = f"{place} of {database.describe(key, j1939)}"
    return texts


def _spell(value: Any, unit: str) -> str:
    if unit != "ms" or not isinstance(value, int | float):
        return spell_value(value, unit)
    if value >= 999.5:
        return f"{value / 1000:.1f} s"
    return f"{value:.1f} ms" if value >= 0.1 else f"{value:.3f} ms"
