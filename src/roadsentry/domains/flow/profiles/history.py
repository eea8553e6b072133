"""What each source did in the last minute."""

from heapq import heappop, heappush

import numpy as np
import polars as pl

from roadsentry.domains.flow.endpoints import Endpoints, has_addresses, replies_of

WINDOW_SECONDS = 60
# Each count's feature, and what it counts.
COUNTS = {
    "src_flows_1m": "flows",
    "src_hosts_1m": "hosts",
    "src_ports_1m": "ports",
    "src_failed_1m": "failed connections",
}
MOST_FLOWS = 30_000  # in the window, which bounds memory
# A monitor writes a long connection late, so the clock has stepped only if so many in a row are.
LATE_IN_A_ROW = 50
# Flows are in time order unless this share of them is ten minutes late.
LATE_SHARE, LATE_SECONDS = 0.2, 600


class _Activity:
    """The flows of one source in the window: to each host, to each port, in all, and failed."""

    __slots__ = ("failures", "flows", "hosts", "ports")

    def __init__(self) -> None:
        self.hosts: dict[str, int] = {}
        self.ports: dict[str, int] = {}
        self.flows = 0
        self.failures = 0


_SILENT = _Activity()


class Window:
    """Each source's `COUNTS` in the minute up to the latest flow so far."""

    def __init__(self) -> None:
        self.clock = -np.inf
        self.late_in_a_row = 0
        # Each flow's time, its endpoints and whether it failed. Flows end in any order.
        self.heap: list[tuple[float, Endpoints, bool]] = []
        self.sources: dict[str, _Activity] = {}

    def update(self, records: pl.DataFrame, flows: list[Endpoints]) -> np.ndarray:
        counts = []
        heap, sources = self.heap, self.sources
        for time, flow, replies in zip(records["time"], flows, replies_of(records), strict=True):
            is_late = time is None or time <= self.clock - WINDOW_SECONDS
            self.late_in_a_row = self.late_in_a_row + 1 if is_late else 0
            if time is not None and self.late_in_a_row >= LATE_IN_A_ROW:
                heap.clear()
                sources.clear()
                self.clock = time
                is_late = False
            if not is_late:
                self.clock = max(self.clock, time)
                # TCP refuses with one packet, and an accepted connection has more.
                failed = replies is not None and replies <= (1 if flow.protocol == "tcp" else 0)
                heappush(heap, (time, flow, failed))
                self._count(flow, failed, step=1)
                start = self.clock - WINDOW_SECONDS
                while heap and (heap[0][0] <= start or len(heap) > MOST_FLOWS):
                    _, oldest, failed = heappop(heap)
                    self._count(oldest, failed, step=-1)
            source = sources.get(flow.source, _SILENT)
            counts.append((source.flows, len(source.hosts), len(source.ports), source.failures))
        return np.array(counts, np.float32).reshape(-1, len(COUNTS))

    def _count(self, flow: Endpoints, failed: bool, step: int) -> None:
        if (source := self.sources.get(flow.source)) is None:
            source = self.sources[flow.source] = _Activity()
        for tally, key in (source.hosts, flow.destination), (source.ports, flow.port):
            if count := tally.get(key, 0) + step:
                tally[key] = count
            else:
                del tally[key]
        source.flows += step
        if failed:
            source.failures += step
        if not source.flows:
            del self.sources[flow.source]


def has_history(recording: pl.DataFrame) -> bool:
    """Whether its flows have addresses, and times in order."""
    times = recording["time"]
    late = (times.cum_max() - times > LATE_SECONDS).fill_null(True)
    return has_addresses(recording) and late.sum() < LATE_SHARE * len(late)
