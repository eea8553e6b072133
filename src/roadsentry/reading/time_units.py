"""The units in which files give their times."""

from roadsentry.reading.options import TimeUnit

POWERS: dict[TimeUnit, int] = {"s": 0, "ms": 3, "us": 6, "ns": 9}
PER_SECOND: dict[str, float] = {unit: 10.0**power for unit, power in POWERS.items()}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
