"""Each check's limit for each id, from the highest level that it reached on clean time."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from roadsentry.domains.can.checks.table import CHECKS, TOLERANCES, C
from roadsentry.domains.can.dbc import Database
from roadsentry.domains.can.rules import Rules
from roadsentry.domains.can.tables import BusProfile
from roadsentry.domains.can.traffic import Frames
from roadsentry.domains.can.watch import BusWatch

CEILINGS = np.array([max(check.ceiling, check.limit) for check in CHECKS])


def calibrate(
    profile: BusProfile,
    trials: Iterable[tuple[BusProfile, Frames]],
    rules: Rules,
    database: Database,
) -> BusProfile:
    """Each trial is a profile of the same bus, and clean frames to watch with it.

    A profile that never saw its frames shows what a new drive will do to `profile`.
    """
    peaks, bus_peaks = np.zeros_like(profile.messages["limits"]), np.zeros(len(CHECKS))
    names: dict[str, int] = {}
    services: set[tuple[int, int]] = set()
    ordinary: set[int] = set()
    for stand_in, frames in trials:
        watch = BusWatch(stand_in, profile.timed, rules, TOLERANCES, database)
        watch.bus["calibrating"] = True
        found = watch.check(frames, stand_in.numbers(frames.keys))[1]
        ordinary |= {finding.key for finding in found if finding.check == C.TRANSPORT}
        numbers = profile.numbers(stand_in.messages["key"].astype(np.uint32))
        own = watch.senders["peaks"]
        if stand_in is not profile:
            # A rate that only these frames show is part of what `profile` has learned.
            own[:, C.EXTRA_FRAMES] = 0
        np.maximum.at(peaks, numbers[numbers >= 0], own[numbers >= 0])
        bus_peaks = np.maximum(bus_peaks, watch.bus["peaks"])
        protocols = watch.protocols
        names |= {str(address): name for address, name in protocols.j1939.names.items()}
        services |= protocols.diagnostics.asked.keys() | protocols.j1939.asked.keys()
    messages = profile.messages.copy()
    messages["limits"] = np.clip(TOLERANCES["margin"] * peaks, messages["limits"], CEILINGS)
    messages["ordinary"] = np.isin(messages["key"], list(ordinary))
    limits = np.clip(TOLERANCES["margin"] * bus_peaks, profile.limits, CEILINGS)
    asked = [list(pair) for pair in sorted(services)]
    return replace(profile, messages=messages, limits=limits, names=names, services=asked)


def with_limits_of(stand_in: BusProfile, profile: BusProfile) -> BusProfile:
    messages = stand_in.messages.copy()
    numbers = profile.numbers(messages["key"].astype(np.uint32))
    for name in "limits", "ordinary":
        messages[name][numbers >= 0] = profile.messages[name][numbers[numbers >= 0]]
    return replace(stand_in, messages=messages, limits=profile.limits, services=profile.services)
