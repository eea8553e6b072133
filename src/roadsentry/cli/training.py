"""Commands that make and compare detectors."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Reading, expand_groups, option_group

if TYPE_CHECKING:
    import pandas as pd

app = Typer()


@app.command()
def init(
    folder: Annotated[
        Path, Argument(metavar="[DIR]", help="The folder, made if need be.")
    ] = Path(),
) -> None:
    """Lay out a workspace, with git and DVC set up."""
    from roadsentry import api

    print(f"The workspace is {api.init(folder)}")
    print(
        "In it, `roadsentry run` trains on simulated samples, and `roadsentry train` on your files."
    )


@app.command()
def run(
    force: Annotated[bool, Option("--force", help="Run stages that seem up to date too.")] = False,
    json: Json = False,
) -> None:
    """Bring the workspace up to date, and compare its detectors."""
    from roadsentry import api

    _show_results(api.run(force=force), json)


@option_group
class DataSetOptions:
    """What a data set remembers."""

    test: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Keep this whole as the test part.")
    ] = None
    recipe: Annotated[list[str] | None, Option(metavar="R", help="Train only this recipe.")] = None
    label: Label = None
    normal: Annotated[
        str | None, Option(metavar="CLASS", help="The label of normal rows, if it is unusual.")
    ] = None
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Never use this column as a feature.")
    ] = None
    clean: Annotated[
        bool | None,
        Option("--clean/--no-clean", help="The files hold no attacks: learn what is normal."),
    ] = None
    false_alarms: Annotated[
        str | None,
        Option(metavar="RATE", help="A budget: 0.01 of normal records, or 0.1/h in incidents."),
    ] = None
    dbc: Annotated[
        Path | None,
        Option(metavar="FILE", help="A DBC file of the vehicle's messages and signals."),
    ] = None


@app.command()
@expand_groups
def train(
    files: Files,
    name: Annotated[str, Option(help="The name of the data set and its model.")],
    data: DataSetOptions,
    json: Json = False,
    *,
    reading: Reading,
) -> None:
    """Make files a data set of the workspace, and train on it.

    Outside a workspace, this lays one out in the current folder. --test, --recipe and --drop may
    be repeated. A data set remembers its options, so they hold when it is trained again.
    """
    from roadsentry import api

    comparison = api.train(
        files,
        name,
        test=data.test or (),
        recipes=data.recipe or (),
        label=data.label,
        normal=data.normal,
        drop=data.drop or (),
        clean=data.clean,
        false_alarms=data.false_alarms,
        dbc=data.dbc,
        reading=reading.as_dict(),
    )
    _show_results(comparison, json)


@app.command()
def tune(
    name: Annotated[str, Argument(help="A data set that has been trained.")],
    *,
    recipe: Annotated[
        str | None, Option(metavar="R", help="The recipe. By default, the data set's best one.")
    ] = None,
    minutes: Annotated[float, Option(min=0, help="No trial starts after this time.")] = 10,
    ranges: Annotated[
        list[str] | None,
        Option(
            "--range",
            metavar="KEY=RANGE",
            help="Search only these: model.leaves=15..127, steps.0.strategy=median,lowest.",
        ),
    ] = None,
    apply: Annotated[bool, Option("--apply", help="Write the winner into params.yaml.")] = False,
    json: Json = False,
) -> None:
    """Search a recipe's settings on validation data. The trials are logged in MLflow."""
    from roadsentry import api, tuning
    from roadsentry.cli.tables import show_json

    by_key = dict(text.partition("=")[::2] for text in ranges or ())
    search = api.search_settings(name, recipe, minutes=minutes, ranges=by_key, apply=apply)
    if json:
        show_json(asdict(search) | {"best": search.best.number})
        return
    first, best = search.trials[0], search.best
    if not search.changes:
        print(f"None of {len(search.trials) - 1} trials beat {search.recipe} as it stands.")
        return
    print(
        f"Trial {best.number} is the best: on {best.records:,} validation records, the Brier score "
        f"goes from {first.brier_score:.5f} to {best.brier_score:.5f}, and the errors from "
        f"{first.errors:,} to {best.errors:,}.\n\n{tuning.as_yaml(name, search)}"
    )
    step = "This is now in params.yaml" if apply else "Merge this into params.yaml, or use --apply"
    print(f"{step}. `roadsentry run` then trains it and puts it before the gate.")


@app.command()
def models(
    name: Annotated[str | None, Argument(help="List only this data set's versions.")] = None,
    every: Annotated[bool, Option("--all", help="Also list superseded versions.")] = False,
    json: Json = False,
) -> None:
    """Compare the registered detectors."""
    from roadsentry import api
    from roadsentry.cli.tables import show_comparison

    show_comparison(api.versions(name, every), json)


def _show_results(comparison: "pd.DataFrame", json: bool) -> None:
    from roadsentry.cli.tables import show_comparison
    from roadsentry.storage.layout import Workspace

    show_comparison(comparison, json)
    if not json:
        print(f"Report: {Workspace.find().report}")
