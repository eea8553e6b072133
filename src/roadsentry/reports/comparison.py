"""The report of a workspace: for each data set, its champion and its recipes side by side."""

from itertools import cycle
from pathlib import Path
from typing import Any

from roadsentry.evaluation.scores import Result
from roadsentry.reading.recordings import caveat
from roadsentry.reports import figures
from roadsentry.reports.charts import PALETTE
from roadsentry.reports.page import write_page
from roadsentry.reports.quality import group_checks


def write_report(path: Path, datasets: list[dict[str, Any]]) -> None:
    """Each data set is as `registry.reporting.report_section` gives it."""
    recipes = sorted({recipe for dataset in datasets for recipe in dataset["results"]})
    colours = dict(zip(recipes, cycle(PALETTE)))
    sections = [_section(dataset, colours) for dataset in datasets]
    write_page(path, "report.html", datasets=sections, colours=colours)


def _section(dataset: dict[str, Any], colours: dict[str, str]) -> dict[str, Any]:
    """The `lead` is the champion, or the best recipe where the champion is not of this run."""
    champion = dataset["champion"]
    best = dataset["results"][dataset["best"]]
    by_cost = sorted(dataset["results"].values(), key=lambda result: result["selection"]["cost"])
    promoted = [result for result in by_cost if champion and result["bundle"] == champion["bundle"]]
    lead = promoted[0] if promoted else best
    results = sorted(by_cost, key=lambda result: result is not lead)
    unseen = [attack for result in results for attack in result["unseen_attacks"]]
    coloured: figures.Coloured = [(result, colours[result["recipe"]]) for result in results]
    decisions = [
        decision
        for decision in dataset["decisions"]
        if (decision["alias"], decision["bundle"]) == ("champion", best["bundle"])
    ]
    return dataset | {
        "caveat": caveat(dataset["facts"]),
        "noun": dataset["facts"]["description"]["noun"],
        "results": results,
        "lead": lead,
        "is_champion": bool(promoted),
        "best": best,
        "cheapest": by_cost[0],
        "decision": decisions[-1] if decisions else None,
        "unseen": list(dict.fromkeys(unseen)),
        "notes": _notes(results),
        "checks": group_checks(dataset["facts"]["checks"]),
        "intervals": list(figures.intervals(coloured)),
        "curves": list(figures.curves(figures.on_test(coloured))),
        "folds": list(figures.fold_spread(coloured)),
        "details": {
            result["recipe"]: list(figures.details(result, colour)) for result, colour in coloured
        },
    }


def _notes(results: list[Result]) -> dict[str, list[str]]:
    """Each note once, with the recipes that it is about."""
    notes: dict[str, list[str]] = {}
    for result in results:
        for note in dict.fromkeys(result["notes"]):
            notes.setdefault(note, []).append(result["recipe"])
    return notes
