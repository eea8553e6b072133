"""A file for each incident, with the records around it."""

from collections.abc import Callable
from pathlib import Path

from roadsentry.detection.recorder import Excerpt
from roadsentry.domains.contracts.domain import Domain
from roadsentry.errors import SettingsError

LEAST_CLIPS = 10  # no clip takes more than one such share of the limit


class Clips:
    """Nothing is deleted. When the folder is full, that is said, and no more is written."""

    def __init__(
        self, folder: Path, domain: Domain, megabytes: float, warn: Callable[[str], None]
    ) -> None:
        if folder.exists() and not folder.is_dir():
            raise SettingsError(f"{folder} is a file. Give --clips a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.domain = domain
        self.limit = megabytes * 1e6
        self.warn = warn
        self.written = 0
        self._used = self._measure()
        self._room: dict[str, int] = {}  # what is left to each clip that goes on

    def __call__(self, excerpt: Excerpt) -> None:
        incident = excerpt.incident
        if incident.status == "notice" or not (excerpt.is_first or incident.id in self._room):
            return
        suffix, header, lines = self.domain.reader.as_clip(excerpt.records)
        path = self.folder / f"{incident.id}{suffix}"
        if excerpt.is_first:
            lines = header + lines
        room = self._room.pop(incident.id, int(self.limit / LEAST_CLIPS))
        if is_cut := len(lines) > room:
            lines = lines[: lines.rfind(b"\n", 0, room) + 1]
        if not self._has_room(len(lines)):
            return self._say_full()
        with path.open("wb" if excerpt.is_first else "ab") as file:
            self._used += file.write(lines)
        if excerpt.is_first:
            self.written += 1
        if is_cut:
            self.warn(f"{path} lacks its end, as one clip gets a tenth of --clips-limit.")
        elif not excerpt.is_last:
            self._room[incident.id] = room - len(lines)
        if excerpt.lacks_start:
            self.warn(f"{path} lacks its start, which was long past when the incident opened.")

    def _has_room(self, size: int) -> bool:
        if self._used + size > self.limit:
            self._used = self._measure()  # someone may have made room
        return self._used + size <= self.limit

    def _measure(self) -> float:
        return sum(file.stat().st_size for file in self.folder.iterdir() if file.is_file())

    def _say_full(self) -> None:
        self.warn(
            f"{self.folder} is full, so later clips are missing or cut short. Move some away, "
            f"or raise --clips-limit from {self.limit / 1e6:g} MB."
        )
