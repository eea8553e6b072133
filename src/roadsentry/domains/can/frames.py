"""The record of the CAN domain."""

import polars as pl

from roadsentry.reading.recordings import COMMON

FRAME = pl.Schema(
    {
        **COMMON,
        "bus": pl.Categorical(),  # as the file names it; "" where it names none
        "id": pl.UInt32,
        "extended": pl.Boolean,
        "remote": pl.Boolean,
        "length": pl.UInt8,  # bytes of data, 0 to 64
        "data": pl.UInt64,  # the first eight bytes, the first one highest, padded with zeros
        "tail": pl.Binary,  # a CAN FD frame's bytes past the eighth; otherwise null
    }
)
