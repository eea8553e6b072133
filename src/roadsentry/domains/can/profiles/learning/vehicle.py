"""The steps by which a vehicle is learned from a data set."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import has_times, keys_of
from roadsentry.domains.can.profiles.checks.policy import Policy
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.learning.bus import learn_bus
from roadsentry.domains.can.profiles.learning.calibration import Trial, calibrated, try_buses
from roadsentry.domains.can.profiles.learning.curve import learning_curve
from roadsentry.domains.can.profiles.learning.frames import (
    frames_by_recording,
    genuine_frames,
    joined_frames,
    quarters,
)
from roadsentry.domains.can.profiles.learning.signal_limits import with_signal_limits
from roadsentry.domains.can.profiles.protocols.j1939 import is_j1939
from roadsentry.domains.can.profiles.rules import Rules, apply_rules, check_rules
from roadsentry.domains.can.profiles.tables import BusProfile
from roadsentry.domains.datasets import IS_MARKED, recordings_of


class Fold(NamedTuple):
    """A quarter of the clean frames, and the buses as they were learned without it."""

    buses: list[BusProfile]
    held_out: pl.DataFrame


class LearnedVehicle(NamedTuple):
    buses: list[BusProfile]
    database: Database
    curve: list[dict[str, Any]]
    folds: list[Fold]


def learn_vehicle(
    records: pl.DataFrame, learn: np.ndarray, database: Database, rules: Rules
) -> LearnedVehicle:
    """Learn from the `learn` rows, and set the checks' limits on those and the validation part.

    Against a profile of themselves, frames never show a new step or a bit that moves for the first
    time. Limits set that way would be wrong on the next drive, and so would a model. So each
    quarter of the frames is also watched with a profile of the other three.
    """
    genuine = genuine_frames(records.filter(learn))
    is_clean = learn | (records["part"] == "validation").to_numpy()
    clean = genuine if np.array_equal(is_clean, learn) else genuine_frames(records.filter(is_clean))

    database = _with_standard_signals(database, genuine)
    buses = _learn_buses(genuine, database)
    check_rules(buses, rules, database)
    folds = list(_learn_folds(genuine, clean, database, bus_count=len(buses)))

    policy = Policy({}, {}, rules)
    trials = try_buses(buses, clean, policy, database, is_held_out=False)
    fold_trials = [
        try_buses(fold.buses, fold.held_out, policy, database, is_held_out=True) for fold in folds
    ]

    def finished(buses: list[BusProfile], trials: list[Trial]) -> list[BusProfile]:
        return apply_rules([calibrated(bus, trials) for bus in buses], rules, database)

    finished_folds = []
    for number, fold in enumerate(folds):
        # A fold is scored on its held-out frames, so those must not raise its limits.
        other_trials = list(chain(*fold_trials[:number], *fold_trials[number + 1 :]))
        finished_folds.append(Fold(finished(fold.buses, other_trials), fold.held_out))
    return LearnedVehicle(
        buses=finished(buses, list(chain(trials, *fold_trials))),
        database=database,
        curve=learning_curve(genuine, buses[0].timed),
        folds=finished_folds,
    )


def _with_standard_signals(database: Database, genuine: pl.DataFrame) -> Database:
    for _, frames in genuine.group_by("bus", maintain_order=True):
        keys = keys_of(frames)
        if is_j1939(keys):
            database = database.with_standard_signals(np.unique(keys).tolist())
    return database


def _learn_folds(
    genuine: pl.DataFrame, clean: pl.DataFrame, database: Database, bus_count: int
) -> Iterator[Fold]:
    for held_out in quarters(clean):
        is_held_out = pl.col("unit").is_in(held_out["unit"].unique().implode()) & ~IS_MARKED
        others = genuine.filter(~is_held_out)
        # A quarter that holds most of a bus leaves too little of it to stand for the whole.
        if len(others) * 3 > len(genuine) and others["bus"].n_unique() >= bus_count:
            yield Fold(_learn_buses(others, database), held_out)


def _learn_buses(genuine: pl.DataFrame, database: Database) -> list[BusProfile]:
    recordings = [recording for _, recording in recordings_of(genuine)]
    with_times = [recording for recording in recordings if has_times(recording)]
    # Timing is learned on one clock, so recordings without times count only if most lack them.
    timed = sum(map(len, with_times)) * 2 >= len(genuine)
    if timed:
        recordings = with_times
    buses = []
    for name in sorted({name for recording in recordings for name in recording["bus"].unique()}):
        bus = learn_bus(name, joined_frames(recordings, name, timed=timed), database, timed=timed)
        buses.append(with_signal_limits(bus, frames_by_recording(genuine, bus)))
    return buses
