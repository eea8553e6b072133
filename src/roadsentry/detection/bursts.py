"""Many new subjects at once are one attack: a flood from a thousand addresses, or a Sybil."""

import numpy as np

from roadsentry.detection.flagged import Coded, split_at_gaps
from roadsentry.domains.contracts.grouping import IncidentRule

# Above this many, the half that was flagged longest ago is forgotten.
MOST_GROUP_KEYS = 100_000


class Bursts:
    """Gives the group keys that appear in quick succession, in one scope, a group in common."""

    def __init__(self, rule: IncidentRule) -> None:
        self.rule = rule
        # For each group key, the time and number of its latest record, and its group.
        self._known: dict[str, tuple[float, int, str]] = {}
        # For each scope, when its newest group key appeared, and the name and size of that burst.
        self._latest: dict[str, tuple[float, str, int]] = {}

    def join(
        self,
        group_keys: Coded,
        scopes: Coded,
        times: np.ndarray,
        numbers: np.ndarray,
        newcomers: np.ndarray | None = None,
    ) -> Coded:
        """The groups of the next flagged records. If given, only `newcomers` join a burst."""
        order, starts = split_at_gaps(group_keys.codes, times, numbers, self.rule)
        firsts, lasts = order[starts], order[np.append(starts[1:], True)]
        groups: dict[str, int] = {}
        first_codes, later_codes = np.empty((2, len(firsts)), int)
        for stretch in firsts.argsort().tolist():
            first, last = firsts[stretch], lasts[stretch]
            group_key = group_keys.text(first)
            time, number = float(times[first]), int(numbers[first])
            if known_group := self.going_on(group_key, time, number):
                first_group = later_group = known_group
            else:
                is_new = newcomers is None or newcomers[first]
                burst = self._begin(scopes.text(first), time, number) if is_new else None
                first_group = burst or group_key
                later_group = first_group if self.rule.burst_keeps else group_key
            self._known.pop(group_key, None)  # they are kept in the order of their latest record
            self._known[group_key] = float(times[last]), int(numbers[last]), later_group
            first_codes[stretch] = groups.setdefault(first_group, len(groups))
            later_codes[stretch] = groups.setdefault(later_group, len(groups))
        if len(self._known) > MOST_GROUP_KEYS:
            self._known = dict(list(self._known.items())[-MOST_GROUP_KEYS // 2 :])
        codes = np.empty(len(order), int)
        codes[order] = later_codes[starts.cumsum() - 1]
        codes[order[starts]] = first_codes
        return Coded(codes, list(groups))

    def latest(self, scope: str, time: float, number: int) -> str | None:
        """The scope's burst, if it goes on."""
        before, name, _ = self._latest.get(scope, (-np.inf, "", 0))
        return name if abs(self._clock(time, number) - before) <= self.rule.burst_seconds else None

    def going_on(self, group_key: str, time: float, number: int) -> str | None:
        """The group of a group key's latest records, unless they have ended."""
        if group_key not in self._known:
            return None
        latest_time, latest_number, group = self._known[group_key]
        return None if self.rule.is_gap(time - latest_time, number - latest_number) else group

    def _begin(self, scope: str, time: float, number: int) -> str | None:
        """The burst that a new group key joins, if there is one."""
        before, name, size = self._latest.get(scope, (-np.inf, "", 0))
        now = self._clock(time, number)
        if abs(now - before) > self.rule.burst_seconds:
            name, size = f"burst from record {number}", 0
        self._latest[scope] = now, name, size + 1
        return name if size >= self.rule.burst_after else None

    def _clock(self, time: float, number: int) -> float:
        return number * self.rule.record_seconds if np.isnan(time) else time
