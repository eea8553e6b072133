"""Axes with round ticks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

MOST_TICKS = 6

Place = Callable[[float], float]


@dataclass(frozen=True)
class Axis:
    """It runs from its first tick to its last, evenly in what `stretch` makes of a value."""

    title: str
    ticks: dict[float, str]
    stretch: Callable[[float], float] = float

    def between(self, start: float, end: float) -> Place:
        """What places a value on the page."""
        low, high = self.stretch(min(self.ticks)), self.stretch(max(self.ticks))
        return lambda value: start + (end - start) * (self.stretch(value) - low) / (high - low)


def plain(value: float) -> str:
    return f"{value:,.12g}"


def as_percent(share: float) -> str:
    return f"{100 * share:.9f}".rstrip("0").rstrip(".") + "%"


def as_count(count: float) -> str:
    for suffix, unit in (("M", 1e6), ("k", 1e3)):
        if count >= unit:
            return f"{count / unit:g}{suffix}"
    return plain(count)


def linear(
    title: str,
    values: Iterable[float],
    spell: Callable[[float], str] = plain,
    least_step: float = 1e-4,
    most_ticks: int = MOST_TICKS,
) -> Axis:
    finite = [value for value in values if math.isfinite(value)] or [0]
    low, high = min(finite), max(finite)
    rough = max((high - low) / (most_ticks - 1), least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    if first == last:
        # It grows towards zero, so that a perfect score is not followed by a better one.
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    ticks = (round(index * step, 12) for index in range(first, last + 1))
    return Axis(title, {tick: spell(tick) for tick in ticks})


def logarithmic(
    title: str, values: Iterable[float], spell: Callable[[float], str] = as_percent
) -> Axis:
    """Zero, which a logarithm cannot place, has a tick of its own before the least power of ten."""
    values = list(values)
    powers = [round(math.log10(value), 9) for value in values if value > 0] or [0]
    high = math.ceil(max(powers))
    low = min(math.floor(min(powers)), high - 1)
    step = math.ceil((high - low) / (MOST_TICKS - 1))
    exponents = range(high, low - step, -step)
    ticks = {10.0**exponent: spell(10.0**exponent) for exponent in exponents}
    if high - low <= 2:
        ticks |= {3 * 10.0**exponent: spell(3 * 10.0**exponent) for exponent in exponents[1:]}
    zero = exponents[-1] - 0.8 * step
    return Axis(
        title,
        ticks | ({0: "0"} if 0 in values else {}),
        lambda value: math.log10(value) if value > 0 else zero,
    )


def odds(title: str, values: Iterable[float]) -> Axis:
    """For probabilities: it opens up both ends, where thresholds tend to lie."""
    nearest = min(min(value, 1 - value) for value in values)
    nines = math.ceil(-math.log10(min(max(nearest, 1e-9), 0.01)))
    edges = [10.0**-power for power in range(nines, 0, -math.ceil(nines / 2))]
    ticks = {0.5: "0.5"} | {edge: plain(edge) for edge in edges}
    ticks |= {1 - edge: plain(1 - edge) if edge > 1e-5 else f"1-{edge:g}" for edge in edges}

    def logit(value: float) -> float:
        return math.log(max(value, 1e-12) / max(1 - value, 1e-12))

    return Axis(title, ticks, logit)
