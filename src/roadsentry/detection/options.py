"""What a caller may ask of a watch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from roadsentry.detection.mutes import Mute
from roadsentry.detection.recorder import MARGIN_SECONDS, Listener


@dataclass(frozen=True, kw_only=True)
class WatchOptions:
    """Which incidents a watch reports, and with what. None of these changes a verdict."""

    mute: Sequence[Mute] = ()  # in addition to the detector's mutes
    source: str | None = None  # the vehicle or site, for the incidents to name
    dbc: Path | None = None  # names the messages and signals in the reasons
    closed_only: bool = False  # no alert as an incident opens, unless there are listeners
    list_members: bool = False  # each incident lists the numbers of its flagged records
    listeners: Sequence[Listener] = ()  # these get the records around each incident
    margin: float = MARGIN_SECONDS  # how far those records reach on each side, in seconds


DEFAULT_OPTIONS = WatchOptions()
