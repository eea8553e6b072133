"""A domain is a few parts, which its package puts together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from roadsentry.domains.contracts.grouping import Grouping
from roadsentry.domains.contracts.injector import Injector
from roadsentry.domains.contracts.papers import Papers
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.contracts.reader import Reader
from roadsentry.domains.contracts.splitter import Splitter
from roadsentry.domains.options import Options
from roadsentry.errors import DataError


@dataclass(frozen=True, kw_only=True)
class TrainingDefaults:
    """For what `params.yaml` leaves open."""

    false_alarm_ceiling: float  # the most that the default threshold may flag of normal records
    recipes: Sequence[str] = ("boosted", "cascade", "dfsenet", "forest", "fscb")
    classes: Literal["binary", "family", "raw"] = "raw"
    # Of a budget of false alarms, what goes to records that are unlike all normal ones.
    novelty_share: float = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Domain:
    name: str
    noun: str  # what a record is called: frame, flow, beacon
    options: type[Options]  # the settings under `datasets.NAME.data.options`
    reader: Reader
    splitter: Splitter
    profiles: Mapping[str, type[Profile]]  # by a recipe's `features`; one is "default"
    grouping: Grouping
    injector: Injector | None
    papers: Papers
    # Writes the simulated sample into a folder, from a seed and a factor on its length.
    simulate: Callable[[Path, int, float], None]
    # Writes one recording to try the commands on, if the sample is not just one.
    simulate_example: Callable[[Path, int, float], None] | None = None
    defaults: TrainingDefaults
    # For a data set without attacks, where these differ.
    clean_splitter: Splitter | None = None
    clean_defaults: TrainingDefaults | None = None

    def without_attacks(self) -> Self:
        """The domain as a clean data set is split and trained."""
        return replace(
            self,
            splitter=self.clean_splitter or self.splitter,
            defaults=self.clean_defaults or self.defaults,
        )

    def require_injector(self) -> Injector:
        if not self.injector:
            raise DataError(
                f"Attacks cannot be injected into {self.noun}s. "
                "Train on a file with labelled attacks."
            )
        return self.injector
