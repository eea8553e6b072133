"""What `train` has read to check its files, kept for the `prepare` stage that follows.

That stage runs in the same process and opens the stored copies, which need not be parsed again.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from roadsentry.reading.recordings import Recording

# By the path and the time of change of each copy that a recording is made of.
_Key = frozenset[tuple[Path, int]]
_kept: dict[_Key, tuple[Recording, pl.DataFrame]] = {}


def keep(
    recording: Recording, records: pl.DataFrame, copies: Mapping[Path, Path], read_at: float
) -> None:
    """`copies` has the stored copy of each of the user's files. Reading began at `read_at`."""
    places = []
    for source in recording.sources:
        file, member = _file_and_member(Path(source.name).absolute())
        # A link is stored under its target's name, and a name may hold a class.
        if file not in copies or copies[file].name != file.name:
            return
        if file.stat().st_ctime >= read_at:  # a logger still writes it, so the copy is longer
            return
        places.append(copies[file] / member)
    _kept[_key(places)] = recording, records


def read_whole(recording: Recording) -> pl.DataFrame:
    """The kept records, which are given out once, or else the recording's own."""
    if not _kept:
        return recording.whole()
    kept = _kept.pop(_key([Path(source.name) for source in recording.sources]), None)
    if not kept or _how_it_is_read(kept[0]) != _how_it_is_read(recording):
        return recording.whole()
    original, records = kept
    recording.warnings = [_renamed(text, original, recording) for text in original.warnings]
    return records


def clear() -> None:
    _kept.clear()


def _key(places: list[Path]) -> _Key:
    return frozenset((place, _file_and_member(place)[0].stat().st_ctime_ns) for place in places)


def _file_and_member(place: Path) -> tuple[Path, Path]:
    """A file in an archive is named as if the archive were a folder."""
    file = next(filter(Path.exists, (place, *place.parents)))
    return file, place.relative_to(file)


def _how_it_is_read(recording: Recording) -> tuple[object, ...]:
    return recording.format.name, recording.options


def _renamed(warning: str, original: Recording, copy: Recording) -> str:
    name = rf"(?<!\S){re.escape(original.source.name)}(?!\w)"
    return re.sub(name, lambda _: copy.source.name, warning)
