"""The tracker of a CAN recording, where its frames enter the domain.

A frame goes from here through the `demultiplexer` to the one of the `channels` that has its bus
name, and on to that bus's `watch`. There `protocols` and `observing` write down what they see, and
`checks` turns that into findings.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import NOMINAL_SPACING, Frames, counted_clock, has_times
from roadsentry.domains.can.profiles import recording_summary
from roadsentry.domains.can.profiles.channels import TRIAL_FRAMES
from roadsentry.domains.can.profiles.checks.checker import Context
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.demultiplexer import Demultiplexer
from roadsentry.domains.can.profiles.error_frames import ErrorFrames
from roadsentry.domains.can.profiles.evidence import IncidentFigures, explain_verdicts
from roadsentry.domains.can.profiles.observing.features import NAMES, F
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Explanation, Figure, IncidentContext

LOST_FRAMES = 100_000  # of other buses, after which the incident of a quiet one closes


class BusTracker(Tracker):
    def __init__(self, buses: list[BusProfile], policy: Policy, database: Database) -> None:
        self.buses = buses
        # Each channel gets a copy of this, with its own name and profile.
        self._context = Context(
            bus="", profile=None, policy=policy, database=database, glossary=database, timed=False
        )
        self._demultiplexer = Demultiplexer(buses)
        self._channels = self._demultiplexer.channels
        self._error_frames = ErrorFrames()
        self._findings: list[Finding] = []
        self._has_times: bool | None = None
        self._latest_time = np.nan
        self._latest_line: int | None = None
        self._ticks = 0

    def name_with(self, path: Path) -> None:
        """Take the names of messages and signals in reasons from a DBC file."""
        self._context = replace(self._context, glossary=Database.load(path))

    def update(self, records: pl.DataFrame) -> np.ndarray:
        self._findings = []
        if records.is_empty():
            return np.zeros((0, len(NAMES)), np.float32)
        if self._has_times is None:
            self._has_times = has_times(records)
            self._context = replace(self._context, timed=self._has_times and self.buses[0].timed)
        frames = Frames.of(records, self._times(records))
        features, self._findings = self._demultiplexer.update(frames, records["bus"], self._context)
        return features

    def _times(self, records: pl.DataFrame) -> np.ndarray:
        """Return the logger's times. Where the input or training had none, lines stand in."""
        if self._context.timed:
            times = records["time"].to_numpy()
            self._latest_time = float(times[-1])
            return times
        lines = records["line"].to_numpy()
        previous_line = lines[0] if self._latest_line is None else self._latest_line
        ticks = self._ticks + counted_clock(lines, previous_line)
        self._ticks, self._latest_line = int(ticks[-1]), int(lines[-1])
        return ticks * NOMINAL_SPACING

    def findings(self) -> list[Finding]:
        return self._findings

    def faults(self, records: pl.DataFrame) -> list[Finding]:
        return self._error_frames.check(records, self._latest_time, self._context)

    def scattered(self, features: np.ndarray) -> np.ndarray:
        return features[:, F.SCATTERED] > 0

    def clocks(self) -> dict[str, float]:
        """Each adapter has its own clock. That of a bus that has long been quiet says nothing."""
        if len(self._channels) == 1:
            return {}
        clocks = {}
        for name, channel in self._channels.items():
            is_live = self._demultiplexer.frames - channel.heard_at < LOST_FRAMES
            clocks[name] = channel.time if self._context.timed and is_live else np.nan
        return clocks

    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        j1939 = any(bus.j1939 for bus in self.buses)
        return explain_verdicts(records, features, self._context.glossary, j1939)

    def show(self, case: IncidentContext) -> list[Figure]:
        buses = case.records["bus"].cast(pl.String)
        name = case.findings[0].scope if case.findings else buses[int(case.flagged.argmax())]
        on_bus = (buses == name).to_numpy()
        if on_bus.any():
            records = case.records.filter(on_bus)
            case = replace(case, records=records, flagged=case.flagged[on_bus], x=case.x[on_bus])
        channel = self._channels.get(name)
        profile = channel.watch.profile if channel and channel.watch else None
        return list(IncidentFigures(case, profile, self._context.glossary).show())

    def without_context(self) -> str | None:
        is_matched = any(channel.matched for channel in self._channels.values())
        if is_matched or not 0 < self._demultiplexer.frames < TRIAL_FRAMES:
            return None
        return (
            "a frame is judged by those before it, and most of the bus's ids have not been heard "
            "yet, so an attack may pass as normal. Give a second of traffic or more, in one piece "
            "or from one source."
        )

    def mismatch(self) -> str | None:
        watches = (channel.watch for channel in self._channels.values() if channel.watch)
        return next(filter(None, map(recording_summary.mismatch, watches)), None)

    def notes(self) -> list[str]:
        notes = list(recording_summary.notes(self._channels.values()))
        if self._channels and not self._context.timed:
            lacking = "training" if self._has_times else "this recording"
            notes.append(
                f"There were no times in {lacking}, so timing was judged by counting frames, "
                "which is coarser, and silent ids were not looked for"
            )
        return notes

    def unwatched(self) -> dict[str, float]:
        return recording_summary.unwatched(self._channels.values())
