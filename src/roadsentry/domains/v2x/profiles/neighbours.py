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


@njit(cache=True, nogil=True, inline="always")
def _chain(x: float, y: float) -> int:
    column, row = int(np.floor(x / (2 * RADIUS))), int(np.floor(y / (2 * RADIUS)))
    return mix(mix(column) + row) & (RING - 1)


@njit(cache=True, nogil=True, inline="always")
def look_around(ring: np.ndarray, heads: np.ndarray, own: Any, within: float, reading: Any) -> None:
    """Compare a track's newest beacon with others' of the last `within` seconds, then add it."""
    nearest, likest, crowd, newer_than_neighbour = RADIUS**2, 1e6, 0, False
    oldest = max(heads[RING] - RING, 0)
    for corner in range(4):
        number = heads[
            _chain(own.x + RADIUS * (corner % 2 * 2 - 1), own.y + RADIUS * (corner // 2 * 2 - 1))
        ]
        for _ in range(LONGEST_CHAIN):
            other = ring[number & (RING - 1)]
            age = own.time - other.time
            if number <= oldest or abs(age) > within:
                break
            number = other.previous
            apart = (other.x + other.vx * age - own.x) ** 2 + (
                other.y + other.vy * age - own.y
            ) ** 2
            if other.key == own.key or apart >= RADIUS**2:
                continue
            crowd += 1
            unlike = abs(other.ax - own.ax) + abs(other.ay - own.ay)
            likest = min(likest, unlike + abs(other.hx - own.hx) + abs(other.hy - own.hy))
            if apart < nearest:
                nearest, newer_than_neighbour = apart, other.born < own.born
    reading.overlap, reading.crowd, reading.newer_than_neighbour = (
        RADIUS - np.sqrt(nearest),
        crowd,
        newer_than_neighbour,
    )
    reading.kinematic_similarity = 1 / (likest + 1e-3) if crowd else 0.0

    chain, number = _chain(own.x, own.y), heads[RING] + 1
    added = ring[number & (RING - 1)]
    added.time, added.born, added.key, added.previous = own.time, own.born, own.key, heads[chain]
    added.x, added.y, added.vx, added.vy = own.x, own.y, own.vx, own.vy
    added.ax, added.ay, added.hx, added.hy = own.ax, own.ay, own.hx, own.hy
    heads[chain] = heads[RING] = number
