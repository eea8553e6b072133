"""Which flagged records and findings are one attack, and whom an incident names."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from roadsentry.components import Component


@dataclass(frozen=True)
class IncidentRule(Component, kind="incident_rule"):
    """How flagged records and findings gather into incidents.

    Those of one attack belong together until `quiet_seconds` pass without another (or
    `quiet_records`, where there is no time). The model's check fires at `least_records` flagged
    ones, and never with None.

    Group keys that each appear within `burst_seconds` of the last share an incident, after
    `burst_after` of them. Unless the burst keeps them, it takes only the first record of each.

    An open incident must not hide what comes later. It gives way to a new one after
    `longest_seconds`, or when one minute brings `surge_factor` times the records of its first or of
    the one before, and at least `surge_records`.
    """

    quiet_seconds: float
    quiet_records: int
    least_records: int | None
    burst_seconds: float
    burst_after: int = 0
    burst_keeps: bool = True
    longest_seconds: float = 3600
    surge_factor: float = 10
    surge_records: int = 100

    @property
    def record_seconds(self) -> float:
        """What a record stands for, where there are no times."""
        return self.quiet_seconds / self.quiet_records

    def clock(self, times: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The times, or where there are none, the records' numbers as seconds."""
        return np.where(np.isnan(times), numbers * self.record_seconds, times)

    def is_gap(self, seconds: Any, records: Any) -> Any:
        """Whether so long a wait ends an incident. Records count where the time is NaN."""
        timeless = seconds != seconds
        return (abs(seconds) > self.quiet_seconds) | (timeless & (records > self.quiet_records))


class Grouping(ABC):
    rule: ClassVar[IncidentRule]

    @abstractmethod
    def subjects(self, records: pl.DataFrame) -> pl.Series:
        """The id, address or pseudonym that an alert names for each record; null if none."""

    @abstractmethod
    def group_keys(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        """For flagged records and their verdicts, a text that is equal within one attack."""

    def scopes(self, records: pl.DataFrame, labels: pl.Series) -> pl.Series:
        """A text that is equal for the group keys that one burst may join. Each has a clock."""
        return labels

    def targets(self, records: pl.DataFrame, subjects: pl.Series) -> pl.Series | None:
        """The name of what each record attacks. A new one has an incident of its own."""
        return None

    def newcomers(self, records: pl.DataFrame) -> pl.Series:
        """Which records of a recording may join a burst."""
        return pl.repeat(True, len(records), eager=True)

    def victims(self, records: pl.DataFrame) -> np.ndarray | None:
        """A number for what each record attacks, where classes may differ by nothing else."""
        return None

    def details(self, label: str, scope: str, records: pl.DataFrame | None) -> dict[str, Any]:
        """Further keys for an incident, from its class, its scope and its first records."""
        return {}
