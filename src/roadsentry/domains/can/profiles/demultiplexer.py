"""Hands the frames of a recording to a channel for each bus name, and each channel its bus."""

from dataclasses import replace

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import Frames, groups
from roadsentry.domains.can.profiles.channels import TRIAL_FRAMES, Channel
from roadsentry.domains.can.profiles.checks.checker import Context
from roadsentry.domains.can.profiles.observing.features import NAMES
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.watch import BusWatch
from roadsentry.domains.contracts.findings import Finding

MOST_BUSES = 32
FURTHER_BUSES = "further buses"  # the name that all others then share


class Demultiplexer:
    """`buses` are those of training, and `frames` counts the frames of all channels."""

    def __init__(self, buses: list[BusProfile]) -> None:
        self.buses = buses
        self.channels: dict[str, Channel] = {}
        self.frames = 0

    def update(
        self, frames: Frames, names: pl.Series, context: Context
    ) -> tuple[np.ndarray, list[Finding]]:
        """Return features and findings. `names` has each frame's bus name.

        A channel that is new gets a copy of `context`.
        """
        self.frames += len(names)
        codes = names.to_physical().to_numpy()
        if (codes == codes[0]).all():
            channel = self._channel(names[0], context)
            if channel.matched:
                channel.heard_at = self.frames
                return channel.update(frames, taken=[])
        rows_by_name = [(names[int(rows[0])], rows) for _, rows in groups(codes)]
        features = np.empty((len(names), len(NAMES)), np.float32)
        findings: list[Finding] = []
        start = 0
        while start < len(names):
            stop, stretch = self._next_stretch(frames, rows_by_name, start, context)
            taken = [channel.matched for channel in self.channels.values() if channel.matched]
            for channel, rows in stretch:
                features[rows], of_channel = channel.update(frames.take(rows), taken)
                findings += (finding._replace(row=int(rows[finding.row])) for finding in of_channel)
                channel.heard_at = self.frames - len(names) + int(rows[-1])
            self._assign_buses()
            start = stop
        return features, findings

    def _next_stretch(
        self,
        frames: Frames,
        rows_by_name: list[tuple[str, np.ndarray]],
        start: int,
        context: Context,
    ) -> tuple[int, list[tuple[Channel, np.ndarray]]]:
        """Return where the stretch from `start` stops, and each channel's rows in it.

        It stops before a new name, and after a frame that may match a channel to another bus. So
        buses are assigned at the same frames however the recording is cut into chunks.
        """
        stop = len(frames.keys)
        waiting = []
        for name, all_rows in rows_by_name:
            rows = all_rows[all_rows.searchsorted(start) :]
            if not len(rows):
                continue
            if rows[0] > start and name not in self.channels and len(self.channels) < MOST_BUSES:
                stop = min(stop, int(rows[0]))
                continue
            channel = self._channel(name, context)
            waiting.append((channel, rows))
            passing = channel.next_change(frames.keys[rows])
            if passing < len(rows):
                stop = min(stop, int(rows[passing - 1]) + 1)
        return stop, [(channel, rows[rows < stop]) for channel, rows in waiting if rows[0] < stop]

    def _channel(self, name: str, context: Context) -> Channel:
        if name not in self.channels and len(self.channels) >= MOST_BUSES:
            name = FURTHER_BUSES
        if name not in self.channels:
            self.channels[name] = Channel(replace(context, bus=name), self.buses)
            self._assign_buses()
        return self.channels[name]

    def _assign_buses(self) -> None:
        """Give each channel a watch of the bus that it is, or most likely is, or else none."""
        for channel in self.channels.values():
            bus = channel.matched or self._guess_bus(channel)
            if not (channel.watch and channel.watch.profile is bus):
                channel.watch = BusWatch(replace(channel.context, profile=bus)) if bus else None

    def _guess_bus(self, channel: Channel) -> BusProfile | None:
        """While a channel's ids match no bus, its name decides, or their share if it is alone."""
        if len(self.buses) > 1 and channel.frames < TRIAL_FRAMES:
            return None
        bus = channel.namesake
        if not bus and len(self.channels) == 1:
            bus = self.buses[int(np.argmax(channel.shares()))]
        is_taken = any(other.matched is bus for other in self.channels.values())
        return None if is_taken else bus
