"""A finding, in plain words."""

from functools import cache

from roadsentry.domains.can.checks.findings import Found
from roadsentry.domains.can.checks.table import CHECKS, Check
from roadsentry.domains.can.dbc import Database
from roadsentry.domains.can.signals import bits_of, in_frame
from roadsentry.domains.can.tables import BusProfile


def from_record(finding: tuple, profile: BusProfile, timed: bool, database: Database) -> Found:
    """One of the compiled pass's, as the fields of `state.FINDING`."""
    row, check, signs, strong, key, number, signal, word, bits, *times, observed, expected = finding

    def words() -> dict[str, object]:
        timing, j1939 = profile.timing[0, number], profile.j1939
        usual = _every(timing["period" if timing["jitter"] else "sustained"])
        where = bits_of(profile.signals[signal]) if signal >= 0 else in_frame(bits, 8 * word)
        said = {
            "observed": observed,
            "expected": expected,
            "gap": _every(observed) if timed else "often",
            "period": "at most " * (not timing["jitter"]) + usual if timed else "less often",
            "place": database.place(key, where, j1939),
        }
        if signal >= 0 and profile.signals[signal]["partner"] >= 0:
            partner = profile.signals[profile.signals[signal]["partner"]]
            other = int(profile.messages["key"][partner["message"]])
            place = database.place(other, bits_of(partner), j1939)
            said["partner"] = f"{place} of {database.describe(other, j1939)}"
        return said

    time, since, hold = times
    return Found(row, check, key, time, since, hold, words, signs, bool(strong))


@cache
def checks_of(check: int, signs: int) -> list[Check]:
    return [own for i, own in enumerate(CHECKS) if signs >> i & 1] if signs else [CHECKS[check]]


def reason(found: Found, database: Database, j1939: bool) -> str:
    words = found.words()
    said = [own.reason.format_map(words) for own in checks_of(found.check, found.signs)]
    text = ", and ".join(said[:2])
    return f"{database.describe(found.key, j1939)} {text}" if found.key >= 0 else text.capitalize()


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{1 if seconds >= 0.0001 else 3}f} ms"


def _every(seconds: float) -> str:
    return f"every {duration(seconds)}"
