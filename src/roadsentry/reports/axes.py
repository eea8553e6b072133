"""The range and scale of an axis.

Plotly has no logit scale, and its logarithmic one cannot show zero, which is the best rate of
errors. So values on those scales are converted to positions on a linear axis with named ticks.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

Spell = Callable[[float], str]
MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """It runs from the value `low` to the value `high`. `options` are Plotly's for an axis."""

    title: str
    low: float
    high: float
    scale: Callable[[float], float] = float
    options: dict[str, Any] = field(default_factory=dict)

    def positions(self, values: Iterable[float]) -> list[float | None]:
        """A value that is not finite has no position, and leaves a gap in a line."""
        return [round(self.scale(value), 7) if math.isfinite(value) else None for value in values]


def plain(value: float) -> str:
    return f"{value:,.12g}"


def as_percent(share: float) -> str:
    return f"{100 * share:.9f}".rstrip("0").rstrip(".") + "%"


def abbreviated(count: float) -> str:
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size:
            return f"{count / size:g}{suffix}"
    return f"{count:g}"


def linear(
    title: str, values: Iterable[float], *, percent: bool = False, least_step: float = 1e-4
) -> Axis:
    finite = [value for value in values if math.isfinite(value)]
    low, high = min(finite, default=0), max(finite, default=0)
    if high - low < least_step:
        # It grows towards zero, so that a perfect score is not followed by a better one.
        low = max(high - least_step, min(low, 0))
        high = low + least_step
    options: dict[str, Any] = {"tickformat": ".9~%" if percent else ",.12~g"}
    if high - low < MOST_STEPS * least_step:
        options["dtick"] = least_step
        low = math.floor(round(low / least_step, 9)) * least_step
        high = math.ceil(round(high / least_step, 9)) * least_step
    return Axis(title, low, high, options=options)


def logarithmic(title: str, values: Iterable[float], spell: Spell = as_percent) -> Axis:
    """Zero has a tick of its own, one step before the least power of ten."""
    values = list(values)
    powers = [round(math.log10(value), 9) for value in values if value > 0]
    highest = math.ceil(max(powers, default=0))
    decades = max(highest - math.floor(min(powers, default=0)), 1)
    step = math.ceil(decades / MOST_STEPS)
    ticks = [10.0**power for power in range(highest, highest - decades - step, -step)]
    position_of_zero = math.log10(ticks[-1]) - step
    if decades <= 2:
        ticks += [3 * tick for tick in ticks[1:]]
    labels = {tick: spell(tick) for tick in ticks}
    if 0 in values:
        labels[0] = "0"
    return _with_ticks(
        title, labels, lambda value: math.log10(value) if value > 0 else position_of_zero
    )


def logit(title: str, probabilities: Iterable[float]) -> Axis:
    """It opens up both ends, where thresholds tend to lie."""
    nearest = min(min(value, 1 - value) for value in probabilities)
    nines = math.ceil(-math.log10(min(max(nearest, 1e-9), 0.01)))
    labels = {0.5: "0.5"}
    for power in range(nines, 0, -math.ceil(nines / 2)):
        edge = 10.0**-power
        labels[edge] = plain(edge)
        labels[1 - edge] = plain(1 - edge) if edge > 1e-5 else f"1-{edge:g}"
    return _with_ticks(title, labels, _log_odds)


def _log_odds(probability: float) -> float:
    """0 and 1 get finite positions, beyond the ends of any axis."""
    return math.log10(max(probability, 1e-12) / max(1 - probability, 1e-12))


def _with_ticks(title: str, labels: dict[float, str], scale: Callable[[float], float]) -> Axis:
    ticks = sorted(labels)
    options = {"tickvals": list(map(scale, ticks)), "ticktext": [labels[tick] for tick in ticks]}
    return Axis(title, ticks[0], ticks[-1], scale, options)
