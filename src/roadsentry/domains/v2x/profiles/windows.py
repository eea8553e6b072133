"""The compiled pass that keeps the last beacons of each track, for the networks."""

from collections.abc import Callable

import numpy as np
from numba import njit

from roadsentry.domains.v2x.profiles.checks import STEP_NAMES
from roadsentry.domains.v2x.profiles.compiling import SOURCES
from roadsentry.domains.v2x.profiles.memory import HashTable, entry_type, recall

WINDOW = 10  # beacons, as in the sequence paper
STEP = len(STEP_NAMES)  # the features of one of them
HISTORY = entry_type(("steps", "f4", (WINDOW * STEP,)))


def _compile(sources: int) -> Callable[..., int]:
    @njit(cache=True, nogil=True)
    def slide_windows(
        times: np.ndarray,
        keys: np.ndarray,
        steps: np.ndarray,
        histories: HashTable,
        windows: np.ndarray,
    ) -> int:
        """Fill `windows`, and return the number of rows done before `histories` ran out of room."""
        return _slide(times, keys, steps, histories, windows) if sources else 0

    return slide_windows


slide_windows = _compile(SOURCES)


@njit(nogil=True, inline="always")
def _slide(
    times: np.ndarray,
    keys: np.ndarray,
    steps: np.ndarray,
    histories: HashTable,
    windows: np.ndarray,
) -> int:
    entries, room = histories
    kept = (WINDOW - 1) * STEP
    for i in range(len(times)):
        if not room[0]:
            return i
        place, known = recall(entries, room, keys[i], times[i])
        history = entries[place]
        for k in range(kept):
            windows[i, k] = history.steps[k + STEP] if known else 0.0
        for k in range(STEP):
            windows[i, kept + k] = steps[i, k]
        for k in range(kept + STEP):
            history.steps[k] = windows[i, k]
        history.time = times[i]
    return len(times)
