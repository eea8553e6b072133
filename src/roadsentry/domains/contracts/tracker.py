"""A tracker follows one recording with what its profile has learned."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.evidence import Explanation, Figure, IncidentContext
from roadsentry.errors import SettingsError


class Tracker(ABC):
    """Turns one recording into features, causally: any chunking gives the same rows."""

    # A watch sets this to a quick estimate of what `IncidentContext.explain` gives.
    contributions: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @abstractmethod
    def update(self, records: pl.DataFrame) -> np.ndarray:
        """Return one C-ordered float32 row for each record. NaN means missing."""

    @abstractmethod
    def explain(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None = None
    ) -> Explanation:
        """What is wrong with the first flagged records of an incident.

        `weights` say how much each feature adds to their distance from ordinary traffic.
        """

    def show(self, case: IncidentContext) -> list[Figure]:
        """An incident's evidence, for the analyst's page."""
        return []

    def check_verdicts(
        self, records: pl.DataFrame, rows: np.ndarray, features: np.ndarray, sure: np.ndarray
    ) -> list[Finding] | None:
        """Findings on the flagged `rows`, for checks that weigh verdicts. `features` are theirs.

        The model is `sure` of some. A row that gets a finding no longer counts for the model's own
        check, and one with a weak finding is part of no incident.
        """
        return None

    def scattered(self, features: np.ndarray) -> np.ndarray:
        """Which records hit one of many targets, none of which is a victim of its own."""
        return np.zeros(len(features), bool)

    def name_with(self, path: Path) -> None:
        """Take the names in reasons from a DBC file."""
        raise SettingsError(
            f"This model's reasons name no messages or signals, so {path} is of no use to it. "
            "Leave out --dbc."
        )

    def findings(self) -> list[Finding]:
        """What the checks found in the records of the last update."""
        return []

    def faults(self, records: pl.DataFrame) -> list[Finding]:
        """Findings in records that are unsound, such as a storm of error frames."""
        return []

    def clocks(self) -> dict[str, float]:
        """The present in each scope that does not go by the time of the latest record."""
        return {}

    def unwatched(self) -> dict[str, float]:
        """What could not be watched so far, and why, with its share."""
        return {}

    def newcomers(self, features: np.ndarray) -> np.ndarray | None:
        """Which rows of features may join a burst, as `Grouping.newcomers` tells from records."""
        return None

    def without_context(self) -> str | None:
        """Why most records so far were judged with nothing to compare them to, if they were."""
        return None

    def mismatch(self) -> str | None:
        """Why the input so far is not the kind of traffic that was learned, if it is not."""
        return None

    def notes(self) -> list[str]:
        """Counts for the closing summary: missing values, unseen ids or categories."""
        return []
