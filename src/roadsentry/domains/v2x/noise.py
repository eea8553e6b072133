"""Sensor errors as VeReMi's simulator, F2MD, draws them: slow walks within a claimed bound."""

import numpy as np
from numba import njit

from roadsentry.domains.v2x.beacons import ACCELERATION, HEADING, POSITION, VELOCITY

POSITION_BOUND = (3.0, 5.0)  # metres, drawn once for each vehicle
SPEED_BOUND_SD = 0.0016  # as a share of the speed
HEADING_BOUND = np.radians(20.0)
STEP_SHARE = 1 / 30  # of the bound, in one second
BEARING_STEP = np.radians(0.9)


def add_noise(states: np.ndarray, vehicles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What the sensors read of true `states`, whose rows are 1 s apart and together by vehicle."""
    first = np.diff(vehicles, prepend=-1) != 0
    owner = np.cumsum(first) - 1
    count = first.sum()

    def walk(reach: float) -> np.ndarray:
        steps = rng.normal(0, np.where(first, reach / 2, STEP_SHARE))
        return _walk(steps, first, reach)

    claims = states.copy()
    radius = rng.uniform(*POSITION_BOUND, count)[owner] * np.abs(walk(0.5))
    turns = rng.uniform(-1, 1, len(states)) * np.where(first, np.pi, BEARING_STEP)
    bearing = _walk(turns, first, np.inf)
    claims[:, POSITION] += (radius * [np.cos(bearing), np.sin(bearing)]).T

    # The floor keeps a vehicle at rest from reading exactly zero, as VeReMi's do not.
    speed = np.maximum(np.hypot(*states[:, VELOCITY].T), 1.0)
    speed_bound = rng.normal(0, SPEED_BOUND_SD, count)[owner] * speed
    claims[:, VELOCITY] += (speed_bound * walk(1.0))[:, None]
    claims[:, ACCELERATION] += (speed_bound * walk(1.0) / speed)[:, None]

    east, north = states[:, HEADING].T
    heading_bound = rng.uniform(0, HEADING_BOUND, count)[owner]
    heading_bound *= np.exp(-0.1 * states[:, VELOCITY][:, 0].clip(-15, 15))
    angle = np.arctan2(north, east) + heading_bound * walk(0.5)
    claims[:, HEADING] = np.column_stack([np.cos(angle), np.sin(angle)])
    return claims


@njit(cache=True, nogil=True)
def _walk(steps: np.ndarray, first: np.ndarray, reach: float) -> np.ndarray:
    """A walk for each vehicle, which steps back towards zero once it is beyond `reach`."""
    walk = steps.copy()
    for i in range(1, len(walk)):
        if not first[i]:
            last = walk[i - 1]
            walk[i] = last + (steps[i] if abs(last) < reach else -np.sign(last) * abs(steps[i]))
    return walk
