"""Each check's limit for each id, from the highest level that it reached on clean time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import Frames
from roadsentry.domains.can.profiles.checks.checker import Context
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.checks.table import CHECKS
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.learning.frames import frames_by_recording
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.tables import BUS_WIDE, BusProfile
from roadsentry.domains.can.profiles.watch import BusWatch

DEFAULTS = np.array([check.limit for check in CHECKS], float)
CEILINGS = np.array([max(check.ceiling, check.limit) for check in CHECKS], float)
EXTRA_FRAMES = [check.name for check in CHECKS].index("extra_frames")


class Trial(NamedTuple):
    """What one clean recording showed under the profile of a bus.

    `peaks` has each check's highest level, in a row for the bus and then one for each of `keys`.
    `names` are the J1939 NAMEs that claimed each address, and `services` those that each id asked
    for. The ids in `no_protocol` look like a transport protocol's, and do not keep to it.
    """

    bus: str
    keys: np.ndarray
    peaks: np.ndarray
    names: dict[int, int]
    services: set[tuple[int, int]]
    no_protocol: set[int]


def try_buses(
    buses: list[BusProfile],
    clean: pl.DataFrame,
    policy: Policy,
    database: Database,
    *,
    is_held_out: bool,
) -> list[Trial]:
    """Watch clean frames. Those that were held out show what a new drive will do."""
    trials = [
        _try_bus(bus, frames, policy, database)
        for bus in buses
        for frames in frames_by_recording(clean, bus)
    ]
    if is_held_out:
        # The whole profile has learned the rates that only these frames show.
        for trial in trials:
            trial.peaks[:, EXTRA_FRAMES] = 0
    return trials


def _try_bus(profile: BusProfile, frames: Frames, policy: Policy, database: Database) -> Trial:
    limits = np.tile(CEILINGS, (len(profile.messages) + 1, 1))
    context = Context(profile.name, profile, policy, database, database, profile.timed)
    watch = BusWatch(context, limits)
    findings = watch.update(frames)[1]
    protocols = watch.protocols
    return Trial(
        bus=profile.name,
        keys=profile.messages["key"].astype(np.uint32),
        peaks=np.maximum(watch.frame_checks.peaks, watch.protocol_checks.peaks),
        names=protocols.j1939.names,
        services=protocols.diagnostics.asked.keys() | protocols.j1939.asked.keys(),
        no_protocol={finding.cause.key for finding in findings if "transport" in finding.checks},
    )


def calibrated(profile: BusProfile, trials: Sequence[Trial]) -> BusProfile:
    """The profile, with all that the trials of its bus showed taken as normal."""
    trials = [trial for trial in trials if trial.bus == profile.name]
    no_protocol = [key for trial in trials for key in trial.no_protocol]
    messages = profile.messages.copy()
    messages["ordinary"] = np.isin(messages["key"], no_protocol)
    return replace(
        profile,
        messages=messages,
        limits=_raised_limits(profile, trials),
        names={str(address): name for trial in trials for address, name in trial.names.items()},
        services=sorted(map(list, {service for trial in trials for service in trial.services})),
    )


def _raised_limits(profile: BusProfile, trials: Sequence[Trial]) -> dict[str, dict[str, float]]:
    peaks = np.zeros((len(profile.messages) + 1, len(CHECKS)))
    for trial in trials:
        # A fold's profile has its ids in another order, and may have some that this one lacks.
        numbers = profile.numbers(trial.keys)
        rows = np.append(0, numbers[numbers >= 0] + 1)
        np.maximum.at(peaks, rows, trial.peaks[np.append(True, numbers >= 0)])
    limits = np.minimum(TOLERANCES["margin"] * peaks, CEILINGS)
    owners = [BUS_WIDE, *profile.ids]
    raised: dict[str, dict[str, float]] = {}
    for row, column in np.argwhere(limits > DEFAULTS).tolist():
        raised.setdefault(CHECKS[column].name, {})[owners[row]] = round(limits[row, column], 3)
    return raised
