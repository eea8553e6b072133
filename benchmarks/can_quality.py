"""How well attacks on a CAN bus are found, with the `boosted` recipe and default settings.

    ROADSENTRY_DATA=... python -m benchmarks.can_quality [CHECK...]

Recordings under `$ROADSENTRY_DATA/can` are cut into a part to train on and a part to test on.
`day` is simulated, and needs no data.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import real, row, run_chosen
from roadsentry.detection.detector import Detector
from roadsentry.detection.incidents import Incident
from roadsentry.detection.running import run_detector
from roadsentry.domains import get_domain, open_recordings
from roadsentry.domains.can import simulation
from roadsentry.domains.can.injector import injection
from roadsentry.pipeline.training import train_detector
from roadsentry.reading.recordings import NORMAL

CAN = get_domain("can")
SECONDS = pl.col("time") - pl.col("time").first()
VOLVO_CUT, SPARK_CUT = 107, 13
CRYSYS_ATTACK = (12, 18.1)
DRIVE_SECONDS = 1800


@dataclass(frozen=True)
class Outcome:
    records: pl.DataFrame
    flagged: np.ndarray
    incidents: list[Incident]
    notices: list[dict]

    @property
    def alerts(self) -> list[str]:
        incidents = [f"incident: {incident.reason}" for incident in self.incidents]
        return incidents + [f"notice: {notice['reason']}" for notice in self.notices]

    @property
    def checks(self) -> set[str]:
        of_incidents = {check for incident in self.incidents for check in incident.checks}
        return of_incidents | {check for notice in self.notices for check in notice["checks"]}

    @property
    def attack(self) -> np.ndarray:
        return self.records["label"].ne(NORMAL).fill_null(False).to_numpy()

    @property
    def scores(self) -> list[str]:
        attack, flagged = self.attack, self.flagged
        f1 = 2 * (attack & flagged).sum() / max(attack.sum() + flagged.sum(), 1)
        missed = f"{(attack & ~flagged).sum():,} of {attack.sum():,}"
        false = f"{(flagged & ~attack).sum():,} of {(~attack).sum():,}"
        return [f"{f1:.3f}" if attack.any() else "", missed, false, str(len(self.incidents))]


def labelled(arguments: argparse.Namespace) -> None:
    print(f"Volvo, trained on the five labelled files before {VOLVO_CUT} s, tested after\n")
    volvo("*", arguments.seed)


def clean(arguments: argparse.Namespace) -> None:
    print(f"Volvo, trained on the clean file before {VOLVO_CUT} s, tested after\n")
    volvo("clean*", arguments.seed)


def volvo(training: str, seed: int) -> None:
    recordings = read(f"daga-volvo/{training}").values()
    detector = train([records.filter(SECONDS < VOLVO_CUT) for records in recordings], seed)
    row("File", "F1", "Missed", "False frames", "Incidents")
    for name, records in read("daga-volvo/*").items():
        row(name, *detect(detector, records.filter(SECONDS >= VOLVO_CUT)).scores)


def spark(arguments: argparse.Namespace) -> None:
    print(f"Spark, trained on its first {SPARK_CUT} s, which are clean, tested after\n")
    (records,) = read("survival-spark/*").values()
    detector = train([records.filter(SECONDS < SPARK_CUT)], arguments.seed)
    outcome = detect(detector, records.filter(SECONDS >= SPARK_CUT))
    began = outcome.records["time"].filter(outcome.attack)[0]
    delays = ", ".join(
        f"{(incident.opened - began) * 1000:.0f} ms" for incident in outcome.incidents
    )
    row("F1", "Missed", "False frames", "Incidents", "Opened after")
    row(*outcome.scores, delays)


def masquerade(arguments: argparse.Namespace) -> None:
    print("Masquerade. ROAD: trained on what precedes each capture's attack, tested on the rest.")
    print("CrySyS: trained on the clean file outside the time of the attack.\n")
    row("File", "F1", "Missed", "False frames", "Incidents", "Attacked ids named", "Reason")
    road = read("road-masquerade/*")
    # A second's frames before each attack go to the test, as context.
    cuts = {name: (records["label"] != NORMAL).arg_max() - 5000 for name, records in road.items()}
    detector = train([records.head(cuts[name]) for name, records in road.items()], arguments.seed)
    for name, records in road.items():
        masquerade_row(name, detect(detector, records.slice(cuts[name])))
    (benign,) = read("crysys/*benign.log").values()
    detector = train([benign.filter(~SECONDS.is_between(*CRYSYS_ATTACK))], arguments.seed)
    for name, records in read("crysys/*malicious*.log").items():
        masquerade_row(name[:32], detect(detector, records))


def masquerade_row(name: str, outcome: Outcome) -> None:
    """An id counts as named if an incident lists it and it has enough frames rightly flagged."""
    attacked = set(CAN.grouping.subjects(outcome.records.filter(outcome.attack)))
    caught = Counter(
        CAN.grouping.subjects(outcome.records.filter(outcome.attack & outcome.flagged))
    )
    found = {subject for subject in attacked if caught[subject] >= CAN.grouping.rule.least_records}
    naming = [incident for incident in outcome.incidents if found & set(incident.subjects)]
    named = found & {subject for incident in naming for subject in incident.subjects}
    reason = naming[0].reason if naming else ""
    row(name, *outcome.scores, f"{len(named)} of {len(attacked)}", reason)


def day(arguments: argparse.Namespace) -> None:
    print(f"Simulated: trained on 20 clean minutes, tested on {arguments.hours} hours of drives")
    print("with key cycles, diagnostics and one injected attack of each kind in each.\n")
    rng = np.random.default_rng(arguments.seed)
    detector = train([simulation.drive(300, rng, key_cycle=True) for _ in range(4)], arguments.seed)
    found = Counter[str]()
    false = []
    drives = max(round(arguments.hours * 3600 / DRIVE_SECONDS), 1)
    for _ in range(drives):
        records = simulation.drive(DRIVE_SECONDS, rng, key_cycle=True)
        original = injection.CleanRecording(records, injection.layouts_of(records))
        episodes = injection.episodes(original, CAN.injector.kinds, len(CAN.injector.kinds), rng)
        incidents = detect(detector, original.with_episodes(episodes)).incidents
        true = []
        for episode in episodes:
            times = episode.edit.frames["time"] + records["time"][0]
            during = [
                incident
                for incident in incidents
                if incident.start <= times.max() + 1 and incident.end >= times.min()
            ]
            found[episode.label] += bool(during)
            true += during
        false += [incident for incident in incidents if incident not in true]
    row("Attack", "Found")
    for kind in CAN.injector.kinds:
        row(kind, f"{found[kind]} of {drives}")
    print(f"\nFalse incidents: {len(false)}", *(incident.reason for incident in false), sep="\n")


def read(pattern: str) -> dict[str, pl.DataFrame]:
    return {
        Path(recording.name).name: recording.whole().filter(pl.col("problem").is_null())
        for recording in open_recordings(sorted(real("can").glob(pattern)))
    }


def train(recordings: Iterable[pl.DataFrame], seed: int) -> Detector:
    is_clean = True
    with tempfile.TemporaryDirectory() as folder:
        for number, records in enumerate(recordings):
            CAN.injector.write(records, Path(folder, f"{number}.csv"))
            is_clean &= records["label"].eq(NORMAL).all()
        return train_detector([folder], clean=is_clean, settings={"seed": seed})


def detect(detector: Detector, records: pl.DataFrame) -> Outcome:
    verdicts, incidents, summary = run_detector(detector, records, "test")
    return Outcome(records, (verdicts["label"] != NORMAL).to_numpy(), incidents, summary.notices)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hours", type=float, default=10)
    run_chosen(parser, labelled, clean, spark, masquerade, day)
