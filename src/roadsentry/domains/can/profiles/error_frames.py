"""The checks on error frames, which have no id and so never reach a bus's watch."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import NOMINAL_SPACING
from roadsentry.domains.can.profiles.checks.checker import Checker, Context
from roadsentry.domains.can.profiles.demultiplexer import FURTHER_BUSES, MOST_BUSES
from roadsentry.domains.can.profiles.observing.features import NAMES
from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.protocols.observation_log import Frame, ObservationLog
from roadsentry.domains.can.reader import fields
from roadsentry.domains.contracts.findings import Finding


class ErrorFrames:
    """Each bus has one checker for its error frames with a time, and one for those without."""

    def __init__(self) -> None:
        self._checkers: dict[tuple[str, bool], Checker] = {}

    def check(self, records: pl.DataFrame, latest_time: float, context: Context) -> list[Finding]:
        """Where a format gives an error frame no time, it has that of the frame before.

        `latest_time` is that of the last frame before these records, or NaN.
        """
        rows = records["problem"].eq(fields.ERROR_FRAME).arg_true()
        times = records["time"].forward_fill().to_numpy()
        logs: dict[tuple[str, bool], ObservationLog] = defaultdict(ObservationLog)
        for row, (bus, line) in zip(rows, records[rows, ["bus", "line"]].rows(), strict=True):
            time = latest_time if np.isnan(times[row]) else float(times[row])
            timed = not np.isnan(time)
            frame = Frame(row, key=-1, time=time if timed else line * NOMINAL_SPACING, data=b"")
            logs[bus or "", timed].add(frame, Observed.ERROR_FRAME)
        no_features = np.zeros((0, len(NAMES)), np.float32)
        findings: list[Finding] = []
        for (bus, timed), log in logs.items():
            observations, _ = log.take()
            checker = self._checker(bus, timed, context)
            findings += checker.check(observations, frames=None, features=no_features)
        return findings

    def _checker(self, bus: str, timed: bool, context: Context) -> Checker:
        if (bus, timed) not in self._checkers and len(self._checkers) >= MOST_BUSES:
            bus = FURTHER_BUSES
        if (bus, timed) not in self._checkers:
            self._checkers[bus, timed] = Checker(replace(context, bus=bus, timed=timed))
        return self._checkers[bus, timed]
