"""Whether the traffic as a whole is like that which was learned.

Misbehaving vehicles are a minority, so what nearly all vehicles do is no attack: it is another
town, another beacon rate, or other units.
"""

from typing import Any

import numpy as np
from numba import njit

from roadsentry.domains.v2x.checks import SHADOWING

CENSUS = np.dtype(
    [(name, "f8") for name in ("steps", "on_map", "tracks", "hasty", "erratic", "speeding")]
)
STEPS_REMEMBERED, TRACKS_REMEMBERED = 1000, 200
VOTING_STEPS = 30  # of each track, so that no single one decides
POLLED_BEACON = 5  # a track is judged once, when it has so many and is moving
ON_MAP = 4.0  # metres from a known lane
# Honest steps are on the map about 95 times in 100 at home, and under 10 times in another town.
LEAST_ON_MAP = 0.4
LEAST_STEPS, LEAST_TRACKS, NEARLY_ALL = 200, 10, 0.85


@njit(cache=True, nogil=True, inline="always")
def poll(census: Any, track: Any, reading: Any, top_speed: float) -> None:
    """Count a beacon. Copies and ghosts have no vote, since one attacker can make many."""
    if reading.copied or reading.mimicry > SHADOWING:
        return
    if (
        reading.moved > 0
        and reading.speed > 2
        and reading.position_error < 2
        and reading.history <= VOTING_STEPS
    ):
        census.steps += 1
        weight = 1 / min(census.steps, STEPS_REMEMBERED)
        census.on_map += weight * ((reading.off_lane <= ON_MAP) - census.on_map)
    if reading.history >= POLLED_BEACON and reading.speed > 2 and not track.polled:
        track.polled = True
        census.tracks += 1
        weight = 1 / min(census.tracks, TRACKS_REMEMBERED)
        census.hasty += weight * ((reading.rate > 1.5) - census.hasty)
        census.erratic += weight * ((reading.drift > 2) - census.erratic)
        census.speeding += weight * ((reading.speed > top_speed) - census.speeding)


def other_map(census: np.void) -> str | None:
    if census["steps"] < LEAST_STEPS or census["on_map"] >= LEAST_ON_MAP:
        return None
    return (
        f"Only {census['on_map']:.0%} of the traffic is on roads that the detector knows, so its "
        "road checks are off and constant position offsets pass. Train on traffic from this place."
    )


def other_traffic(census: np.void, interval: float, top_speed: float) -> str | None:
    causes = {
        "hasty": f"send beacons faster than the learned one every {interval:.2g} s",
        "erratic": "move otherwise than their speeds say (are the units metres and seconds?)",
        "speeding": f"drive faster than the learned {top_speed:.0f} m/s",
    }
    found = [cause for name, cause in causes.items() if census[name] >= NEARLY_ALL]
    if census["tracks"] < LEAST_TRACKS or not found:
        return None
    return f"Nearly all vehicles {' and '.join(found)}. Train on honest traffic of this kind."
