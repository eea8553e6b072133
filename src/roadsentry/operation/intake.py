"""Screening new files: which are learned from, which wait, and which are set aside."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import polars as pl
from mlflow.entities.model_registry import ModelVersion

from roadsentry.atomic import write_text
from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.running import run_detector
from roadsentry.errors import DataError
from roadsentry.operation import folders
from roadsentry.operation.drift import Baseline
from roadsentry.pipeline.dataset import Read, read_files, split_data
from roadsentry.pipeline.processed import read_folder, scan_records, validate
from roadsentry.registry.lookup import CHAMPION
from roadsentry.registry.registry import Registry
from roadsentry.settings import Params, Plan, choose
from roadsentry.storage.layout import Workspace

SOUND = "sound so far"
TAKEN, DEFERRED, WAITING, REJECTED = "taken in", "deferred", "waiting", "set aside"


@dataclass(frozen=True)
class Arrival:
    """A new file or folder, and what has become of it so far."""

    path: Path
    status: str = SOUND
    reason: str = ""
    reads: list[Read] = field(default_factory=list, repr=False)
    drift: dict[str, float] = field(default_factory=dict)
    drifted: bool = False  # as far as `retraining.drift`

    @property
    def records(self) -> int:
        return sum(len(read.records) for read in self.reads)

    @property
    def most_drift(self) -> float | None:
        return max(self.drift.values(), default=None)

    def __str__(self) -> str:
        words = f"{self.path.name} is {self.status}"
        if self.reason:
            words += f": {self.reason}"
        if self.drifted:
            return f"{words} (drift {self.most_drift:.2f}, past the limit)"
        return words if self.most_drift is None else f"{words} (drift {self.most_drift:.2f})"


Arrivals = list[Arrival]


@dataclass(frozen=True)
class Intake:
    """The steps of screening for one data set. Each passes over what is no longer sound."""

    workspace: Workspace
    params: Params
    name: str

    def find(self) -> Arrivals:
        choose(self.params.datasets, self.name, "datasets")
        return [Arrival(path) for path in folders.find_arrivals(self.workspace, self.name)]

    def validate(self, arrivals: Arrivals) -> Arrivals:
        def check(arrival: Arrival) -> Arrival:
            if copy := folders.find_copy(self.workspace, self.name, arrival.path):
                raise DataError(f"{self.name} has this file already, as {copy.name}.")
            reads = read_files(self._plan, [arrival.path])
            validate(
                self._plan, reads, self.workspace.suites, self._checks, self.workspace.check_cache
            )
            return replace(arrival, reads=reads)

        self._checks.unlink(missing_ok=True)
        return self._each(check, arrivals)

    def screen(self, arrivals: Arrivals) -> Arrivals:
        """Hold back what may teach an attack as normal, and set aside what lacks a column."""
        champion, mutes = self._champion, self._plan.mutes

        def check(arrival: Arrival) -> Arrival:
            doubted = [read for read in arrival.reads if self._plan.data.clean or not _labels(read)]
            if not champion:
                reason = "there is no champion to check it for attacks"
                return self._hold(arrival, reason) if doubted else arrival
            for read in arrival.reads:
                champion.profile.tracker().update(_sound(read).head(1))
            incidents = [
                incident for read in doubted for incident in _incidents(champion, read, mutes)
            ]
            if not incidents:
                return arrival
            worst = max(incidents, key=lambda incident: incident.records)
            return self._hold(
                arrival,
                f"the champion finds incidents in it ({len(incidents):,}); the largest is "
                f"{worst.label}, on {worst.records:,} records: {worst.reason}",
            )

        return self._each(check, arrivals)

    def measure_drift(self, arrivals: Arrivals) -> Arrivals:
        data = self._registry.data(self._version) if self._version else None
        if not self._champion or not data:
            return arrivals
        baseline = Baseline.of(self._champion.profile, data.records)

        def measure(arrival: Arrival) -> Arrival:
            drift = baseline.drift(pl.concat(map(_sound, arrival.reads), how="diagonal_relaxed"))
            drifted = max(drift.values(), default=0) >= self.params.retraining.drift
            return replace(arrival, drift=drift, drifted=drifted)

        return [
            measure(arrival) if arrival.status in (SOUND, WAITING) else arrival
            for arrival in arrivals
        ]

    def check_fit(self, arrivals: Arrivals) -> Arrivals:
        """Set aside the files that the data set cannot be prepared with."""
        new = [read for arrival in arrivals if arrival.status == SOUND for read in arrival.reads]
        if not new:
            return arrivals
        present = read_folder(self._plan, self.workspace.raw(self.name))
        with suppress(DataError):
            split_data(self._plan, present + new)
            return arrivals
        split_data(self._plan, present)  # if this fails too, the new files are not to blame

        def check(arrival: Arrival) -> Arrival:
            split_data(self._plan, present + arrival.reads)
            present.extend(arrival.reads)
            return arrival

        return self._each(check, arrivals)

    def take_in(self, arrivals: Arrivals) -> Arrivals:
        """Unless they are too few and too like the old ones. Then they stay for the next round."""
        if not (sound := [arrival for arrival in arrivals if arrival.status == SOUND]):
            return arrivals
        status, reason = self._weigh(sound)
        paths = [arrival.path for arrival in sound]
        moved = folders.take_in(self.workspace, self.name, paths) if status == TAKEN else paths
        places = dict(zip(paths, moved, strict=True))

        def settle(arrival: Arrival) -> Arrival:
            return replace(arrival, path=places[arrival.path], status=status, reason=reason)

        return self._each(settle, arrivals)

    def withdraw(self, arrivals: Arrivals) -> Arrivals:
        """Take this round's files out again, so that they spoil no later candidate."""
        reason = "a model that learned from it fails on the champion's data"
        withdrawn = [
            self._hold(arrival, reason) if arrival.status == TAKEN else arrival
            for arrival in arrivals
        ]
        if any(arrival.status == TAKEN for arrival in arrivals):
            folders.record_files(self.workspace, self.name)
        return withdrawn

    def _weigh(self, sound: Arrivals) -> tuple[str, str]:
        """Whether these are taken in or deferred, and why."""
        settings = self.params.retraining
        if any(arrival.drifted for arrival in sound):
            return TAKEN, f"the new files' drift reaches the limit of {settings.drift:g}"
        reads = [read for arrival in sound for read in arrival.reads]
        new = sum(len(read.records) if self._plan.data.clean else _labels(read) for read in reads)
        old = 0
        if (processed := self.workspace.processed(self.name)).exists():
            old = scan_records(processed).select((~pl.col("injected")).sum()).collect().item()
        if new > settings.growth * old:
            return TAKEN, f"{new:,} new records to learn from, beside {old:,}"
        return DEFERRED, f"little drift, and only {new:,} new records to learn from"

    def _each(self, step: Callable[[Arrival], Arrival], arrivals: Arrivals) -> Arrivals:
        """Apply `step` to the sound ones, and set aside those that fail it."""

        def attempt(arrival: Arrival) -> Arrival:
            try:
                return step(arrival)
            except DataError as error:
                return self._set_aside(arrival, error)

        return [attempt(arrival) if arrival.status == SOUND else arrival for arrival in arrivals]

    def _hold(self, arrival: Arrival, reason: str) -> Arrival:
        path = folders.move(arrival.path, folders.make_folder(self.workspace.waiting(self.name)))
        return replace(arrival, path=path, status=WAITING, reason=reason)

    def _set_aside(self, arrival: Arrival, error: DataError) -> Arrival:
        rejected = folders.make_folder(self.workspace.rejected(self.name))
        path = folders.move(arrival.path, rejected / f"{datetime.now():%Y-%m-%d-%H%M%S}")
        report = path.with_name(f"{path.name}.report.html")
        if self._checks.exists():
            self._checks.replace(report)
        reason = str(error).replace(str(self._checks), str(report))
        reason = reason.replace(str(arrival.path), path.name)
        write_text(report.with_suffix(".txt"), reason + "\n")
        return replace(arrival, path=path, status=REJECTED, reason=reason)

    @property
    def _checks(self) -> Path:
        """The report of the file that is being validated."""
        return self.workspace.cache / "intake" / f"{self.name}.html"

    @cached_property
    def _plan(self) -> Plan:
        return self.params.plan(self.name)

    @cached_property
    def _registry(self) -> Registry:
        return Registry(self.workspace, self.name)

    @cached_property
    def _version(self) -> ModelVersion | None:
        return self._registry.holder(CHAMPION)

    @cached_property
    def _champion(self) -> Detector | None:
        return self._registry.detector(self._version) if self._version else None


def _labels(read: Read) -> int:
    return read.records["label"].count()


def _sound(read: Read) -> pl.DataFrame:
    sound = read.records.filter(pl.col("problem").is_null())
    return sound.with_columns(recording=pl.lit(read.recording.name), injected=False)


def _incidents(detector: Detector, read: Read, mute: list[str]) -> list[Incident]:
    return run_detector(detector, read.records, read.recording.name, mute).incidents
