"""Whom each source met in training."""

from collections.abc import Iterable, Sequence

import numpy as np

from roadsentry.domains.flow.endpoints import Endpoints

Contact = tuple[str, ...]  # a source, a destination, a protocol and a port
# The units of training are numbered from 1.
NO_UNIT = 0  # of a flow that was not learned from
EVERY_UNIT = -1  # of a contact that is known whatever the unit
# The columns of `Contacts.is_new_contact`.
PEER, SERVICE, CONTACT = range(3)


def contact_of(flow: Endpoints) -> Contact:
    return flow.source, flow.destination, flow.protocol, flow.port


class Contacts:
    """The known contacts, each with the unit of training that had it.

    A training flow is judged without the flows of its own unit, as a later one will be.
    """

    def __init__(self, contacts_and_units: Iterable[tuple[Sequence[str], int]]) -> None:
        # The keys are pairs of peers, sources with a service, and whole contacts.
        self.units: dict[tuple[str, ...], int] = {}
        for (source, destination, protocol, port), unit in contacts_and_units:
            for key in (
                (source, destination),
                (destination, source),
                (source, protocol, port),
                (source, destination, protocol, port),
            ):
                self.units[key] = unit if self.units.get(key, unit) == unit else EVERY_UNIT

    def is_new_contact(self, flows: list[Endpoints], units: list[int] | None = None) -> np.ndarray:
        """For each flow, whether its peer, its service and the two together are new to its source.

        The server may have sent the first packet of a flow that goes on after a time-out, so a
        contact is known in both directions.
        """
        if units is None:
            units = [NO_UNIT] * len(flows)
        unit_of = self.units.get
        rows = []
        for flow, unit in zip(flows, units, strict=True):
            source, destination, protocol, source_port, port = flow
            # A key is new if no unit had it, or only the flow's own.
            contact = (
                unit_of((source, destination, protocol, port), unit) == unit
                and unit_of((destination, source, protocol, source_port), unit) == unit
            )
            peer = contact and unit_of((source, destination), unit) == unit
            service = contact and unit_of((source, protocol, port), unit) == unit
            rows.append((peer, service, contact))
        return np.array(rows, bool).reshape(-1, 3)
