"""A flow's columns, and what its source did before it. Addresses are keys, and never features."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from roadsentry.components import Component
from roadsentry.domains.changes import added_and_removed
from roadsentry.domains.contracts.findings import Finding
from roadsentry.domains.contracts.profile import CHUNK_RECORDS
from roadsentry.domains.contracts.tracker import Tracker
from roadsentry.domains.datasets import IS_MARKED, recordings_of
from roadsentry.domains.evidence import Description, Explanation, measurement
from roadsentry.domains.flow.columns import feature_columns, listed
from roadsentry.domains.flow.endpoints import Ends, ends_of, has_addresses, route
from roadsentry.domains.flow.profiles.history import (
    ALWAYS,
    COUNTS,
    WINDOW_SECONDS,
    Contacts,
    Window,
    contact,
    has_history,
)
from roadsentry.domains.flow.profiles.tabular import ColumnProfile, ColumnTracker
from roadsentry.domains.flow.reader.captures import PARTIAL
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL, UNKNOWN

CONTEXT = [*COUNTS, "new_peer", "new_service", "failed_check"]
# A quiet source is no attack, so a count is raised to its floor: half again what 95% of ordinary
# flows have, and at least 5. It fails a check at four times the most that any had, and at least 20.
FLOOR_QUANTILE, FLOOR_FACTOR, LEAST_FLOOR = 0.95, 1.5, 5
SURGE_FACTOR, LEAST_SURGE = 4, 20
# A source roams if it made more new contacts than this in training, or more flows to them.
ROAMING_CONTACTS, ROAMING_FLOWS = 3, 20
# If the others together made more, and over a fifth of the default budget, none fails a check.
NEW_CONTACT_SHARE = 0.002
MOST_CONTACTS = 100_000
MOST_SUMS = 20_000


@dataclass
class Habits(Component, kind="flow.habits"):
    """A new contact fails a check if the network `is_closed`, unless its source is `roaming`.

    Each source has a cumulative sum, after Page: a flagged flow adds 1, and another takes `drain`
    away. Where 1% are flagged independently, that reaches `alarm` less than once in 10^20 flows.
    """

    contacts: list[list[str]]
    roaming: list[str]
    is_closed: bool
    floors: np.ndarray
    surges: np.ndarray
    drain: float = 0.25
    alarm: float = 10

    def __post_init__(self) -> None:
        counts = {self.floors.shape, self.surges.shape} == {(len(COUNTS),)}
        if not counts or any(len(own) != 4 for own in self.contacts):
            raise ValueError("the sources' habits are not whole")

    def context(self, newcomers: list[Ends], counts: np.ndarray, news: np.ndarray) -> np.ndarray:
        """The features in `CONTEXT`. `newcomers` are the ends of the flows with a new contact."""
        failed = np.max(counts >= self.surges, axis=1)
        failed[news[:, 2]] |= np.array([self.is_watched(ends) for ends in newcomers], bool)
        return np.c_[np.maximum(counts, self.floors), news[:, :2], failed].astype(np.float32)

    def is_watched(self, ends: Ends) -> bool:
        """Whether a new contact fails its check. Ordinary hosts broadcast now and then.

        The limits on a source's surge hold for its broadcasts too.
        """
        return self.is_closed and ends.source not in self._roaming and not ends.is_to_group

    @cached_property
    def known(self) -> Contacts:
        return Contacts(self.contacts)

    @cached_property
    def _roaming(self) -> set[str]:
        return set(self.roaming)


@dataclass(kw_only=True)
class ContextProfile(ColumnProfile, kind="flow.context"):
    """Its last columns are `CONTEXT`."""

    checks: ClassVar[tuple[str, ...]] = ("new_contact", "surge", "unusual_flows", "unusual_flow")
    failed_check: ClassVar[int] = -1

    habits: Habits

    @classmethod
    def learn(cls, records: pl.DataFrame, options: Any) -> Any:
        every = np.ones(len(records), bool)
        return cls.learn_and_extract(records, every, ~every, options)[0]

    @classmethod
    def learn_and_extract(
        cls, records: pl.DataFrame, learn: np.ndarray, keep: np.ndarray, options: Any
    ) -> tuple[Any, np.ndarray]:
        """Without addresses or times, it gives a profile of the columns alone."""
        recordings = [recording for _, recording in recordings_of(records)]
        if not all(map(has_history, recordings)):
            return ColumnProfile.learn_and_extract(records, learn, keep, options)
        normal = learn & (records["label"] == NORMAL).fill_null(False).to_numpy()
        # What a person has marked as false is known, though it be in one unit alone.
        units = np.where(
            records.select(IS_MARKED).to_series(), ALWAYS, records["unit"].rank("dense").cast(int)
        )
        ends = list(_each_ends(records.filter(normal)))
        common = dict(Counter(map(contact, ends)).most_common(MOST_CONTACTS))
        own = [(contact(e), unit) for e, unit in zip(ends, units[normal].tolist(), strict=True)]
        known = Contacts(*zip(*{pair for pair in own if pair[0] in common}, strict=True))
        counts, news, start = [], [], 0
        for recording in recordings:
            window = Window()
            for chunk in recording.iter_slices(CHUNK_RECORDS):
                counts.append(window.update(chunk, flows := ends_of(chunk)))
                rows = slice(start, start := start + len(chunk))
                news.append(known.news(flows, (learn[rows] * units[rows].clip(0)).tolist()))
        counted, new = np.concatenate(counts), np.concatenate(news)
        fresh = (e for e, is_new in zip(ends, new[normal, 2], strict=True) if is_new)
        usual = np.quantile(counted[normal], FLOOR_QUANTILE, axis=0)
        habits = Habits(
            sorted(map(list, common)),
            *_who_roams([e for e in fresh if not e.is_to_group], len(ends)),
            floors=np.maximum(np.ceil(FLOOR_FACTOR * usual), LEAST_FLOOR),
            surges=np.maximum(SURGE_FACTOR * counted[normal].max(axis=0), LEAST_SURGE),
        )
        columns = [*sorted({*feature_columns(records)} - {*CONTEXT}), *CONTEXT]
        context = habits.context(list(_each_ends(records.filter(new[:, 2]))), counted, new)
        context[normal, -1] = 0
        plain = ColumnProfile.learn_columns(records := _with(records, context), learn, columns)
        return cls(**plain.bundled_fields(), habits=habits), plain.extract(records, keep)

    @property
    def inputs(self) -> dict[str, Literal["number", "text"]]:
        own = {name: kind for name, kind in super().inputs.items() if name not in CONTEXT}
        return {"ts": "number", "src_ip": "text", "dst_ip": "text", **own}

    def describe(self) -> Description:
        (facts, _, tables), habits = super().describe(), self.habits
        but = f", except of {listed(habits.roaming)}" * bool(habits.roaming)
        surges = dict(zip(COUNTS, habits.surges.tolist(), strict=True))
        limits = (f"{surges[name]:,.0f} {noun}" for name, noun in COUNTS.items())
        said = [
            f"It judges a flow by {len(self.columns):,} features, and knows "
            f"{len(habits.contacts):,} contacts of a source with a service on a host.",
            f"A new contact raises an incident{but}."
            if habits.is_closed
            else "A new contact alone raises no incident, since training had many.",
            f"In one minute, a source must stay under {', '.join(limits)}.",
        ]
        known = {"contacts": habits.contacts, "roaming": habits.roaming, "surges": surges}
        return Description(facts | known, said, tables)

    def changes_since(self, old: Self) -> Iterator[str]:
        yield from super().changes_since(old)
        said = (
            [route([Ends(s, d, p, "", n)]) for s, d, p, n in o.habits.contacts] for o in (old, self)
        )
        yield from added_and_removed("contacts", *said)

    def tracker(self) -> Tracker:
        return ContextTracker(self)


def _each_ends(records: pl.DataFrame) -> Iterator[Ends]:
    """Equal ones are one object, as there may be millions."""
    met: dict[tuple[str, ...], Ends] = {}
    for chunk in records.iter_slices(CHUNK_RECORDS):
        yield from (met.setdefault(contact(ends), ends) for ends in ends_of(chunk))


def _who_roams(fresh: list[Ends], flows: int) -> tuple[list[str], bool]:
    """From the training flows whose contact is in no other unit."""
    made = Counter(ends.source for ends in fresh)
    contacts = Counter(source for source, *_ in set(map(contact, fresh)))
    roaming = {s for s in made if contacts[s] > ROAMING_CONTACTS or made[s] > ROAMING_FLOWS}
    others = made.keys() - roaming
    are_few = sum(contacts[source] for source in others) <= ROAMING_CONTACTS
    return sorted(roaming), are_few or sum(made[s] for s in others) <= NEW_CONTACT_SHARE * flows


def _with(records: pl.DataFrame, context: np.ndarray) -> pl.DataFrame:
    return records.with_columns(pl.Series(*pair) for pair in zip(CONTEXT, context.T, strict=True))


class ContextTracker(ColumnTracker):
    profile: ContextProfile

    def __init__(self, profile: ContextProfile) -> None:
        super().__init__(profile)
        self.window, self.sums = Window(), dict[str, tuple[float, float]]()
        self.failed = self.timeless = self.unchecked = 0

    def update(self, records: pl.DataFrame) -> np.ndarray:
        if not has_addresses(records):
            raise DataError(
                "The flows lack the addresses by which this model knows each source. Name their "
                "columns, as in --column src_ip=COLUMN --column dst_ip=COLUMN."
            )
        habits, ends = self.profile.habits, ends_of(records)
        news = habits.known.news(ends)
        newcomers = [ends[row] for row in np.flatnonzero(news[:, 2])]
        context = habits.context(newcomers, self.window.update(records, ends), news)
        self.failed += int(context[:, -1].sum())
        self.timeless += records["time"].null_count()
        self.unchecked += sum(not (habits.is_watched(e) or e.is_to_group) for e in newcomers)
        return super().update(_with(records, context))

    def check_verdicts(
        self, records: pl.DataFrame, rows: np.ndarray, features: np.ndarray, sure: np.ndarray
    ) -> list[Finding]:
        """A budget flags some ordinary flows of any busy host, so one odd flow is only a notice.

        It takes a failed check, a `sure` verdict, or many flagged flows: of one source, or of ever
        new sources to one destination.
        """
        if not (self.sums or len(rows)):
            return []
        habits, findings, times = self.profile.habits, [], records["time"].to_numpy()
        places = dict(zip(rows.tolist(), range(len(rows)), strict=True))
        if PARTIAL in records:
            sure = sure & ~records[PARTIAL].fill_null(False).to_numpy()[rows]
        counts = features[:, -len(CONTEXT) :][:, : len(COUNTS)]
        surges = np.max(counts >= habits.surges, axis=1)
        for row, ends in enumerate(ends_of(records)):
            if (place := places.get(row)) is None:
                self._drain(ends)
                continue
            level, since = self._add(ends, times[row])
            if features[place, -1] > 0:
                check, since = "surge" if surges[place] else "new_contact", times[row]
            elif sure[place] and not ends.is_to_group:
                check = None  # which leaves it to the model's own check
            else:
                check = "unusual_flows" if level >= habits.alarm else "unusual_flow"
            if check == "surge":
                own_level, own_since = self.sums[ends.source]
                self.sums[ends.source] = max(own_level, habits.alarm), own_since
            if check:
                findings.append(self._finding(row, ends, check, times[row], since))
        return findings

    def _drain(self, ends: Ends) -> None:
        for key in ends.source, f"to {ends.destination}":
            level, since = self.sums.pop(key, (0, 0))
            if level > self.profile.habits.drain:
                self.sums[key] = level - self.profile.habits.drain, since

    def _add(self, ends: Ends, time: float) -> tuple[float, float]:
        """Return the highest sum that the flow adds to, and when that began."""
        if len(self.sums) > MOST_SUMS:
            self.sums = dict(list(self.sums.items())[MOST_SUMS // 2 :])
        keys = (
            [ends.source] if ends.source in self.sums else [ends.source, f"to {ends.destination}"]
        )
        for key in keys:
            level, since = self.sums.pop(key, (0, time))
            self.sums[key] = min(level + 1, 2 * self.profile.habits.alarm), since
        return max(self.sums[key] for key in keys)

    def _finding(self, row: int, ends: Ends, check: str, time: float, since: float) -> Finding:
        if check != "unusual_flow":
            since = max(since, time - WINDOW_SECONDS)
            victim = ends.destination if check == "new_contact" else ""
            return Finding(row, ends.source, (check,), True, (), time, since, victim=victim)

        def explain() -> Explanation:
            measured = measurement(check, ends.source, "flagged flows", 1, 0)
            return Explanation(f"{route([ends])}: one flow is unlike ordinary traffic", [measured])

        return Finding(row, ends.source, (check,), False, (UNKNOWN,), time, time, explain=explain)

    def _unusual(
        self, records: pl.DataFrame, features: np.ndarray, weights: np.ndarray | None
    ) -> list[Explanation]:
        habits, ends = self.profile.habits, ends_of(records)
        source, found = ends[0].source, []
        counts = features[:, -len(CONTEXT) :].max(axis=0)
        for noun, count, floor in zip(COUNTS.values(), counts, habits.floors, strict=False):
            if count > floor:
                measured = measurement("surge", source, f"{noun} in a minute", count, [None, floor])
                said = (
                    f"its source had {count:,.0f} {measured['what']} (normally under {floor:,.0f})"
                )
                found.append(Explanation(said, [measured]))
        peer, service, both = habits.known.news(ends).max(axis=0)
        news = {
            "these hosts never talked in training": peer,
            "the source never used this service": service,
            "the source never used this service there": both and not (peer or service),
        }
        for said in filter(news.get, news):
            measured = measurement("new_contact", source, "contact", route(ends), "one of training")
            found.append(Explanation(said, [measured]))
        return found + super()._unusual(records, features[:, : -len(CONTEXT)], weights)

    def mismatch(self) -> str | None:
        """A scan or a flood may well outnumber the ordinary flows."""
        return None if self.failed > self.flows / 4 else super().mismatch()

    def unwatched(self) -> dict[str, float]:
        counts = {
            "flows for their source's rate and fan-out, as they have no time": self.timeless,
            "flows for being new contacts, as training had many such": self.unchecked,
        }
        return {what: count / self.flows for what, count in counts.items() if count}
