"""Keeps Numba's cache true for the loops over beacons, which are spread over several files."""

import zlib
from pathlib import Path

_FOLDER = Path(__file__).parent
_FILES = [_FOLDER.parent / "beacons.py", *sorted(_FOLDER.glob("*.py"))]

# Numba's cache watches only a function's own file and what it closes over. So a cached function
# that reads other files closes over this checksum, which is never 0, and what it calls is not
# cached by itself.
SOURCES = zlib.crc32(b"".join(file.read_bytes() for file in _FILES)) + 1
