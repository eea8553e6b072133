"""A home for Numba's compiled code on a read-only machine, where Numba would refuse to start."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def find_cache() -> None:
    """Numba writes beside the package or in the user's cache. Call this before it is imported."""
    # Path.expanduser would raise for a user without a home.
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = Path(__file__).parent, Path(user, "numba")
    if os.environ.get("NUMBA_CACHE_DIR") or any(map(_is_writable, places)):
        return
    # The cache holds code that is run, so it is never a folder that others could have prepared.
    os.environ["NUMBA_CACHE_DIR"] = scratch = tempfile.mkdtemp(prefix="roadsentry-numba-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)


def _is_writable(folder: Path) -> bool:
    """Whether it is there and may be written, or can be made."""
    return os.access(next(filter(os.path.exists, (folder, *folder.parents)), folder), os.W_OK)
