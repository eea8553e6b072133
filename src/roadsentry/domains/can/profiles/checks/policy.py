"""The table of checks as one detector has it: with its own numbers, and its owner's rules."""

import mmap
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from roadsentry.domains.can.profiles.checks.buckets import (
    BACKING,
    BUCKET,
    CHECK,
    CLOCK,
    MOST_BACKERS,
    STRONG,
    WEAK,
    CheckState,
)
from roadsentry.domains.can.profiles.checks.check import DELIBERATE, NUMBERS, Check
from roadsentry.domains.can.profiles.checks.excuses import EXCUSES
from roadsentry.domains.can.profiles.checks.table import BY_NAME, CHECKS
from roadsentry.domains.can.profiles.observing.observations import CONDITIONS, Observed
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.rules import Rules
from roadsentry.domains.can.profiles.tables import BUS_WIDE, UNKNOWN_IDS, BusProfile

STRENGTHS = {"backing": BACKING, "weak": WEAK, "strong": STRONG}

Numbers = dict[str, dict[str, float]]


def default_numbers() -> Numbers:
    """Return each check's numbers by its name, and the excuses' discounts under `excuses`.

    An infinite number is left out, since JSON has none.
    """
    numbers = {
        check.name: {name: getattr(check, name) for name in NUMBERS if getattr(check, name) < inf}
        for check in CHECKS
    }
    return numbers | {"excuses": {excuse.name: excuse.discount for excuse in EXCUSES}}


@dataclass
class Policy:
    """A bundle that is older than a check or a tolerance gets today's default for it."""

    numbers: Numbers
    stored_tolerances: dict[str, float]
    rules: Rules

    def __post_init__(self) -> None:
        known = {"excuses", *BY_NAME, *TOLERANCES}
        if newer := sorted({*self.numbers, *self.stored_tolerances} - known):
            raise ValueError(f"this version of Roadsentry knows no {', '.join(newer)}")
        self._limits: dict[int, tuple[BusProfile | None, np.ndarray]] = {}

    @cached_property
    def tolerances(self) -> dict[str, float]:
        """The bundle's tolerances, three of which follow a limit that a rule states.

        Nothing below `jump` or `apart` is observed, so a lower limit must lower those too.
        """
        tolerances = TOLERANCES | self.stored_tolerances
        stated = self.rules.limits
        for check, name in ("jump", "jump"), ("disagreement", "apart"):
            tolerances[name] = min(tolerances[name], stated.get(check, inf))
        return tolerances | {"key_off_share": stated.get("power_down", tolerances["key_off_share"])}

    @cached_property
    def checks(self) -> list[Check]:
        stored = (check._replace(**self.numbers.get(check.name, {})) for check in CHECKS)  # type: ignore[arg-type]
        return [self._with_rules(check) for check in stored]

    def _with_rules(self, check: Check) -> Check:
        """A limit that a rule states has no ceiling above it, so nothing raises it."""
        limit = None if check.name == "power_down" else self.rules.limits.get(check.name)
        if limit is None and check.counts_frames and self.rules.incident_frames:
            limit = self.rules.incident_frames - 1
        if limit is not None:
            check = check._replace(limit=limit, ceiling=0)
        if check.name in self.rules.incidents:
            check = check._replace(strength="strong", hold=max(check.hold, DELIBERATE))
        return check

    def limits(self, bus: BusProfile | None) -> np.ndarray:
        """Return a column of limits for each check, with a row for the bus and one for each id."""
        if id(bus) not in self._limits:
            self._limits[id(bus)] = bus, self._lay_out_limits(bus)
        return self._limits[id(bus)][1]

    def _lay_out_limits(self, bus: BusProfile | None) -> np.ndarray:
        rows = {name: row for row, name in enumerate([BUS_WIDE, *(bus.ids if bus else ())])}
        limits = np.tile([float(check.limit) for check in self.checks], (len(rows), 1))
        for column, check in enumerate(self.checks):
            if bus and check.ceiling > check.limit:
                for name, limit in bus.limits.get(check.name, {}).items():
                    limits[rows[name], column] = limit
                moved = limits[:, column] * self.tolerances["limit_factor"]
                limits[:, column] = moved.clip(max=check.ceiling)
        return limits

    def new_state(self, limits: np.ndarray) -> CheckState:
        """Return empty buckets for one stream of observations."""
        owners = len(limits) + UNKNOWN_IDS
        # These are 30 MB, of which few are ever used. A mapping takes memory only where it is
        # written, whereas `np.zeros` may clear all of it.
        size = owners * len(self.checks) * BUCKET.itemsize
        buckets = np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), BUCKET)
        return CheckState(
            checks=self._check_records,
            by_kind=self._by_kind,
            limits=limits,
            clock=self._clock.copy(),
            buckets=buckets.reshape(owners, len(self.checks)),
            lapsed=np.zeros((owners, CONDITIONS)),
        )

    @cached_property
    def _check_records(self) -> np.ndarray:
        records = np.zeros(len(self.checks), CHECK)
        places = list(BY_NAME)
        bounds = {
            excuse.bounded_by: excuse.condition.bit_length() - 1
            for excuse in EXCUSES
            if excuse.lapses
        }
        for check_record, check in zip(records, self.checks, strict=True):
            backers = [places.index(name) for name in check.backed_by]
            values = check._asdict() | {
                "strength": STRENGTHS[check.strength],
                "backed_by": backers + [-1] * (MOST_BACKERS - len(backers)),
                "yields_to": places.index(check.yields_to) if check.yields_to else -1,
                "bounds": bounds.get(check.name, -1),
            }
            for name in CHECK.names or ():
                check_record[name] = values[name]
        return records

    @cached_property
    def _by_kind(self) -> np.ndarray:
        observes = self._check_records["observes"]
        by_kind = np.full((len(Observed), np.bincount(observes).max()), -1)
        for kind, row in enumerate(by_kind):
            checks = np.flatnonzero(observes == kind)
            row[: len(checks)] = checks
        return by_kind

    @cached_property
    def _clock(self) -> np.ndarray:
        clock = np.zeros(1, CLOCK)
        discounts = self.numbers.get("excuses", {})
        for excuse in EXCUSES:
            discount = discounts.get(excuse.name, excuse.discount)
            clock["discounts"][0, excuse.condition.bit_length() - 1] = discount
        for name in "quiet", "report", "hold_factor", "longest_hold", "pace_leak":
            clock[name] = self.tolerances[name]
        return clock
