"""What a source did lately, and whom it met in training."""

from collections.abc import Iterable
from heapq import heappop, heappush

import numpy as np
import polars as pl

from roadsentry.domains.flow.endpoints import Ends, has_addresses, replies_of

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
ALWAYS = -1  # stands for the unit of something that is known whatever the unit


class Window:
    """Each source's `COUNTS` in the minute up to the latest flow so far."""

    def __init__(self) -> None:
        self.clock, self.late = -np.inf, 0
        self.flows: list[tuple[float, Ends, bool]] = []  # a heap, as flows end in any order
        # For each source: its flows for each host and each port, and all and the failed ones.
        self.sources: dict[str, tuple[dict[str, int], dict[str, int], list[int]]] = {}

    def update(self, records: pl.DataFrame, ends: list[Ends]) -> np.ndarray:
        counts, flows = [], self.flows
        for time, own, replies in zip(records["time"], ends, replies_of(records), strict=True):
            is_late = time is None or time <= self.clock - WINDOW_SECONDS
            self.late = self.late + 1 if is_late else 0
            if time is not None and self.late >= LATE_IN_A_ROW:
                flows.clear()
                self.sources, self.clock, is_late = {}, time, False
            if not is_late:
                self.clock = max(self.clock, time)
                # A refusal is one packet, and an accepted connection has more.
                failed = replies is not None and replies <= (own.protocol == "tcp")
                heappush(flows, (time, own, failed))
                self._count(own, failed, 1)
                start = self.clock - WINDOW_SECONDS
                while flows and (flows[0][0] <= start or len(flows) > MOST_FLOWS):
                    _, old, failed = heappop(flows)
                    self._count(old, failed, -1)
            hosts, ports, (total, failures) = self.sources.get(own.source) or ((), (), (0, 0))
            counts.append((total, len(hosts), len(ports), failures))
        return np.array(counts, np.float32).reshape(-1, len(COUNTS))

    def _count(self, ends: Ends, failed: bool, step: int) -> None:
        if not (source := self.sources.get(ends.source)):
            source = self.sources[ends.source] = {}, {}, [0, 0]
        hosts, ports, totals = source
        for tally, key in (hosts, ends.destination), (ports, ends.port):
            if count := tally.get(key, 0) + step:
                tally[key] = count
            else:
                del tally[key]
        totals[0] += step
        totals[1] += step * failed
        if not totals[0]:
            del self.sources[ends.source]


class Contacts:
    """A contact is a source, a destination, a protocol and a port.

    A training flow is judged without the flows of its own unit, as a later one will be.
    """

    def __init__(self, contacts: Iterable[Iterable[str]], units: Iterable[int] = ()) -> None:
        self.units: dict[tuple[str, ...], int] = {}
        units = iter(units)
        for source, destination, *service in contacts:
            unit, peers = next(units, ALWAYS), (source, destination)
            for key in peers, peers[::-1], (source, *service), (*peers, *service):
                self.units[key] = unit if self.units.get(key, unit) == unit else ALWAYS

    def news(self, ends: list[Ends], units: Iterable[int] = ()) -> np.ndarray:
        """For each flow, whether its peer, its service and the two together are new to its source.

        The server may have sent the first packet of a flow that goes on after a time-out.
        """
        known, units, news = self.units.get, iter(units), []
        for source, destination, protocol, source_port, port in ends:
            unit = next(units, None)
            is_new = (
                known((source, destination, protocol, port), unit) == unit
                and known((destination, source, protocol, source_port), unit) == unit
            )
            peer = is_new and known((source, destination), unit) == unit
            news.append((peer, is_new and known((source, protocol, port), unit) == unit, is_new))
        return np.array(news, bool).reshape(-1, 3)


def contact(ends: Ends) -> tuple[str, ...]:
    return ends.source, ends.destination, ends.protocol, ends.port


def has_history(recording: pl.DataFrame) -> bool:
    """Whether its flows have addresses, and times in order."""
    times = recording["time"]
    late = (times.cum_max() - times > LATE_SECONDS).fill_null(True)
    return has_addresses(recording) and late.sum() < LATE_SHARE * len(late)
