"""The files that came into a data set on a person's word or through screening, and when.

It is kept as `added.json` beside the files, since DVC does not keep their own times.
"""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from roadsentry.atomic import write_text
from roadsentry.storage.layout import FILES

ADDED_FILES = "added.json"


class Manifest:
    """Of the raw data set in `raw`. A sample has none at first, nor has a data set of 0.1.0."""

    def __init__(self, raw: Path) -> None:
        self.path, self._folder = raw / ADDED_FILES, raw / FILES
        self._entries = json.loads(self.path.read_bytes()) if self.path.exists() else {}

    def times(self) -> dict[Path, datetime]:
        """When each file came in, for those that are there and have not changed since."""
        return {
            self._folder / name: datetime.fromisoformat(entry["time"])
            for name, entry in self._entries.items()
            if _is_unchanged(self._folder / name, entry)
        }

    def unlisted(self) -> list[Path]:
        """Files that were put in or changed by hand. Without a manifest, none is known to be."""
        if not self.path.exists():
            return []
        listed = self.times()
        return [file for file in files_under(self._folder) if file not in listed]

    def is_complete(self) -> bool:
        """Whether it is there, with the hash of each file that the data set still has."""
        unhashed = (name for name, entry in self._entries.items() if "sha256" not in entry)
        return self.path.exists() and not any((self._folder / name).exists() for name in unhashed)

    def add(self, times: dict[Path, datetime]) -> None:
        """The entry of a file that has left stays, since a retired file may come back."""
        for file, time in times.items():
            self._entries[file.relative_to(self._folder).as_posix()] = {
                "time": time.isoformat(),
                "bytes": file.stat().st_size,
                "sha256": sha256(file),
            }
        write_text(self.path, json.dumps(self._entries, indent=1, sort_keys=True) + "\n")


def files_under(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return sorted(file for file in path.rglob("[!.]*") if file.is_file())


def added_now(paths: Iterable[Path]) -> dict[Path, datetime]:
    """Each file is a moment later than the one before."""
    return {file: datetime.now() for path in paths for file in files_under(path)}


def sha256(file: Path) -> str:
    status = file.stat()
    return _hash_once(file, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=100_000)
def _hash_once(file: Path, size: int, changed: int) -> str:
    """A command asks several times. The size and the time of change are part of the cache's key."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _is_unchanged(file: Path, entry: dict[str, Any]) -> bool:
    """An entry of 0.2.0 has no hash, until the files are next recorded."""
    if not file.is_file() or file.stat().st_size != entry["bytes"]:
        return False
    return "sha256" not in entry or sha256(file) == entry["sha256"]
