"""What a receiver remembers: a hash table that compiled loops fill, and that forgets with time."""

from typing import NamedTuple

import numpy as np
from numba import njit

from roadsentry.domains.v2x.beacons import MEMORY_SECONDS

SMALLEST = 1 << 10
MIXER = 0x2545F4914F6CDD1D  # odd, with no pattern in its bits: the multiplier of xorshift64*


def entry_type(*fields: tuple) -> np.dtype:
    """An entry has a key, which is odd (0 marks a free place), and the time of its last use."""
    return np.dtype([("key", "i8"), ("time", "f8"), *fields])


class HashTable(NamedTuple):
    entries: np.ndarray
    room: np.ndarray  # of one number: how many more entries may be added


class Memory:
    """A compiled loop takes the `table`, and returns when there is no room for another entry.

    Room runs out at the same beacon however the input is chunked, so chunks cannot change what is
    forgotten.
    """

    def __init__(self, entry: np.dtype) -> None:
        self.table = HashTable(np.zeros(SMALLEST, entry), np.array([SMALLEST // 2]))

    def make_room(self, now: float) -> None:
        entries, room = self.table
        if room[0]:
            return
        kept = np.flatnonzero(
            entries["key"].astype(bool) & (abs(entries["time"] - now) <= MEMORY_SECONDS)
        )
        size = max(SMALLEST, 1 << (3 * len(kept)).bit_length())
        remembered = np.zeros(size, entries.dtype)
        # NumPy copies plain bytes several times faster than records with fields.
        plain = np.dtype((np.void, entries.itemsize))
        remembered.view(plain)[_places(entries["key"][kept], size)] = entries.view(plain)[kept]
        self.table = HashTable(remembered, np.array([size // 2 - len(kept)]))


@njit(nogil=True, inline="always")
def mix(value: int) -> int:
    value *= MIXER
    return value ^ (value >> 32)


@njit(nogil=True, inline="always")
def recall(entries: np.ndarray, room: np.ndarray, key: int, now: float) -> tuple[int, bool]:
    """The place of a key's entry, and whether it holds anything. If not, the caller fills it."""
    key |= 1
    place = mix(key) & (len(entries) - 1)
    while entries[place].key != key:
        if entries[place].key == 0:
            entries[place].key = key
            room[0] -= 1
            return place, False
        place = (place + 1) & (len(entries) - 1)
    return place, abs(now - entries[place].time) <= MEMORY_SECONDS


@njit(cache=True, nogil=True)
def _places(keys: np.ndarray, size: int) -> np.ndarray:
    places, taken = np.empty_like(keys), np.zeros(size, np.bool_)
    for i in range(len(keys)):
        place = mix(keys[i]) & (size - 1)
        while taken[place]:
            place = (place + 1) & (size - 1)
        places[i], taken[place] = place, True
    return places
