"""Recordings of one vehicle as one data set: one name for each bus, and one clock in each file."""

import polars as pl

from roadsentry.domains.can.frame_arrays import has_times
from roadsentry.domains.can.profiles.channels import HEARD

# Seconds between two buses' times, from which they come from clocks that were never set alike.
CLOCK_OFFSET = 1.0


def combine(recordings: list[pl.DataFrame]) -> tuple[pl.DataFrame, list[str]]:
    known: dict[str, set[int]] = {}
    joined, notes = [], []
    for recording in recordings:
        names = _match(_ids_by_bus(recording), known)
        if renamed := {old: new for old, new in names.items() if old != new}:
            renamings = ", ".join(f"{old!r} is {new!r}" for old, new in renamed.items())
            notes.append(f"{recording['recording'][0]}: by their ids, the bus {renamings}.")
            buses = pl.col("bus").cast(pl.String).replace(renamed).cast(pl.Categorical)
            recording = recording.with_columns(buses)
        joined.append(_on_one_clock(recording) if len(names) > 1 else recording)
    return pl.concat(joined), notes


def _ids_by_bus(recording: pl.DataFrame) -> dict[str, set[int]]:
    counts = recording.group_by("bus", "id").len().filter(pl.col("len") >= HEARD)
    ids: dict[str, set[int]] = {name: set() for name in sorted(recording["bus"].unique())}
    for name, number, _ in counts.iter_rows():
        ids[name].add(number)
    return ids


def _match(ids: dict[str, set[int]], known: dict[str, set[int]]) -> dict[str, str]:
    """Name each bus after a `known` one with which it shares most ids, and add it to those."""
    likeness = [
        (
            len(bus_ids & known_ids) / max(len(bus_ids), len(known_ids), 1),
            name == other,
            name,
            other,
        )
        for name, bus_ids in ids.items()
        for other, known_ids in known.items()
    ]
    names: dict[str, str] = {}
    for share, _, name, other in sorted(likeness, reverse=True):
        if share > 0.5 and name not in names and other not in names.values():
            names[name] = other
    for name, bus_ids in ids.items():
        if name not in names:
            free = name
            while free in names.values():
                free += "'"
            names[name] = free
        known.setdefault(names[name], set()).update(bus_ids)
    return names


def _on_one_clock(recording: pl.DataFrame) -> pl.DataFrame:
    """Move the times of each bus whose clock is far from that of the first frame's bus."""
    if not has_times(recording):
        return recording
    time = pl.col("time")
    first = pl.when(pl.col("bus") == recording["bus"][0]).then(time)
    between = first.backward_fill().is_not_null()
    ahead = recording.select(pl.when(between).then(time - first.forward_fill())).to_series()
    offset = pl.col("ahead").median().over("bus")
    aligned = time - pl.when(offset.abs() > CLOCK_OFFSET).then(offset).otherwise(0)
    return recording.with_columns(ahead=ahead).with_columns(time=aligned).drop("ahead")
