"""When each file of a data set came in by a person's word, or through screening.

It is kept as `added.json` beside the files, since DVC does not keep their own times.
"""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from roadsentry.atomic import write_text
from roadsentry.storage.layout import FILES

INVENTORY = "added.json"


def files_under(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(f for f in path.rglob("[!.]*") if f.is_file())


def added_times(raw: Path) -> dict[Path, datetime]:
    """Of the files that are listed, and still have the size that they had."""
    return {
        file: datetime.fromisoformat(entry["time"])
        for name, entry in _read(raw).items()
        if (file := raw / FILES / name).is_file() and file.stat().st_size == entry["bytes"]
    }


def unlisted(raw: Path) -> list[Path]:
    """Files that were put in or changed by hand. Without an inventory, none is known to be."""
    known = added_times(raw)
    return [f for f in files_under(raw / FILES) if f not in known] * (raw / INVENTORY).exists()


def enter(raw: Path, times: dict[Path, datetime]) -> None:
    entries = _read(raw) | {
        file.relative_to(raw / FILES).as_posix(): {
            "time": time.isoformat(),
            "bytes": file.stat().st_size,
        }
        for file, time in times.items()
    }
    write_text(raw / INVENTORY, json.dumps(entries, indent=1, sort_keys=True) + "\n")


def now(paths: Iterable[Path]) -> dict[Path, datetime]:
    """Each file is a moment later than the one before."""
    return {file: datetime.now() for path in paths for file in files_under(path)}


def _read(raw: Path) -> dict[str, dict]:
    return json.loads((raw / INVENTORY).read_bytes()) if (raw / INVENTORY).exists() else {}
