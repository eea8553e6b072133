"""The charts of recipes' results. A chart with nothing to show is left out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from roadsentry.evaluation.scores import Confusion, Curve, Fraction, Result, Scores, TrainingFacts
from roadsentry.reading.recordings import caveat
from roadsentry.reports import axes, charts, wording
from roadsentry.reports.charts import PALETTE, Chart, Dots, Line, Point
from roadsentry.reports.page import render_page

# Each result with its recipe's colour.
Coloured = list[tuple[Result, str]]
# A model's name, its scores and its colour.
ScoredModel = tuple[str, Scores, str]

RATES: dict[Fraction, str] = {
    "missed_rate": "Attacks passed as normal",
    "false_alarm_rate": "False alarms",
}
MEASURES: dict[Fraction, str] = {**RATES, "macro_f1": "Macro F1"}
FEATURES_SHOWN = 15


def recipe_page(result: Result) -> str:
    """One recipe's charts as a page, for its MLflow run."""
    alone = [(result, PALETTE[0])]
    return render_page(
        "figures.html",
        title=f"{result['recipe']} on {result['dataset']}",
        caveat=caveat(result),
        charts=[*details(result, PALETTE[0]), *curves(on_test(alone)), *fold_spread(alone)],
    )


def intervals(results: Coloured) -> Iterator[Chart]:
    for measure, title in MEASURES.items():
        rows = [
            Dots(result["recipe"], colour, [value], result["test"]["intervals"].get(measure, []))
            for result, colour in results
            if (value := result["test"][measure]) is not None
        ]
        if rows:
            yield _dots(title, measure, rows)


def fold_spread(results: Coloured) -> Iterator[Chart]:
    for measure, title in MEASURES.items():
        rows = []
        for result, colour in results:
            values = [value for fold in result["folds"] if (value := fold.get(measure)) is not None]
            if values:
                rows.append(Dots(result["recipe"], colour, values, (min(values), max(values))))
        if rows:
            yield _dots(f"{title}, by fold", measure, rows)


def on_test(results: Coloured) -> list[ScoredModel]:
    return [(result["recipe"], result["test"], colour) for result, colour in results]


def curves(models: list[ScoredModel]) -> Iterator[Chart]:
    """A dot on each curve shows the model's threshold."""
    roc = _curves(models, "false_alarm_rate", "recall")
    if not roc:
        return
    alarms = axes.logarithmic("False alarms (log scale)", _x_values(roc))
    recall = _near_perfect("Attacks flagged (recall)", roc)
    yield charts.lines("ROC curve", roc, alarms, recall)
    precise = _curves(models, "recall", "precision")
    yield charts.lines("Precision and recall", precise, recall, _near_perfect("Precision", precise))
    misses = list(map(_complement, roc))
    missed = axes.logarithmic("Passed as normal (log scale)", _y_values(misses))
    yield charts.lines("Misses against false alarms", misses, alarms, missed)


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
            only_point = points[0] if len(points) == 1 else None
            line = Line(name, colour, points, dashed="training" in name, dot=only_point)
            groups.setdefault(re.sub("(training|validation) ", "", name), []).append(line)
    for name, series in groups.items():
        x = axes.linear("Round of training", [0, *_x_values(series)], least_step=1)
        y = axes.linear("", _y_values(series))
        yield charts.lines(f"Training: {name}", series, x, y)


def _dots(title: str, measure: Fraction, rows: list[Dots]) -> Chart:
    values = [value for row in rows for value in (*row.values, *row.interval)]
    if measure not in RATES:
        return charts.dots(title, rows, axes.linear("Higher is better", values), wording.score)
    kind = "attack" if measure == "missed_rate" else "normal"
    x = axes.logarithmic(f"Share of {kind} records (log scale)", values)
    return charts.dots(title, rows, x, wording.percent)


def _curves(models: list[ScoredModel], x: Fraction, y: Fraction) -> list[Line]:
    series = []
    for name, scores, colour in models:
        if curve := scores["curve"]:
            across, up = scores[x], scores[y]
            dot = None if across is None or up is None else (across, up)
            series.append(Line(name, colour, list(zip(curve[x], curve[y], strict=True)), dot=dot))
    return series


def _complement(line: Line) -> Line:
    """The line with 1 - y for each y."""
    dot = (line.dot[0], 1 - line.dot[1]) if line.dot else None
    return replace(line, points=[(x, 1 - y) for x, y in line.points], dot=dot)


def _near_perfect(title: str, series: list[Line]) -> axes.Axis:
    """Good curves differ only near 100%, so the axis goes twice as low as the lowest dot."""
    lowest = min(line.dot[1] if line.dot else 0 for line in series)
    return axes.linear(title, [min(max(2 * lowest - 1, 0), 0.99), 1], percent=True)


def _x_values(series: list[Line]) -> list[float]:
    return [point[0] for line in series for point in (*line.points, line.dot) if point]


def _y_values(series: list[Line]) -> list[float]:
    return [point[1] for line in series for point in (*line.points, line.dot) if point]


def _trade_off(curve: Curve, threshold: float, colour: str) -> Chart:
    def steps(rates: list[float], above_all: float) -> list[Point]:
        """Between two scores, a threshold does what the higher one does."""
        points = zip([1, *curve["threshold"], 0], [above_all, *rates, rates[-1]], strict=True)
        return [(x, rate) for (high, rate), (low, _) in pairwise(points) for x in (high, low)]

    misses = steps([1 - share for share in curve["recall"]], above_all=1)
    alarms = steps(curve["false_alarm_rate"], above_all=0)
    series = [
        Line(RATES["missed_rate"], colour, misses),
        Line(RATES["false_alarm_rate"], colour, alarms, dashed=True),
    ]
    return charts.lines(
        "Threshold trade-off",
        series,
        axes.logit("Threshold (logit scale)", [threshold / 2, (1 + threshold) / 2]),
        axes.logarithmic("On validation data (log scale)", _y_values(series)),
        rule=(f"chosen: {threshold:.6g}", threshold),
    )


def _balance(balance: dict[str, dict[str, float]], colour: str) -> Chart:
    series = {when: balance[when] for when in ("before", "after")}
    sizes = [0, 1, *balance["before"].values(), *balance["after"].values()]
    x = axes.logarithmic("Training rows, weighted (log scale)", sizes, axes.abbreviated)
    return charts.bars("Class balance before and after", series, colour, x, wording.count)
