"""The papers' figures, drawn from a study's findings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from roadsentry.reports import axes, charts, wording
from roadsentry.reports.charts import NEUTRAL, PALETTE, Chart, Dots, Line
from roadsentry.reports.figures import confusion, curves, fitting, training
from roadsentry.studies.design import Experiment
from roadsentry.studies.findings import PAPER, Finding, Section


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
            if findings := list(section.under(experiment.name, leaks).values()):
                words = "the paper's protocol" if protocol == PAPER else protocol
                yield f"{experiment.name}, {words}", list(_close_up(findings))


def _overview(section: Section, experiment: Experiment) -> Iterator[Chart]:
    leak_free = section.under(experiment.name, leaks=())
    rows = [
        Dots(name, colour, [scores["macro_f1"] for scores in finding.rounds])
        for (name, finding), colour in zip(leak_free.items(), cycle(PALETTE))
    ]
    x = axes.linear("Each dot is a round", [value for row in rows for value in row.values])
    yield charts.dots("Macro F1, leak-free", rows, x, wording.score)
    fits = {name: finding.fit_seconds for name, finding in leak_free.items()}
    verdicts = {
        name: finding.scores["microseconds_per_record"] for name, finding in leak_free.items()
    }
    for title, unit, measured in (
        ("Time to fit", "CPU seconds", fits),
        ("Time to score a row", "CPU microseconds", verdicts),
    ):
        if times := {name: time for name, time in measured.items() if time}:
            x = axes.logarithmic(f"{unit} (log scale)", times.values(), axes.plain)
            yield charts.bars(title, {unit: times}, NEUTRAL, x, wording.number)


def _close_up(findings: list[Finding]) -> Iterator[Chart]:
    """Every entry's ROC curve, confusion and losses, and the first one's features and balance."""
    coloured = list(zip(findings, cycle(PALETTE)))
    firsts = [(finding.line.entry.name, finding.rounds[0], colour) for finding, colour in coloured]
    yield from islice(curves(firsts), 1)
    for finding, colour in coloured:
        trial = finding.trials[0]
        if "balance" not in trial:
            continue
        details = fitting(trial, colour) if finding is findings[0] else training(trial, colour)
        for chart in confusion(finding.scores["confusion"]), *details:
            title = f"{finding.line.entry.name}: {chart.title[0].lower()}{chart.title[1:]}"
            yield replace(chart, title=title)
    for title, values in findings[0].trials[0].get("correlations", {}).items():
        yield charts.correlations(f"Correlations, {title} ({len(values)})", values)


def _sweep(section: Section, experiment: Experiment) -> Chart:
    series = []
    colours = cycle(PALETTE)
    for protocol, leaks in section.protocols.items():
        points: dict[str, list[tuple[float, float]]] = {}
        for name, finding in section.under(experiment.name, leaks).items():
            model, _, setting = name.rpartition(", ")
            points.setdefault(model, []).append((int(setting), finding.scores["accuracy"]))
        for model, curve in points.items():
            label = f"{model}, {protocol}"
            series.append(Line(label, next(colours), curve, dashed=protocol == PAPER))
    across, up = zip(*(point for line in series for point in line.points), strict=True)
    x = axes.linear(experiment.name.capitalize(), across, least_step=1)
    y = axes.linear("Accuracy", up, percent=True)
    return charts.lines(f"Accuracy by {experiment.name}", series, x, y)
