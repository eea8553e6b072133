"""Findings of the checks that run in plain Python, and the levels that lead to them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.checks.state import REPORT_SECONDS

# Seconds for which an incident waits for the next step of something done by hand or on purpose.
DELIBERATE = 10.0
MOST_REMEMBERED = 4096  # ids, connections or the like; more means a flood, which is found anyway


class Found(NamedTuple):
    """`signs` has a bit for each check that holds with it. `words` gives those of its reason."""

    row: int
    check: int
    key: int
    time: float
    since: float
    hold: float
    words: Callable[[], dict[str, object]]
    signs: int = 0
    strong: bool = False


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
    ) -> bool:
        """Return True, so that a check can end with it."""
        if not 0 <= time - self._reported.get((check, key), -np.inf) < REPORT_SECONDS:
            remember(self._reported, (check, key), time)
            hold = 0 if since is not None and time - since < REPORT_SECONDS else DELIBERATE
            start = time if since is None else since
            self.found.append(Found(row, check, key, time, start, hold, lambda: {"detail": detail}))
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
        return overflows and self.report(row, check, key, time, detail, since)

    def take(self) -> list[Found]:
        found, self.found = self.found, []
        return found


def remember(memory: dict, key: object, value: object) -> None:
    if len(memory) >= MOST_REMEMBERED and key not in memory:
        del memory[next(iter(memory))]
    memory[key] = value
