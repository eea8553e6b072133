"""A home for Numba's compiled code where the package is read-only, as on many a gateway.

Numba keeps it beside the package. It does not even read there unless it may write too, and it
refuses to start if it may write nowhere.
"""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
SETTING, SCRATCH = "NUMBA_CACHE_DIR", "roadsentry-numba-"


def find_cache() -> None:
    """Call this before Numba is imported."""
    if _is_writable(PACKAGE):
        return
    # Path.expanduser would raise for a user without a home.
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    home = Path(os.environ.get(SETTING) or Path(user, "numba"))
    if not _is_writable(home):
        # The cache holds code that is run, so it is never a folder that others could have prepared.
        home = Path(tempfile.mkdtemp(prefix=SCRATCH))
        os.environ[SETTING] = str(home)
        atexit.register(shutil.rmtree, home, ignore_errors=True)
    if installed := [*PACKAGE.glob("**/__pycache__/*.nb[ic]")]:
        # Each install has its own copy, since an index must not meet another's files.
        name = f"roadsentry-{max(file.stat().st_mtime_ns for file in installed)}"
        home = home if home.name == name else home / name  # a child inherits the setting
        os.environ[SETTING] = str(home)
        if not home.exists():
            with suppress(OSError):  # another process was first, or Numba compiles again
                _copy(installed, home)


def is_temporary() -> bool:
    """Whether what is compiled now is lost when this process ends."""
    return SCRATCH in os.environ.get(SETTING, "")


def _copy(files: list[Path], home: Path) -> None:
    from numba.core.caching import UserProvidedCacheLocator

    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        for file in files:
            place = UserProvidedCacheLocator.get_suitable_cache_subpath(str(file.parent))
            (folder := Path(scratch, "draft", place)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.name)
        Path(scratch, "draft").rename(home)


def _is_writable(folder: Path) -> bool:
    """Whether it is there and may be written, or can be made."""
    return os.access(next(filter(os.path.exists, (folder, *folder.parents)), folder), os.W_OK)
