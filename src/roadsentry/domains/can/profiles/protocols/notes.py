"""The observations that the protocols make of one chunk of frames."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.profiles.observing.observations import OBSERVATION, Observed

MOST_REMEMBERED = 4096  # ids, connections or the like; more means a flood, which is found anyway
FIELDS = ["row", "kind", "key", "detail", "time", "amount"]


class Frame(NamedTuple):
    row: int
    key: int
    time: float
    data: bytes


@dataclass
class Notes:
    rows: list[tuple[int, int, int, int, float, float]] = field(default_factory=list)
    details: dict[str, int] = field(default_factory=dict)

    def add(self, frame: Frame, kind: Observed, amount: float = 1.0, detail: str = "") -> None:
        number = self.details.setdefault(detail, len(self.details)) if detail else -1
        self.rows.append((frame.row, kind, frame.key, number, frame.time, amount))

    def take(self) -> tuple[np.ndarray, list[str]]:
        """The observations in the order of their frames, and the texts that they refer to."""
        observations = np.zeros(len(self.rows), OBSERVATION)
        if self.rows:
            for name, column in zip(FIELDS, np.array(self.rows).T, strict=True):
                observations[name] = column
            observations["since"] = observations["time"]
            observations["number"] = observations["signal"] = -1
            observations = observations[observations["row"].argsort(kind="stable")]
        details, self.rows, self.details = list(self.details), [], {}
        return observations, details


def remember(memory: dict, key: object, value: object) -> None:
    if len(memory) >= MOST_REMEMBERED and key not in memory:
        del memory[next(iter(memory))]
    memory[key] = value
