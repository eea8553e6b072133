"""The beacons of the last moments, found by place: a ring with a chain for each patch of ground."""

from typing import Any

import numpy as np
from numba import njit

from roadsentry.domains.v2x.profiles.memory import mix

RADIUS = 32.0  # metres. Patches are twice as wide, so four of them cover any circle
RING = 1 << 12  # beacons, and chains
LONGEST_CHAIN = 48  # bounds the work when a flood claims one place
NEARBY = np.dtype(
    [(name, "f8") for name in ("time", "x", "y", "vx", "vy", "ax", "ay", "hx", "hy", "born")]
    + [("key", "i8"), ("previous", "i8")]
)


def empty_ring() -> tuple[np.ndarray, np.ndarray]:
    """The ring, and the number of each chain's newest beacon, followed by that of the newest."""
    return np.zeros(RING, NEARBY), np.zeros(RING + 1, np.int64)


@njit(nogil=True, inline="always")
def _chain(x: float, y: float) -> int:
    column, row = int(np.floor(x / (2 * RADIUS))), int(np.floor(y / (2 * RADIUS)))
    return mix(mix(column) + row) & (RING - 1)


@njit(nogil=True, inline="always")
def look_around(
    ring: np.ndarray, heads: np.ndarray, track: Any, within: float, reading: Any
) -> None:
    """Compare a track's newest beacon with those of others in the last `within` seconds."""
    nearest = RADIUS**2  # distances are squared
    least_difference = 1e6
    crowd = 0
    newer_than_neighbour = False
    oldest = max(heads[RING] - RING, 0)
    for corner in range(4):
        east, north = corner % 2 * 2 - 1, corner // 2 * 2 - 1
        number = heads[_chain(track.x + RADIUS * east, track.y + RADIUS * north)]
        for _ in range(LONGEST_CHAIN):
            other = ring[number & (RING - 1)]
            age = track.time - other.time
            if number <= oldest or abs(age) > within:
                break
            number = other.previous
            dx, dy = other.x + other.vx * age - track.x, other.y + other.vy * age - track.y
            distance = dx**2 + dy**2
            if other.key == track.key or distance >= RADIUS**2:
                continue
            crowd += 1
            difference = abs(other.ax - track.ax) + abs(other.ay - track.ay)
            difference = difference + abs(other.hx - track.hx) + abs(other.hy - track.hy)
            least_difference = min(least_difference, difference)
            if distance < nearest:
                nearest = distance
                newer_than_neighbour = other.born < track.born
    reading.overlap = RADIUS - np.sqrt(nearest)
    reading.crowd = crowd
    reading.newer_than_neighbour = newer_than_neighbour
    reading.kinematic_similarity = 1 / (least_difference + 1e-3) if crowd else 0.0


@njit(nogil=True, inline="always")
def add_to_ring(ring: np.ndarray, heads: np.ndarray, track: Any) -> None:
    chain = _chain(track.x, track.y)
    number = heads[RING] + 1
    added = ring[number & (RING - 1)]
    added.time, added.born, added.key = track.time, track.born, track.key
    added.x, added.y, added.vx, added.vy = track.x, track.y, track.vx, track.vy
    added.ax, added.ay, added.hx, added.hy = track.ax, track.ay, track.hx, track.hy
    added.previous = heads[chain]
    heads[chain] = heads[RING] = number
