"""Notes for the user on where a DBC file does not describe the frames of a data set."""

import numpy as np
import polars as pl

from roadsentry.domains.can.frame_arrays import groups, keys_of, name_of
from roadsentry.domains.can.profiles.channels import HEARD
from roadsentry.domains.can.profiles.dbc import Database
from roadsentry.domains.can.profiles.protocols.j1939 import is_j1939

IDS_LISTED = 5


def disagreements(database: Database, records: pl.DataFrame) -> list[str]:
    keys = keys_of(records)
    lengths, times = records["length"].to_numpy(), records["time"].to_numpy()
    j1939 = is_j1939(keys)
    rows_by_key = dict(groups(keys))
    missing, other_length, other_period = [], [], []
    for key, rows in rows_by_key.items():
        message = database.find(key, j1939)
        if not message:
            missing.append(key)
            continue
        _, _, length, cycle = message
        if np.bincount(lengths[rows]).argmax() < length:
            other_length.append(key)
        gap = np.median(np.diff(times[rows])) if len(rows) > HEARD else np.nan
        if cycle and (gap < cycle / 1.5 or gap > cycle * 1.5):
            other_period.append(key)
    notes = [
        f"The DBC file {what} {len(ids)} of the {len(rows_by_key)} ids in the traffic: "
        f"{_listed(ids)}."
        for what, ids in (
            ("lacks", missing),
            ("has more bytes than are sent for", other_length),
            ("has another cycle time for", other_period),
        )
        if ids
    ]
    if database.left_out:
        notes.append(
            f"{len(database.left_out)} signals of the DBC file are not followed, since they or "
            f"their multiplexers do not fit into eight bytes: {', '.join(database.left_out[:5])}."
        )
    if len({*missing, *other_length, *other_period}) * 2 > len(rows_by_key):
        notes.append(
            "Warning: the DBC file does not fit this traffic. It may be of another vehicle, bus or "
            "firmware. Only those of its signals and ranges that the traffic bears out are used."
        )
    return notes


def _listed(keys: list[int]) -> str:
    listed = ", ".join(map(name_of, keys[:IDS_LISTED]))
    return f"{listed}, ..." if len(keys) > IDS_LISTED else listed
