"""Many new subjects at once are one attack: a flood from a thousand addresses, or a Sybil."""

import numpy as np

from roadsentry.detection.flagged import Coded, find_runs
from roadsentry.domains.contracts.grouping import IncidentRule

# Above this many, the half that was flagged longest ago is forgotten.
MOST_THREADS = 100_000


class Bursts:
    """Gives the threads that begin in quick succession, in one scope, a group in common."""

    def __init__(self, rule: IncidentRule) -> None:
        self.rule = rule
        # For each thread, the time and number of its latest record, and its group.
        self._known: dict[str, tuple[float, int, str]] = {}
        # For each scope, when its latest thread began, and the name and size of that one's burst.
        self._latest: dict[str, tuple[float, str, int]] = {}

    def join(
        self,
        threads: Coded,
        scopes: Coded,
        times: np.ndarray,
        numbers: np.ndarray,
        newcomers: np.ndarray | None = None,
    ) -> Coded:
        """The groups of the next flagged records. If given, only `newcomers` join a burst."""
        order, starts = find_runs(threads.codes, times, numbers, self.rule)
        firsts, lasts = order[starts], order[np.append(starts[1:], True)]
        turns = firsts.argsort()
        firsts, lasts = firsts[turns], lasts[turns]
        names = [threads.names[code] for code in threads.codes[firsts].tolist()]
        groups: dict[str, int] = {}
        first_codes, later_codes = np.empty((2, len(firsts)), int)
        for run, thread, first, last in zip(turns.tolist(), names, firsts, lasts, strict=True):
            time, number = float(times[first]), int(numbers[first])
            joined = later = self.going_on(thread, time, number)
            if not later:
                is_new = newcomers is None or newcomers[first]
                scope = scopes.names[scopes.codes[first]]
                joined = (is_new and self._begin(scope, time, number)) or thread
                later = joined if self.rule.burst_keeps else thread
            self._known.pop(thread, None)
            self._known[thread] = float(times[last]), int(numbers[last]), later
            first_codes[run] = groups.setdefault(joined or later, len(groups))
            later_codes[run] = groups.setdefault(later, len(groups))
        if len(self._known) > MOST_THREADS:
            self._known = dict(list(self._known.items())[-MOST_THREADS // 2 :])
        codes = np.empty(len(order), int)
        codes[order] = later_codes[starts.cumsum() - 1]
        codes[order[starts]] = first_codes
        return Coded(codes, list(groups))

    def latest(self, scope: str, time: float, number: int) -> str | None:
        """The scope's burst, if it goes on."""
        before, name, _ = self._latest.get(scope, (-np.inf, "", 0))
        return name if abs(self._clock(time, number) - before) <= self.rule.burst_seconds else None

    def going_on(self, thread: str, time: float, number: int) -> str | None:
        """The group of a thread's latest records, unless they have ended."""
        if not (known := self._known.get(thread)):
            return None
        return None if self.rule.is_gap(time - known[0], number - known[1]) else known[2]

    def _begin(self, scope: str, time: float, number: int) -> str | None:
        """The burst that a new thread joins, if there is one."""
        before, name, size = self._latest.get(scope, (-np.inf, "", 0))
        if abs((now := self._clock(time, number)) - before) > self.rule.burst_seconds:
            name, size = f"burst from record {number}", 0
        self._latest[scope] = now, name, size + 1
        return name if size >= self.rule.burst_after else None

    def _clock(self, time: float, number: int) -> float:
        return number * self.rule.record_seconds if np.isnan(time) else time
