"""Each check's limit for each id, from the highest level that it reached on clean time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from roadsentry.domains.can.profiles.checks.checker import Context
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.checks.table import CHECKS
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.tables import BUS_WIDE, BusProfile
from roadsentry.domains.can.profiles.watch import BusWatch
from roadsentry.domains.can.traffic import Frames

DEFAULTS = np.array([check.limit for check in CHECKS], float)
CEILINGS = np.array([max(check.ceiling, check.limit) for check in CHECKS], float)
EXTRA_FRAMES = [check.name for check in CHECKS].index("extra_frames")


class Trial(NamedTuple):
    """What clean frames showed under a profile. `peaks` has a row for the bus, then for `keys`."""

    keys: np.ndarray
    peaks: np.ndarray
    names: dict[int, int]
    services: set[tuple[int, int]]
    no_protocol: set[int]


def try_on(
    profile: BusProfile, frames: Frames, policy: Policy, database: Database, is_held_out: bool
) -> Trial:
    """A profile that never saw the frames shows what a new drive will do."""
    limits = np.tile(CEILINGS, (len(profile.messages) + 1, 1))
    context = Context(profile.name, profile, policy, database, database, profile.timed)
    watch = BusWatch(context, limits)
    findings = watch.update(frames)[1]
    peaks = np.maximum(watch.frame_checks.peaks, watch.protocol_checks.peaks)
    if is_held_out:
        peaks[:, EXTRA_FRAMES] = 0  # the whole profile has learned a rate that only these show
    protocols = watch.protocols
    return Trial(
        keys=profile.messages["key"].astype(np.uint32),
        peaks=peaks,
        names=protocols.j1939.names,
        services=protocols.diagnostics.asked.keys() | protocols.j1939.asked.keys(),
        no_protocol={finding.cause.key for finding in findings if "transport" in finding.checks},
    )


def calibrated(profile: BusProfile, trials: Sequence[Trial]) -> BusProfile:
    peaks = np.zeros((len(profile.messages) + 1, len(CHECKS)))
    for trial in trials:
        numbers = profile.numbers(trial.keys)
        rows = np.append(0, numbers[numbers >= 0] + 1)
        np.maximum.at(peaks, rows, trial.peaks[np.append(True, numbers >= 0)])
    limits, owners = np.minimum(TOLERANCES["margin"] * peaks, CEILINGS), [BUS_WIDE, *profile.ids]
    raised: dict[str, dict[str, float]] = {}
    for row, column in np.argwhere(limits > DEFAULTS).tolist():
        raised.setdefault(CHECKS[column].name, {})[owners[row]] = round(limits[row, column], 3)
    messages = profile.messages.copy()
    messages["ordinary"] = np.isin(messages["key"], [k for t in trials for k in t.no_protocol])
    return replace(
        profile,
        messages=messages,
        limits=raised,
        names={str(address): name for trial in trials for address, name in trial.names.items()},
        services=sorted(map(list, {service for trial in trials for service in trial.services})),
    )
