"""Tells many flagged flows of one host from the few that any budget flags by chance."""

from roadsentry.domains.flow.endpoints import Endpoints

MOST_SUMS = 20_000


class CumulativeSums:
    """Each source has a sum, after Page: a flagged flow adds 1, and another takes `drain` away.

    Where 1% are flagged independently, that reaches `alarm` less than once in 10^20 flows. A
    destination has a sum too, for the flows of sources that had none, as in a flood of forged ones.
    """

    def __init__(self, drain: float, alarm: float) -> None:
        self.drain = drain
        self.alarm = alarm
        # Each sum's level and the time at which it began. The one that changed last comes last.
        self.sums: dict[str, tuple[float, float]] = {}

    def __len__(self) -> int:
        return len(self.sums)

    def add_unflagged(self, flow: Endpoints) -> None:
        for key in flow.source, f"to {flow.destination}":
            level, since = self.sums.pop(key, (0, 0))
            if level > self.drain:
                self.sums[key] = level - self.drain, since

    def add_flagged(self, flow: Endpoints, time: float) -> tuple[float, float]:
        """Return the highest sum that the flow adds to, and when that began."""
        if len(self.sums) > MOST_SUMS:
            self.sums = dict(list(self.sums.items())[MOST_SUMS // 2 :])
        keys = [flow.source]
        if flow.source not in self.sums:
            keys.append(f"to {flow.destination}")
        for key in keys:
            level, since = self.sums.pop(key, (0, time))
            self.sums[key] = min(level + 1, 2 * self.alarm), since
        return max(self.sums[key] for key in keys)

    def raise_to_alarm(self, source: str) -> None:
        level, since = self.sums[source]
        self.sums[source] = max(level, self.alarm), since
