"""How far each signal may go alone, from the furthest that it went on clean time."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from roadsentry.domains.can.frame_arrays import Frames
from roadsentry.domains.can.profiles.checks.checker import Context
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.observing.tolerances import TOLERANCES
from roadsentry.domains.can.profiles.rules import Rules
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.can.profiles.watch import BusWatch


def with_signal_limits(profile: BusProfile, recordings: Iterable[Frames]) -> BusProfile:
    """The frames go through the pass that will watch the vehicle, which notes each one's peaks."""
    signals = profile.signals.copy()
    is_known = signals["far_step"] > 0
    signals["far_drift"] = signals["far_lag"] = np.where(is_known, np.inf, 0)
    signals["largest_change"] = np.inf
    unlimited = replace(profile, signals=signals)
    policy = Policy({}, {}, Rules())
    context = Context(profile.name, unlimited, policy, Database(), Database(), profile.timed)
    traces = []
    for frames in recordings:
        watch = BusWatch(context)
        watch.update(frames)
        traces.append(watch.tables.traces)

    def peak(name: str) -> np.ndarray:
        return np.max([trace[name] for trace in traces], axis=0)

    def limit(name: str) -> np.ndarray:
        least = TOLERANCES["far_share"] * 2 * signals["reach"]
        return np.where(is_known, np.maximum(TOLERANCES["margin"] * peak(name), least), 0)

    lone_steps = TOLERANCES["step_margin"] * peak("longest_jump")
    signals["far_step"] = np.maximum(signals["far_step"], lone_steps)
    signals["far_drift"] = limit("largest_drift")
    signals["far_lag"] = limit("largest_lag")
    signals["largest_change"] = np.maximum(peak("largest_change"), 2 * signals["largest_step"])
    return replace(profile, signals=signals)
