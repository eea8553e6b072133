"""The formats of CAN recordings. A new one is a module and a line in `FORMATS`."""

from pathlib import Path

import polars as pl

from roadsentry.domains.can.formats import (
    asc,
    binary_logs,
    candump,
    canhacker,
    car_hacking,
    challenge,
    ciciov,
    daga,
    otids,
    python_can,
    road,
    savvycan,
    table,
    trc,
)
from roadsentry.domains.can.formats.car_hacking import write as write_car_hacking

__all__ = ["FORMATS", "write", "write_car_hacking"]

# Tried in order, so a general layout stands below its special cases.
FORMATS = [
    binary_logs.BLF,
    binary_logs.MF4,
    asc.FORMAT,
    trc.FORMAT,
    canhacker.FORMAT,
    car_hacking.FLAGGED,
    road.CAPTURE,
    candump.LOG,
    candump.SCREEN,
    otids.FORMAT,
    daga.FORMAT,
    python_can.FORMAT,
    savvycan.FORMAT,
    challenge.FORMAT,
    ciciov.FORMAT,
    table.FORMAT,
    car_hacking.UNFLAGGED,
    road.TIMELESS,
]


def write(records: pl.DataFrame, path: Path, note: str = "") -> None:
    """Write labelled frames: a candump log if the name ends in .log, and otherwise a CSV table."""
    (candump.write if path.suffix.lower() == ".log" else table.write)(records, path, note)
