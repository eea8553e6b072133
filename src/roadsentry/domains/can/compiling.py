"""How the loops over frames are compiled."""

import zlib
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

# Functions that are compiled so allocate nothing, and need no reference counts.
compiled: Any = njit(nogil=True, error_model="numpy", _nrt=False)  # type: ignore
# What every frame goes through is inlined, as a call would copy each array's description.
inlined: Any = njit(nogil=True, error_model="numpy", _nrt=False, forceinline=True)  # type: ignore
cached: Any = njit(cache=True, nogil=True, error_model="numpy")


@cache
def digest() -> int:
    """Return a checksum of the files that the compiled passes are made from. It is never 0.

    Numba's cache watches only a function's own file and what it closes over, so a cached function
    that calls into other files closes over this.
    """
    patterns = (
        "checksums.py",
        "profiles/tables.py",
        "profiles/checks/buckets.py",
        "profiles/observing/*.py",
    )
    files = sorted(file for pattern in patterns for file in Path(__file__).parent.glob(pattern))
    return zlib.crc32(b"".join(file.read_bytes() for file in files)) + 1
