"""The charts of recipes' results. A chart with nothing to show is left out."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from roadsentry.evaluation.scores import Confusion, Curve, Fraction, Result, Scores, TrainingFacts
from roadsentry.reading.recordings import caveat
from roadsentry.reports import axes, charts, wording
from roadsentry.reports.charts import PALETTE, Dots, Line, Point
from roadsentry.reports.svg import Chart

# Each result with its recipe's colour.
Coloured = list[tuple[Result, str]]

RATES: dict[Fraction, str] = {
    "missed_rate": "Attacks passed as normal",
    "false_alarm_rate": "False alarms",
}
MEASURES: dict[Fraction, str] = {**RATES, "macro_f1": "Macro F1"}
FEATURES_SHOWN = 15


def recipe_figures(result: Result) -> dict[str, str]:
    """One recipe's charts as SVG files, by a name that is safe for a file."""
    alone = [(result, PALETTE[0])]
    subtitle = f"{result['recipe']} on {result['dataset']}"
    if said := caveat(result):
        subtitle += f" ({said})"
    return {
        re.sub(r"[^a-z0-9]+", "-", chart.title.lower()).strip("-"): chart.standalone(subtitle)
        for chart in (*details(result, PALETTE[0]), *curves(on_test(alone)), *fold_spread(alone))
    }


def intervals(results: Coloured) -> Iterator[Chart]:
    for measure, title in MEASURES.items():
        rows = [
            Dots(result["recipe"], colour, [value], result["test"]["intervals"].get(measure, []))
            for result, colour in results
            if (value := result["test"][measure]) is not None
        ]
        yield from _dots(title, measure, rows)


def fold_spread(results: Coloured) -> Iterator[Chart]:
    for measure, title in MEASURES.items():
        rows = [
            Dots(result["recipe"], colour, values, (min(values), max(values)))
            for result, colour in results
            if (values := [v for fold in result["folds"] if (v := fold.get(measure)) is not None])
        ]
        yield from _dots(f"{title}, by fold", measure, rows)


def on_test(results: Coloured) -> list[tuple[str, Scores, str]]:
    return [(result["recipe"], result["test"], colour) for result, colour in results]


def curves(models: list[tuple[str, Scores, str]]) -> Iterator[Chart]:
    """For each name, its scores and its colour. A dot marks its threshold."""

    def draw(x: Fraction, y: Fraction, turn: Callable[[float], float] = float) -> list[Line]:
        return [
            Line(
                name,
                colour,
                list(zip(test["curve"][x], map(turn, test["curve"][y]), strict=True)),
                dot=None if (a := test[x]) is None or (b := test[y]) is None else (a, turn(b)),
            )
            for name, test, colour in models
            if test["curve"]
        ]

    if not (roc := draw("false_alarm_rate", "recall")):
        return
    alarms = axes.logarithmic("False alarms (log scale)", _coordinates(roc, 0))
    recall = _near_perfect("Attacks flagged (recall)", roc)
    yield charts.lines("ROC curve", roc, alarms, recall)
    precise = draw("recall", "precision")
    yield charts.lines("Precision and recall", precise, recall, _near_perfect("Precision", precise))
    errors = draw("false_alarm_rate", "recall", lambda share: 1 - share)
    missed = axes.logarithmic("Passed as normal (log scale)", _coordinates(errors, 1))
    yield charts.lines("Misses against false alarms", errors, alarms, missed)


def details(result: Result, colour: str) -> Iterator[Chart]:
    yield confusion(result["test"]["confusion"])
    if result["validation_trade_off"]:
        yield _trade_off(result["validation_trade_off"], result["threshold"], colour)
    yield from fitting(result, colour)


def fitting(result: TrainingFacts, colour: str) -> Iterator[Chart]:
    yield from training(result, colour)
    if scores := dict(list(result["feature_scores"]["scores"].items())[:FEATURES_SHOWN]):
        x = axes.linear(result["feature_scores"]["measure"].capitalize(), [0, *scores.values()])
        yield charts.bars("Feature scores", {"score": scores}, colour, x, wording.number)
    yield _balance(result["balance"], colour)


def confusion(matrix: Confusion) -> Chart:
    counts = np.array(matrix["counts"])
    return charts.confusion("Confusion matrix", matrix["labels"], counts, wording.percent)


def training(result: TrainingFacts, colour: str) -> Iterator[Chart]:
    """A training loss shares a chart with its validation loss."""
    groups: dict[str, list[Line]] = {}
    for name, values in result["history"].items():
        if points := list(enumerate(values, 1)):
            lone = points[0] if len(points) == 1 else None
            curve = Line(name, colour, points, dashed="training" in name, dot=lone)
            groups.setdefault(re.sub("(training|validation) ", "", name), []).append(curve)
    for name, series in groups.items():
        x = axes.linear("Round of training", [0, *_coordinates(series, 0)], least_step=1)
        y = axes.linear("", _coordinates(series, 1))
        yield charts.lines(f"Training: {name}", series, x, y)


def _dots(title: str, measure: str, rows: list[Dots]) -> Iterator[Chart]:
    values = [value for row in rows for value in (*row.values, *row.interval)]
    if rows and measure in RATES:
        of = "attack" if measure == "missed_rate" else "normal"
        x = axes.logarithmic(f"Share of {of} records (log scale)", values)
        yield charts.dots(title, rows, x, wording.percent)
    elif rows:
        yield charts.dots(title, rows, axes.linear("Higher is better", values), wording.score)


def _near_perfect(title: str, series: list[Line]) -> axes.Axis:
    """Good curves differ only near 100%, so the axis goes twice as low as the lowest dot."""
    lowest = min(one.dot[1] if one.dot else 0 for one in series)
    return axes.linear(title, [min(max(2 * lowest - 1, 0), 0.99), 1], axes.as_percent)


def _coordinates(series: list[Line], index: int) -> list[float]:
    return [point[index] for one in series for point in (*one.points, one.dot) if point]


def _trade_off(curve: Curve, threshold: float, colour: str) -> Chart:
    def steps(rates: list[float], above_all: float) -> list[Point]:
        """Between two scores, a threshold does what the higher one does."""
        points = zip([1, *curve["threshold"], 0], [above_all, *rates, rates[-1]], strict=True)
        return [(x, rate) for (high, rate), (low, _) in pairwise(points) for x in (high, low)]

    series = [
        Line(RATES["missed_rate"], colour, steps([1 - share for share in curve["recall"]], 1)),
        Line(RATES["false_alarm_rate"], colour, steps(curve["false_alarm_rate"], 0), dashed=True),
    ]
    return charts.lines(
        "Threshold trade-off",
        series,
        axes.odds("Threshold (logit scale)", [threshold / 2, (1 + threshold) / 2]),
        axes.logarithmic("On validation data (log scale)", _coordinates(series, 1)),
        (f"chosen: {threshold:.6g}", threshold),
    )


def _balance(balance: dict[str, dict[str, float]], colour: str) -> Chart:
    from matplotlib.ticker import EngFormatter

    series = {when: balance[when] for when in ("before", "after")}
    sizes = [0, 1, *balance["before"].values(), *balance["after"].values()]
    x = axes.logarithmic(
        "Training rows, weighted (log scale)",
        sizes,
        EngFormatter(sep="", usetex=False, useMathText=False),
    )
    return charts.bars("Class balance before and after", series, colour, x, wording.count)
