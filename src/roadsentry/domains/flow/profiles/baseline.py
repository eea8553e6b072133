"""What is ordinary in a network: who contacts whom, and how busy a source gets."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from roadsentry.components import Component
from roadsentry.domains.contracts.profile import CHUNK_RECORDS
from roadsentry.domains.datasets import IS_MARKED, recordings_of
from roadsentry.domains.flow.endpoints import Endpoints, endpoints_of
from roadsentry.domains.flow.profiles.contacts import (
    CONTACT,
    EVERY_UNIT,
    NO_UNIT,
    PEER,
    SERVICE,
    Contact,
    Contacts,
    contact_of,
)
from roadsentry.domains.flow.profiles.history import COUNTS, Window
from roadsentry.reading.recordings import NORMAL

# The features that a flow has beside its own columns.
CONTEXT = [*COUNTS, "new_peer", "new_service", "failed_check"]
FAILED_CHECK = -1  # its column, both in the context and in a whole row of features
# A quiet source is no attack, so a count is raised to its floor: half again what 95% of ordinary
# flows have, and at least 5. It fails a check at four times the most that any had, and at least 20.
FLOOR_QUANTILE, FLOOR_FACTOR, LEAST_FLOOR = 0.95, 1.5, 5
SURGE_FACTOR, LEAST_SURGE = 4, 20
# A source is exempt if it made more new contacts than this in training, or more flows to them.
EXEMPT_CONTACTS, EXEMPT_FLOWS = 3, 20
# If the others together made more, and over a fifth of the default budget, none fails a check.
NEW_CONTACT_SHARE = 0.002
MOST_CONTACTS = 100_000


@dataclass
class NetworkBaseline(Component, kind="flow.habits"):
    """A new contact fails a check if the network `is_closed`, unless its source is exempt."""

    contacts: list[list[str]]
    roaming: list[str]  # the exempt sources
    is_closed: bool
    floors: np.ndarray  # for each of the `COUNTS`
    surges: np.ndarray
    # These are for `CumulativeSums`.
    drain: float = 0.25
    alarm: float = 10

    def __post_init__(self) -> None:
        has_each_count = self.floors.shape == self.surges.shape == (len(COUNTS),)
        if not has_each_count or any(len(contact) != 4 for contact in self.contacts):
            raise ValueError("the sources' habits are not whole")

    @cached_property
    def known(self) -> Contacts:
        return Contacts((contact, EVERY_UNIT) for contact in self.contacts)

    @cached_property
    def exempt_sources(self) -> set[str]:
        return set(self.roaming)

    def context(
        self, counts: np.ndarray, is_new: np.ndarray, new_flows: list[Endpoints]
    ) -> np.ndarray:
        """The features in `CONTEXT`. `new_flows` are those of the rows whose contact is new."""
        failed = self.is_surge(counts)
        failed[is_new[:, CONTACT]] |= np.array([self.is_watched(flow) for flow in new_flows], bool)
        columns = [np.maximum(counts, self.floors), is_new[:, PEER], is_new[:, SERVICE], failed]
        return np.column_stack(columns).astype(np.float32)

    def is_surge(self, counts: np.ndarray) -> np.ndarray:
        return np.max(counts >= self.surges, axis=1)

    def is_watched(self, flow: Endpoints) -> bool:
        """Whether a new contact fails its check. Ordinary hosts broadcast now and then.

        The limits on a source's surge hold for its broadcasts too.
        """
        return self.is_closed and flow.source not in self.exempt_sources and not flow.is_to_group


def with_context(records: pl.DataFrame, context: np.ndarray) -> pl.DataFrame:
    return records.with_columns(
        pl.Series(name, values) for name, values in zip(CONTEXT, context.T, strict=True)
    )


def learn_baseline(records: pl.DataFrame, learn: np.ndarray) -> tuple[NetworkBaseline, np.ndarray]:
    """Learn from the normal ones of the `learn` rows, and return the context of all rows too."""
    is_normal = learn & (records["label"] == NORMAL).fill_null(False).to_numpy()
    # What a person has marked as false is known, even if it is in one unit alone.
    is_marked = records.select(IS_MARKED).to_series().to_numpy()
    units = records["unit"].rank("dense").cast(int).to_numpy()
    normal_flows = list(_shared_endpoints(records.filter(is_normal)))
    common = dict(Counter(map(contact_of, normal_flows)).most_common(MOST_CONTACTS))
    normal_units = np.where(is_marked, EVERY_UNIT, units)[is_normal].tolist()
    met = set(zip(map(contact_of, normal_flows), normal_units, strict=True))
    known = Contacts((contact, unit) for contact, unit in met if contact in common)

    counts, is_new = _replay(records, known, np.where(learn & ~is_marked, units, NO_UNIT))
    new_normal_flows = [
        flow
        for flow, has_new_contact in zip(normal_flows, is_new[is_normal, CONTACT], strict=True)
        if has_new_contact and not flow.is_to_group
    ]
    exempt_sources, is_closed = _exemptions(new_normal_flows, len(normal_flows))
    usual = np.quantile(counts[is_normal], FLOOR_QUANTILE, axis=0)
    baseline = NetworkBaseline(
        contacts=sorted(map(list, common)),
        roaming=exempt_sources,
        is_closed=is_closed,
        floors=np.maximum(np.ceil(FLOOR_FACTOR * usual), LEAST_FLOOR),
        surges=np.maximum(SURGE_FACTOR * counts[is_normal].max(axis=0), LEAST_SURGE),
    )

    new_flows = list(_shared_endpoints(records.filter(is_new[:, CONTACT])))
    context = baseline.context(counts, is_new, new_flows)
    context[is_normal, FAILED_CHECK] = 0
    return baseline, context


def _shared_endpoints(records: pl.DataFrame) -> Iterator[Endpoints]:
    """Flows of one contact share one object, as there may be millions of them."""
    first_flows: dict[Contact, Endpoints] = {}
    for chunk in records.iter_slices(CHUNK_RECORDS):
        yield from (first_flows.setdefault(contact_of(flow), flow) for flow in endpoints_of(chunk))


def _replay(
    records: pl.DataFrame, known: Contacts, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `COUNTS`, and what is new in it to the units other than its own."""
    counts, is_new = [], []
    for start, recording in recordings_of(records):
        window = Window()
        for chunk in recording.iter_slices(CHUNK_RECORDS):
            flows = endpoints_of(chunk)
            counts.append(window.update(chunk, flows))
            is_new.append(known.is_new_contact(flows, units[start : start + len(chunk)].tolist()))
            start += len(chunk)
    return np.concatenate(counts), np.concatenate(is_new)


def _exemptions(new_flows: list[Endpoints], all_flows: int) -> tuple[list[str], bool]:
    """The exempt sources, and whether the network is closed without them.

    `new_flows` are the training flows whose contact is in no other unit.
    """
    flows = Counter(flow.source for flow in new_flows)
    contacts = Counter(source for source, *_ in set(map(contact_of, new_flows)))
    exempt = {
        source
        for source in flows
        if contacts[source] > EXEMPT_CONTACTS or flows[source] > EXEMPT_FLOWS
    }
    others = flows.keys() - exempt
    has_few_contacts = sum(contacts[source] for source in others) <= EXEMPT_CONTACTS
    has_few_flows = sum(flows[source] for source in others) <= NEW_CONTACT_SHARE * all_flows
    return sorted(exempt), has_few_contacts or has_few_flows
