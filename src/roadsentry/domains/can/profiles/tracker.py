"""The tracker of a recording, which may hold several buses under any names."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.domains.can.profiles.channels import TRIAL_FRAMES, Channel, assign
from roadsentry.domains.can.profiles.checks.checker import Checker, Context
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.evidence import BusCase, explain_verdicts
from roadsentry.domains.can.profiles.observing.features import NAMES, F
from roadsentry.domains.can.profiles.observing.observations import Observed
from roadsentry.domains.can.profiles.protocols.notes import Frame, Notes
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.watch import BusWatch
from roadsentry.domains.can.reader import fields
from roadsentry.domains.can.traffic import (
    NOMINAL_SPACING,
    Frames,
    counted_clock,
    groups,
    has_times,
    name_of,
)
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.evidence import Explanation, Figure, IncidentContext

MOST_BUSES = 32
FURTHER_BUSES = "further buses"
IDS_LISTED = 5
LOST_FRAMES = 100_000  # of other buses, after which the incident of a quiet one closes


class BusTracker(Tracker):
    def __init__(self, buses: list[BusProfile], policy: Policy, database: Database) -> None:
        self.buses, self.policy = buses, policy
        self.database = self.glossary = database
        self.channels: dict[str, Channel] = {}
        self.has_times: bool | None = None
        self.line: int | None = None
        self.ticks = self.frames = 0
        self._error_checks: dict[tuple[str, bool], Checker] = {}
        self._latest = np.nan
        self._findings: list[Finding] = []

    def name_with(self, path: Path) -> None:
        """Take the names of messages and signals in reasons from a DBC file."""
        self.glossary = Database.load(path)

    def update(self, records: pl.DataFrame) -> np.ndarray:
        self._findings = []
        if records.is_empty():
            return np.zeros((0, len(NAMES)), np.float32)
        if self.has_times is None:
            self.has_times = has_times(records)
        times = (
            records["time"].to_numpy() if self.timed else self._count(records["line"].to_numpy())
        )
        frames, names = Frames.of(records, times), records["bus"]
        self.frames += len(records)
        self._latest = float(times[-1]) if self.timed else np.nan
        codes = names.to_physical().to_numpy()
        if (codes == codes[0]).all() and (channel := self._channel(names[0])).matched:
            rows, self._findings = channel.update(frames, [])
            channel.heard_at = self.frames
            return rows
        rows, start = np.empty((len(records), len(NAMES)), np.float32), 0
        members = [(names[int(own[0])], own) for _, own in groups(codes)]
        while start < len(rows):
            start = self._update_until_change(frames, members, start, rows)
        return rows

    def findings(self) -> list[Finding]:
        return self._findings

    def faults(self, records: pl.DataFrame) -> list[Finding]:
        """Where a format gives an error frame no time, it has that of the frame before."""
        errors = records["problem"].eq(fields.ERROR_FRAME).arg_true()
        times = records["time"].forward_fill().to_numpy()
        by_bus: dict[tuple[str, bool], Notes] = {}
        for row, (bus, line) in zip(errors, records[errors, ["bus", "line"]].rows(), strict=True):
            time = self._latest if np.isnan(times[row]) else float(times[row])
            timed = not np.isnan(time)
            frame = Frame(row, -1, time if timed else line * NOMINAL_SPACING, b"")
            by_bus.setdefault((bus or "", timed), Notes()).add(frame, Observed.ERROR_FRAME)
        findings, no_features = list[Finding](), np.zeros((0, len(NAMES)), np.float32)
        for (bus, timed), notes in by_bus.items():
            if (bus, timed) not in self._error_checks and len(self._error_checks) >= MOST_BUSES:
                bus = FURTHER_BUSES
            if (bus, timed) not in self._error_checks:
                self._error_checks[bus, timed] = Checker(self._context(bus, timed))
            findings += self._error_checks[bus, timed].check(notes.take()[0], None, no_features)
        return findings

    def scattered(self, features: np.ndarray) -> np.ndarray:
        return features[:, F.SCATTERED] > 0

    def clocks(self) -> dict[str, float]:
        """Each adapter has its own clock. That of a bus that has long been quiet says nothing."""
        if len(self.channels) == 1:
            return {}
        return {
            name: channel.time
            if self.timed and self.frames - channel.heard_at < LOST_FRAMES
            else np.nan
            for name, channel in self.channels.items()
        }

    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        j1939 = any(bus.j1939 for bus in self.buses)
        return explain_verdicts(records, features, self.glossary, j1939)

    def show(self, case: IncidentContext) -> list[Figure]:
        buses = case.records["bus"].cast(pl.String)
        name = next((f.scope for f in case.findings), buses[int(case.flagged.argmax())])
        if (own := (buses == name).to_numpy()).any():
            case = replace(
                case, records=case.records.filter(own), flagged=case.flagged[own], x=case.x[own]
            )
        return list(BusCase(case, self._profile_of(name), self.glossary).show())

    def without_context(self) -> str | None:
        if not 0 < self.frames < TRIAL_FRAMES or any(c.matched for c in self.channels.values()):
            return None
        return (
            "a frame is judged by those before it, and most of the bus's ids have not been heard "
            "yet, so an attack may pass as normal. Give a second of traffic or more, in one piece "
            "or from one source."
        )

    def mismatch(self) -> str | None:
        watches = [watch for _, watch in self._watches()]
        return next(filter(None, (watch.mismatch() for watch in watches)), None)

    def notes(self) -> list[str]:
        notes = []
        for where, watch in self._watches():
            messages, senders = watch.profile.messages, watch.senders
            counts = {
                "Frames of ids that training did not hold": watch.bus["unknown_frames"],
                "Frames of diagnostics and network services": watch.protocols.frames,
                "Times that an id fell silent as it did in training": watch.bus["usual_stops"],
            }
            notes += [f"{what}{where}: {count:,}" for what, count in counts.items() if count]
            absent = messages["key"][(messages["steady"] > 0) & (senders["heard"] == 0)].tolist()
            if absent:
                ids = ", ".join(map(name_of, absent[:IDS_LISTED]))
                more = f" and {len(absent) - IDS_LISTED} more" * (len(absent) > IDS_LISTED)
                notes.append(f"Periodic ids of training that never came{where}: {ids}{more}")
        if self.channels and not self.timed:
            lacking = "training" if self.has_times else "this recording"
            notes.append(
                f"There were no times in {lacking}, so timing was judged by counting frames, "
                "which is coarser, and silent ids were not looked for"
            )
        return notes

    def unwatched(self) -> dict[str, float]:
        counts = {
            f"frames, on {name or 'a nameless bus'}, which is no bus of training": channel.unwatched
            for name, channel in self.channels.items()
            if not channel.watch
        }
        times = {}
        for where, watch in self._watches():
            bus = watch.bus
            counts[f"frames{where}, whose times are missing or step back"] = bus["odd_times"]
            coarse = f"frames{where} for their timing, as their times come in batches"
            counts[coarse] = bus["coarse_frames"]
            settling = f"payloads{where}, while units woke or stopped"
            counts[settling] = bus["unsettled_frames"]
            if (missing := bus["missing_seconds"]) and self.timed:
                gaps = f"time{where}, in which the bus was silent or the logger missed it"
                times[gaps] = float(1 - bus["clock"] / (bus["clock"] + missing))
        return times | {what: int(count) / self.frames for what, count in counts.items() if count}

    @property
    def timed(self) -> bool:
        return bool(self.has_times) and self.buses[0].timed

    def _update_until_change(
        self, frames: Frames, members: list[tuple[str, np.ndarray]], start: int, rows: np.ndarray
    ) -> int:
        """Up to the next frame after which some name may stand for another bus."""
        stop, going = len(rows), []
        for name, own in members:
            if not len(own := own[own.searchsorted(start) :]):
                continue
            if own[0] > start and name not in self.channels and len(self.channels) < MOST_BUSES:
                stop = min(stop, int(own[0]))
                continue
            going.append((channel := self._channel(name), own))
            if (passing := channel.next_change(frames.keys[own])) < len(own):
                stop = min(stop, int(own[passing - 1]) + 1)
        taken = [channel.matched for channel in self.channels.values() if channel.matched]
        for channel, own in going:
            if len(own := own[own < stop]):
                rows[own], found = channel.update(frames.take(own), taken)
                channel.heard_at = self.frames - len(rows) + int(own[-1])
                self._findings += (f._replace(row=int(own[f.row])) for f in found)
        assign(list(self.channels.values()))
        return stop

    def _channel(self, name: str) -> Channel:
        if name not in self.channels and len(self.channels) >= MOST_BUSES:
            name = FURTHER_BUSES
        if name not in self.channels:
            self.channels[name] = Channel(self._context(name, self.timed), self.buses)
            assign(list(self.channels.values()))
        return self.channels[name]

    def _context(self, bus: str, timed: bool) -> Context:
        return Context(bus, None, self.policy, self.database, self.glossary, timed)

    def _profile_of(self, bus: str) -> BusProfile | None:
        watch = self.channels[bus].watch if bus in self.channels else None
        return watch.profile if watch else None

    def _watches(self) -> Iterator[tuple[str, BusWatch]]:
        for name, channel in self.channels.items():
            if channel.watch:
                yield f" on {name}" * (len(self.channels) > 1), channel.watch

    def _count(self, lines: np.ndarray) -> np.ndarray:
        ticks = self.ticks + counted_clock(lines, lines[0] if self.line is None else self.line)
        self.ticks, self.line = int(ticks[-1]), int(lines[-1])
        return ticks * NOMINAL_SPACING
