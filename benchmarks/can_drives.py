"""False incidents on drives that training never saw, and real attacks, beside a timing rule.

    ROADSENTRY_DATA=... python -m benchmarks.can_drives [CHECK...] [--seed N] [--vehicle NAME]

Each vehicle under `$ROADSENTRY_DATA/can/drives` is learned from its `train` folder, as by
`train --clean --recipe boosted`. `held_out` and `ablation` never read a `test` folder.
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import polars as pl
from ruamel.yaml import YAML

from benchmarks.can_quality import Outcome, detect, read, train
from benchmarks.measure import header, real, row, run_chosen
from benchmarks.peers import timing_rule
from roadsentry.detection.detector import Detector
from roadsentry.domains.can.profiles.checks.table import CHECKS
from roadsentry.pipeline.training import train_detector
from roadsentry.reading.recordings import NORMAL

TESTED = ("isuzu", "leaf", "mustang", "formula", "tractor", "long-haul")
ATTACKED = ("truck", "road", "leaf")
LEAF_RULES = """
rules:
  forbid_ids: [0x123]
  signals:
    - signal: JoystickGearPosition
      range: [3, 4]
      when: {signal: MG_OutputRevolution, range: [200, 16000]}
"""


class Attack(NamedTuple):
    start: float
    subject: str | None


# As the data's publishers describe them. ROAD's files have labels.
ATTACKS = {
    "address_claim_attack": Attack(15.50, "0x18EEFF00"),
    "dos_1ms": Attack(15.92, "0x00000000"),
    "request_overload_attack": Attack(16.69, "0x1CEA00F9"),
    "tsc1": Attack(14.98, "0x0C00000B"),
    "torque_ramp": Attack(1130.28, "0x1D4"),
    "gear_reverse": Attack(1130.28, "0x11A"),
    "uds_reflash": Attack(1130.28, "0x79B"),
    "bms_off": Attack(1130.28, "0x1DB"),
    "bus_dead_5s": Attack(1130.28, None),
    "slow_unknown": Attack(1105.28, "0x123"),
}


@cache
def detector_of(vehicle: str, seed: int) -> Detector:
    folder = real(f"can/drives/{vehicle}/train")
    return train_detector([folder], clean=True, settings={"seed": seed})


def unseen(arguments: argparse.Namespace) -> None:
    header("Vehicle", "Seconds", "False incidents", "Notices", "The timing rule's false incidents")
    alerts = []
    for vehicle in _chosen(arguments, TESTED):
        recordings = read(f"drives/{vehicle}/test/*")
        detector = detector_of(vehicle, arguments.seed)
        limits = timing_rule.learn(list(read(f"drives/{vehicle}/train/*").values()))
        outcomes = {name: detect(detector, records) for name, records in recordings.items()}
        row(
            vehicle,
            round(sum(records["time"][-1] - records["time"][0] for records in recordings.values())),
            sum(len(outcome.incidents) for outcome in outcomes.values()),
            sum(len(outcome.notices) for outcome in outcomes.values()),
            sum(len(timing_rule.incidents(limits, records)) for records in recordings.values()),
        )
        alerts += [
            f"{name}: {alert}" for name, outcome in outcomes.items() for alert in outcome.alerts
        ]
    print("", *alerts, sep="\n")


def attacks(arguments: argparse.Namespace) -> None:
    header("Attack", "Incidents", "Notices", "Id named after", "Checks", "The timing rule's")
    for vehicle in _chosen(arguments, ATTACKED):
        limits = timing_rule.learn(list(read(f"drives/{vehicle}/train/*").values()))
        for name, records in read(f"drives/{vehicle}/attacks/*").items():
            outcome = detect(detector_of(vehicle, arguments.seed), records)
            attack = attack_in(name, records)
            delay, checks = _first_alert(outcome, attack)
            rule = [time for time in timing_rule.incidents(limits, records) if time >= attack.start]
            row(
                f"{vehicle}, {name.partition('.')[0]}",
                len(outcome.incidents),
                len(outcome.notices),
                delay,
                ", ".join(checks),
                f"{rule[0] - attack.start:.2f} s" if rule else "",
            )


def _first_alert(outcome: Outcome, attack: Attack) -> tuple[str, list[str]]:
    """How soon the attack's id was named, and by which checks."""
    for incident in outcome.incidents:
        if attack.subject in (None, *incident.subjects):
            return f"{incident.opened - attack.start:.2f} s", incident.checks
    for notice in outcome.notices:
        if attack.subject in (None, *notice["subjects"]):
            return "notice", notice["checks"]
    return "", []


def rules(arguments: argparse.Namespace) -> None:
    print("The Leaf's weak attacks and its clean drives, under two rules")
    stated = YAML().load(LEAF_RULES)
    detector = train_detector(
        [real("can/drives/leaf/train")],
        clean=True,
        options={"dbc": str(real("can/drives/leaf/EV-can_ZE0.dbc"))},
        settings={"seed": arguments.seed, "datasets": {"data": stated}},
    )
    header("Recording", "Incidents", "Reason")
    for pattern in "attacks/gear*", "attacks/slow*", "test/*":
        for name, records in read(f"drives/leaf/{pattern}").items():
            incidents = detect(detector, records).incidents
            row(name, len(incidents), incidents[0].reason if incidents else "")


def held_out(arguments: argparse.Namespace) -> None:
    print("Each third of a vehicle's training recordings, watched with a detector of the others\n")
    for vehicle in _chosen(arguments, (*TESTED, "truck", "road")):
        recordings = list(read(f"drives/{vehicle}/train/*").values())
        if len(recordings) == 1:
            recordings = list(recordings[0].iter_slices(len(recordings[0]) // 3 + 1))
        for third in range(min(len(recordings), 3)):
            others = [
                records.with_columns(label=pl.lit(NORMAL))
                for number, records in enumerate(recordings)
                if number % 3 != third
            ]
            detector = train(others, arguments.seed)
            for records in recordings[third::3]:
                for alert in detect(detector, records).alerts:
                    print(f"{vehicle}: {alert}")


def ablation(arguments: argparse.Namespace) -> None:
    print("What each check fires on, and what would have no alert without it")
    fired = Counter[str]()
    lost = {check.name: list[str]() for check in CHECKS}
    for vehicle in _chosen(arguments, ATTACKED):
        detector = detector_of(vehicle, arguments.seed)
        for name, records in read(f"drives/{vehicle}/attacks/*").items():
            whole = detect(detector, records)
            for check in whole.checks:
                fired[check] += 1
                without = detect(replace(detector, mutes=[f"*:{check}"]), records)
                if (whole.incidents and not without.incidents) or not without.alerts:
                    lost[check].append(name.partition(".")[0])
    header("Check", "Attacks that it fires on", "Lost without it")
    for check in fired:
        row(check, fired[check], ", ".join(lost[check]))


def attack_in(name: str, records: pl.DataFrame) -> Attack:
    if known := ATTACKS.get(name.partition(".")[0]):
        return known
    labelled = records.filter(pl.col("label") != NORMAL)
    subject = f"0x{labelled['id'][0]:03X}" if labelled["id"].n_unique() == 1 else None
    return Attack(labelled["time"][0], subject)


def _chosen(arguments: argparse.Namespace, vehicles: tuple[str, ...]) -> list[str]:
    return [vehicle for vehicle in vehicles if vehicle in (arguments.vehicle or vehicles)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--vehicle", action="append")
    run_chosen(parser, unseen, attacks, rules, held_out, ablation)
