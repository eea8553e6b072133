"""The times in a table's cells: numbers in some unit, Unix times and dates."""

import re

import polars as pl

from roadsentry.reading.columns import plain_name
from roadsentry.reading.numbers import PLAIN, Notation, read_numbers
from roadsentry.reading.options import TimeUnit

POWERS: dict[TimeUnit, int] = {"s": 0, "ms": 3, "us": 6, "ns": 9}
PER_SECOND: dict[str, float] = {unit: 10.0**power for unit, power in POWERS.items()}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# Patterns for the two parts of a column's name, without case or punctuation.
TIME_WORDS = "(abs|rel)?(timestamps?|time|ts|t|elapsed|elapsedtime|uptime)(epoch|offset)?(in)?"
UNIT_WORDS: dict[TimeUnit, str] = {
    "s": "s|secs?|seconds",
    "ms": "ms|msec|millis(econds)?",
    "us": "[uμ]s|usec|micros(econds)?",
    "ns": "ns",
}
# From 1973 to 2286, as seconds. Smaller numbers may be in any unit.
EPOCH_SECONDS = (1e8, 1e10)
_DATE = (
    r"(?i)^(?<left>\d{1,4})(?<sign>[-/.])(?<middle>\d\d?)[-/.](?<right>\d{1,4}),?[ T]+"
    r"(?<hour>\d\d?):(?<minute>\d\d?)(?::(?<second>\d\d?(?:[.,]\d+)?))? ?(?<half>[AP]M)? ?"
    r"(?:Z|UTC|(?<zone>[-+]\d\d(?::?\d\d)?))?$"
)
_TWO_READINGS = r"^(\d\d?)[-/](\d\d?)[-/]\d\d"


def named_unit(column: str) -> TimeUnit | None:
    """The unit that a column's name ends in, as in `time_ms` or `Timestamp (seconds)`."""
    name = plain_name(column)
    # After any other word, a final s is a plural.
    before = f"^({TIME_WORDS})?|_|(time|stamp)(?!s$)"
    for unit, words in UNIT_WORDS.items():
        if name != "ts" and re.search(f"({before})({words})$", name):
            return unit
    return None


def has_two_readings(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and bool(cells.str.contains(_TWO_READINGS).any())


def is_day_first(cells: pl.Series) -> bool | None:
    """What the dates that have one reading say, such as 16/02/2018. None if there are none."""
    if not has_two_readings(cells):
        return None
    fields = cells.unique().str.extract_groups(_TWO_READINGS).struct.unnest()
    days, months = ((field.cast(pl.Int8, strict=False) > 12).sum() for field in fields)
    return None if days == months else days > months


def seconds(
    cells: pl.Series, day_first: bool | None, unit: str | None = None, notation: Notation = PLAIN
) -> pl.Series:
    """Each cell's time, or null. Without a unit, a number counts only as a Unix time."""
    if cells.dtype == pl.String and (dated := cells.str.contains(":", literal=True)).any():
        texts = cells.filter(dated).unique()
        dates = cells.replace_strict(texts, read_dates(texts, day_first), default=None)
        return dates.fill_null(seconds(cells.set(dated, None), day_first, unit, notation))
    numbers = read_numbers(cells, pl.Float64, notation)[0].to_numpy()
    times = pl.Series([None], dtype=pl.Float64).new_from_index(0, len(cells))
    low, high = (-EPOCH_SECONDS[1], EPOCH_SECONDS[1]) if unit else EPOCH_SECONDS
    for per_second in [PER_SECOND[unit]] if unit else PER_SECOND.values():
        scaled = numbers / per_second
        fits = (scaled >= low) & (scaled < high)
        if fits.any():
            times = pl.Series(scaled).zip_with(pl.Series(fits), times)
    return times


def read_dates(texts: pl.Series, day_first: bool | None) -> pl.Series:
    """Each date as a Unix time, or null. One without a zone is taken as UTC."""
    left, middle, right = pl.col("left"), pl.col("middle"), pl.col("right")
    digits = right.str.len_chars()
    year = pl.when(digits == 2).then("20" + right).when(digits == 4).then(right)
    starts_with_day = pl.lit(day_first, pl.Boolean)
    date = (
        pl.when(left.str.len_chars() == 4)
        .then(pl.format("{}-{}-{}", left, middle, right))
        .when(starts_with_day | (pl.col("sign") == "."))
        .then(pl.format("{}-{}-{}", year, middle, left))
        .when(~starts_with_day)
        .then(pl.format("{}-{}-{}", year, left, middle))
    )
    hour = pl.col("hour").cast(int, strict=False)
    afternoon = pl.col("half").str.to_uppercase() == "PM"
    hour = (hour % 12 + 12 * afternoon).fill_null(hour)
    second = pl.col("second").str.replace(",", ".").fill_null("00")
    text = pl.format("{}T{}:{}:{}{}", date, hour, "minute", second, pl.col("zone").fill_null("+00"))
    time = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False)
    micros = texts.str.extract_groups(_DATE).struct.unnest().select(time.dt.epoch()).to_series()
    return pl.Series(micros.to_numpy() / 1e6, nan_to_null=True)
