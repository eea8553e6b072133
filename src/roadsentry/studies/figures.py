"""The papers' figures, drawn from a study's results."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from roadsentry.reports import axes, charts, wording
from roadsentry.reports.charts import NEUTRAL, PALETTE, Chart, Dots, Line
from roadsentry.reports.figures import confusion, curves, fitting, training
from roadsentry.studies.design import Experiment
from roadsentry.studies.results import PAPER, Section, StudyResult


def figures_of(section: Section) -> Iterator[tuple[str, list[Chart]]]:
    """Groups of charts, each under its heading."""
    for experiment in section.study.experiments:
        if not section.under(experiment.name, leaks=()):
            continue
        if experiment.sweep:
            yield experiment.name, [_sweep(section, experiment)]
            continue
        yield experiment.name, list(_overview(section, experiment))
        for protocol, leaks in section.protocols.items():
            if results := list(section.under(experiment.name, leaks).values()):
                words = "the paper's protocol" if protocol == PAPER else protocol
                yield f"{experiment.name}, {words}", list(_close_up(results))


def _overview(section: Section, experiment: Experiment) -> Iterator[Chart]:
    leak_free = section.under(experiment.name, leaks=())
    rows = [
        Dots(name, colour, [scores["macro_f1"] for scores in result.rounds])
        for (name, result), colour in zip(leak_free.items(), cycle(PALETTE))
    ]
    x = axes.linear("Each dot is a round", [value for row in rows for value in row.values])
    yield charts.dots("Macro F1, leak-free", rows, x, wording.score)
    fits = {name: result.fit_seconds for name, result in leak_free.items()}
    verdicts = {
        name: result.scores["microseconds_per_record"] for name, result in leak_free.items()
    }
    for title, unit, measured in (
        ("Time to fit", "CPU seconds", fits),
        ("Time to score a row", "CPU microseconds", verdicts),
    ):
        if times := {name: time for name, time in measured.items() if time}:
            x = axes.logarithmic(f"{unit} (log scale)", times.values(), axes.plain)
            yield charts.bars(title, {unit: times}, NEUTRAL, x, wording.number)


def _close_up(results: list[StudyResult]) -> Iterator[Chart]:
    """Every entry's ROC curve, confusion and losses, and the first one's features and balance."""
    coloured = list(zip(results, cycle(PALETTE)))
    firsts = [(result.line.entry.name, result.rounds[0], colour) for result, colour in coloured]
    yield from islice(curves(firsts), 1)
    for result, colour in coloured:
        trial = result.trials[0]
        if "balance" not in trial:
            continue
        details = fitting(trial, colour) if result is results[0] else training(trial, colour)
        for chart in confusion(result.scores["confusion"]), *details:
            title = f"{result.line.entry.name}: {chart.title[0].lower()}{chart.title[1:]}"
            yield replace(chart, title=title)
    for title, values in results[0].trials[0].get("correlations", {}).items():
        yield charts.correlations(f"Correlations, {title} ({len(values)})", values)


def _sweep(section: Section, experiment: Experiment) -> Chart:
    series = []
    colours = cycle(PALETTE)
    for protocol, leaks in section.protocols.items():
        points: dict[str, list[tuple[float, float]]] = {}
        for name, result in section.under(experiment.name, leaks).items():
            model, _, setting = name.rpartition(", ")
            points.setdefault(model, []).append((int(setting), result.scores["accuracy"]))
        for model, curve in points.items():
            label = f"{model}, {protocol}"
            series.append(Line(label, next(colours), curve, dashed=protocol == PAPER))
    across, up = zip(*(point for line in series for point in line.points), strict=True)
    x = axes.linear(experiment.name.capitalize(), across, least_step=1)
    y = axes.linear("Accuracy", up, percent=True)
    return charts.lines(f"Accuracy by {experiment.name}", series, x, y)
