"""Attacks and benign changes, laid into a recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.random import Generator

from roadsentry.domains.can.frame_arrays import frame_columns, groups, traffic_of
from roadsentry.domains.can.injector.attacks import ATTACKS, Edit, Window
from roadsentry.domains.can.payload_layout import Layout, find_layout
from roadsentry.domains.can.profiles.learning.words import pairs
from roadsentry.domains.can.profiles.tables import BusProfile, layout_of
from roadsentry.errors import DataError, SettingsError
from roadsentry.reading.recordings import NORMAL

LEAST_FRAMES = 50  # for one attack and a quiet stretch before it
OVERHEARD_FRAMES = 100_000
ATTACK_SECONDS = 3.0  # as in Car-Hacking, whose bursts last 3 to 5 s
TURN_SECONDS = 10.0
TELLING_FRAMES = 12  # An attack on fewer frames is drawn again.
MOST_DRAWS = 20

Layouts = dict[str, dict[int, Layout]]  # by bus, then by key


@dataclass(frozen=True)
class Episode:
    label: str
    bus: str
    edit: Edit


@dataclass(frozen=True)
class CleanRecording:
    """One clean recording, to be attacked."""

    records: pl.DataFrame
    layouts: Layouts

    @cached_property
    def traffic(self) -> np.ndarray:
        return traffic_of(self.records)

    @cached_property
    def clock(self) -> np.ndarray:
        return np.ascontiguousarray(self.traffic["time"])

    @cached_property
    def seconds(self) -> float:
        """For how long the bus is awake."""
        steps = np.diff(self.clock)
        return float(steps[steps < 1].sum())

    @cached_property
    def is_on_bus(self) -> dict[str, np.ndarray]:
        buses = self.records["bus"]
        return {bus: (buses == bus).to_numpy() for bus in buses.unique()}

    def window(self, during: slice, overheard: slice, rng: Generator) -> tuple[str, Window]:
        """One of the buses during these rows, and its name."""
        bus = self.records["bus"][int(rng.integers(during.start, during.stop))]
        # On records, `compress` and `take` are several times as fast as an index is.
        frames = self.traffic[during].compress(self.is_on_bus[bus][during])
        heard = self.traffic[overheard].compress(self.is_on_bus[bus][overheard])
        return bus, Window(frames, heard if len(heard) else frames, self.layouts.get(bus, {}))

    def with_episodes(self, episodes: Sequence[Episode]) -> pl.DataFrame:
        """The labelled records after the episodes.

        An added frame takes its line, and any further columns, from the record before it.
        """
        kept, causes = self._changed_by(episodes)
        added = [episode.edit.added for episode in episodes]
        frames = np.concatenate([kept, *added])
        causes = np.append(causes, np.repeat(np.arange(len(added)), list(map(len, added))))
        is_added = np.arange(len(frames)) >= len(kept)
        before = np.maximum(np.searchsorted(self.clock, frames["time"], "right") - 1, 0)
        anchors = np.where(is_added, before, frames["row"])
        order = np.argsort(frames["time"], kind="stable")
        frames, causes, anchors = frames.take(order), causes[order].astype(np.int64), anchors[order]

        labels = pl.Series([*(episode.label for episode in episodes), NORMAL])
        buses = pl.Series([*(episode.bus for episode in episodes), None], dtype=pl.Categorical)
        sources = pl.Series(frames["row"].copy()).replace(-1, None)
        return self.records[anchors].with_columns(
            **frame_columns(frames),
            time=pl.col("time") + (frames["time"] - self.clock[anchors]),
            label=labels.gather(causes),
            bus=pl.coalesce(buses.gather(causes), "bus"),
            tail=self.records["tail"].gather(sources),
        )

    def _changed_by(self, episodes: Sequence[Episode]) -> tuple[np.ndarray, np.ndarray]:
        """The frames that the episodes leave, and the number of the one that labels each.

        The number after the last episode's stands for none.
        """
        traffic = self.traffic.copy()
        is_kept = np.ones(len(traffic), bool)
        causes = np.full(len(traffic), len(episodes))
        for number, episode in enumerate(episodes):
            changed, dropped = episode.edit.changed, episode.edit.dropped
            is_delayed = changed["time"] != self.clock[changed["row"]]
            traffic["time"][changed["row"][is_delayed]] = changed["time"][is_delayed]
            forged = changed[~is_delayed & (causes[changed["row"]] == len(episodes))]
            traffic["data"][forged["row"]] = forged["data"]
            causes[forged["row"]] = number
            if len(dropped):
                is_kept[dropped["row"]] = False
                # No frame is left to carry the label, so those of its bus in that time do.
                during = np.arange(dropped["row"][0], dropped["row"][-1] + 1)
                causes[during[self.is_on_bus[episode.bus][during]]] = number
        return traffic.compress(is_kept), causes[is_kept]


def layouts_of(records: pl.DataFrame, learned: Sequence[BusProfile] = ()) -> Layouts:
    """What an attacker who listened to these frames would know of their messages."""
    layouts: Layouts = {}
    for (bus,), frames in records.group_by("bus"):
        traffic = traffic_of(frames)
        layouts[bus] = {
            key: layout_of_message(traffic.take(rows), learned)
            for key, rows in groups(traffic["key"])
        }
    return layouts


def layout_of_message(frames: np.ndarray, learned: Sequence[BusProfile]) -> Layout:
    """An id's layout, found as in training. A `learned` counter and checksum come first."""
    before, after = pairs(frames["data"][:, None], np.zeros(len(frames)))
    layout = find_layout(before, after, min(int(frames["length"][0]), 8))
    for bus in learned:
        if (number := bus.number_of(frames["key"][0])) >= 0:
            known = layout_of(bus.words_of(number)[0])
            signals = tuple(field for field in layout.signals if not field.mask & known.reserved)
            return known._replace(signals=signals) if known.reserved else layout
    return layout


def inject(
    records: pl.DataFrame, kinds: Sequence[str], rng: Generator, learned: Sequence[BusProfile] = ()
) -> pl.DataFrame:
    """A labelled copy of a clean recording, in which the kinds of attack take turns."""
    kinds = list(kinds or ATTACKS)
    if unknown := [kind for kind in kinds if kind not in ATTACKS]:
        raise SettingsError(f"{unknown[0]} is no kind of attack. Choose from {', '.join(ATTACKS)}.")
    if len(records) < LEAST_FRAMES * len(kinds):
        raise DataError(
            f"{len(records):,} frames are too few to hold {len(kinds)} kinds of attack. "
            f"Give a recording of {LEAST_FRAMES * len(kinds):,} frames or more, or fewer kinds."
        )
    original = CleanRecording(records, layouts_of(records, learned))
    turns = min(int(original.seconds / TURN_SECONDS), len(records) // LEAST_FRAMES)
    return original.with_episodes(episodes(original, kinds, max(turns, len(kinds)), rng))


def episodes(
    original: CleanRecording, kinds: Sequence[str], count: int, rng: Generator
) -> list[Episode]:
    """`count` attacks spread over the recording, each with a quiet stretch either side."""
    edges = np.linspace(0, len(original.clock), count + 1).astype(int)
    drawn = []
    for turn, rows in enumerate(np.diff(edges).tolist()):
        start = int(edges[turn] + rows * rng.uniform(0.35, 0.5))
        end = int(np.searchsorted(original.clock, original.clock[start] + ATTACK_SECONDS, "right"))
        earlier = int(rng.integers(start // 2 + 1))
        overheard = slice(earlier, min(start, earlier + OVERHEARD_FRAMES))
        bus, window = original.window(slice(start, min(end, start + rows * 2 // 5)), overheard, rng)
        kind = kinds[turn % len(kinds)]
        # A victim may be sent too seldom, or a forged value happen to be the true one.
        edit = Edit()
        for _ in range(MOST_DRAWS):
            edit = max(edit, ATTACKS[kind](window, rng), key=lambda edit: len(edit.frames))
            if len(edit.frames) >= TELLING_FRAMES:
                break
        drawn.append(Episode(kind, bus, edit))
    return drawn
