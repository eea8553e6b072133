"""The papers' figures, drawn from a study's findings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from roadsentry.papers.design import Experiment
from roadsentry.papers.findings import PAPER, Finding, Section
from roadsentry.reports import axes, charts, wording
from roadsentry.reports.charts import NEUTRAL, PALETTE, Dots, Line
from roadsentry.reports.figures import Coloured, confusion, curves, details, on_test, training
from roadsentry.reports.svg import Chart


def figures_of(section: Section) -> Iterator[tuple[str, list[Chart]]]:
    """Groups of charts, each under its heading."""
    for experiment in section.study.experiments:
        if not section.under(experiment.name, ()):
            continue
        if experiment.sweep:
            yield experiment.name, [_sweep(section, experiment)]
            continue
        yield experiment.name, list(_overview(section, experiment))
        for protocol, leaks in section.protocols.items():
            if findings := list(section.under(experiment.name, leaks).values()):
                words = "the paper's protocol" if protocol == PAPER else protocol
                yield f"{experiment.name}, {words}", list(_close_up(findings))


def _overview(section: Section, experiment: Experiment) -> Iterator[Chart]:
    honest = section.under(experiment.name, ())
    rows = [
        Dots(name, colour, [result["macro_f1"] for result in finding.results])
        for (name, finding), colour in zip(honest.items(), cycle(PALETTE))
    ]
    x = axes.linear("Each dot is a round", [value for row in rows for value in row.values])
    yield charts.dots("Macro F1, leak-free", rows, x, wording.score)
    for key, title, unit in (
        ("fit_seconds", "Time to fit", "CPU seconds"),
        ("microseconds_per_record", "Time to score a row", "CPU microseconds"),
    ):
        if times := {name: f.scores[key] for name, f in honest.items() if f.scores[key]}:
            x = axes.logarithmic(f"{unit} (log scale)", times.values(), axes.plain)
            yield charts.bars(title, {unit: times}, NEUTRAL, x, wording.number)


def _close_up(findings: list[Finding]) -> Iterator[Chart]:
    """Every entry's ROC curve, the first one's details, and the others' confusion and losses."""
    results = [_as_recipe_result(finding) for finding in findings]
    coloured: Coloured = list(zip(results, cycle(PALETTE)))
    yield from islice(curves(on_test(coloured)), 1)
    for place, (result, colour) in enumerate(coloured):
        if "balance" not in result:
            continue
        shown = (
            [confusion(result["test"]["confusion"]), *training(result, colour)]
            if place
            else details(result, colour)
        )
        for chart in shown:
            title = f"{result['recipe']}: {chart.title[0].lower()}{chart.title[1:]}"
            yield replace(chart, title=title)
    for title, values in results[0].get("correlations", {}).items():
        yield charts.correlations(f"Correlations, {title} ({len(values)})", values)


def _as_recipe_result(finding: Finding) -> Any:
    """The first round in the shape that the pipeline's figures read, with all rounds' confusion."""
    first = finding.results[0]
    test = first | {"confusion": finding.confusion}
    return first | {"recipe": finding.line.entry.name, "test": test, "validation_trade_off": None}


def _sweep(section: Section, experiment: Experiment) -> Chart:
    series = []
    colours = cycle(PALETTE)
    for protocol, leaks in section.protocols.items():
        points: dict[str, list[tuple[float, float]]] = {}
        for name, finding in section.under(experiment.name, leaks).items():
            model, _, setting = name.rpartition(", ")
            points.setdefault(model, []).append((int(setting), finding.scores["accuracy"]))
        for model, curve in points.items():
            series.append(Line(f"{model}, {protocol}", next(colours), curve, protocol == PAPER))
    across, up = zip(*(point for one in series for point in one.points), strict=True)
    x = axes.linear(experiment.name.capitalize(), across, least_step=1)
    y = axes.linear("Accuracy", up, axes.as_percent)
    return charts.lines(f"Accuracy by {experiment.name}", series, x, y)
