"""Security against privacy: the utility of each epsilon that was tried, and their chart."""

import math
from typing import Any

from roadsentry.reports import axes, charts
from roadsentry.reports.charts import PALETTE, Line
from roadsentry.reports.page import render_page


def weigh(curve: list[dict[str, Any]], delta: float, weight: float) -> list[dict[str, Any]]:
    """Add `utility` = `weight` x `security` + (1 - `weight`) x `privacy` to each point.

    Security is the share of the strictest epsilon's errors that a point avoids. Privacy is 1 less
    the most by which a test for a record's presence can be right more often than it is wrong
    (Kairouz, Oh and Viswanath, 2015).
    """
    errors = 1 - min(curve, key=lambda point: point["epsilon"])["selection_accuracy"]
    weighed = []
    for point in curve:
        security = max(1 - (1 - point["selection_accuracy"]) / errors, 0) if errors else 0
        privacy = 2 * (1 - delta) / (math.exp(point["epsilon"]) + 1)
        utility = weight * security + (1 - weight) * privacy
        weighed.append(point | {"security": security, "privacy": privacy, "utility": utility})
    return weighed


def draw(result: dict[str, Any]) -> str:
    """A simulation's curve as a page."""
    accuracy = result["accuracy"]
    points = [(point["epsilon"], point["accuracy"]) for point in result["curve"]]
    epsilons = [epsilon for epsilon, _ in points]
    series = [Line("federated", PALETTE[0], points, dot=(result["epsilon"], accuracy["federated"]))]
    for way, label, colour in (
        ("pooled", "pooled, no privacy", PALETTE[2]),
        ("alone", "mean site alone", PALETTE[1]),
    ):
        level = [(epsilon, accuracy[way]) for epsilon in epsilons]
        series.append(Line(label, colour, level, dashed=True))
    values = [value for line in series for _, value in line.points]
    chart = charts.lines(
        "Security against privacy",
        series,
        axes.logarithmic("Epsilon (log scale; less is more private)", epsilons, axes.plain),
        axes.linear("Two-class accuracy", values, percent=True),
        (f"recommended: {result['epsilon']:g}", result["epsilon"]),
    )
    return render_page(
        "figures.html",
        title=f"{len(result['sites'])} sites, delta {result['delta']:g}",
        caveat="simulated traffic" if result["simulated"] else "",
        charts=[chart],
    )
