"""A finding, in plain words."""

from functools import cache
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.checks.findings import Found
from roadsentry.domains.can.checks.table import CHECKS, Check
from roadsentry.domains.can.dbc import Database
from roadsentry.domains.can.signals import bits_of, in_frame
from roadsentry.domains.can.tables import SECONDS, BusProfile


class Cause(NamedTuple):
    """A finding with what it takes to read it. A bus that training lacked has no `profile`."""

    found: Found
    profile: BusProfile | None
    database: Database
    timed: bool

    @property
    def checks(self) -> list[Check]:
        return checks_of(self.found.check, self.found.signs)

    @property
    def j1939(self) -> bool:
        return bool(self.profile and self.profile.j1939)

    @property
    def timing(self) -> np.void:
        assert self.profile
        return self.profile.timing[SECONDS, self.found.number]

    @property
    def usual_gap(self) -> float:
        """The period, or for an id without one, the gap in its fastest long run."""
        return float(self.timing["period" if self.timing["jitter"] else "sustained"])

    @property
    def signal(self) -> np.void | None:
        row = self.found.signal
        return self.profile.signals[row] if self.profile and row >= 0 else None

    @property
    def partner(self) -> np.void | None:
        if self.profile and (signal := self.signal) is not None and signal["partner"] >= 0:
            return self.profile.signals[signal["partner"]]
        return None

    @property
    def bits(self) -> int:
        """The suspect ones, as bits of a whole frame."""
        signal = self.signal
        return in_frame(self.found.bits, 8 * self.found.word) if signal is None else bits_of(signal)

    def key_of(self, signal: np.void) -> int:
        assert self.profile
        return int(self.profile.messages["key"][signal["message"]])

    def reason(self) -> str:
        found, words = self.found, self._words()
        text = ", and ".join(own.reason.format_map(words) for own in self.checks[:2])
        if found.key < 0:
            return text.capitalize()
        return f"{self.database.describe(found.key, self.j1939)} {text}"

    def _words(self) -> dict[str, object]:
        found, database, j1939 = self.found, self.database, self.j1939
        words = {"observed": found.observed, "expected": found.expected, "detail": found.detail}
        words["gap"] = _every(found.observed) if self.timed else "often"
        if found.number >= 0:
            period = "at most " * (not self.timing["jitter"]) + _every(self.usual_gap)
            words["period"] = period if self.timed else "less often"
            words["place"] = database.place(found.key, self.bits, j1939)
        if (partner := self.partner) is not None:
            place = database.place(other := self.key_of(partner), bits_of(partner), j1939)
            words["partner"] = f"{place} of {database.describe(other, j1939)}"
        return words


@cache
def checks_of(check: int, signs: int) -> list[Check]:
    return [own for i, own in enumerate(CHECKS) if signs >> i & 1] if signs else [CHECKS[check]]


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.{1 if seconds >= 0.0001 else 3}f} ms"


def _every(seconds: float) -> str:
    return f"every {duration(seconds)}"
