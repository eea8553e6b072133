"""Many new subjects at once are one attack: a flood from a thousand addresses, or a Sybil."""

import numpy as np

from roadsentry.detection.grouping import Coded, find_runs, is_gap
from roadsentry.domains.contract import Burst, IncidentRule

# Above this many, the half that was flagged longest ago is forgotten.
MOST_THREADS = 100_000


class Bursts:
    """Gives the threads that begin in quick succession, with one label, a thread in common."""

    def __init__(self, rule: IncidentRule, burst: Burst) -> None:
        self.rule, self.burst = rule, burst
        # For each thread, the time and number of its latest record, and the thread that it joined.
        self._known: dict[str, tuple[float, int, str]] = {}
        # For each label, when its latest thread began, and the name and size of that one's burst.
        self._latest: dict[str, tuple[float, str, int]] = {}

    def join(
        self,
        threads: Coded,
        labels: Coded,
        times: np.ndarray,
        numbers: np.ndarray,
        newcomers: np.ndarray | None = None,
    ) -> Coded:
        """The threads of the next flagged records. If given, only `newcomers` join a burst."""
        order, starts = find_runs(threads.codes, times, numbers, self.rule)
        firsts, lasts = order[starts], order[np.append(starts[1:], True)]
        clock = self.rule.clock(times[firsts], numbers[firsts])
        names: dict[str, int] = {}
        first_codes, later_codes = np.empty((2, len(firsts)), int)
        for run in firsts.argsort().tolist():
            first, last = firsts[run], lasts[run]
            thread = threads.names[threads.codes[first]]
            time, number, later = self._known.pop(thread, (np.nan, -np.inf, thread))
            joined = later
            if is_gap(times[first] - time, numbers[first] - number, self.rule):
                label, is_new = (
                    labels.names[labels.codes[first]],
                    newcomers is None or newcomers[first],
                )
                joined = (
                    self._begin(label, clock[run], numbers[first]) if is_new else None
                ) or thread
                later = joined if self.burst.keeps else thread
            self._known[thread] = times[last], numbers[last], later
            first_codes[run] = names.setdefault(joined, len(names))
            later_codes[run] = names.setdefault(later, len(names))
        if len(self._known) > MOST_THREADS:
            self._known = dict(list(self._known.items())[-MOST_THREADS // 2 :])
        codes = np.empty(len(order), int)
        codes[order] = later_codes[starts.cumsum() - 1]
        codes[firsts] = first_codes
        return Coded(codes, list(names))

    def _begin(self, label: str, now: float, number: int) -> str | None:
        """The burst that a new thread joins, if there is one."""
        before, name, size = self._latest.get(label, (-np.inf, "", 0))
        if abs(now - before) > self.burst.seconds:
            name, size = f"burst from record {number}", 0
        self._latest[label] = now, name, size + 1
        return name if size >= self.burst.after else None
