"""Commands that show what a detector has learned, and correct it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from roadsentry.cli.arguments import Json, Model, Mute, Name, Reading, expand_groups, option_group
from roadsentry.errors import SettingsError
from roadsentry.storage.layout import Workspace

app = Typer()


@app.command()
def describe(
    model: Model,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Also write it as a page.")
    ] = None,
    json: Json = False,
) -> None:
    """Say what a detector has learned, and what it watches and does not."""
    from roadsentry import api
    from roadsentry.cli.tables import out, show_json, show_titled_table
    from roadsentry.detection.description import describe as describe_detector

    detector = api.load(model)
    description = describe_detector(detector)
    if report:
        from roadsentry.reports.page import check_page, write_page

        check_page(report)
        write_page(report, "description.html", detector=detector, description=description)
    if json:
        return show_json(description.facts)
    identity = ", ".join(f"{key} {value}" for key, value in detector.identity.items() if value)
    out.print(f"A detector of {detector.domain} traffic: {identity}", style="bold")
    out.print("\n".join(description.sentences))
    for table in description.tables:
        show_titled_table(table)


@option_group
class Judgement:
    """What a person says of an incident."""

    false: Annotated[bool, Option("--false", help="It was no attack.")] = False
    attack: Annotated[
        str | None, Option(metavar="CLASS", help="It was a real attack of this class.")
    ] = None
    note: Annotated[str, Option(metavar="TEXT", help="Why, for the list of marks.")] = ""
    undo: Annotated[bool, Option("--undo", help="Take the mark back. It needs no FILE.")] = False

    def __post_init__(self) -> None:
        if [self.false, self.attack is not None, self.undo].count(True) != 1:
            raise SettingsError("Give one of --false, --attack CLASS and --undo.")


@app.command()
@expand_groups
def mark(
    name: Name,
    where: Annotated[
        list[str],
        Argument(metavar="FILE INCIDENT_ID", help="What `detect` read, and an id that it gave."),
    ],
    judgement: Judgement,
    mute: Mute = None,
    *,
    reading: Reading,
) -> None:
    """Record your judgement of an incident, for the next `retrain` to learn from."""
    from roadsentry.operation import marking
    from roadsentry.reading.options import ReadOptions

    if len(where) != 2 and not (judgement.undo and len(where) == 1):
        raise SettingsError("Give the data set, the file and the incident's id, in that order.")
    if judgement.undo:
        made = marking.remove_mark(Workspace.find(), name, where[-1])
        print(f"Incident {made.id} is no longer marked {made.judgement}.")
    else:
        file, incident = where
        options = ReadOptions.of(reading=reading.as_dict())
        raised = marking.RaisedIncident(incident, Path(file), mute or [], options)
        made = marking.add_mark(Workspace.find(), name, raised, judgement.attack, judgement.note)
        print(f"Incident {made.id} is marked {made.judgement}: {made.reason}")
    print(f"The detector follows that after `roadsentry retrain {name}`.")


@app.command()
def marks(name: Name, json: Json = False) -> None:
    """List a data set's marked incidents."""
    from roadsentry.cli.tables import show_json, show_table
    from roadsentry.detection.marks import Mark
    from roadsentry.operation.marking import marks_folder

    marked = Mark.load_all(marks_folder(Workspace.find(), name))
    if json:
        return show_json(list(map(asdict, marked)))
    if not marked:
        return print(f"{name} has no marks. `roadsentry mark` makes one.")
    rows = (
        [made.id, made.time[:10], made.judgement, made.file, made.reason, made.note]
        for made in marked
    )
    show_table(["<Id", "<Made", "<Marked", "<File", "<Incident", "<Note"], rows)
