"""Screening new files: which are learned from, which wait, and which are set aside."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

import polars as pl
from mlflow.entities.model_registry import ModelVersion

from roadsentry.atomic import write_text
from roadsentry.detection.bundle import load_bundle
from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.watch import Watch
from roadsentry.domains.contract import CHUNK_RECORDS
from roadsentry.errors import DataError
from roadsentry.operation import folders
from roadsentry.operation.drift import Baseline
from roadsentry.pipeline.dataset import Read, read_files, split_data
from roadsentry.pipeline.preparing import RECORDS, read_folder, validate
from roadsentry.registry.gate import data_of
from roadsentry.registry.lookup import CHAMPION, fetch_bundle
from roadsentry.registry.promotion import reconcile
from roadsentry.registry.store import aliases, connect
from roadsentry.settings import Plan, Retraining
from roadsentry.workspace.layout import Workspace

SOUND, TAKEN, DEFERRED, WAITING, REJECTED = "sound", "taken in", "deferred", "waiting", "set aside"


@dataclass
class Arrival:
    """A new file or folder, and what has become of it so far."""

    path: Path
    status: str = SOUND
    reason: str = ""
    reads: list[Read] = field(default_factory=list, repr=False)
    drift: dict[str, float] = field(default_factory=dict)

    @property
    def records(self) -> int:
        return sum(len(read.records) for read in self.reads)

    @property
    def most_drift(self) -> float | None:
        return max(self.drift.values(), default=None)


@dataclass(frozen=True)
class Intake:
    """One round of screening for one data set. Each step passes over what is no longer sound."""

    workspace: Workspace
    plan: Plan
    arrivals: list[Arrival]

    def having(self, status: str) -> list[Arrival]:
        return [arrival for arrival in self.arrivals if arrival.status == status]

    def validate(self) -> None:
        workspace, name = self.workspace, self.plan.name
        self._checks.unlink(missing_ok=True)
        for arrival in self.having(SOUND):
            with self._set_aside_on_error(arrival):
                if copy := folders.find_copy(workspace, name, arrival.path):
                    raise DataError(f"{name} has this file already, as {copy.name}.")
                arrival.reads = read_files(self.plan, [arrival.path])
                validate(self.plan, arrival.reads, workspace.suites, self._checks)

    def screen(self, mute: list[str]) -> None:
        """Hold back what may teach an attack as normal, and set aside what lacks a column."""
        champion = self._champion
        for arrival in self.having(SOUND):
            with self._set_aside_on_error(arrival):
                doubted = [r for r in arrival.reads if self.plan.data.clean or not _labels(r)]
                if not champion:
                    if doubted:
                        self.hold(arrival, "there is no champion to check it for attacks")
                    continue
                for read in arrival.reads:
                    champion.profile.tracker().update(_sound(read).head(1))
                if incidents := [i for r in doubted for i in _incidents(champion, r, mute)]:
                    worst = max(incidents, key=lambda incident: incident.records)
                    self.hold(
                        arrival,
                        f"the champion finds incidents in it ({len(incidents):,}); the largest is "
                        f"{worst.label}, on {worst.records:,} records: {worst.reason}",
                    )

    def measure_drift(self) -> None:
        learned = data_of(self.workspace, self._version) if self._version else None
        if not self._champion or learned is None:
            return
        baseline = Baseline.of(self._champion.profile, learned)
        for arrival in self.having(SOUND) + self.having(WAITING):
            records = pl.concat(map(_sound, arrival.reads), how="diagonal_relaxed")
            arrival.drift = baseline.drift(records)

    def check_fit(self) -> None:
        """Set aside the files that the data set cannot be prepared with."""
        if not (sound := self.having(SOUND)):
            return
        present = read_folder(self.plan, self.workspace.raw(self.plan.name))
        try:
            split_data(self.plan, present + [read for a in sound for read in a.reads])
        except DataError:
            split_data(self.plan, present)  # if this fails too, the new files are not to blame
            for arrival in sound:
                with self._set_aside_on_error(arrival):
                    split_data(self.plan, present + arrival.reads)
                    present += arrival.reads

    def take_in(self, settings: Retraining) -> None:
        """Unless they are too few and too like the old ones. Then they stay for the next round."""
        if not (sound := self.having(SOUND)):
            return
        clean, processed = self.plan.data.clean, self.workspace.processed(self.plan.name) / RECORDS
        new = sum(len(r.records) if clean else _labels(r) for a in sound for r in a.reads)
        old = 0
        if processed.exists():
            old = pl.scan_parquet(processed).select((~pl.col("injected")).sum()).collect().item()
        drift = max(arrival.most_drift or 0 for arrival in sound)
        if drift >= settings.drift:
            status, reason = TAKEN, f"drift of {drift:.2f} reaches the limit of {settings.drift:g}"
        elif new > settings.growth * old:
            status, reason = TAKEN, f"{new:,} new records to learn from, beside {old:,}"
        else:
            status, reason = DEFERRED, f"little drift, and only {new:,} new records to learn from"
        paths = [arrival.path for arrival in sound]
        if status == TAKEN:
            paths = folders.take_in(self.workspace, self.plan.name, paths)
        for arrival, path in zip(sound, paths, strict=True):
            arrival.path, arrival.status, arrival.reason = path, status, reason

    def withdraw(self, reason: str) -> None:
        """Take this round's files out again, so that they spoil no later challenger."""
        if taken := self.having(TAKEN):
            for arrival in taken:
                self.hold(arrival, reason)
            folders.record_files(self.workspace, self.plan.name)

    def hold(self, arrival: Arrival, reason: str) -> None:
        waiting = folders.make_folder(self.workspace.waiting(self.plan.name))
        arrival.path = folders.move(arrival.path, waiting)
        arrival.status, arrival.reason = WAITING, reason

    @property
    def _checks(self) -> Path:
        """The report of the file that is being validated."""
        return self.workspace.cache / "intake" / f"{self.plan.name}.html"

    @contextmanager
    def _set_aside_on_error(self, arrival: Arrival) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            rejected = folders.make_folder(self.workspace.rejected(self.plan.name))
            path = folders.move(arrival.path, rejected / f"{datetime.now():%Y-%m-%d-%H%M%S}")
            report = path.with_name(f"{path.name}.report.html")
            if self._checks.exists():
                self._checks.replace(report)
            reason = str(error).replace(str(self._checks), str(report))
            reason = reason.replace(str(arrival.path), path.name)
            write_text(report.with_suffix(".txt"), reason + "\n")
            arrival.path, arrival.status, arrival.reason = path, REJECTED, reason

    @cached_property
    def _version(self) -> ModelVersion | None:
        client, name = connect(self.workspace), self.plan.name
        reconcile(client, self.workspace, name)
        held = aliases(client, name).get(CHAMPION)
        return client.get_model_version(name, held) if held else None

    @cached_property
    def _champion(self) -> Detector | None:
        return load_bundle(fetch_bundle(self.workspace, self._version)) if self._version else None


def _labels(read: Read) -> int:
    return read.records["label"].count()


def _sound(read: Read) -> pl.DataFrame:
    sound = read.records.filter(pl.col("problem").is_null())
    return sound.with_columns(recording=pl.lit(read.recording.name), injected=False)


def _incidents(detector: Detector, read: Read, mute: list[str]) -> list[Incident]:
    alerts: list[Incident] = []
    watch = Watch(detector, read.recording.name, alerts.append, mute)
    for chunk in read.records.iter_slices(CHUNK_RECORDS):
        watch.feed(chunk)
    watch.finish()
    return [alert for alert in alerts if alert.status == "closed"]
