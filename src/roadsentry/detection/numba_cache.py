"""A folder for Numba's compiled code where the package is read-only, as on many a gateway.

Numba keeps that code in `NUMBA_CACHE_DIR`, beside the package, or in the user's cache. It reads
only from a folder that it may write to, and it refuses to start if there is none.
"""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
SETTING = "NUMBA_CACHE_DIR"
TEMPORARY_PREFIX = "roadsentry-numba-"


def ensure_cache_folder() -> None:
    """Call this before Numba is imported."""
    if _is_writable(PACKAGE):
        return
    if not _is_writable(_lasting_folder()):
        # The cache holds code that is run, so it is never a folder that others could have prepared.
        os.environ[SETTING] = tempfile.mkdtemp(prefix=TEMPORARY_PREFIX)
        atexit.register(shutil.rmtree, os.environ[SETTING], ignore_errors=True)


def is_temporary() -> bool:
    """Whether what is compiled now is lost when this process ends."""
    return TEMPORARY_PREFIX in os.environ.get(SETTING, "")


def _lasting_folder() -> Path:
    """Where Numba turns when it cannot write beside the package."""
    if chosen := os.environ.get(SETTING):
        return Path(chosen)
    if user_cache := os.environ.get("XDG_CACHE_HOME"):
        return Path(user_cache, "numba")
    try:
        return Path.home() / ".cache" / "numba"
    except RuntimeError:  # the user has no home
        return PACKAGE


def _is_writable(folder: Path) -> bool:
    """Whether it is there and may be written, or can be made."""
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), folder)
    return os.access(nearest, os.W_OK)
