"""Finds the unit of a recording's times, in which its speeds fit its positions."""

from typing import cast

import polars as pl

from roadsentry.domains.v2x.beacons import SPEED
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Recording
from roadsentry.reading.times import PER_SECOND, named_unit

JUDGED_BEACONS = 3000  # about as many as the head of a file holds
# ETSI's and SAE's beacons come 1 to 10 times a second. This leaves room for floods and losses.
INTERVALS = (0.005, 60.0)
# Under a third of vehicles misbehave in VeReMi, and most steps of the others fit.
FITTING_SHARE = 0.3


class TimeScale:
    """Takes the unit from the user, or from the name of the column, or from the first beacons."""

    def __init__(self, recording: Recording, column: str = "") -> None:
        named = named_unit(column)
        # A final s may be no more than a plural, as in `timestamps`.
        stated = recording.options.time_unit or (None if named == "s" else named)
        self.recording = recording
        self.unit: str = stated or "s"
        self.settled = bool(stated) or recording.options.fixed
        self.first: list[pl.DataFrame] = []

    @property
    def per_second(self) -> float:
        return PER_SECOND[self.unit]

    def settle(self, rows: pl.DataFrame) -> None:
        """Takes the unit from these rows if they show it. Call it before passing any on."""
        if not self.settled and (unit := _fitting_unit(rows.head(JUDGED_BEACONS))):
            self.unit, self.settled = unit, True
            if unit != "s":
                self.recording.warn(
                    f"The times are read in {unit}, the unit that fits the claimed speeds and "
                    "positions. To choose another, give --time-unit."
                )

    def in_seconds(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.settled:
            self._check(rows)
        if self.unit == "s":
            return rows
        return rows.with_columns(time=rows["time"].to_numpy() / self.per_second)

    def _check(self, rows: pl.DataFrame) -> None:
        """A stream shows its unit only after its first beacons were taken for seconds."""
        self.first.append(rows.head(JUDGED_BEACONS))
        first = pl.concat(self.first)
        unit, name = _fitting_unit(first), self.recording.name
        self.settled = bool(unit) or len(first) >= JUDGED_BEACONS or len(self.first) > 100
        if unit not in (None, "s"):
            raise DataError(f"The times of {name} seem to be in {unit}. Give --time-unit {unit}.")
        gap = cast(float | None, _steps(first)["gap"].median())
        if not unit and gap and gap > INTERVALS[1]:
            self.recording.warn(
                "The times are read in seconds, though that puts minutes between a sender's "
                "beacons. If they are in another unit, give --time-unit."
            )


def _steps(rows: pl.DataFrame) -> pl.DataFrame:
    """The time from each beacon to its pseudonym's next, as written and as the speed has it."""
    way = (pl.col("posx").diff() ** 2 + pl.col("posy").diff() ** 2).sqrt()
    steps = rows.sort("pseudonym", "time").select(
        same=pl.col("pseudonym") == pl.col("pseudonym").shift(),
        gap=pl.col("time").diff(),
        seconds=pl.when(SPEED > 1, way > 0).then(way / SPEED),
    )
    return steps.filter("same", pl.col("gap") > 0)


def _fitting_unit(rows: pl.DataFrame) -> str | None:
    steps = _steps(rows).drop_nulls()
    for unit, per_second in PER_SECOND.items():
        gap = steps["gap"] / per_second
        fits = (gap / steps["seconds"]).is_between(0.5, 2) & gap.is_between(*INTERVALS)
        if fits.sum() > max(FITTING_SHARE * len(steps), 1):
            return unit
    return None
