"""Commands that score detectors and methods."""

from typing import Annotated

from typer import Option, Typer

from roadsentry.cli.arguments import Files, Json, Label, Model

app = Typer()


@app.command()
def evaluate(
    model: Model,
    files: Files,
    clean: Annotated[
        bool, Option("--clean", help="The files hold no attacks: count false alarms.")
    ] = False,
    label: Label = None,
    json: Json = False,
) -> None:
    """Score a detector on labelled files, or on ordinary traffic."""
    from roadsentry import api
    from roadsentry.cli.tables import show_scores

    show_scores(api.evaluate(model, files, clean, label), json)
