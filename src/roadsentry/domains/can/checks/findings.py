"""Findings of the checks that run in plain Python, and the levels that lead to them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.checks.state import REPORT_SECONDS

# Seconds for which an incident waits for the next step of something done by hand or on purpose.
DELIBERATE = 10.0
MOST_REMEMBERED = 4096  # ids, connections or the like; more means a flood, which is found anyway


class Found(NamedTuple):
    """The fields of `state.FINDING`, then the frame's payload and any words for the reason."""

    row: int
    check: int
    signs: int = 0
    strong: bool = False
    key: int = -1
    number: int = -1
    signal: int = -1
    word: int = 0
    bits: int = 0
    before: int = 0
    time: float = 0
    since: float = 0
    hold: float = 0
    observed: float = 0
    expected: float = 0
    gap: float = 0
    still: float = 0
    travel: float = 0
    implied: float = 0
    payload: bytes = b""
    detail: str = ""


@dataclass
class Findings:
    """Collects them, at most one a second for each check and id."""

    limits: np.ndarray
    found: list[Found] = field(default_factory=list)
    _reported: dict[tuple[int, int], float] = field(default_factory=dict)
    _levels: dict[tuple[int, object], tuple[float, float, float]] = field(default_factory=dict)

    def report(
        self,
        row: int,
        check: int,
        key: int,
        time: float,
        detail: str = "",
        since: float | None = None,
        level: float = 0,
    ) -> bool:
        """Return True, so that a check can end with it."""
        if not 0 <= time - self._reported.get((check, key), -np.inf) < REPORT_SECONDS:
            remember(self._reported, (check, key), time)
            hold = 0 if since is not None and time - since < REPORT_SECONDS else DELIBERATE
            start = time if since is None else since
            found = Found(row, check, key=key, time=time, since=start, hold=hold, detail=detail)
            self.found.append(found._replace(observed=level, expected=self.limits[check]))
        return True

    def count(
        self,
        row: int,
        check: int,
        key: int,
        time: float,
        gap: float,
        detail: str = "",
        of: object = None,
    ) -> bool:
        """Add one to a leaky bucket that loses one in each `gap`, and report if it overflows.

        A check has a bucket for each value of `of`.
        """
        level, last, since = self._levels.get((check, of), (0.0, time, time))
        level = max(level - abs(time - last) / gap, 0.0)
        since, limit = since if level else time, self.limits[check]
        overflows = level + 1 > limit
        remember(self._levels, (check, of), (min(level + 1, limit + 1), time, since))
        return overflows and self.report(row, check, key, time, detail, since, level + 1)

    def take(self) -> list[Found]:
        found, self.found = self.found, []
        return found


def remember(memory: dict, key: object, value: object) -> None:
    if len(memory) >= MOST_REMEMBERED and key not in memory:
        del memory[next(iter(memory))]
    memory[key] = value
