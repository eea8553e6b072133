"""PEAK's traces. From version 2 the header lists the columns, each by a letter.

;$COLUMNS=N,O,T,I,d,l,D
     1     17535.400 DT     0100 Rx 2  09 08
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import polars as pl

from roadsentry.domains.can.formats.patterns import (
    Log,
    Shape,
    fd_size,
    find,
    looks_like,
    number,
    spaced_bytes,
)
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Format, Recording

_MARK = r";\$FILEVERSION=(\S+)|\s*\d+\)\s+\d+\s+[\dA-F]{4,8}\s+\d\s"
_FIXED_COLUMNS = {"1.0": "NOIlD", "1.1": "NOdIlD", "1.3": "NOBdIRlD"}
_VERSIONS = (*_FIXED_COLUMNS, "2.0", "2.1")
_PATTERNS = {
    "N": r"\d+\)?",
    "O": r"(?<time>\d+(?:\.\d+)?)",
    "T": "(?<type>dt|rr|fd|fb|fe|bi)",
    "B": r"(?<bus>\d+)",
    "I": r"(?<id>[01][\da-f]{7}|[\da-f]{1,7})",
    "d": "[rt]x",
    "R": r"[-\d]+",
    "l": r"(?<size>\d+)",
    "L": r"(?<size>\d+)",
}
_DATA = r"(?<data>(?: +[\da-f]{1,2})*| +rtr)"
_OTHER = r"^;|^\d+\)?\s+[\d.]+\s+((\d+\s+)?warng|st|ec|ev|ffffffff)\s"
_ERROR = r"^\d+\)?\s+[\d.]+\s+((\d+\s+|\w+\s+\d+\s+)?error|er)\s"
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


def _columns(recording: Recording) -> str:
    mark = find(recording.source, _MARK)
    if (version := (mark and mark[1]) or "1.0") not in _VERSIONS:
        raise DataError(
            f"{recording.name} is a PEAK trace of version {version}, which is not read. "
            "Convert it to version 2.1 with PEAK-Converter."
        )
    listed = find(recording.source, r";\$COLUMNS=(\S+)")
    columns = _FIXED_COLUMNS.get(version) or (listed[1].replace(",", "") if listed else "")
    known = set(columns[:-1]) <= set(_PATTERNS) and len(set(columns)) == len(columns)
    if not (known and {*"OI"} < {*columns} and ("l" in columns) != ("L" in columns)):
        raise DataError(
            f"{recording.name} lacks a sound $COLUMNS line in its header. Export it again."
        )
    return columns


def _read(recording: Recording) -> Iterator[pl.DataFrame]:
    columns = _columns(recording)
    # Windows may write the start with a decimal comma.
    days = find(recording.source, r";\$STARTTIME=(\d{1,6}(?:[.,]\d+)?)")
    start = (_DAY_ZERO + timedelta(float(days[1].replace(",", ".")))).timestamp() if days else 0
    kind = pl.col("type").str.to_uppercase() if "T" in columns else pl.lit("DT")
    size = number(pl.col("size"))
    if "L" in columns:
        size = pl.when(kind == "DT").then(size.clip(0, 8)).otherwise(fd_size(size))
    fields = {
        "time": pl.col("time").cast(pl.Float64, strict=False) / 1000 + start,
        "bus": number(pl.col("bus")) if "B" in columns else pl.lit(1),
        "id": number(pl.col("id"), 16),
        "extended": pl.col("id").str.len_bytes() > 4,
        "remote": (kind == "RR") | pl.col("data").str.contains("(?i)rtr"),
        "data": spaced_bytes(pl.col("data"), 16),
        "size": size,
    }
    pattern = " +".join(_PATTERNS[column] for column in columns[:-1]) + _DATA
    return Log([Shape(pattern, fields)], looks_like(_OTHER), _ERROR).read(recording.source)


FORMAT = Format("trc", lambda source: bool(find(source, _MARK)), _read)
