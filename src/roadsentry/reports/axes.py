"""The range, scale and labels of an axis."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

Spell = Callable[[float], str]


@dataclass(frozen=True)
class Axis:
    """It runs from its first tick to its last. `scale` holds the arguments of `set_xscale`."""

    title: str
    ticks: dict[float, str]
    scale: dict[str, Any]


def plain(value: float) -> str:
    return f"{value:,.12g}"


def as_percent(share: float) -> str:
    return f"{100 * share:.9f}".rstrip("0").rstrip(".") + "%"


def linear(
    title: str,
    values: Iterable[float],
    spell: Spell = plain,
    least_step: float = 1e-4,
) -> Axis:
    from matplotlib.ticker import MaxNLocator

    finite = [value for value in values if math.isfinite(value)] or [0]
    low, high = min(finite), max(finite)
    if high - low < least_step:
        # It grows towards zero, so that a perfect score is not followed by a better one.
        low = max(high - least_step, min(low, 0))
        high = low + least_step
    bins = min(5, max(round((high - low) / least_step), 1))
    locator = MaxNLocator(bins, steps=[1, 2, 5, 10])
    ticks = (round(float(tick), 12) for tick in locator.tick_values(low, high))
    return Axis(title, {tick: spell(tick) for tick in ticks}, {"value": "linear"})


def logarithmic(title: str, values: Iterable[float], spell: Spell = as_percent) -> Axis:
    """Zero, which a logarithm cannot place, has a tick of its own before the least power of ten."""
    values = list(values)
    powers = [round(math.log10(value), 9) for value in values if value > 0] or [0]
    high = math.ceil(max(powers))
    decades = max(high - math.floor(min(powers)), 1)
    step = math.ceil(decades / 5)
    ticks = [10.0**power for power in range(high, high - decades - step, -step)]
    scale = {"value": "symlog", "linthresh": ticks[-1], "linscale": 0.75 * step}
    if decades <= 2:
        ticks += [3 * tick for tick in ticks[1:]]
    labels = {tick: spell(tick) for tick in ticks}
    return Axis(title, labels | {0: "0"} if 0 in values else labels, scale)


def odds(title: str, values: Iterable[float]) -> Axis:
    """For probabilities: it opens up both ends, where thresholds tend to lie."""
    nearest = min(min(value, 1 - value) for value in values)
    nines = math.ceil(-math.log10(min(max(nearest, 1e-9), 0.01)))
    edges = [10.0**-power for power in range(nines, 0, -math.ceil(nines / 2))]
    ticks = {0.5: "0.5"} | {edge: plain(edge) for edge in edges}
    ticks |= {1 - edge: plain(1 - edge) if edge > 1e-5 else f"1-{edge:g}" for edge in edges}
    return Axis(title, ticks, {"value": "logit", "nonpositive": "clip"})
