"""The table of domains. Each is imported when it is first asked for."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from roadsentry.domains.contracts.domain import Domain

# Flows come last, since any table is a table of flows.
DOMAINS: dict[Any, str] = {
    "can": "roadsentry.domains.can:CAN",
    "v2x": "roadsentry.domains.v2x:V2X",
    "flow": "roadsentry.domains.flow:FLOW",
}


@cache
def get_domain(name: str) -> Domain:
    return resolve_name(DOMAINS[name])
