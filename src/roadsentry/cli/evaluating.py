"""Commands that score detectors and methods."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Model, Reading, expand_groups, option_group
from roadsentry.errors import SettingsError

if TYPE_CHECKING:
    from roadsentry.evaluation.scores import Evaluation
    from roadsentry.studies.request import Request

app = Typer()

DataSet = Annotated[str, Argument(metavar="NAME", help="A data set of the workspace.")]
Seeds = Annotated[int, Option(min=1, max=100, help="How many splits, each with a seed of its own.")]


@option_group
class ScoreOutput:
    """Where the scores go."""

    report: Annotated[
        Path | None,
        Option(metavar="OUT", help="Also write each attack's result, as .html or .csv."),
    ] = None
    json: Json = False


@app.command()
@expand_groups
def evaluate(
    model: Model,
    files: Files,
    *,
    clean: Annotated[
        bool, Option("--clean", help="The files hold no attacks: count false alarms.")
    ] = False,
    label: Label = None,
    predictions: Annotated[
        bool,
        Option("--predictions", help="The files hold predictions for the splits of data set NAME."),
    ] = False,
    output: ScoreOutput,
    reading: Reading,
) -> None:
    """Score a detector on labelled files or on ordinary traffic, or score predictions."""
    from roadsentry import api
    from roadsentry.cli.tables import show_scores, warnings_left_to_the_result
    from roadsentry.reports.evaluation import check_report, write_test_report

    if predictions:
        if clean or output.report or label or any(reading.as_dict().values()):
            raise SettingsError("--clean, --label and the like are for recordings. Leave them out.")
        return show_scores(_score_predictions(model, files), output.json)
    if output.report:
        check_report(output.report)
    detector = api.load(model)
    with warnings_left_to_the_result():
        scores = api.evaluate(detector, files, clean=clean, label=label, reading=reading.as_dict())
    if output.report:
        write_test_report(output.report, detector, files, scores)
    show_scores(scores, output.json)


@app.command()
def reproduce(
    paper: Annotated[str, Argument(help="cascade, dfsenet, forest, fscb or sequence.")],
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[FILE]...", help="The data. By default, the simulated sample."),
    ] = None,
    effort: Annotated[
        Literal["quick", "usual", "full"] | None,
        Option(help="full runs every fold at full size. The default is quick without files."),
    ] = None,
    label: Label = None,
    json: Json = False,
) -> None:
    """Rebuild a paper's tables: as published, under its protocol, and without its leaks.

    Outside a workspace, this lays one out in the current folder. A run that was interrupted goes on
    from where it stopped.
    """
    from roadsentry.studies.request import Request

    paths = tuple(path.absolute() for path in files or ())
    if not effort:
        effort = "usual" if files else "quick"
    _run_study(Request(name=paper, files=paths, label=label, effort=effort), json)


@app.command()
def compare(
    name: DataSet,
    *,
    recipe: Annotated[
        list[str] | None, Option(metavar="R", help="Only this recipe. May be repeated.")
    ] = None,
    predictions: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="The predictions of a method that ran elsewhere. May be repeated."
        ),
    ] = None,
    against: Annotated[
        str | None, Option(metavar="METHOD", help="Measure differences from this method.")
    ] = None,
    seeds: Seeds = 5,
    json: Json = False,
) -> None:
    """Compare your method with the papers' recipes, on the same splits."""
    from roadsentry.studies.request import Request

    request = Request(
        name=name,
        compare=True,
        seeds=seeds,
        recipes=tuple(recipe or ()),
        predictions=tuple(path.absolute() for path in predictions or ()),
        against=against,
    )
    _run_study(request, json)


@app.command()
def splits(
    name: DataSet,
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.")],
    seeds: Seeds = 5,
) -> None:
    """Write a data set's splits, for a method that runs elsewhere."""
    from roadsentry.storage.layout import Workspace
    from roadsentry.studies.data import load_dataset
    from roadsentry.studies.predictions import COLUMNS, export_splits

    for path in export_splits(load_dataset(Workspace.find(), name), folder, seeds):
        print(f"Wrote {path}")
    print(f"Predict the records whose part is `test`, and write a CSV file with {COLUMNS}. Then:")
    print(f"  roadsentry evaluate {name} FILE --predictions")
    print(f"  roadsentry compare {name} --predictions FILE --seeds {seeds}")


@app.command()
def fetch(
    name: Annotated[
        str, Argument(help="nsl-kdd, volvo, car-hacking, cicids2017, ton-iot, road or veremi.")
    ],
    mirror: Annotated[
        str | None, Option(metavar="URL", help="A server with the same files under this address.")
    ] = None,
) -> None:
    """Download a public data set into the workspace, or say where to get it."""
    from roadsentry.settings import choose
    from roadsentry.workspace.public_data import PUBLIC_DATA, fetch_data

    name = name.lower()
    data = choose(PUBLIC_DATA, name, "NAME")
    print(f"Page:  {data.page}\nTerms: {data.terms}", flush=True)
    if data.downloads:
        print(f"{name} is a data set of {fetch_data(Path(), name, data, mirror).root}. Next:")
    else:
        print("Roadsentry does not download this one. Get it from that page, and then:")
    for command in data.commands:
        print(f"  {command.format(name=name)}")


def _score_predictions(name: str, files: list[Path]) -> "Evaluation":
    from roadsentry.storage.layout import Workspace
    from roadsentry.studies.data import load_dataset
    from roadsentry.studies.predictions import evaluate_predictions

    return evaluate_predictions(load_dataset(Workspace.find(), name), files)


def _run_study(request: "Request", json: bool) -> None:
    from roadsentry.cli.tables import out, show_json, show_table
    from roadsentry.progress import say
    from roadsentry.studies.planning import workspace_for
    from roadsentry.studies.request import PAGE, run_request

    workspace = workspace_for(request)
    findings = run_request(workspace, request)
    if json:
        show_json(findings["rows"])
    else:
        for table in findings["tables"]:
            out.print(f"\n{table['title']}", style="bold")
            show_table(table["headers"], table["rows"])
            for note in table["notes"]:
                out.print(note, style="dim")
    report = f"Report, with CSV and LaTeX beside it: {request.folder(workspace) / PAGE}"
    closing_words = "\n".join(["", *findings["notes"], report])
    if json:
        say(closing_words)
    else:
        print(closing_words)
