"""Frames from columns of fields, through Polars. The name of a column says how it is written.

time            a number, a date or a time of day
stamp           a time of day with or without its colons, as 093000250
id, number      the id in the format's base, perhaps with an h or an x after it; or in decimal
length          the number of bytes, or a DLC
data            pairs of hex digits, or R for a remote frame
bytes, decimal  a word for each byte, in hex or in decimal
bits, base64    all the bytes in one field
extended, remote, error, event    flags, which are set unless they are null

Any of them may be absent, except an id.
"""

from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from roadsentry.domains.can.reader.scanner import FD_LENGTHS
from roadsentry.reading.options import TimeUnit
from roadsentry.reading.times import PER_SECOND, read_dates

NO_BUS = "-"  # for text that cannot leave the bus out
NO_FRAME = "the line is not a frame of this format"
NO_TIME = "the time is not a number or a date"
ERROR_FRAME = "an error frame"
EVENT = "an event that is no frame"
OVERFLOW = "the adapter lost frames, as its buffer overflowed"
SPREADSHEET = "a spreadsheet has turned the id into a number, as it does with 3E4"
FIRST_EIGHT = "the line has only the first 8 bytes of the frame"

_ERROR_BIT = 1 << 29  # CAN_ERR_FLAG of SocketCAN, just above the widest id
# SocketCAN sends these two classes of report as error frames, though the wire had no error. Byte 1
# of the controller's has a bit each for its receive and its transmit buffer (linux/can/error.h).
LOST_ARBITRATION, CONTROLLER = 0x02, 0x04
OVERFLOWS = (b"\x01", b"\x02", b"\x03")
_CLOCK = r"^(\d{1,4}):([0-5]?\d):([0-5]?\d(?:\.\d+)?)(?::(\d{1,4})(?::(\d{3}))?)?$"
_PROBLEM, _SOUND, _DATA = pl.col("problem"), pl.col("sound"), pl.col("data")
_IS_SOUND = _PROBLEM.is_null() | (_PROBLEM == FIRST_EIGHT)
_IS_PLACED = _SOUND | _PROBLEM.is_in([ERROR_FRAME, EVENT, OVERFLOW])
_FRAME = {
    "line": pl.col("line"),
    "problem": _PROBLEM,
    "label": pl.col("label"),
    "time": pl.when(_IS_PLACED).then("time"),
    "bus": pl.when(_IS_PLACED).then("bus").fill_null("").cast(pl.Categorical),
    "id": pl.when(_SOUND).then("id").otherwise(0).cast(pl.UInt32),
    "extended": _SOUND & (pl.col("extended") | (pl.col("id") > 0x7FF)),
    "remote": _SOUND & pl.col("remote"),
    "length": _DATA.bin.size().cast(pl.UInt8),
    "data": (_DATA + bytes(8)).bin.head(8).bin.reinterpret(dtype=pl.UInt64, endianness="big"),
    "tail": pl.when(_DATA.bin.size() > 8).then(_DATA.bin.slice(8)),
}


@dataclass(frozen=True)
class Spelling:
    """How a format writes the fields that their names leave open."""

    unit: TimeUnit = "s"  # of a time that is a number
    id_base: int = 16
    padded: bool = False  # if not, eight hex digits mean a 29-bit id, as in candump
    length_unit: int = 1  # 8 where the length is in bits
    trailing: bool = False  # whether other numbers may follow the bytes
    stamp_digits: int = 9
    bus: str = ""  # of lines that name none


def from_fields(fields: pl.DataFrame, spelling: Spelling) -> pl.DataFrame:
    """A frame for each row. `line` and `label` are passed on."""
    if fields.schema.get("time") == pl.String:
        fields = fields.with_columns(_seconds(fields["time"], spelling.unit))
    names = tuple(fields.columns)
    query = fields.lazy().select(**_values(names, spelling)).with_columns(problem=_problem(names))
    return run_unplanned(
        query.with_columns(sound=_IS_SOUND, data=_kept_bytes(names)).select(**_FRAME)
    )


def run_unplanned(query: pl.LazyFrame) -> pl.DataFrame:
    """Planning would take longer than the work on the few rows of a request."""
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


@lru_cache(maxsize=64)
def _values(names: tuple[str, ...], spelling: Spelling) -> dict[str, pl.Expr]:
    """What the fields of these names say, whether or not it makes a frame."""
    id_, bus = pl.col("id"), pl.col("bus").cast(pl.String)
    flags = ("extended", "remote", "error", "event")
    values = {
        name: pl.col(name).is_not_null() if name in names else pl.lit(False) for name in flags
    }
    values["line"] = pl.col("line")
    values["label"] = pl.col("label") if "label" in names else pl.lit(None, pl.String)
    values["time"] = pl.col("time") if "time" in names else pl.lit(None, pl.Float64)
    values["bus"] = pl.when(bus != NO_BUS).then(bus) if "bus" in names else pl.lit(spelling.bus)
    values["data"] = _payload(names, spelling)
    if "stamp" in names:
        digits = pl.col("stamp").str.replace_all(r"\D", "")
        clock = digits.str.zfill(9).str.tail(9).str.replace("(..)(..)(..)", "$1:$2:$3.")
        is_whole = digits.str.len_chars() == spelling.stamp_digits
        values["time"] = pl.when(is_whole).then(_time_of_day(clock)).fill_null(float("nan"))
    if "id" in names:
        values["id"] = _integer(id_.str.replace("(..|[^0])[hHxX]$", "$1"), spelling.id_base)
        values["spoilt"] = id_.str.contains(r"^\d([.,]\d+)?[eE]\+\d+$")
        wide = "[xX]$" if spelling.padded else "[xX]$|^(0[xX])?[[:xdigit:]]{8}[hH]?$"
        values["extended"] |= id_.str.contains(wide)
    elif "number" in names:
        values["id"] = pl.col("number").cast(pl.Int64, strict=False)
    else:
        values["id"] = pl.lit(None, pl.Int64)
    if "data" in names:
        values["remote"] |= _DATA.str.contains(r"^[rR][[:xdigit:]]?$").fill_null(False)
    if "length" in names:
        values["stated"] = _integer(pl.col("length"), 10) / spelling.length_unit
    return values


@lru_cache(maxsize=64)
def _problem(names: tuple[str, ...]) -> pl.Expr:
    """The first thing that is wrong with a row of `_values`."""
    id_, remote, stated = pl.col("id"), pl.col("remote"), pl.col("stated")
    size = _DATA.bin.size()
    faults = {
        OVERFLOW: (id_ == _ERROR_BIT + CONTROLLER) & _DATA.bin.slice(1, 1).is_in(OVERFLOWS),
        EVENT: pl.col("event") | (id_ == _ERROR_BIT + LOST_ARBITRATION),
        ERROR_FRAME: pl.col("error") | (id_ // _ERROR_BIT == 1),
    }
    if "id" in names:
        faults[SPREADSHEET] = pl.col("spoilt")
    faults[NO_TIME] = ~pl.col("time").is_finite()
    faults["the id is not a CAN id"] = ~id_.is_between(0, _ERROR_BIT - 1).fill_null(False)
    faults["the data is not up to 64 whole bytes"] = ~remote & (size > 64).fill_null(True)
    if "length" in names:
        by_dlc = stated.replace(dict(enumerate(FD_LENGTHS.tolist())))
        misfit = ~(remote | (stated == size) | (by_dlc == size) | ((stated < 8) & (size == 8)))
        faults["the length is not a number of bytes"] = (stated % 1 > 0).fill_null(True)
        faults[FIRST_EIGHT] = misfit & (size == 8) & by_dlc.is_in(FD_LENGTHS.astype(float).tolist())
        faults["the data does not match its stated length"] = misfit
    return pl.coalesce(pl.when(fault).then(pl.lit(text)) for text, fault in faults.items())


@lru_cache(maxsize=64)
def _kept_bytes(names: tuple[str, ...]) -> pl.Expr:
    """A sound frame's data, without the bytes that only pad it to eight."""
    kept = pl.when("remote").then(pl.lit(b"")).otherwise(_DATA)
    if "length" in names:
        stated = pl.col("stated")
        kept = pl.when(stated < 8).then(kept.bin.head(stated.cast(pl.Int64))).otherwise(kept)
    return pl.when(_IS_SOUND).then(kept).otherwise(pl.lit(b""))


def _integer(text: pl.Expr, base: int) -> pl.Expr:
    """Hex if it starts with 0x. Tables saved from pandas write 1 as 1.0."""
    digits = text.str.strip_chars().str.strip_prefix("0x").str.strip_prefix("0X")
    base_of = 16 if base == 16 else pl.when(text.str.contains("0[xX]")).then(16).otherwise(base)
    return digits.str.strip_suffix(".0").str.to_integer(base=base_of, strict=False)


def _payload(names: tuple[str, ...], spelling: Spelling) -> pl.Expr:
    """Null where the text is not bytes."""
    codings = ("data", "bytes", "decimal", "bits", "base64")
    name = next((coding for coding in codings if coding in names), None)
    if name is None:
        return pl.lit(b"")
    text = pl.col(name).fill_null("")
    if name == "base64":
        return text.str.decode("base64", strict=False)
    if name == "data":
        pairs = text.str.contains("^ *(0x)?((0[xX])?[[:xdigit:]]{2}[ :-]*)*$")
        digits = text.str.replace_many(["0x", "0X", " ", ":", "-"], [""])
        return pl.when(pairs).then(digits.str.decode("hex", strict=False))
    if name == "bits":
        words = text.str.extract_all(r"[01]{8}|\S")
        value = pl.element().str.pad_end(8, "?").str.to_integer(base=2, strict=False)
    else:
        # Tables fill the columns past a frame's last byte in many ways.
        filled = text.str.replace(r"(?i)((^|[\s,;|\x22]+)(--?|-1(\.0)?|nan?|none))+\s*$", "")
        spaced = " " + filled.str.replace_many([*",;|\"'[]\t\0\xa0"], [" "]) + " "
        spaced = spaced.str.replace_all(".0 ", " ", literal=True)
        spaced = spaced.str.replace_many([" 0x", " 0X"], [" "]) if name == "bytes" else spaced
        words = spaced.str.split(" ").list.filter(pl.element() != "")
        value = pl.element().str.to_integer(base=16 if name == "bytes" else 10, strict=False)
    if spelling.trailing and "length" in names:
        words = words.list.head(_integer(pl.col("length"), 10).fill_null(0))
    return words.list.eval(value.cast(pl.UInt8, strict=False)).cast(pl.Binary, strict=False)


def _seconds(text: pl.Series, unit: TimeUnit) -> pl.Series:
    """Null for an empty field, and NaN for a bad one."""
    numbers = text.cast(pl.Float64, strict=False) / PER_SECOND[unit]
    if not numbers.has_nulls():
        return numbers
    time = pl.col("time").str.replace(",", ".", literal=True)
    is_year_first = text.str.contains(r"^\d{4}[-/]")
    dates = read_dates(text.set(~is_year_first.fill_null(False), None), day_first=None)
    number = time.cast(pl.Float64, strict=False) / PER_SECOND[unit]
    # Day and month cannot be told apart in 05/03/2024, and the time of day is enough.
    clock = time.str.replace(r"^\d\d?[-/.]\d\d?[-/.]\d{2,4} ", "")
    # Minutes and seconds alone, but not a spreadsheet's 12:34.5, which has lost the timing.
    clock = clock.str.replace(r"^(\d\d?:\d\d\.\d\d+)$", "0:$1")
    clock = clock.str.replace(r"(?i)^12(:.*[ap]m)$", "0$1")
    of_day = _time_of_day(clock.str.replace(r"(?i) ?[ap]m$", ""))
    of_day += clock.str.contains("(?i)pm$") * 12 * 3600
    seconds = pl.coalesce(number, dates, of_day, float("nan"))
    return text.to_frame().select(time=pl.when(time != "").then(seconds)).to_series()


def _time_of_day(text: pl.Expr) -> pl.Expr:
    """After a third colon come milliseconds, or in four digits tenths of them."""
    groups = text.str.extract_groups(_CLOCK).struct
    hours, minutes, seconds, ticks, micros = (
        groups[place].cast(pl.Float64, strict=False) for place in range(5)
    )
    per_second = pl.when(groups[3].str.len_bytes() == 4).then(1e4).otherwise(1e3)
    fraction = (ticks / per_second).fill_null(0) + micros.fill_null(0) / 1e6
    return hours * 3600 + minutes * 60 + seconds + fraction
