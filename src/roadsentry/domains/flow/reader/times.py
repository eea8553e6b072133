"""The times of flows: Unix times and dates."""

import polars as pl

from roadsentry.reading.numbers import PER_SECOND, PLAIN, Marks, read_numbers

# From 1973 to 2286, as seconds. Smaller numbers may be in any unit.
EPOCH_SECONDS = (1e8, 1e10)
_DATE = (
    r"(?i)^(?<a>\d{1,4})(?<mark>[-/.])(?<b>\d\d?)[-/.](?<c>\d{1,4}),?[ T]+(?<hour>\d\d?)"
    r":(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[AP]M)? ?"
    r"(?:Z|UTC|(?<zone>[-+]\d\d(?::?\d\d)?))?$"
)
_TWO_READINGS = r"^(\d\d?)[-/](\d\d?)[-/]\d\d"
MONTH_FIRST = "From line {} on, dates are read with the month first, unlike in the data set."
NO_TIME = (
    "Line {}: {} holds {!r}, which is no Unix time and no date with one reading, so such flows are "
    "placed by row. Give --time-unit for numbers, or write dates as 2017-07-03 08:55:58."
)


def has_two_readings(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and bool(cells.str.contains(_TWO_READINGS).any())


def is_day_first(cells: pl.Series) -> bool | None:
    """What the dates that have one reading say, such as 16/02/2018. None if there are none."""
    if not has_two_readings(cells):
        return None
    parts = cells.unique().str.extract_groups(_TWO_READINGS).struct.unnest()
    days, months = ((part.cast(pl.Int8, strict=False) > 12).sum() for part in parts)
    return None if days == months else days > months


def seconds(
    cells: pl.Series, day_first: bool | None, unit: str | None = None, marks: Marks = PLAIN
) -> pl.Series:
    """Each cell's time, or null. Without a unit, a number counts only as a Unix time."""
    if cells.dtype == pl.String and (dated := cells.str.contains(":", literal=True)).any():
        texts = cells.filter(dated).unique()
        dates = cells.replace_strict(texts, _dates(texts, day_first), default=None)
        return dates.fill_null(seconds(cells.set(dated, None), day_first, unit, marks))
    numbers = read_numbers(cells, pl.Float64, marks)[0].to_numpy()
    times = pl.Series([None], dtype=pl.Float64).new_from_index(0, len(cells))
    low, high = (-EPOCH_SECONDS[1], EPOCH_SECONDS[1]) if unit else EPOCH_SECONDS
    for scaled in (numbers / PER_SECOND[each] for each in ([unit] if unit else PER_SECOND)):
        if (fits := (scaled >= low) & (scaled < high)).any():
            times = pl.Series(scaled).zip_with(pl.Series(fits), times)
    return times


def _dates(texts: pl.Series, day_first: bool | None) -> pl.Series:
    a, b, c, hour = pl.col("a"), pl.col("b"), pl.col("c"), pl.col("hour").cast(int, strict=False)
    year = pl.when(c.str.len_chars() == 2).then("20" + c).when(c.str.len_chars() == 4).then(c)
    order = pl.lit(day_first, pl.Boolean)
    date = (
        pl.when(a.str.len_chars() == 4)
        .then(pl.format("{}-{}-{}", a, b, c))
        .when(order | (pl.col("mark") == "."))
        .then(pl.format("{}-{}-{}", year, b, a))
        .when(~order)
        .then(pl.format("{}-{}-{}", year, a, b))
    )
    afternoon = pl.col("half").str.to_uppercase() == "PM"
    hour = (hour % 12 + 12 * afternoon).fill_null(hour)
    second = pl.col("second").str.replace(",", ".").fill_null("00")
    text = pl.format("{}T{}:{}:{}{}", date, hour, "minute", second, pl.col("zone").fill_null("+00"))
    time = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False)
    micros = texts.str.extract_groups(_DATE).struct.unnest().select(time.dt.epoch()).to_series()
    return pl.Series(micros.to_numpy() / 1e6, nan_to_null=True)
