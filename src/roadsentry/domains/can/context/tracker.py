"""The tracker of a recording, which may hold several buses under any names."""

from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.domains.can.context import reasons
from roadsentry.domains.can.context.features import NAMES
from roadsentry.domains.can.context.habits import Habits
from roadsentry.domains.can.context.watch import BusWatch
from roadsentry.domains.can.dbc import Glossary
from roadsentry.domains.can.traffic import (
    NOMINAL_SPACING,
    counted_clock,
    groups,
    has_times,
    keys_of,
)
from roadsentry.domains.contract import Absence, Tracker

BLAME_LINES = 1 << 18  # more than a chunk holds
TRIAL_FRAMES = 1000  # after which a bus's name is tied to one learned bus
MOST_BUSES = 32


class Channel:
    """The frames under one bus name. Loggers rename and swap buses, so the ids say which it is.

    While on trial it is watched as each learned bus, and each frame gets the features of the one
    that has known most of its ids so far.
    """

    def __init__(self, name: str, buses: list[Habits], timed: bool) -> None:
        namesake_first = sorted(buses, key=lambda bus: bus.name != name)
        self.watches = [BusWatch(bus, timed) for bus in namesake_first]
        self.has_namesake = namesake_first[0].name == name
        self.known = np.zeros(len(buses), int)
        self.frames = 0

    @property
    def watch(self) -> BusWatch:
        return self.watches[self.known.argmax()]

    @property
    def is_foreign(self) -> bool:
        return bool(self._foreign(self.known.max(), self.frames))

    def update(self, frames: tuple, blame: np.ndarray, alone: np.ndarray | bool) -> np.ndarray:
        """`alone` says for each frame whether no other bus has been heard so far."""
        count = min(TRIAL_FRAMES - self.frames, len(frames[0]))
        if not count:
            rows = self.watch.update(frames, blame)
            if self.is_foreign:
                rows[~np.broadcast_to(alone, len(rows))] = 0
            return rows
        alone = np.broadcast_to(alone, len(frames[0]))
        trial, rest = zip(*((column[:count], column[count:]) for column in frames), strict=True)
        known = np.stack([watch.knows(trial[1]).cumsum() for watch in self.watches], axis=1)
        known += self.known
        candidates = np.stack([watch.update(trial, blame) for watch in self.watches])
        rows = candidates[known.argmax(axis=1), np.arange(count)]
        heard = self.frames + np.arange(1, count + 1)
        rows[self._foreign(known.max(axis=1), heard) & ~alone[:count]] = 0
        self.known, self.frames = known[-1], self.frames + count
        return np.vstack([rows, self.update(rest, blame, alone[count:])]) if len(rest[0]) else rows

    def _foreign(self, known: np.ndarray, heard: np.ndarray | int) -> np.ndarray:
        return (known * 4 < heard) & (not self.has_namesake)


class ContextTracker(Tracker):
    def __init__(self, buses: list[Habits]) -> None:
        self.buses = buses
        self.channels: dict[str, Channel] = {}
        self.glossary = Glossary()
        self.blame = np.zeros(BLAME_LINES, np.int64)
        self.has_times: bool | None = None
        self.line: int | None = None
        self.ticks = 0

    def name_with(self, path: Path) -> None:
        """Take the names of messages and signals in reasons from a DBC file."""
        self.glossary = Glossary.load(path)

    def update(self, records: pl.DataFrame) -> np.ndarray:
        if records.is_empty():
            return np.zeros((0, len(NAMES)), np.float32)
        if self.has_times is None:
            self.has_times = has_times(records)
        lines = records["line"].to_numpy()
        frames = (
            records["time"].to_numpy() if self._timed else self._count(lines),
            keys_of(records),
            records["length"].to_numpy(),
            records["data"].to_numpy().view(np.int64),
            lines,
        )
        names = records["bus"]
        codes = names.to_physical().to_numpy()
        if (codes == codes[0]).all():
            channel = self._channel(names[0])
            return channel.update(frames, self.blame, len(self.channels) == 1)
        rows = np.empty((len(records), len(NAMES)), np.float32)
        first_only = len(self.channels.keys() | {names[0]}) == 1
        alone = (np.arange(len(codes)) < np.argmax(codes != codes[0])) & first_only
        for _, own in sorted(groups(codes), key=lambda group: group[1][0]):
            columns = tuple(column[own] for column in frames)
            rows[own] = self._channel(names[int(own[0])]).update(columns, self.blame, alone[own])
        return rows

    def explain(self, records: pl.DataFrame, features: np.ndarray) -> str:
        habits = self._channel(records["bus"][0]).watch.habits
        blamed = self.blame[records["line"].to_numpy() % BLAME_LINES].view(np.uint64)
        return reasons.explain(records, features, blamed, habits, self._timed, self.glossary)

    def absences(self) -> list[Absence]:
        if not self._timed:
            return []
        watches = [channel.watch for channel in self._watched().values()]
        return [absence for watch in watches for absence in watch.absences(self.glossary)]

    def mismatch(self) -> str | None:
        watched = self._watched() or self.channels
        found = [channel.watch.mismatch() for channel in watched.values()]
        return next(filter(None, found), None)

    def notes(self) -> list[str]:
        watched = self._watched()
        notes = [note for channel in watched.values() for note in channel.watch.notes()]
        if unwatched := [name for name in self.channels if name not in watched]:
            notes.append(f"Not watched, as training held no such bus: {', '.join(unwatched)}")
        if self.channels and not self._timed:
            lacking = "training" if self.has_times else "this recording"
            notes.append(
                f"There were no times in {lacking}, so timing was judged by counting frames, "
                "which is coarser, and silent ids were not looked for"
            )
        return notes

    @property
    def _timed(self) -> bool:
        return bool(self.has_times) and self.buses[0].timed

    def _watched(self) -> dict[str, Channel]:
        alone = len(self.channels) == 1
        return {name: c for name, c in self.channels.items() if alone or not c.is_foreign}

    def _channel(self, name: str) -> Channel:
        if name not in self.channels and len(self.channels) >= MOST_BUSES:
            name = "further buses"
        if name not in self.channels:
            self.channels[name] = Channel(name, self.buses, self._timed)
        return self.channels[name]

    def _count(self, lines: np.ndarray) -> np.ndarray:
        ticks = self.ticks + counted_clock(lines, lines[0] if self.line is None else self.line)
        self.ticks, self.line = int(ticks[-1]), int(lines[-1])
        return ticks * NOMINAL_SPACING
