"""Observations that are made in plain Python, and collected until the checks take them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.frame_arrays import Frames
from roadsentry.domains.can.profiles.observing.observations import OBSERVATION, Observed

MOST_REMEMBERED = 4096  # ids, connections or the like; more means a flood, which is found anyway
FIELDS = ["row", "kind", "key", "detail", "time", "amount"]


class Frame(NamedTuple):
    row: int
    key: int
    time: float
    data: bytes


def frames_at(frames: Frames, rows: np.ndarray) -> list[Frame]:
    if not len(rows):
        return []
    keys = frames.keys[rows].tolist()
    times = np.nan_to_num(frames.times[rows], nan=0, posinf=0, neginf=0).tolist()
    return list(map(Frame, rows.tolist(), keys, times, frames.payloads(rows)))


@dataclass
class ObservationLog:
    rows: list[tuple[int, int, int, int, float, float]] = field(default_factory=list)
    details: dict[str, int] = field(default_factory=dict)

    def add(self, frame: Frame, kind: Observed, amount: float = 1.0, detail: str = "") -> None:
        number = self.details.setdefault(detail, len(self.details)) if detail else -1
        self.rows.append((frame.row, kind, frame.key, number, frame.time, amount))

    def take(self) -> tuple[np.ndarray, list[str]]:
        """Empty the log. Return its observations in their frames' order, and their texts."""
        observations = np.zeros(len(self.rows), OBSERVATION)
        if self.rows:
            for name, column in zip(FIELDS, np.array(self.rows).T, strict=True):
                observations[name] = column
            observations["since"] = observations["time"]
            observations["number"] = observations["signal"] = -1
            observations = observations[observations["row"].argsort(kind="stable")]
        details = list(self.details)
        self.rows.clear()
        self.details.clear()
        return observations, details


def remember(memory: dict, key: object, value: object) -> None:
    """Set a key, and drop the oldest if the dictionary is full."""
    if len(memory) >= MOST_REMEMBERED and key not in memory:
        del memory[next(iter(memory))]
    memory[key] = value
