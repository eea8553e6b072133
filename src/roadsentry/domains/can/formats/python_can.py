"""python-can's own CSV. Its data is in base 64; the same columns in hex are a plain table.

timestamp,arbitration_id,extended,remote,error,dlc,data
1483389946.197,0x1a0,0,0,0,2,CQg=
"""

import polars as pl

from roadsentry.domains.can.formats.patterns import Log, Shape, find, looks_like, number
from roadsentry.reading.recordings import Format
from roadsentry.reading.sources import Source

_HEADER = "timestamp,arbitration_id,extended,remote,error,dlc,data"
_DATA = pl.col("data").str.decode("base64", strict=False)
_SIZE = number(pl.col("size"))
_FRAME = Shape(
    r"(?<time>[-+\d.e]+),(?:0x)?(?<id>[\da-f]+),(?<wide>[01]),(?<remote>[01]),0,(?<size>\d+),"
    r"(?<data>[\w+/=]*)",
    {
        "time": pl.col("time").cast(pl.Float64, strict=False),
        "bus": pl.lit(None, pl.String),
        "id": number(pl.col("id"), 16),
        "extended": pl.col("wide") == "1",
        "remote": pl.col("remote") == "1",
        "data": _DATA,
        "size": pl.when(_DATA.bin.size() == 8).then(_SIZE.clip(0, 8)).otherwise(_SIZE),
    },
)
_LOG = Log([_FRAME], other=looks_like(f"^{_HEADER}"), error=r"^([^,]*,){4}1,")


def _recognises(source: Source) -> bool:
    return bool(find(source, rf"{_HEADER}\s*$") and find(source, r"(?:[^,]*,){6}\S+="))


FORMAT = Format("python-can-csv", _recognises, lambda recording: _LOG.read(recording.source))
