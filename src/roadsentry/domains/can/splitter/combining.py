"""Recordings of one vehicle as one data set: one name for each bus, and one clock in each file."""

import numpy as np
import polars as pl

from roadsentry.domains.can.profiles.channels import HEARD
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.traffic import groups, has_times, keys_of, name_of

# Seconds between two buses' times, from which they come from clocks that were never set alike.
CLOCK_OFFSET = 1.0
IDS_LISTED = 5


def combine(recordings: list[pl.DataFrame]) -> tuple[pl.DataFrame, list[str]]:
    known: dict[str, set[int]] = {}
    joined, notes = [], []
    for recording in recordings:
        names = _match(_ids_by_bus(recording), known)
        if renamed := {old: new for old, new in names.items() if old != new}:
            said = ", ".join(f"{old!r} is {new!r}" for old, new in renamed.items())
            notes.append(f"{recording['recording'][0]}: by their ids, the bus {said}.")
            buses = pl.col("bus").cast(pl.String).replace(renamed).cast(pl.Categorical)
            recording = recording.with_columns(buses)
        joined.append(_on_one_clock(recording) if len(names) > 1 else recording)
    return pl.concat(joined), notes


def disagreements(database: Database, records: pl.DataFrame, j1939: bool) -> list[str]:
    """Where a DBC file does not describe these frames."""
    keys, lengths = keys_of(records), records["length"].to_numpy()
    times = records["time"].to_numpy()
    missing, other_length, other_period = [], [], []
    for key, rows in (members := list(groups(keys))):
        if not (message := database.find(key, j1939)):
            missing.append(key)
            continue
        if np.bincount(lengths[rows]).argmax() < message[2]:
            other_length.append(key)
        gap = np.median(np.diff(times[rows])) if len(rows) > HEARD else np.nan
        if message[3] and (gap < message[3] / 1.5 or gap > message[3] * 1.5):
            other_period.append(key)
    notes = [
        f"The DBC file {what} {len(own)} of the {len(members)} ids in the traffic: {_listed(own)}."
        for what, own in (
            ("lacks", missing),
            ("has more bytes than are sent for", other_length),
            ("has another cycle time for", other_period),
        )
        if own
    ]
    if database.left_out:
        notes.append(
            f"{len(database.left_out)} signals of the DBC file are not followed, since they or "
            f"their multiplexers do not fit into eight bytes: {', '.join(database.left_out[:5])}."
        )
    if len({*missing, *other_length, *other_period}) * 2 > len(members):
        notes.append(
            "Warning: the DBC file does not fit this traffic. It may be of another vehicle, bus or "
            "firmware. Only those of its signals and ranges that the traffic bears out are used."
        )
    return notes


def _ids_by_bus(recording: pl.DataFrame) -> dict[str, set[int]]:
    counts = recording.group_by("bus", "id").len().filter(pl.col("len") >= HEARD)
    ids: dict[str, set[int]] = {name: set() for name in sorted(recording["bus"].unique())}
    for name, number, _ in counts.iter_rows():
        ids[name].add(number)
    return ids


def _match(ids: dict[str, set[int]], known: dict[str, set[int]]) -> dict[str, str]:
    """A bus takes the name of an earlier one with which it shares most of its ids."""
    likeness = [
        (len(own & theirs) / max(len(own), len(theirs), 1), name == other, name, other)
        for name, own in ids.items()
        for other, theirs in known.items()
    ]
    names: dict[str, str] = {}
    for share, _, name, other in sorted(likeness, reverse=True):
        if share > 0.5 and name not in names and other not in names.values():
            names[name] = other
    for name, own in ids.items():
        free = name
        while name not in names and free in names.values():
            free += "'"
        known.setdefault(names.setdefault(name, free), set()).update(own)
    return names


def _on_one_clock(recording: pl.DataFrame) -> pl.DataFrame:
    if not has_times(recording):
        return recording
    time = pl.col("time")
    first = pl.when(pl.col("bus") == recording["bus"][0]).then(time)
    between = first.backward_fill().is_not_null()
    ahead = recording.select(pl.when(between).then(time - first.forward_fill())).to_series()
    offset = pl.col("ahead").median().over("bus")
    aligned = time - pl.when(offset.abs() > CLOCK_OFFSET).then(offset).otherwise(0)
    return recording.with_columns(ahead=ahead).with_columns(time=aligned).drop("ahead")


def _listed(keys: list[int]) -> str:
    return ", ".join(map(name_of, keys[:IDS_LISTED])) + ", ..." * (len(keys) > IDS_LISTED)
