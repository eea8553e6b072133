"""Honest traffic, played again with some of its vehicles misbehaving."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np
import polars as pl
from numpy.random import Generator

from roadsentry.domains.datasets import recordings_of
from roadsentry.domains.v2x.beacons import CLAIMS, MEMORY_SECONDS, claims_of, usual_interval
from roadsentry.domains.v2x.classes import MISBEHAVIOURS
from roadsentry.domains.v2x.injector.misbehaviours import PSEUDONYMS, Sent, misbehave
from roadsentry.domains.v2x.injector.traffic import Traffic, Vehicle
from roadsentry.errors import DataError
from roadsentry.reading.recordings import NORMAL

MISBEHAVING_SHARE = 0.3  # of vehicles, as in VeReMi Extension
RADIO_RANGE = 420.0  # metres, F2MD's plausible range
SHORTEST_TRACK = 4  # beacons: an onset needs some before it and some after
VEHICLES_PER_KIND = 40  # leaves four of each kind in a tenth of a split
MOST_ROUNDS = 8
MOST_BEACONS = 300_000  # honest ones in all rounds together, which bounds the cost of training
NARROWEST_AREA = 500.0  # metres, so that made-up positions leave even a single straight road


def inject(beacons: pl.DataFrame, kinds: Sequence[str], rng: Generator) -> pl.DataFrame:
    """One recording that plays the traffic in rounds, until each kind has enough vehicles.

    A vehicle keeps its sender id in every round, so a split keeps its rounds on one side.
    """
    if unknown := [kind for kind in kinds if kind not in MISBEHAVIOURS]:
        raise DataError(
            f"{', '.join(unknown)} is no misbehaviour. Choose from {', '.join(MISBEHAVIOURS)}."
        )
    if not beacons["label"].count():
        beacons = beacons.with_columns(label=pl.lit(NORMAL))
    if not kinds:
        kinds = MISBEHAVIOURS
    turns = cycle(kinds)
    rounds = _rounds(beacons, len(kinds))
    # The pause lets a receiver forget, so that no round looks like a replay of the last.
    period = math.ceil(np.ptp(beacons["time"].to_numpy()) + 2 * MEMORY_SECONDS)
    return pl.concat(
        attack(beacons, turns, rng).with_columns(pl.col("time") + number * period)
        for number in range(rounds)
    )


def augment(records: pl.DataFrame, rng: Generator) -> tuple[pl.DataFrame, list[str]]:
    share = min(MOST_BEACONS / len(records), 1.0)
    recordings = [_stretch(recording, share, rng) for _, recording in recordings_of(records)]
    rounds = _rounds(pl.concat(recordings), len(MISBEHAVIOURS), "recording")
    turns: Mapping[tuple, Iterator[str]] = defaultdict(lambda: cycle(MISBEHAVIOURS))
    copies = []
    for number in range(1, rounds + 1):
        for recording in recordings:
            attacked = pl.concat(
                attack(rows, turns[part], rng, recording)
                for part, rows in recording.partition_by("part", as_dict=True).items()
            )
            name = f"{recording['recording'][0]} (injected {number})"
            copies.append(
                attacked.sort("time", maintain_order=True).with_columns(
                    recording=pl.lit(name, records.schema["recording"]), injected=True
                )
            )
    augmented = pl.concat(copies)
    notes = [
        f"The honest traffic was played {rounds} more times, with {MISBEHAVING_SHARE:.0%} of its "
        "vehicles misbehaving. Scores on those injected attacks are not scores on real ones."
    ]
    if share < 1:
        notes.append(f"Attacks were injected into a stretch of {share:.0%} of each recording.")
    if missing := sorted(set(MISBEHAVIOURS) - set(augmented["label"].unique())):
        notes.append(f"Too few vehicles meet to inject {', '.join(missing)}. Record more traffic.")
    return augmented, notes


def attack(
    beacons: pl.DataFrame, kinds: Iterator[str], rng: Generator, whole: pl.DataFrame | None = None
) -> pl.DataFrame:
    """One round. Misbehaving vehicles take the next of `kinds`, and copy only from `beacons`.

    Where those are one part of a `whole` recording, radios reach further, to hear as many vehicles.
    """
    whole = beacons if whole is None else whole
    beacons = beacons.sort("time", maintain_order=True)
    tracks = _honest_tracks(beacons)
    chosen = rng.permutation(len(tracks))[: math.ceil(MISBEHAVING_SHARE * len(tracks))]
    if not len(chosen):
        return beacons
    senders = beacons["sender"].rank("dense").to_numpy().astype(np.int64)
    traffic = Traffic(beacons["time"].to_numpy(), senders, claims_of(beacons))
    attackers_rows = [tracks[int(i)].to_numpy() for i in chosen]
    untouched = np.ones(len(beacons), bool)
    untouched[np.concatenate(attackers_rows)] = False
    others = traffic[untouched & beacons["label"].eq_missing(NORMAL).to_numpy()]
    area = _area(whole)
    interval = usual_interval(whole)
    reach = RADIO_RANGE * math.sqrt(len(whole) / len(beacons))
    attacks = [
        (kind, rows, misbehave(kind, Vehicle(traffic[rows], others, area, interval, reach), rng))
        for rows, kind in zip(attackers_rows, kinds, strict=False)
    ]
    attacked = pl.concat([beacons.filter(untouched), _transmitted(beacons, attacks, rng)])
    return attacked.sort("time", maintain_order=True)


def _transmitted(
    beacons: pl.DataFrame, attacks: list[tuple[str, np.ndarray, Sent]], rng: Generator
) -> pl.DataFrame:
    """Each attack is a kind, the rows of an honest track, and what is sent in its place."""
    kinds, _, all_sent = zip(*attacks, strict=True)
    owners = np.repeat(np.arange(len(attacks)), [len(sent.times) for sent in all_sent])
    aliases = np.concatenate([sent.aliases for sent in all_sent])
    pseudonyms = rng.integers(10**9, 10**10, (len(attacks), PSEUDONYMS + 1))
    begun = np.concatenate([np.arange(len(sent.times)) >= sent.onset for sent in all_sent])
    origins = np.concatenate([rows[sent.origins] for _, rows, sent in attacks])
    return beacons[origins].with_columns(
        *pl.from_numpy(np.concatenate([sent.claims for sent in all_sent]), CLAIMS, orient="row"),
        time=np.concatenate([sent.times for sent in all_sent]),
        label=pl.when(pl.Series(begun)).then(pl.Series(kinds)[owners]).otherwise(pl.lit(NORMAL)),
        pseudonym=pl.when(pl.Series(aliases > 0))
        .then(pl.Series(pseudonyms[owners, aliases]).cast(pl.String))
        .otherwise("pseudonym"),
    )


def _honest_tracks(beacons: pl.DataFrame, *within: str) -> pl.Series:
    """The rows of each vehicle that could be made to misbehave."""
    vehicles = beacons.with_row_index("rows").group_by("sender", *within, maintain_order=True)
    tracks = vehicles.agg("rows", honest=pl.col("label").eq_missing(NORMAL).all())
    return tracks.filter("honest", pl.col("rows").list.len() >= SHORTEST_TRACK)["rows"]


def _rounds(beacons: pl.DataFrame, kinds: int, *within: str) -> int:
    vehicles = len(_honest_tracks(beacons, *within))
    if not vehicles:
        raise DataError(
            f"No honest vehicle sends {SHORTEST_TRACK} beacons or more, so none can be made to "
            "misbehave. Give a longer recording of ordinary traffic."
        )
    wanted = math.ceil(VEHICLES_PER_KIND * kinds / (MISBEHAVING_SHARE * vehicles))
    return max(min(wanted, MOST_ROUNDS, MOST_BEACONS // len(beacons)), 1)


def _stretch(recording: pl.DataFrame, share: float, rng: Generator) -> pl.DataFrame:
    length = math.ceil(share * len(recording))
    return recording.slice(int(rng.integers(len(recording) - length + 1)), length)


def _area(beacons: pl.DataFrame) -> np.ndarray:
    low, high = np.quantile(beacons.select("posx", "posy").to_numpy(), [0.001, 0.999], axis=0)
    margin = np.maximum(NARROWEST_AREA - (high - low), 0) / 2
    return np.array([low - margin, high + margin])
