"""The plausibility checks: their names, their scales, and how an incident words a failure.

A check measures something that is never negative. Its feature is `value / (value + scale)`, which
lies between 0 and 1, so that trees and networks can share it.
"""

from statistics import median
from typing import NamedTuple

import numpy as np


class Check(NamedTuple):
    """`limit` only decides whether an explanation mentions the check. Models learn their own."""

    name: str
    scale: float
    limit: float = np.inf
    failure: str = ""
    unit: str = ""
    measures: str = ""

    @property
    def topic(self) -> str:
        return self.failure.partition(":")[0]


YES = 0.25  # the scale of a check that is 0 or 1
SHADOWING = 500  # kinematic similarity: acceleration and heading together differ by under 0.001

# Limits lie beyond what 99 in 100 of VeReMi's honest beacons show. The order matters: the first
# `PEAKED` checks also give their highest value so far, and the first `AVERAGED` a running mean.
# fmt: off
CHECKS = (
    Check("own_replay", YES, 0.5, "stale content: repeats one of its own earlier beacons",
          measures="The track sent the same content before."),
    Check("copied", YES, 0.5, "copied content: repeats a neighbour's beacon",
          measures="Another track sent the same content before."),
    Check("position_error", 3, 7,
          "position against speed: {:.0f} m from where its speed leads", "m",
          measures="The distance from where the claimed speeds lead."),
    Check("same_source", YES, measures="The copy is of the same track as the last copy was."),
    Check("copy_age", 3, measures="The seconds since the copied content was first heard."),
    Check("new_pseudonym", YES, 0.5, "pseudonym: changes between beacons",
          measures="The pseudonym differs from that of the track's last beacon."),
    Check("rate", 1, 1.5, "beacon rate: {:.1f} times the usual", "times the usual",
          measures="The beacon rate, against that of honest training traffic."),
    Check("same_position", YES, 0.5, "frozen position: exactly that of its last beacon",
          measures="The position is exactly the last one."),
    Check("same_velocity", YES, 0.5, "frozen speed: exactly that of its last beacon",
          measures="The velocity is exactly the last one, and not zero."),
    Check("moved", 30, measures="The metres moved in a second."),
    Check("speed_change", 3, measures="The change of velocity in a second."),
    Check("speed_error", 3, 20, "speed against acceleration: {:.0f} m/s unaccounted for", "m/s",
          measures="The change of velocity that acceleration leaves unexplained."),
    Check("course_error", 30, 60, "heading: {:.0f} degrees from the way it moved", "degrees",
          measures="The angle between the heading and the way moved."),
    Check("slip", 30, 45, "heading: {:.0f} degrees from its velocity", "degrees",
          measures="The angle between the heading and the velocity."),
    Check("off_road", 6, 10, "road: {:.0f} m or more from where honest traffic has driven", "m",
          measures="The distance from where honest traffic has driven."),
    Check("off_lane", 6, 20, "lane: no honest traffic has driven this way here", "m",
          measures="The same, for traffic in this direction."),
    Check("overlap", 6, 30.5, "overlap: claims the place of another vehicle",
          measures="32 m less the distance to the nearest vehicle."),
    Check("kinematic_similarity", 20, SHADOWING,
          "shadowing: has the acceleration and heading of a vehicle beside it",
          measures="How like a neighbour's its acceleration and heading are."),
    Check("speed", 15, 45, "speed: {:.0f} m/s", "m/s", measures="The claimed speed."),
    Check("sideways", 0.5, measures="The acceleration across the direction of travel."),
    Check("drift", 3, 3, "position against speed: drifts by {:.0f} m each second", "m/s",
          measures="The steady part of the position's error."),
    Check("acceleration", 2, 10, "acceleration: {:.0f} m/s²", "m/s²",
          measures="The claimed acceleration."),
    Check("heading_length", 0.1, 0.02, "heading: not a direction of length 1",
          measures="How far the heading's length is from 1."),
    Check("turn", 30, measures="The degrees turned in a second."),
    Check("at_rest", YES, measures="Speed and acceleration are exactly zero, without noise."),
    Check("crowd", 5, measures="The number of others' recent beacons within 32 m."),
    Check("newer_than_neighbour", YES,
          measures="The track began after that of the nearest vehicle."),
    Check("appearance", 6, 29, "sudden appearance: first heard right beside another vehicle",
          measures="The overlap when the track was first heard."),
    Check("history", 5, measures="The number of the track's earlier beacons."),
    Check("distance_on_map", 200, measures="The metres driven on known lanes."),
    Check("distance_off_map", 200, measures="The metres driven off them."),
    Check("share_off_map", 1, measures="The share of the way that was off them."),
)
# fmt: on
PEAKED, AVERAGED = 3, 20

READING = np.dtype([(check.name, "f8") for check in CHECKS])
SCALES = np.array([check.scale for check in CHECKS], float)
LIMITS = np.array([check.limit for check in CHECKS])
FAILURES_NAMED = 4
# What describes one beacon, and so one step of a window.
STEP_NAMES = [check.name for check in CHECKS] + [f"peak_{check.name}" for check in CHECKS[:PEAKED]]
NAMES = STEP_NAMES + [f"mean_{check.name}" for check in CHECKS[:AVERAGED]]


class Failure(NamedTuple):
    """A check, how many beacons failed it, and their median value."""

    check: Check
    beacons: int
    value: float

    def __str__(self) -> str:
        return self.check.failure.format(self.value)


def values_of(features: np.ndarray) -> np.ndarray:
    """What each check measured, from rows whose first columns are `STEP_NAMES`."""
    shares = features[:, : len(CHECKS)].astype(float).clip(0, 1 - 1e-7)
    return SCALES * shares / (1 - shares)


def find_failures(features: np.ndarray) -> list[Failure]:
    """The checks that any beacon failed, with the most frequent first."""
    values = values_of(features)
    counts = (values > LIMITS).sum(axis=0).tolist()
    ascending = np.sort(values, axis=0)
    failures = [
        Failure(check, count, median(ascending[-count:, column].tolist()))
        for column, (check, count) in enumerate(zip(CHECKS, counts, strict=True))
        if count
    ]
    return sorted(failures, key=lambda failure: -failure.beacons)


def explain(features: np.ndarray, failures: list[Failure]) -> str:
    if failures:
        return "; ".join(map(str, failures))
    if features[:, STEP_NAMES.index("peak_own_replay")].any():
        return "stale content: repeated its own earlier beacons before"
    if not features[:, STEP_NAMES.index("history")].any():
        return "sudden appearance: each beacon comes under a new pseudonym"
    return "no single check failed: the beacons are unusual together"
