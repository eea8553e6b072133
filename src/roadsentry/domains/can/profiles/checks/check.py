"""What a row of the table of checks holds, and the values that several rows share."""

from collections.abc import Callable
from math import inf
from typing import Literal, NamedTuple

from roadsentry.domains.can.profiles.checks.causes import Cause, Values
from roadsentry.domains.can.profiles.observing.observations import (
    POWER_CHANGE,
    WAKING,
    Observed,
)


class Check(NamedTuple):
    """A leaky bucket, for each id or for the bus. It fires when its level passes `limit`.

    Parameters
    ----------
    observes
        The kind of observation whose amounts fill it. With `each`, they all count as that much.
    reason
        Words the `measure`, as `{observed}` and `{expected}`, with `{place}`, `{partner}` and
        `{detail}`.
    strength
        A strong check opens an incident, and a weak one gives a notice. A backing one does neither.
    classes
        Of its attack. A model may choose among them, and the first is the default.
    ceiling
        Calibration may raise the limit up to this.
    leak
        What the level loses each second, or `by_frames` for each frame of the id in between. At
        infinity, the level is the latest amount.
    lasts
        Seconds for which the evidence must have gone on.
    hold
        Seconds for which its notice waits for more, and its incident at the least.
    backed_by
        It is strong while one of these checks holds on the same frame. For that, each of the two
        need only pass its `hint`, if it has one.
    yields_to
        It does not fire where this check, which is earlier in the table, does.
    only_if, notice_if, strong_if, excused_by
        The conditions under which it counts an observation, gives a notice, is strong by itself,
        and passes over one.
    counts_frames
        The rule `incident_frames` sets its limit.
    blames_frame
        The frame at which it fires is itself the attack's.
    """

    name: str
    observes: Observed
    about: str
    reason: str
    measure: Callable[[Cause], Values]
    strength: Literal["strong", "weak", "backing"]
    classes: tuple[str, ...]
    per_bus: bool = False
    limit: float = 0
    ceiling: float = 0
    leak: float = inf
    by_frames: bool = False
    each: float = 0
    lasts: float = 0
    hold: float = 0
    hint: float = inf
    backed_by: tuple[str, ...] = ()
    yields_to: str = ""
    only_if: int = 0
    notice_if: int = 0
    strong_if: int = 0
    excused_by: int = 0
    counts_frames: bool = False
    blames_frame: bool = True


# The fields of which a bundle holds its own copy.
NUMBERS = ("limit", "ceiling", "leak", "each", "lasts", "hold", "hint")

FLOODING = "flooding"
INJECTION = ("spoofing", "replay", "payload-fuzzing")
MASQUERADE, SUSPENSION = ("masquerade",), ("suspension",)
DIAGNOSTIC, PROTOCOL = ("diagnostic",), ("protocol",)
# These are attacks of their own. All others forge frames, and one attack may look like several.
SEPARATE_CLASSES = ("suspension", "diagnostic", "bus-error")

UNSETTLED = WAKING | POWER_CHANGE
DELIBERATE = 10.0  # seconds that an incident waits for the next step of something done by hand
CONFIRMED = 0.5  # seconds; a real signal's glitch is over sooner
