"""Vector's ASC. More fields may follow the bytes.

2.501000 1  1A0x      Rx   d 2 09 08
2.502000 CANFD 1 Rx   300  Name  1 0 9 12 01 02 03 04 05 06 07 08 09 0A 0B 0C
"""

from collections.abc import Iterator

import polars as pl

from roadsentry.domains.can.formats.patterns import (
    Log,
    Shape,
    find,
    looks_like,
    number,
    spaced_bytes,
)
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording

_BASE = r"\s*base\s+(hex|dec)\s+timestamps\s+(absolute|relative)"
_FRAME = r"\s*\d+\.\d+\s+(\d+\s+\w+\s+[RT]x\s+[dr]\b|CANFD\s+\d+\s+[RT]x\s)"
_TIME, _BUS, _ID = r"(?<time>\d+\.\d+) +", r"(?<bus>\d+) +", r"(?<id>[\da-f]+)(?<wide>x)? +"
_CLASSIC = rf"{_TIME}{_BUS}{_ID}[rt]x +(?:(?<remote>r)|d +(?<size>[\da-f]+))(?<data> .*)?"
_FD = rf"{_TIME}canfd +{_BUS}[rt]x +{_ID}(?:\w+ +)??[01] +[01] +[\da-f]+ +(?<size>\d+)(?<data> .*)?"
_EVENT = r"^(date|base|(no )?internal|begin|end)\b|^//|^\d+\.\d+\s+((\d+\s+)?[a-z]|.*\btxrq\b)"
_BROKEN_FRAME = r"^\S+\s+(canfd\s+\d+|\d+\s+\w+)(\s+[rt]x\b|$)"


def _fields(base: int, size: pl.Expr, remote: pl.Expr) -> dict[str, pl.Expr]:
    return {
        "time": pl.col("time").cast(pl.Float64, strict=False),
        "bus": number(pl.col("bus")),
        "id": number(pl.col("id"), base),
        "extended": pl.col("wide").is_not_null(),
        "remote": remote,
        "data": spaced_bytes(pl.col("data"), base, size.fill_null(0)),
        "size": size,
    }


def _read(recording: Recording) -> Iterator[pl.DataFrame]:
    stated = find(recording.source, _BASE)
    if stated and stated[2].lower() == "relative":
        raise DataError(
            f"{recording.name} gives each time from the event before. "
            "Export it with absolute timestamps."
        )
    base = 10 if stated and stated[1].lower() == "dec" else 16
    dlc, size = number(pl.col("size"), base), number(pl.col("size"))
    shapes = [
        Shape(_CLASSIC, _fields(base, dlc.clip(0, 8), pl.col("remote").is_not_null())),
        Shape(_FD, _fields(base, size, size == 0)),  # as python-can writes a remote frame
    ]
    other = looks_like(_EVENT) & ~looks_like(_BROKEN_FRAME)
    return Log(shapes, other, error=r"^\d+\.\d+\s.*\berrorframe\b").read(recording.source)


FORMAT = Format("asc", lambda source: bool(find(source, f"{_BASE}|{_FRAME}")), _read)
