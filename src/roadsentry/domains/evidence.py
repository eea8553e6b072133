"""What a domain is given to explain an incident, and the forms in which it shows what it knows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

# What one check saw: `check`, `subject`, `what` was measured, `observed`, `expected` and `unit`.
# A value is a number or a text. An expected one may also be a range, with None for an open end.
Measurement = dict[str, Any]


class Explanation(NamedTuple):
    """What was `measured`, and the `reason` that says it in plain words."""

    reason: str
    measured: list[Measurement]


def measurement(
    check: str, subject: str, what: str, observed: Any, expected: Any, *, unit: str = ""
) -> Measurement:
    return {
        "check": check,
        "subject": subject,
        "what": what,
        "observed": _rounded(observed),
        "expected": _rounded(expected),
        "unit": unit,
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_rounded, value))
    if value is None or isinstance(value, str):
        return value
    number = float(f"{value:.6g}")
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number


def spell_value(value: Any, unit: str = "") -> str:
    """An observed or an expected value of a measurement, in words."""
    if value is None or isinstance(value, str):
        return value or "none"
    if isinstance(value, list):
        low, high = map(spell_value, value)
        if value[0] is None:
            text = f"at most {high}"
        elif low == high:
            text = low
        else:
            text = f"{low} to {high}"
    else:
        text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{text} {unit}".rstrip()


@dataclass(frozen=True)
class IncidentContext:
    """The sound `records` around an incident, of which the `flagged` ones are its own.

    `features` are those of the flagged ones. `x` has each record's seconds since the incident's
    start, or without times its line, and the incident lasts for the `span` of those. `explain`
    takes rows of features and a usual row. It gives each feature's contribution to their verdicts.
    """

    records: pl.DataFrame
    flagged: np.ndarray
    features: np.ndarray
    findings: Sequence[Any]
    x: np.ndarray
    timed: bool
    span: tuple[float, float]
    explain: Callable[[np.ndarray, np.ndarray], np.ndarray]
    rows: int  # the most that a table should have


@dataclass(frozen=True)
class Series:
    """A NaN breaks a line. A `map` is the same for every incident, and is stored once."""

    name: str
    x: np.ndarray
    y: np.ndarray
    style: Literal["line", "points", "flagged", "context", "map"] = "line"


@dataclass(frozen=True)
class Plot:
    """Along the incident's `x`, unless it `is_map`. `band` is a name, a low and a high value."""

    title: str
    unit: str
    series: list[Series]
    band: tuple[str, float, float] | None = None
    is_map: bool = False


class Marked(NamedTuple):
    """Pieces of text, of which every second one is highlighted."""

    pieces: list[str]

    def __str__(self) -> str:
        return "".join(self.pieces)


class Bar(NamedTuple):
    """A cell that is drawn as a bar. `share` is its signed length, up to 1."""

    text: str
    share: float

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    """A header that starts with < is aligned left. The `flagged` rows stand out."""

    title: str
    headers: list[str]
    rows: Sequence[Sequence[str | Marked | Bar]]
    note: str = ""
    flagged: list[bool] = field(default_factory=list)


Figure = Plot | Table


class Description(NamedTuple):
    """What a profile has learned: as `facts` for JSON, and the same for a reader."""

    facts: dict[str, Any]
    sentences: list[str]
    tables: list[Table]


def spread(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, at even steps from the first to the last."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]
