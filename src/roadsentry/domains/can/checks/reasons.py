"""A finding, in plain words."""

import numpy as np

from roadsentry.domains.can.checks.findings import Found
from roadsentry.domains.can.checks.table import CHECKS, Check
from roadsentry.domains.can.dbc import Database
from roadsentry.domains.can.signals import bits_of, in_frame
from roadsentry.domains.can.tables import BusProfile


def from_record(finding: np.void, profile: BusProfile, timed: bool, database: Database) -> Found:
    """One of the compiled pass's."""
    row, check, signs, strong, key, number, signal, word, bits = finding.tolist()[:9]
    time, since, hold, observed, expected = finding.tolist()[9:]
    words: dict[str, object] = {"observed": observed, "expected": expected}
    reasons = " ".join(own.reason for own in checks_of(check, signs))
    if "{gap}" in reasons or "{period}" in reasons:
        period = profile.timing[0, number]
        usual = _every(period["period" if period["jitter"] else "sustained"])
        words["gap"] = _every(observed) if timed else "often"
        words["period"] = ("at most " * (not period["jitter"]) + usual) if timed else "less often"
    if "{place}" in reasons:
        bits = bits_of(profile.signals[signal]) if signal >= 0 else in_frame(bits, 8 * word)
        words["place"] = database.place(key, bits, profile.j1939)
    if "{partner}" in reasons:
        partner = profile.signals[profile.signals[signal]["partner"]]
        other = int(profile.messages["key"][partner["message"]])
        place = database.place(other, bits_of(partner), profile.j1939)
        words["partner"] = f"{place} of {database.describe(other, profile.j1939)}"
    return Found(row, check, key, time, since, hold, words, signs, bool(strong))


def checks_of(check: int, signs: int) -> list[Check]:
    return [own for i, own in enumerate(CHECKS) if signs >> i & 1] if signs else [CHECKS[check]]


def reason(found: Found, database: Database, j1939: bool) -> str:
    said = [own.reason.format_map(found.words) for own in checks_of(found.check, found.signs)]
    text = ", and ".join(said[:2])
    return f"{database.describe(found.key, j1939)} {text}" if found.key >= 0 else text.capitalize()


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{1 if seconds >= 0.0001 else 3}f} ms"


def _every(seconds: float) -> str:
    return f"every {duration(seconds)}"
