"""The domains, and how a file finds its own."""

from roadsentry.domains.catalogue import DOMAINS, get_domain
from roadsentry.domains.recognition import (
    check_options,
    companions,
    open_recordings,
    open_source,
    recognise,
    taken_for,
)

__all__ = [
    "DOMAINS",
    "check_options",
    "companions",
    "get_domain",
    "open_recordings",
    "open_source",
    "recognise",
    "taken_for",
]
