"""Whether the traffic as a whole is like that which was learned.

Misbehaving vehicles are a minority, so what nearly all vehicles do is no attack: it is another
town, another beacon rate, or other units.
"""

from typing import Any

import numpy as np
from numba import njit

from roadsentry.domains.v2x.profiles.checks import SHADOWING

SHARES = np.dtype(
    [(name, "f8") for name in ("steps", "on_map", "tracks", "high_rate", "erratic", "speeding")]
)
STEPS_REMEMBERED, TRACKS_REMEMBERED = 1000, 200
VOTING_STEPS = 30  # of each track, so that no single one decides
COUNTED_BEACON = 5  # a track is judged once, when it has so many and is moving
ON_MAP = 4.0  # metres from a known lane
# Honest steps are on the map about 95 times in 100 at home, and under 10 times in another town.
LEAST_ON_MAP = 0.4
LEAST_STEPS, LEAST_TRACKS, NEARLY_ALL = 200, 10, 0.85


@njit(nogil=True, inline="always")
def update_shares(shares: Any, track: Any, reading: Any, top_speed: float) -> None:
    """Count a beacon. Copies and ghosts have no vote, since one attacker can make many."""
    if reading.copied or reading.kinematic_similarity > SHADOWING:
        return
    if (
        reading.moved > 0
        and reading.speed > 2
        and reading.position_error < 2
        and reading.history <= VOTING_STEPS
    ):
        shares.steps += 1
        weight = 1 / min(shares.steps, STEPS_REMEMBERED)
        shares.on_map += weight * ((reading.off_lane <= ON_MAP) - shares.on_map)
    if reading.history >= COUNTED_BEACON and reading.speed > 2 and not track.counted:
        track.counted = True
        shares.tracks += 1
        weight = 1 / min(shares.tracks, TRACKS_REMEMBERED)
        shares.high_rate += weight * ((reading.rate > 1.5) - shares.high_rate)
        shares.erratic += weight * ((reading.drift > 2) - shares.erratic)
        shares.speeding += weight * ((reading.speed > top_speed) - shares.speeding)


def other_map(shares: np.void) -> str | None:
    if shares["steps"] < LEAST_STEPS or shares["on_map"] >= LEAST_ON_MAP:
        return None
    return (
        f"Only {shares['on_map']:.0%} of the traffic is on roads that the detector knows, so its "
        "road checks are off and constant position offsets pass. Train on traffic from this place."
    )


def other_traffic(shares: np.void, interval: float, top_speed: float) -> str | None:
    causes = {
        "high_rate": f"send beacons faster than the learned one every {interval:.2g} s",
        "erratic": "move otherwise than their speeds say (are the units metres and seconds?)",
        "speeding": f"drive faster than the learned {top_speed:.0f} m/s",
    }
    common = [cause for name, cause in causes.items() if shares[name] >= NEARLY_ALL]
    if shares["tracks"] < LEAST_TRACKS or not common:
        return None
    return f"Nearly all vehicles {' and '.join(common)}. Train on honest traffic of this kind."
