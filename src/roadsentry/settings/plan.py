"""The settings of one data set."""

# ruff: noqa: RUF012 - pydantic copies mutable defaults

from typing import Any, Self

from roadsentry.domains import get_domain
from roadsentry.domains.contracts.domain import Domain
from roadsentry.domains.contracts.profile import Profile
from roadsentry.domains.labels import Level
from roadsentry.domains.options import Options
from roadsentry.errors import SettingsError
from roadsentry.reading.options import ReadOptions
from roadsentry.settings.checking import check
from roadsentry.settings.sections import Data, Recipe, Split, Threshold, Training


class Plan(Options):
    """All that decides one data set's results, with its overrides applied."""

    name: str
    seed: int
    data: Data
    split: Split
    training: Training
    threshold: Threshold
    recipes: dict[str, Recipe]
    rules: dict[str, Any] = {}
    mutes: list[str] = []

    @property
    def domain(self) -> Domain:
        domain = get_domain(self.data.domain)
        return domain.without_attacks() if self.data.clean else domain

    @property
    def injects(self) -> bool:
        """Whether it is clean, and learns from attacks that are injected into copies of it."""
        return self.data.clean and self.domain.injector is not None

    def holds_out_stretches(self, profile: Profile | type[Profile]) -> bool:
        """Whether it learns from all data, and is scored on each stretch held out in turn."""
        return self.injects and profile.learns_from_stretches

    def without_rules(self) -> Self:
        """As its models are trained. Rules and mutes are applied to them afterwards."""
        return self.model_copy(update={"rules": {}, "mutes": []})

    @property
    def is_unsupervised(self) -> bool:
        """Whether it has no attacks to learn from, not even injected ones."""
        return self.data.clean and not self.injects

    @property
    def options(self) -> Any:
        kind, place = self.domain.options, f"datasets.{self.name}"
        if "rules" in self.data.options or (self.rules and "rules" not in kind.model_fields):
            raise SettingsError(f"Rules go under {place}.rules, and are for CAN frames alone.")
        options = check(kind, self.data.options, f"{place}.data.options")
        if not self.rules:
            return options
        ruled: Any = check(kind, {"rules": self.rules}, place)
        return options.model_copy(update={"rules": ruled.rules})

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions.remembered(self.data.model_dump())

    @property
    def classes(self) -> Level:
        return self.data.classes or self.domain.defaults.classes
