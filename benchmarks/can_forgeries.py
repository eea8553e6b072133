"""Attacks found and false incidents on drives that training never saw, beside two simple rules.

    ROADSENTRY_DATA=... python -m benchmarks.can_forgeries [--seed N] [--vehicle NAME]

Each attack lasts 5 s, in a piece of a real test drive. Its victim is a signal that the step rule
follows, and so owes nothing to what Roadsentry learned. No checksum is mended. Roadsentry finds an
attack if an incident names its id by a second after its end, and a rule if it fires at all by then.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import polars as pl

from benchmarks.can_drives import TESTED, detector_of
from benchmarks.can_quality import CAN, detect, read
from benchmarks.measure import header, row
from benchmarks.peers import step_rule, timing_rule
from benchmarks.peers.step_rule import Signal
from roadsentry.domains.can.injector.attacks import Edit
from roadsentry.domains.can.injector.injection import CleanRecording, Episode

LEAD, SECONDS, TAIL = 8, 5, 3
EACH_KIND, MOST_TRIES = 8, 300  # for a vehicle
DELAY = 0.0005  # of an added frame, after the one before it
JUDGES = "Roadsentry", "Step rule", "Timing rule"


def _shifted(signal: Signal, data: np.ndarray, shares: np.ndarray | float) -> np.ndarray:
    """Payloads with the signal moved by so many times its range, to the side that has room."""
    top = (1 << signal.field.width) - 1
    way = signal.range if signal.high + signal.range < top else -signal.range
    return signal.field.write(data, np.clip(signal.field.read(data) + way * shares, 0, top))


# From the victim's signal, its true payloads, and as many of its payloads from another time.
FORGERIES: dict[str, Callable[[Signal, np.ndarray, np.ndarray], np.ndarray]] = {
    "offset": lambda signal, true, _: _shifted(signal, true, 1),
    "zeros": lambda _, true, __: np.zeros_like(true),
    "plateau": lambda signal, true, _: signal.field.write(true, signal.field.read(true[:1])),
    "drift": lambda signal, true, _: _shifted(signal, true, np.linspace(0, 1, len(true))),
    "playback": lambda _, __, other: other,
}


def _added(frames: np.ndarray, delays: np.ndarray | float = DELAY) -> Edit:
    later = frames.copy()
    later["time"] += delays
    return Edit(added=later)


# From the victim's frames, with the offset in them.
OTHERS: dict[str, Callable[[np.ndarray], Edit]] = {
    "a frame beside each": _added,
    "a burst of ten": lambda frames: _added(frames[:1].repeat(10), DELAY * np.arange(1, 11)),
    "a trickle of ten": lambda frames: _added(frames[:: len(frames) // 10][:10]),
    "silence": lambda frames: Edit(dropped=frames),
    "nine in ten dropped": lambda frames: Edit(dropped=np.delete(frames, np.s_[::10])),
}


def attacks(
    kind: str, drives: list[pl.DataFrame], signals: list[Signal], rng: np.random.Generator
) -> Iterator[tuple[pl.DataFrame, str, float]]:
    """Pieces with one attack, each with its victim and its start.

    A forgery counts if it is over a quarter of the signal's range from the truth for 2 s.
    """
    sizes = np.array([len(drive) for drive in drives])
    for _ in range(MOST_TRIES):
        drive = drives[rng.choice(len(drives), p=sizes / sizes.sum())]
        signal = signals[rng.integers(len(signals))]
        first = rng.choice(drive["time"].to_numpy())
        piece = drive.filter(pl.col("time").is_between(first, first + LEAD + SECONDS + TAIL))
        of_victim = piece.filter(id=signal.id)
        gaps = np.diff([first, *of_victim["time"], first + LEAD + SECONDS + TAIL])
        if gaps.max() > step_rule.PAUSE or signal.range > 1 << signal.field.width - 1:
            continue
        clean = CleanRecording(piece, layouts={})
        is_during = (clean.clock >= LEAD) & (clean.clock < LEAD + SECONDS)
        frames = clean.traffic[is_during & (piece["id"] == signal.id).to_numpy()]
        heard = drive.filter(id=signal.id)["data"].to_numpy()
        other = heard[rng.integers(len(heard) - len(frames)) :][: len(frames)]
        true = signal.field.read(frames["data"])
        frames["data"] = FORGERIES.get(kind, FORGERIES["offset"])(signal, frames["data"], other)
        is_off = np.abs(signal.field.read(frames["data"]) - true) > signal.range / 4
        if is_off.mean() >= 2 / SECONDS:
            edit = OTHERS[kind](frames) if kind in OTHERS else Edit(changed=frames)
            attacked = clean.with_episodes([Episode(kind, of_victim["bus"][0], edit)])
            yield attacked, CAN.grouping.subjects(of_victim)[0], piece["time"][0] + LEAD


def score(vehicle: str, seed: int, totals: dict[str, Counter[str]]) -> None:
    training = list(read(f"drives/{vehicle}/train/*").values())
    drives = list(read(f"drives/{vehicle}/test/*").values())
    detector = detector_of(vehicle, seed=0)
    rng = np.random.default_rng(seed)
    signals, limits = step_rule.learn(training), timing_rule.learn(training)

    def alerts(records: pl.DataFrame, victim: str | None = None) -> list[list[float]]:
        incidents = detect(detector, records).incidents
        ours = [incident.opened for incident in incidents if victim in (None, *incident.subjects)]
        return [ours, step_rule.incidents(signals, records), timing_rule.incidents(limits, records)]

    for drive in drives:
        totals["false"].update(dict(zip(JUDGES, map(len, alerts(drive)), strict=True)))
        totals["false"]["seconds"] += drive["time"][-1] - drive["time"][0]
    for kind in *FORGERIES, *OTHERS:
        for records, victim, start in islice(attacks(kind, drives, signals, rng), EACH_KIND):
            found = Counter(attacks=1)
            for judge, times in zip(JUDGES, alerts(records, victim), strict=True):
                found[judge] = int(any(start <= time < start + SECONDS + 1 for time in times))
            for key in kind, "all others" if kind in OTHERS else "all masquerades":
                totals[key].update(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, action="append", help="of the attacks")
    parser.add_argument("--vehicle", action="append")
    arguments = parser.parse_args()
    totals = defaultdict[str, Counter[str]](Counter)
    for seed in arguments.seed or [0]:
        totals["false"].clear()  # the clean drives are the same for each seed
        for name in arguments.vehicle or TESTED:
            score(name, seed, totals)
    header("Attack", "Attacks", *JUDGES)
    for key in *FORGERIES, "all masquerades", *OTHERS, "all others":
        row(key, totals[key]["attacks"], *(totals[key][judge] for judge in JUDGES))
    false = totals["false"]
    row(f"False incidents in {false['seconds'] / 60:.0f} minutes", "", *map(false.get, JUDGES))
